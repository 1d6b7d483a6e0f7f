//! What devices take from their node, as numbers that can be added up.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{
    NodeAllocatableMappedResources, NodeAllocatableOverheadResources, Pod,
};
use k8s_openapi::api::resource::v1::Device;

use super::{STATUSES_FIELD, naming};
use crate::error::Object;
use crate::resources::{add_one, countable, raise_to};
use crate::{ClaimStatus, Error, ErrorKind, Quantity, Resources};

/// What a device, a request or a whole claim takes from the node.
///
/// Use it to make a status where there is no allocation to read, as at admission.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use numaloom_accounting::Cost;
///
/// let mut gpu = Cost::default();
/// gpu.per_pod.insert("memory".into(), "512Mi".parse()?);
/// let four = gpu.checked_mul(4).ok_or("overflow")?;
///
/// let status = four.entry_status(&Pod::default(), "gpus").ok_or("free")?;
/// assert_eq!(status.overhead.unwrap()[0].per_pod.as_ref().unwrap().0, "2Gi");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// What the devices are: counted once, however many containers share them.
    pub mapping: Resources,
    /// Overhead that is counted once for each pod.
    pub per_pod: Resources,
    /// Overhead that is counted for each container that names the claim.
    pub per_container: Resources,
}

impl Cost {
    /// What one allocation of `device` costs by its `nodeAllocatableResources`.
    ///
    /// `consumed` is by capacity name. A name without a domain is in that of `driver`. A capacity
    /// that it lacks adds nothing.
    pub fn of_device(driver: &str, device: &Device, consumed: &Resources) -> Result<Self, Error> {
        Self::of_listed_device(Object::named("driver", driver), driver, device, consumed)
    }

