//! Which of a pod's containers take which claim.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use numaloom_placement::Requests;

/// What each container takes of one claim, by the container's name.
pub type ContainerRequests = BTreeMap<String, Requests>;

/// The ResourceClaims that a pod names, by the object's name. One that no container takes is listed too.
///
/// This reads only what the kubelet reads to the same end: no label, annotation or environment variable.
pub fn claims_of(pod: &Pod) -> BTreeMap<String, ContainerRequests> {
    let mut claims: BTreeMap<String, ContainerRequests> = BTreeMap::new();
    let Some(spec) = &pod.spec else { return claims };
    let status = pod.status.as_ref();

    for entry in spec.resource_claims.iter().flatten() {
        let from_template = || {
            let made = status?
                .resource_claim_statuses
                .as_ref()?
                .iter()
                .find(|made| made.name == entry.name)?;
            made.resource_claim_name.as_ref()
        };
        let Some(object) = entry.resource_claim_name.as_ref().or_else(from_template) else {
            continue;
        };
        let containers = claims.entry(object.clone()).or_default();
        for container in spec
            .init_containers
            .iter()
            .flatten()
            .chain(&spec.containers)
        {
            let named = container
                .resources
                .iter()
                .flat_map(|resources| resources.claims.iter().flatten());
            for reference in named.filter(|reference| reference.name == entry.name) {
                take(containers, &container.name, reference.request.as_deref());
            }
        }
    }

    // The scheduler makes one more claim for extended resources that a DeviceClass backs.
    if let Some(extended) = status.and_then(|status| status.extended_resource_claim_status.as_ref())
    {
        let containers = claims
            .entry(extended.resource_claim_name.clone())
            .or_default();
        for mapping in &extended.request_mappings {
            take(
                containers,
                &mapping.container_name,
                Some(&mapping.request_name),
            );
        }
    }
    claims
}

/// Whether a pod has finished for good, and so holds nothing any more.
pub fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

fn take(containers: &mut ContainerRequests, container: &str, request: Option<&str>) {
    let taken = containers
        .entry(container.to_owned())
        .or_insert(Requests::Only([].into()));
    match (request.filter(|request| !request.is_empty()), &mut *taken) {
        (Some(request), Requests::Only(requests)) => drop(requests.insert(request.to_owned())),
        _ => *taken = Requests::All,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_are_followed_through_templates_to_containers() {
        let container = |name, claims| json!({"name": name, "resources": {"claims": claims}});
        let pod = json!({
            "metadata": {},
            "spec": {
                "resourceClaims": [
                    {"name": "made", "resourceClaimTemplateName": "template"},
                    {"name": "not-yet-made", "resourceClaimTemplateName": "template"},
                    {"name": "untaken", "resourceClaimName": "standing"},
                ],
                "initContainers": [container("init", json!([{"name": "made"}, {"name": "made", "request": "a"}]))],
                "containers": [
                    container("main", json!([{"name": "made", "request": "a"}, {"name": "made", "request": "b"}])),
                    container("sidecar", json!([])),
                ],
            },
            "status": {
                "resourceClaimStatuses": [{"name": "made", "resourceClaimName": "job-made-x1"}],
                "extendedResourceClaimStatus": {
                    "resourceClaimName": "job-extended",
                    "requestMappings": [{"containerName": "main", "requestName": "r0", "resourceName": "example.com/gpu"}],
                },
            },
        });
        let only =
            |requests: &[&str]| Requests::Only(requests.iter().map(ToString::to_string).collect());
        let expected = [
            (
                "job-made-x1".to_owned(),
                [
                    ("init".to_owned(), Requests::All),
                    ("main".to_owned(), only(&["a", "b"])),
                ]
                .into(),
            ),
            (
                "job-extended".to_owned(),
                [("main".to_owned(), only(&["r0"]))].into(),
            ),
            ("standing".to_owned(), [].into()),
        ];
        assert_eq!(
            claims_of(&serde_json::from_value(pod).unwrap()),
            expected.into()
        );
    }
}
