//! What becomes of a new pod, or of a resize.

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::emulated::{self, CLAIM_STATUSES_ANNOTATION, Gap};
use numaloom_accounting::{ClaimStatus, reported_statuses};
use numaloom_api::{ClaimSource, Estimate, Mode, claims_of, estimate};
use serde_json::{Value, json};

use crate::index::Index;

pub(super) struct Verdict {
    pub(super) outcome: Outcome,
    pub(super) warnings: Vec<String>,
}

/// A pod in it is the one to store.
pub(super) enum Outcome {
    Charged(Box<Pod>),
    /// There is nothing to charge.
    Free(Option<Box<Pod>>),
    /// Something that the pod names was not found. The rest is charged.
    Incomplete(Option<Box<Pod>>),
    Refused(String),
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        let warnings = Vec::new();
        Self { outcome, warnings }
    }
}

pub(super) fn creation(index: &Index, pod: &Pod) -> Verdict {
    let source = index.namespace(pod.metadata.namespace.as_deref().unwrap_or_default());
    let found = match index.mode() {
        // Charging nothing takes off what a copy of an older pod brings along.
        Mode::Native => Ok(Estimate::default()),
        Mode::Emulated => estimate(pod, &source, &index.settings),
    };
    let found = match found {
        Ok(found) => found,
        Err(error) => return Outcome::Refused(error.to_string()).into(),
    };
    let mut charged = match emulated::charge(pod, &found.statuses) {
        Ok(charged) => Box::new(charged),
        // Whatever is wrong with a pod that takes nothing of ours is not ours to judge.
        Err(_) if found.statuses.is_empty() => Box::new(pod.clone()),
        Err(error) => return Outcome::Refused(error.to_string()).into(),
    };
    let annotations = charged.metadata.annotations.get_or_insert_default();
    if found.statuses.is_empty() {
        annotations.remove(CLAIM_STATUSES_ANNOTATION);
    } else {
        let statuses = json!(found.statuses).to_string();
        annotations.insert(CLAIM_STATUSES_ANNOTATION.to_owned(), statuses);
    }

    let mut warnings = found.warnings;
    warnings.extend(found.missing.iter().map(|missing| {
        format!(
            "{missing}, so the pod is not charged for it; if it takes numaloom's CPUs or memory, \
             the node will refuse the pod: create it before the pod"
        )
    }));
    warnings.extend(
        claims_of(pod)
            .keys()
            .filter_map(|name| in_use(&source, name)),
    );
    let outcome = if !found.missing.is_empty() {
        Outcome::Incomplete(Some(charged))
    } else if found.statuses.is_empty() {
        Outcome::Free(Some(charged))
    } else {
        Outcome::Charged(charged)
    };
    Verdict { outcome, warnings }
}

/// Only a warning: the user may be on its way out, which a claim does not show, and the node refuses in any case.
fn in_use(source: &impl ClaimSource, name: &str) -> Option<String> {
    let status = source.claim(name)?.status?;
    let user = status.reserved_for?.into_iter().next()?;
    let mut results = status.allocation?.devices?.results?.into_iter();
    let is_numa = results.any(|it| !it.device.starts_with("gpu-") && it.admin_access != Some(true));
    is_numa.then(|| {
        format!(
            "the ResourceClaim {name} is in use by the pod {}, and its CPUs and memory serve one pod at a time, \
             so this one cannot start before that one ends; use a ResourceClaimTemplate to give each its own",
            user.name
        )
    })
}

/// `stored` is `old` as JSON.
pub(super) fn resize(index: &Index, stored: &Value, old: &Pod, new: &Pod) -> Outcome {
    let reported = reported_statuses(stored).ok().flatten().unwrap_or_default();
    let owed = numaloom_accounting::emulated::uncounted(
        claimed(index, old).unwrap_or_default(),
        &reported,
    );
    if !reported.is_empty() && owed.is_empty() {
        return Outcome::Free(None);
    }
    let cut = emulated::check_resize(old, new).err().filter(|error| {
        matches!(
            error.kind(),
            numaloom_accounting::ErrorKind::ChargeRemoved { .. }
        )
    });
    let why = cut.map(|error| error.to_string()).or_else(|| {
        let Gap { resource, requested, claimed, .. } = widened_gap(&owed, old, new)?;
        Some(format!(
            "the resize leaves the pod a {resource} request of {requested}, but its claims take {claimed}, and a \
             resize does not shrink a claim; ask for at least {claimed}, or make a new pod with a smaller claim"
        ))
    });
    why.map_or(Outcome::Free(None), Outcome::Refused)
}

/// What a pod's requests must cover, unless Kubernetes counts it.
fn claimed(index: &Index, pod: &Pod) -> Option<Vec<ClaimStatus>> {
    let is_native = index.mode() == Mode::Native;
    if is_native && pod.spec.as_ref()?.node_name.is_none() {
        return None;
    }
    let source = index.namespace(pod.metadata.namespace.as_deref()?);
    let mut statuses = estimate(pod, &source, &index.settings).ok()?.statuses;
    if is_native {
        // The estimate has the largest overhead of any product. This pod's may have none, and so no status.
        statuses.retain(|status| status.mapping.is_some());
    }
    Some(statuses)
}

/// By the claims themselves, since the record of the charge can be edited. A pod that was short before may still grow.
fn widened_gap(statuses: &[ClaimStatus], old: &Pod, new: &Pod) -> Option<Gap> {
    let gaps = |pod| {
        let shortfall = emulated::shortfall(pod, statuses).ok().flatten();
        shortfall
            .map(|shortfall| shortfall.gaps)
            .unwrap_or_default()
    };
    let before = gaps(old);
    gaps(new).into_iter().find(|gap| {
        !(before.iter()).any(|it| it.resource == gap.resource && it.requested <= gap.requested)
    })
}
