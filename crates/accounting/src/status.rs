//! From allocated claims to the statuses that the scheduler writes into a pod.

mod cost;
mod naming;
mod reported;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{
    Device, DeviceRequestAllocationResult, ResourceClaim, ResourceSlice,
};

pub use cost::Cost;
pub use reported::reported_statuses;

use crate::error::Object;
use crate::{ClaimStatus, Error, ErrorKind};

pub(crate) const STATUSES_FIELD: &str = "status.nodeAllocatableResourceClaimStatuses";

/// What [`claim_statuses`] found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClaimStatuses {
    /// One for each claim that takes node-allocatable resources, by the claim's name.
    pub statuses: Vec<ClaimStatus>,
    /// What could not be counted. Unless this is empty, `statuses` may say too little.
    pub unresolved: Vec<Unresolved>,
}

/// Why all or part of a claim could not be counted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unresolved {
    /// The pod's status does not yet name the claim that is made from a template.
    #[error("no ResourceClaim has been made yet for the pod's claim {entry}")]
    NotGenerated {
        /// The name in `spec.resourceClaims`.
        entry: String,
    },
    /// The claim was not among those given.
    #[error("the ResourceClaim {claim} was not found")]
    MissingClaim {
        /// The ResourceClaim's name.
        claim: String,
    },
    /// The scheduler has not allocated the claim.
    #[error("the ResourceClaim {claim} is not allocated yet")]
    NotAllocated {
        /// The ResourceClaim's name.
        claim: String,
    },
    /// An allocated device is not in the newest generation of its pool.
    #[error("the ResourceClaim {claim} has the device {device}, which no current slice lists")]
    MissingDevice {
        /// The ResourceClaim's name.
        claim: String,
        /// As `driver/pool/device`.
        device: String,
    },
    /// A device is mapped by capacity, and the allocation records none. The scheduler refuses this.
    #[error(
        "the ResourceClaim {claim} has no consumedCapacity for the device {device}, \
         whose mapping needs it"
    )]
    NoConsumedCapacity {
        /// The ResourceClaim's name.
        claim: String,
        /// As `driver/pool/device`.
        device: String,
    },
}

/// Works out a pod's statuses from its claims and the devices that they were given.
///
/// `claims` and `slices` may hold more than the pod uses. The pod's claims are those that it names,
/// those made from its templates, and the one made for its extended resources. A pod or a claim
/// without a namespace matches any. Only the newest generation of a pool is read.
///
/// A device that was allocated for admin access costs nothing, since it stays free for others.
/// The scheduler makes no such exception, so its statuses may say more.
pub fn claim_statuses(
    pod: &Pod,
    claims: &[ResourceClaim],
    slices: &[ResourceSlice],
) -> Result<ClaimStatuses, Error> {
    let mut found = ClaimStatuses::default();
    for name in naming::claim_names(pod, &mut found.unresolved) {
        let Some(claim) = naming::find_claim(pod, name, claims) else {
            let claim = name.to_owned();
            found.unresolved.push(Unresolved::MissingClaim { claim });
            continue;
        };
        let find = |result: &_| find_device(slices, result);
        let cost = claim_cost(claim, None, find, &mut found.unresolved)?;
        let status = cost.status(name, naming::users_of_claim(pod, name));
        found.statuses.extend(status);
    }
    Ok(found)
}

/// The status of one claim, counting only the devices of one driver, as that driver's node plugin
/// would. `None` where they cost nothing.
///
/// # Errors
///
/// Besides a bad amount: [`ErrorKind::Unresolved`] where the claim is not allocated, or has a
/// device of this driver that is not in `devices`.
pub fn claim_status(
    pod: &Pod,
    claim: &ResourceClaim,
    driver: &str,
    devices: &[Device],
) -> Result<Option<ClaimStatus>, Error> {
    let find = |result: &DeviceRequestAllocationResult| {
        let device = devices.iter().find(|it| it.name == result.device)?;
        Some((Object::named("driver", driver), device))
    };
    let mut unresolved = Vec::new();
    let cost = claim_cost(claim, Some(driver), find, &mut unresolved)?;
    if let Some(first) = unresolved.into_iter().next() {
        let object = Object::new("ResourceClaim", &claim.metadata);
        return Err(object.error("status.allocation", ErrorKind::Unresolved(first)));
    }
    let name = claim.metadata.name.as_deref().unwrap_or_default();
    Ok(cost.status(name, naming::users_of_claim(pod, name)))
}

/// `find` gives a device and the object that lists it.
fn claim_cost<'a>(
    claim: &ResourceClaim,
    only_driver: Option<&str>,
    find: impl Fn(&DeviceRequestAllocationResult) -> Option<(Object<'a>, &'a Device)>,
    unresolved: &mut Vec<Unresolved>,
) -> Result<Cost, Error> {
    let object = Object::new("ResourceClaim", &claim.metadata);
    let name = || claim.metadata.name.clone().unwrap_or_default();
    let mut total = Cost::default();
    let Some(allocation) = claim.status.as_ref().and_then(|it| it.allocation.as_ref()) else {
        unresolved.push(Unresolved::NotAllocated { claim: name() });
        return Ok(total);
    };
    let results = allocation.devices.iter().flat_map(|it| &it.results);
    for (index, result) in results.flatten().enumerate() {
        if result.admin_access == Some(true) || only_driver.is_some_and(|it| it != result.driver) {
            continue;
        }
        let id = || format!("{}/{}/{}", result.driver, result.pool, result.device);
        let Some((owner, device)) = find(result) else {
            let (claim, device) = (name(), id());
            unresolved.push(Unresolved::MissingDevice { claim, device });
            continue;
        };
        if result.consumed_capacity.is_none() && cost::is_mapped_by_capacity(device) {
            let (claim, device) = (name(), id());
            unresolved.push(Unresolved::NoConsumedCapacity { claim, device });
        }
        let field = format!("status.allocation.devices.results[{index}]");
        let mut consumed = crate::Resources::new();
        for (capacity, text) in result.consumed_capacity.iter().flatten() {
            let field = format_args!("{field}.consumedCapacity[{capacity}]");
            consumed.insert(capacity.clone(), object.quantity(field, text)?);
        }
        let cost = Cost::of_listed_device(owner, &result.driver, device, &consumed)?;
        total = total
            .checked_add(&cost)
            .ok_or_else(|| object.error(&field, ErrorKind::Overflow))?;
    }
    Ok(total)
}

fn find_device<'a>(
    slices: &'a [ResourceSlice],
    result: &DeviceRequestAllocationResult,
) -> Option<(Object<'a>, &'a Device)> {
    let pool = slices
        .iter()
        .filter(|it| it.spec.driver == result.driver && it.spec.pool.name == result.pool);
    let newest = pool.clone().map(|it| it.spec.pool.generation).max()?;
    pool.filter(|slice| slice.spec.pool.generation == newest)
        .find_map(|slice| {
            let mut devices = slice.spec.devices.iter().flatten();
            let device = devices.find(|it| it.name == result.device)?;
            Some((Object::new("ResourceSlice", &slice.metadata), device))
        })
}
