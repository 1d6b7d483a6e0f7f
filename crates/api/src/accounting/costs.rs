//! What each of our devices takes from its node's allocatable, as `nodeAllocatableResources`.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{
    Device, NodeAllocatableMapping, NodeAllocatableOverhead, NodeAllocatableResource, ResourceSlice,
};
use numaloom_accounting::Quantity;

use super::GpuOverhead;
use crate::DRIVER;
use crate::capacity::Capacity;
use crate::devices::text_attribute;

type Costs = BTreeMap<String, NodeAllocatableResource>;

/// Gives the devices of one of our slices their `nodeAllocatableResources`, where they have none.
///
/// The agent publishes the result in native mode. In emulated mode it is what the slice would say, so both modes
/// count by one rule. Another driver's slice is left as it is.
pub fn declare_costs(slice: &mut ResourceSlice, overheads: &[GpuOverhead]) {
    if slice.spec.driver != DRIVER {
        return;
    }
    for device in slice.spec.devices.iter_mut().flatten() {
        let costs = match text_attribute(device, "kind") {
            Some("padding") | None => continue,
            Some("gpu" | "mig") => overhead(device, overheads),
            Some(_) => mappings(device),
        };
        if !costs.is_empty() {
            device.node_allocatable_resources.get_or_insert(costs);
        }
    }
}

fn mappings(zone: &Device) -> Costs {
    let mapping = |key: &String| {
        let mapping = NodeAllocatableMapping {
            capacity_key: Some(key.clone()),
            capacity_multiplier: Some(Quantity::from_units(1).into()),
            device_multiplier: None,
        };
        let cost = NodeAllocatableResource {
            mapping: Some(mapping),
            overhead: None,
        };
        Some((Capacity::parse(key)?.resource_name(), cost))
    };
    let keys = zone.capacity.iter().flat_map(BTreeMap::keys);
    keys.filter_map(mapping).collect()
}

fn overhead(gpu: &Device, overheads: &[GpuOverhead]) -> Costs {
    let product = text_attribute(gpu, "productName");
    let Some(entry) = GpuOverhead::first_for(overheads, product) else {
        return Costs::new();
    };
    let cost = |(name, per_pod, per_container): (&str, Option<Quantity>, Option<Quantity>)| {
        per_pod.or(per_container)?;
        let overhead = NodeAllocatableOverhead {
            per_pod: per_pod.map(Into::into),
            per_container: per_container.map(Into::into),
        };
        let cost = NodeAllocatableResource {
            mapping: None,
            overhead: Some(overhead),
        };
        Some((name.to_owned(), cost))
    };
    [
        ("cpu", entry.per_pod.cpu, entry.per_container.cpu),
        ("memory", entry.per_pod.memory, entry.per_container.memory),
    ]
    .into_iter()
    .filter_map(cost)
    .collect()
}
