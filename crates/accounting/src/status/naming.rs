//! Which claims a pod has, and which of its containers use each.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Container, Pod, PodResourceClaim};
use k8s_openapi::api::resource::v1::ResourceClaim;

use crate::Unresolved;
use crate::spec::containers;

/// What an entry of `spec.resourceClaims` stands for.
#[derive(PartialEq)]
enum Target<'a> {
    Claim(&'a str),
    /// The control plane found that no claim is needed.
    Nothing,
    NotYetKnown,
}

fn entries(pod: &Pod) -> impl Iterator<Item = &PodResourceClaim> {
    pod.spec.iter().flat_map(|it| &it.resource_claims).flatten()
}

fn target<'a>(pod: &'a Pod, entry: &'a PodResourceClaim) -> Target<'a> {
    if let Some(name) = &entry.resource_claim_name {
        return Target::Claim(name);
    }
    let generated = pod.status.iter().flat_map(|it| &it.resource_claim_statuses);
    match generated.flatten().find(|it| it.name == entry.name) {
        Some(status) => {
            (status.resource_claim_name.as_deref()).map_or(Target::Nothing, Target::Claim)
        }
        None => Target::NotYetKnown,
    }
}

/// The names of the pod's ResourceClaims, each once however many entries lead to it.
pub(super) fn claim_names<'a>(pod: &'a Pod, unresolved: &mut Vec<Unresolved>) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for entry in entries(pod) {
        match target(pod, entry) {
            Target::Claim(name) => {
                names.insert(name);
            }
            Target::Nothing => {}
            Target::NotYetKnown => unresolved.push(Unresolved::NotGenerated {
                entry: entry.name.clone(),
            }),
        }
    }
    let extended = (pod.status.iter()).flat_map(|it| &it.extended_resource_claim_status);
    names.extend(extended.map(|it| it.resource_claim_name.as_str()));
    names
}

pub(super) fn find_claim<'a>(
    pod: &Pod,
    name: &str,
    claims: &'a [ResourceClaim],
) -> Option<&'a ResourceClaim> {
    let mut named = (claims.iter()).filter(|it| it.metadata.name.as_deref() == Some(name));
    let namespace = &pod.metadata.namespace;
    let same = named.clone().find(|it| it.metadata.namespace == *namespace);
    same.or_else(|| named.find(|it| namespace.is_none() || it.metadata.namespace.is_none()))
}

/// The containers that name the ResourceClaim of this name. None can name the one that is made for
/// extended resources, so the scheduler lists none for it.
pub(super) fn users_of_claim(pod: &Pod, claim: &str) -> Vec<String> {
    let leads_here = |entry: &&PodResourceClaim| target(pod, entry) == Target::Claim(claim);
    let entries: Vec<_> = entries(pod).filter(leads_here).collect();
    containers(pod)
        .filter(|container| entries.iter().any(|it| names(container, &it.name)))
        .map(|container| container.name.clone())
        .collect()
}

/// The containers that name this entry of `spec.resourceClaims`.
pub(super) fn users_of_entry(pod: &Pod, entry: &str) -> Vec<String> {
    containers(pod)
        .filter(|container| names(container, entry))
        .map(|container| container.name.clone())
        .collect()
}

/// Naming one request of a claim counts as naming all of it, as it does to the scheduler.
fn names(container: &Container, entry: &str) -> bool {
    let claims = container.resources.iter().flat_map(|it| &it.claims);
    claims.flatten().any(|it| it.name == entry)
}
