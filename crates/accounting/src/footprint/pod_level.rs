//! Whether a pod-level `spec.resources` has room for the claims.

use k8s_openapi::api::core::v1::Pod;

use super::sum;
use crate::claims::Claims;
use crate::resources::{amount, is_hugepages, nonzero, raise_to};
use crate::spec::{Side, Spec};
use crate::{ClaimStatus, ContainerKind, Error, ErrorKind};

/// Checks that the pod-level `spec.resources` holds the containers and their claims. The scheduler
/// leaves a pod pending that fails this.
///
/// A request must cover the sum. A hugepage limit must too. A CPU or memory limit must cover each
/// regular container's own limit with its claims. Resources that no claim adds to are not checked.
///
/// # Errors
///
/// [`ErrorKind::PodLevelTooSmall`] for the first value that is too small.
pub fn check_pod_level(pod: &Pod, statuses: &[ClaimStatus]) -> Result<(), Error> {
    let spec = Spec::read(pod)?;
    let claims = Claims::read(spec.pod, statuses)?;
    check(&spec, &claims, &claims)
}

/// Checks `spec` with `added` on top, for the resources that `claims` take.
pub(crate) fn check(spec: &Spec<'_>, added: &Claims<'_>, claims: &Claims<'_>) -> Result<(), Error> {
    if spec.pod_level.is_empty() {
        return Ok(());
    }
    let requests = sum(spec, added, Side::Requests)?;
    let mut limits = sum(spec, added, Side::Limits)?;
    limits.retain(|name, _| is_hugepages(name));
    // A pod-level limit is never below the request, be that written or filled in later.
    raise_to(&mut limits, &requests);
    for container in (spec.containers.iter()).filter(|it| it.kind == ContainerKind::Regular) {
        let mut own = container.resources.limits.clone();
        let mut gained = added.of_container(container.name)?;
        gained.retain(|name, _| own.contains_key(name));
        let field = format_args!("{}.limits", container.field);
        spec.pod.add(field, &mut own, &gained)?;
        raise_to(&mut limits, &own);
    }

    for (side, needs) in [(Side::Requests, requests), (Side::Limits, limits)] {
        for (name, &set) in spec.pod_level.side(side) {
            let needed = amount(&needs, name);
            if needed > set && nonzero(&claims.total, name).is_some() {
                let field = format_args!("spec.resources.{side}[{name}]");
                return Err(spec
                    .pod
                    .error(field, ErrorKind::PodLevelTooSmall { set, needed }));
            }
        }
    }
    Ok(())
}
