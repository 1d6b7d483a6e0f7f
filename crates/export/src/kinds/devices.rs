//! Device plugins' devices, and the GPUs that numaloom offers. One with no known NUMA node is in no zone.

use std::collections::{BTreeMap, BTreeSet};

use numaloom_topology::NumaId;

use crate::{Amounts, Facts, KindError, ResourceInfo, ResourceKind};

const OUR_GPUS: &str = "numaloom.dev/gpu";

#[derive(Default)]
pub(super) struct Devices(BTreeMap<(NumaId, String), Pool>);

/// One resource's devices on one NUMA node, by id.
#[derive(Default)]
struct Pool {
    usable: BTreeSet<String>,
    taken: BTreeSet<String>,
}

impl ResourceKind for Devices {
    fn name(&self) -> &str {
        "devices"
    }

    fn refresh(&mut self, facts: &Facts) -> Result<(), KindError> {
        self.0.clear();
        if let Some(answer) = &facts.pod_resources {
            let usable = answer.allocatable.iter().map(|all| (all, false));
            for (has, taken) in usable.chain(answer.containers().map(|has| (has, true))) {
                for device in &has.devices {
                    for node in device.numa_nodes.iter() {
                        self.add(node, &device.resource, device.id.clone(), taken);
                    }
                }
            }
        }
        for gpu in (facts.machine.gpus.iter()).filter(|gpu| facts.gpus.contains(&gpu.pci_address)) {
            if let Some(node) = gpu.numa_node {
                self.add(node, OUR_GPUS, gpu.pci_address.to_string(), false);
            }
        }
        let grants = facts.ledger.holds().flat_map(|hold| &hold.grants);
        for gpu in (grants.filter_map(|grant| grant.gpu())).filter(|gpu| !gpu.admin_access) {
            if let Some(node) = gpu.numa_node {
                self.add(node, OUR_GPUS, gpu.pci_address.to_string(), true);
            }
        }
        Ok(())
    }

    fn resource_info(&self) -> ResourceInfo {
        let mut info = ResourceInfo::default();
        for ((node, resource), Pool { usable, taken }) in &self.0 {
            // A device that turns unhealthy under a pod is taken, and no longer usable.
            let amounts = Amounts::new(
                usable.union(taken).count() as u64,
                usable.len() as u64,
                usable.difference(taken).count() as u64,
            );
            info.set_zone(*node, resource, amounts);
        }
        info
    }
}

impl Devices {
    fn add(&mut self, node: NumaId, resource: &str, id: String, taken: bool) {
        let pool = self.0.entry((node, resource.to_owned())).or_default();
        if taken {
            pool.taken.insert(id);
        } else {
            pool.usable.insert(id);
        }
    }
}
