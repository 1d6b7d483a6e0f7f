//! The claims that a pod names.

use k8s_openapi::api::core::v1::{
    Container, Pod, PodResourceClaim, ResourceClaim as ClaimReference,
};

/// A claim as the pod names it.
pub(crate) struct Wanted<'a> {
    /// The ResourceClaim's name or, until one is made from `template`, the entry's.
    pub(crate) name: &'a str,
    pub(crate) template: Option<&'a str>,
    /// The entries of `spec.resourceClaims` that lead to it.
    entries: Vec<&'a str>,
}

pub(crate) fn wanted(pod: &Pod) -> Vec<Wanted<'_>> {
    let mut claims: Vec<Wanted> = Vec::new();
    let made = (pod.status.iter()).flat_map(|it| it.resource_claim_statuses.iter().flatten());
    for entry in (pod.spec.iter()).flat_map(|it| it.resource_claims.iter().flatten()) {
        let made = made.clone().find(|made| made.name == entry.name);
        let made = made.map(|made| made.resource_claim_name.as_deref());
        let template = entry.resource_claim_template_name.as_deref();
        let (name, template) = match (entry.resource_claim_name.as_deref(), made) {
            (Some(name), _) | (None, Some(Some(name))) => (name, None),
            // The control plane found that no claim is needed.
            (None, Some(None)) => continue,
            (None, None) => (entry.name.as_str(), template),
        };
        match (claims.iter_mut()).find(|it| (it.name, it.template) == (name, template)) {
            Some(known) => known.entries.push(&entry.name),
            None => claims.push(Wanted {
                name,
                template,
                entries: vec![&entry.name],
            }),
        }
    }
    let extended = (pod.status.iter()).flat_map(|it| &it.extended_resource_claim_status);
    claims.extend(extended.map(|extended| Wanted {
        name: &extended.resource_claim_name,
        template: None,
        entries: Vec::new(),
    }));
    claims
}

impl Wanted<'_> {
    /// Its entry of `spec.resourceClaims`, if it is or will be made from a template.
    pub(crate) fn templated_entry<'a>(&self, pod: &'a Pod) -> Option<&'a PodResourceClaim> {
        (pod.spec.as_ref()?.resource_claims.iter().flatten())
            .filter(|entry| entry.resource_claim_template_name.is_some())
            .find(|entry| self.entries.contains(&entry.name.as_str()))
    }

    /// The containers that name the claim in a way that `counts`.
    pub(crate) fn users(&self, pod: &Pod, counts: impl Fn(&ClaimReference) -> bool) -> Vec<String> {
        let uses = |container: &&Container| {
            (container.resources.iter())
                .flat_map(|it| it.claims.iter().flatten())
                .any(|it| self.entries.contains(&it.name.as_str()) && counts(it))
        };
        (pod.spec.iter())
            .flat_map(|spec| {
                spec.init_containers
                    .iter()
                    .flatten()
                    .chain(&spec.containers)
            })
            .filter(uses)
            .map(|container| container.name.clone())
            .collect()
    }
}