    /// Both costs together, or `None` on overflow.
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        let mut sum = self.clone();
        for (to, from) in sum.parts_mut().into_iter().zip(other.parts()) {
            for (name, &quantity) in from {
                add_one(to, name, quantity)?;
            }
        }
        Some(sum)
    }

    /// The cost of `count` such devices, or `None` on overflow.
    pub fn checked_mul(&self, count: u64) -> Option<Self> {
        let mut product = self.clone();
        for (name, quantity) in product.parts_mut().into_iter().flatten() {
            *quantity = countable(name, quantity.checked_mul(count)?)?;
        }
        Some(product)
    }

    /// The larger of each amount: a cost that covers either of two choices.
    #[must_use]
    pub fn max(&self, other: &Self) -> Self {
        let mut most = self.clone();
        for (to, from) in most.parts_mut().into_iter().zip(other.parts()) {
            raise_to(to, from);
        }
        most
    }

    /// The status of a claim with this cost that `containers` use. `None` where it lists no amount.
    pub fn status(&self, claim: &str, containers: Vec<String>) -> Option<ClaimStatus> {
        let mapping = (self.mapping.iter()).map(|(name, &it)| NodeAllocatableMappedResources {
            name: name.clone(),
            quantity: it.into(),
        });
        let names: BTreeSet<_> = self
            .per_pod
            .keys()
            .chain(self.per_container.keys())
            .collect();
        let overhead = names
            .into_iter()
            .map(|name| NodeAllocatableOverheadResources {
                name: name.clone(),
                per_pod: self.per_pod.get(name).map(|&it| it.into()),
                per_container: self.per_container.get(name).map(|&it| it.into()),
            });
        let status = ClaimStatus {
            resource_claim_name: claim.to_owned(),
            containers: unless_empty(containers),
            mapping: unless_empty(mapping.collect()),
            overhead: unless_empty(overhead.collect()),
        };
        (status.mapping.is_some() || status.overhead.is_some()).then_some(status)
    }

    /// The status of one entry of the pod's `spec.resourceClaims`, under the entry's own name and
    /// with the containers that name it. The ResourceClaim need not exist yet.
    pub fn entry_status(&self, pod: &Pod, entry: &str) -> Option<ClaimStatus> {
        self.status(entry, naming::users_of_entry(pod, entry))
    }

    pub(super) fn of_listed_device(
        owner: Object<'_>,
        driver: &str,
        device: &Device,
        consumed: &Resources,
    ) -> Result<Self, Error> {
        let mut cost = Self::default();
        for (name, resource) in device.node_allocatable_resources.iter().flatten() {
            let field = format!("devices[{}].nodeAllocatableResources[{name}]", device.name);
            let mapping = resource.mapping.as_ref();
            let overhead = resource.overhead.as_ref();
            let key = mapping.and_then(|it| it.capacity_key.as_deref());
            let key = key.filter(|key| !key.is_empty());
            if let Some(key) = key {
                let field = format_args!("{field}.mapping.capacityMultiplier");
                let factor = match mapping.and_then(|it| it.capacity_multiplier.as_ref()) {
                    Some(text) => owner.quantity(field, text)?,
                    None => Quantity::from_units(1),
                };
                if let Some(used) = consumed_of(consumed, driver, key) {
                    used.checked_scale(factor)
                        .and_then(|mapped| add_one(&mut cost.mapping, name, mapped))
                        .ok_or_else(|| owner.error(field, ErrorKind::Overflow))?;
                }
            }
            let by_count = mapping.filter(|_| key.is_none());
            let texts = [
                (
                    "mapping.deviceMultiplier",
                    by_count.and_then(|it| it.device_multiplier.as_ref()),
                ),
                (
                    "overhead.perPod",
                    overhead.and_then(|it| it.per_pod.as_ref()),
                ),
                (
                    "overhead.perContainer",
                    overhead.and_then(|it| it.per_container.as_ref()),
                ),
            ];
            for (list, (part, text)) in cost.parts_mut().into_iter().zip(texts) {
                if let Some(text) = text {
                    owner.read_into(format_args!("{field}.{part}"), list, name, text)?;
                }
            }
        }
        Ok(cost)
    }

    pub(crate) fn of_status(pod: Object<'_>, status: &ClaimStatus) -> Result<Self, Error> {
        let field = format_args!("{STATUSES_FIELD}[{}]", status.resource_claim_name);
        let mut cost = Self::default();
        for mapped in status.mapping.iter().flatten() {
            let field = format_args!("{field}.mapping[{}].quantity", mapped.name);
            pod.read_into(field, &mut cost.mapping, &mapped.name, &mapped.quantity)?;
        }
        for overhead in status.overhead.iter().flatten() {
            for (part, list, text) in [
                ("perPod", &mut cost.per_pod, &overhead.per_pod),
                (
                    "perContainer",
                    &mut cost.per_container,
                    &overhead.per_container,
                ),
            ] {
                if let Some(text) = text {
                    let field = format_args!("{field}.overhead[{}].{part}", overhead.name);
                    pod.read_into(field, list, &overhead.name, text)?;
                }
            }
        }
        Ok(cost)
    }

    /// The sum where this many containers name the claim. On overflow, the resource's name.
    pub(crate) fn total(&self, containers: u64) -> Result<Resources, &str> {
        let mut total = Resources::new();
        for (part, times) in self.parts().into_iter().zip([1, 1, containers]) {
            for (name, quantity) in part {
                let more = quantity.checked_mul(times);
                more.and_then(|it| add_one(&mut total, name, it))
                    .ok_or(name.as_str())?;
            }
        }
        Ok(total)
    }

    fn parts(&self) -> [&Resources; 3] {
        [&self.mapping, &self.per_pod, &self.per_container]
    }

    fn parts_mut(&mut self) -> [&mut Resources; 3] {
        [
            &mut self.mapping,
            &mut self.per_pod,
            &mut self.per_container,
        ]
    }
}

pub(super) fn is_mapped_by_capacity(device: &Device) -> bool {
    let resources = device.node_allocatable_resources.iter().flatten();
    resources
        .filter_map(|(_, it)| it.mapping.as_ref()?.capacity_key.as_ref())
        .any(|key| !key.is_empty())
}

fn consumed_of(consumed: &Resources, driver: &str, key: &str) -> Option<Quantity> {
    let other_spelling = || match key.split_once('/') {
        Some((domain, name)) => consumed.get(name).filter(|_| domain == driver),
        None => consumed.get(&format!("{driver}/{key}")),
    };
    consumed.get(key).or_else(other_spelling).copied()
}

fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}
