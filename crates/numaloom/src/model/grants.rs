//! What a pod was given, by NUMA node.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{AllocationResult, DeviceRequestAllocationResult};
use numaloom_accounting::Quantity;
use numaloom_api::DRIVER;
use numaloom_planner::Cluster;
use serde::Serialize;

use super::Model;
use crate::input::wanted::wanted;
use crate::text::{bytes, count};

/// What some claims have on one NUMA node.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Grant {
    /// `None` for devices whose NUMA node is not known.
    pub(crate) numa_node: Option<i64>,
    cpus: u64,
    memory_bytes: u64,
    hugepages_bytes: u64,
    gpus: Vec<String>,
    /// As `driver/device`.
    other_devices: Vec<String>,
}

impl Grant {
    /// One for each NUMA node, by id.
    pub(crate) fn all<'r>(
        cluster: &Cluster,
        allocations: impl IntoIterator<Item = &'r AllocationResult>,
    ) -> Vec<Self> {
        let mut grants: BTreeMap<_, Self> = BTreeMap::new();
        let devices = allocations.into_iter().flat_map(|it| &it.devices);
        for device in devices.flat_map(|it| it.results.iter().flatten()) {
            let numa_node = cluster.numa_node(device);
            let grant = grants.entry((numa_node.is_none(), numa_node)).or_default();
            grant.numa_node = numa_node;
            grant.add(device);
        }
        grants.into_values().collect()
    }

    fn add(&mut self, given: &DeviceRequestAllocationResult) {
        let (driver, device) = (&given.driver, &given.device);
        let consumed = given.consumed_capacity.iter().flatten();
        let consumed = consumed.filter_map(|(name, amount)| {
            let units = Quantity::try_from(amount).ok()?.to_units()?;
            Some((name.rsplit('/').next()?, units))
        });
        if given.admin_access == Some(true) {
            (self.other_devices).push(format!("{driver}/{device} (admin access)"));
        } else if driver.starts_with("gpu.") || driver == DRIVER && device.starts_with("gpu-") {
            let share = consumed.filter(|(name, _)| *name == "memory");
            let share = share.map(|(_, units)| format!(" ({})", bytes(units)));
            self.gpus.push(device.clone() + &share.collect::<String>());
        } else if driver == DRIVER {
            for (name, units) in consumed {
                let sum = match name {
                    "cpu" => &mut self.cpus,
                    "memory" => &mut self.memory_bytes,
                    _ => &mut self.hugepages_bytes,
                };
                *sum = sum.saturating_add(units);
            }
        } else {
            self.other_devices.push(format!("{driver}/{device}"));
        }
    }

    /// `4 GPUs, 48 CPUs, 400Gi`.
    pub(crate) fn amounts(&self) -> String {
        let others = match self.gpus.len() as u64 + self.cpus {
            0 => "device",
            _ => "other device",
        };
        let parts = [
            (!self.gpus.is_empty()).then(|| count(self.gpus.len(), "GPU")),
            (self.cpus > 0).then(|| count(self.cpus, "CPU")),
            (self.memory_bytes > 0).then(|| format!("{} memory", bytes(self.memory_bytes))),
            (self.hugepages_bytes > 0)
                .then(|| format!("{} hugepages", bytes(self.hugepages_bytes))),
            (!self.other_devices.is_empty()).then(|| count(self.other_devices.len(), others)),
        ];
        match Vec::from_iter(parts.into_iter().flatten()).join(", ") {
            nothing if nothing.is_empty() => "no amounts".to_owned(),
            amounts => amounts,
        }
    }

    /// The names of the GPUs and of other drivers' devices.
    pub(crate) fn devices(&self) -> Vec<&str> {
        Vec::from_iter(
            self.gpus
                .iter()
                .chain(&self.other_devices)
                .map(String::as_str),
        )
    }

    pub(crate) fn place(&self) -> String {
        match self.numa_node {
            Some(id) => format!("NUMA node {id}"),
            None => "no known NUMA node".to_owned(),
        }
    }
}

impl Model<'_> {
    /// The allocations of those of a pod's claims that have one, by the claims' names.
    pub(crate) fn allocations(&self, pod: &Pod) -> Result<BTreeMap<String, AllocationResult>> {
        let mut allocations = BTreeMap::new();
        for claim in wanted(pod).iter().filter(|it| it.template.is_none()) {
            if let Some(object) = self.allocated_claim(pod, claim.name) {
                let allocation = object.parse_at("status.allocation")?;
                allocations.extend(allocation.map(|it| (claim.name.to_owned(), it)));
            }
        }
        Ok(allocations)
    }
}
