//! What a claim asks for, and what it was given.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{
    CapacityRequirements, DeviceRequestAllocationResult, ResourceClaim, ResourceClaimSpec,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use numaloom_accounting::Quantity;
use numaloom_api::DRIVER;

/// An exact request, or one choice of a `firstAvailable`.
pub(crate) struct Request<'a> {
    name: &'a str,
    pub(crate) class: &'a str,
    pub(crate) takes_all: bool,
    capacity: Option<&'a CapacityRequirements>,
}

impl Request<'_> {
    pub(crate) fn has_our_class(&self) -> bool {
        (self.class.strip_suffix(DRIVER)).is_some_and(|kind| kind.ends_with('.'))
    }
}

/// Admin access is left out, here and in [`allocated_devices`], since it takes nothing.
pub(crate) fn requests(spec: &ResourceClaimSpec) -> impl Iterator<Item = Request<'_>> {
    let all = (spec.devices.iter()).flat_map(|it| it.requests.iter().flatten());
    all.flat_map(|request| {
        let exact = (request.exactly.iter())
            .filter(|it| it.admin_access != Some(true))
            .map(|it| (&it.device_class_name, &it.allocation_mode, &it.capacity));
        let choices = (request.first_available.iter().flatten())
            .map(|it| (&it.device_class_name, &it.allocation_mode, &it.capacity));
        exact.chain(choices).map(|(class, mode, capacity)| Request {
            name: &request.name,
            class,
            takes_all: mode.as_deref() == Some("All"),
            capacity: capacity.as_ref(),
        })
    })
}

pub(crate) fn is_allocated(claim: &ResourceClaim) -> bool {
    (claim.status.as_ref()).is_some_and(|status| status.allocation.is_some())
}

pub(crate) fn allocated_devices(
    claim: &ResourceClaim,
) -> impl Iterator<Item = &DeviceRequestAllocationResult> {
    (claim.status.iter())
        .flat_map(|status| &status.allocation)
        .flat_map(|allocation| &allocation.devices)
        .flat_map(|devices| devices.results.iter().flatten())
        .filter(|device| device.admin_access != Some(true))
}

/// The requests that were given exclusive CPUs by our driver.
pub(crate) fn given_our_cpus(claim: &ResourceClaim) -> Vec<&str> {
    allocated_devices(claim)
        .filter(|it| it.driver == DRIVER && has_cpus(it.consumed_capacity.as_ref()))
        // A container names a request, not the choice that it came to.
        .filter_map(|it| it.request.split('/').next())
        .collect()
}

pub(crate) fn asking_our_cpus(spec: &ResourceClaimSpec) -> Vec<&str> {
    requests(spec)
        .filter(|it| {
            it.has_our_class() && has_cpus(it.capacity.and_then(|it| it.requests.as_ref()))
        })
        .map(|it| it.name)
        .collect()
}

fn has_cpus(amounts: Option<&BTreeMap<String, ApiQuantity>>) -> bool {
    amounts.into_iter().flatten().any(|(name, amount)| {
        name.rsplit('/').next() == Some("cpu")
            && Quantity::try_from(amount).is_ok_and(|amount| amount > Quantity::ZERO)
    })
}
