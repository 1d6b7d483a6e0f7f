//! What a reader must know beside the figures.

use numaloom_accounting::emulated::CLAIM_STATUSES_ANNOTATION;
use numaloom_accounting::{Quantity, Resources};

use super::claims::{Claim, Source, reported};
use super::sums::Account;
use crate::input::workloads::node_name;

pub(super) fn all(account: &Account) -> Vec<String> {
    let mut notes = gaps(account);
    let too_small = account.too_small.iter();
    notes.extend(too_small.map(|it| format!("The pod cannot run: {}: {}.", it.field(), it.kind())));
    notes.extend(misspelt(account));
    notes.extend(sources(account));
    notes.extend(charge(account));
    notes.extend(quotas(account));
    notes
}

/// What the totals leave out.
pub(super) fn gaps(account: &Account) -> Vec<String> {
    let gap = |claim: &Claim| {
        let counted = match claim.status {
            Some(_) => "counted only in part",
            None => "not counted",
        };
        let why = claim.gaps.join("; ");
        format!("The claim {} is {counted}: {why}.", claim.name)
    };
    let claims = account.claims.iter().filter(|it| !it.gaps.is_empty());
    claims.map(gap).collect()
}

/// Any resource but Kubernetes' own has a domain, so `CPU` or `mem` is a slip.
fn misspelt(account: &Account) -> impl Iterator<Item = String> {
    let is_known = |name: &str| {
        ["cpu", "memory", "ephemeral-storage"].contains(&name)
            || name.starts_with("hugepages-")
            || name.contains('/')
    };
    (account.footprint.requests.keys())
        .filter(move |name| !is_known(name))
        .map(|name| {
            format!("Kubernetes has no resource {name:?}, so it is counted apart. Is it misspelt?")
        })
}

fn sources(account: &Account) -> Vec<String> {
    let has = |source| account.claims.iter().any(|claim| claim.source == source);
    let mut notes = Vec::new();
    if has(Source::Estimate) {
        notes.push(
            "An estimate is what a claim asks for, taking the largest of any choices. \
             A node may round CPUs up to whole cores, and add an overhead for each GPU."
                .to_owned(),
        );
    }
    if has(Source::Annotation) || has(Source::AllocationAndAnnotation) {
        notes.push(format!(
            "The annotation is {CLAIM_STATUSES_ANNOTATION}, which numaloom's controller writes. \
             Until a claim is allocated, it holds an estimate."
        ));
    }
    notes
}

fn charge(account: &Account) -> Option<String> {
    let (pod, footprint) = (&account.subject.pod, &account.footprint);
    let Some(charged) = &account.charged else {
        let is_uncounted = node_name(pod).is_some()
            && pod.metadata.uid.is_some()
            && reported(pod).is_empty()
            && footprint.claimed.values().any(|it| *it > Quantity::ZERO);
        return is_uncounted.then(|| {
            "The pod has neither claim statuses nor the webhook's charge, so its node does not count \
             its claims. These are the figures that it would have if it did."
                .to_owned()
        });
    };
    if footprint.claims.is_empty() {
        return Some(
            "The containers' amounts include what the webhook charged for claims.".to_owned(),
        );
    }
    let mut note = "The webhook has written the claims into the stored pod's resources. Here each counts once.".to_owned();
    let mut different: Resources = charged.requests.clone();
    for (name, counted) in &footprint.requests {
        if *different.entry(name.clone()).or_default() == *counted {
            different.remove(name);
        }
    }
    different.retain(|name, it| *it != Quantity::ZERO || footprint.requests.contains_key(name));
    if !different.is_empty() {
        let amounts = Vec::from_iter(different.iter().map(|(name, it)| format!("{name} {it}")));
        let amounts = amounts.join(", ");
        note += &format!(" The node counts the stored requests, which differ: {amounts}.");
    }
    Some(note)
}

fn quotas(account: &Account) -> Option<String> {
    let footprint = &account.footprint;
    let has_quota = |name: &str| {
        (footprint.container(name)).is_some_and(|container| container.cgroup.cpu_quota.is_some())
    };
    let pinned = account.pinned();
    if !pinned.iter().any(|name| has_quota(name)) {
        // The driver of a claim that is known only by its status may be ours.
        let unknown = (account.claims.iter()).filter(|claim| claim.pinned.is_none());
        let claim = unknown.flat_map(|it| &it.status).find(|status| {
            (status.mapping.iter().flatten()).any(|it| it.name == "cpu")
                && (status.containers.iter().flatten()).any(|it| has_quota(it))
        })?;
        return Some(format!(
            "The CPU quotas are Kubernetes' own. If the CPUs of the claim {} come from numaloom, \
             it lifts those of the claim's containers and of the pod.",
            claim.resource_claim_name
        ));
    }
    let pod_level = account.counted.spec.iter().flat_map(|it| &it.resources);
    let has_pod_limit = (pod_level.flat_map(|it| &it.limits)).any(|it| it.contains_key("cpu"));
    let pod = match account.kubelets_view().cgroup.cpu_quota {
        None => "",
        Some(_) if has_pod_limit => ", and raises the pod's by those CPUs",
        Some(_) => ", and the pod's",
    };
    Some(format!(
        "The CPU quotas are Kubernetes' own. numaloom lifts that of a container that runs only on \
         exclusive CPUs ({}){pod}.",
        pinned.join(", ")
    ))
}
