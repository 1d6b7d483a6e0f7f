//! What the node's NodeGPUSlices should say. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use numaloom_accounting::Quantity;
use numaloom_crds::condition::HEALTHY;
use numaloom_crds::{GpuClaim, GpuHealth as Health, GpuStatus, NodeGpuSlicesStatus};
use numaloom_daemon::condition::Finding;
use numaloom_placement::{ClaimId, Ledger, gpu_name};
use numaloom_topology::PciAddress;

use super::allocations::Allocations;
use crate::inventory::{GpuHealth, Inventory};

#[derive(PartialEq)]
pub(super) struct Report {
    pub(super) node_uid: Option<String>,
    gpus: Vec<GpuStatus>,
}

impl Report {
    pub(super) fn new(inventory: &Inventory, ledger: &Ledger, allocations: &Allocations) -> Self {
        let held = ledger
            .holds()
            .flat_map(|hold| &hold.grants)
            .filter_map(|grant| Some(grant.gpu()?.pci_address));
        let present = inventory.machine.gpus.iter().map(|gpu| gpu.pci_address);
        // With those that have vanished.
        let addresses: BTreeSet<_> = present
            .chain(inventory.health.keys().copied())
            .chain(held)
            .collect();
        let claims = claims(ledger, allocations);
        let gpu = |address| {
            let mut gpu = hardware(inventory, address);
            let (whole, part) = (
                gpu_name(address, None),
                format!("{}-", gpu_name(address, None)),
            );
            let is_on_it =
                |claim: &&GpuClaim| claim.device == whole || claim.device.starts_with(&part);
            gpu.claims = claims.iter().filter(is_on_it).cloned().collect();
            gpu
        };
        Self {
            node_uid: inventory.node_uid.clone(),
            gpus: addresses.into_iter().map(gpu).collect(),
        }
    }

    /// `stored` gives the condition its time, and may have others'.
    pub(super) fn status_after(&self, stored: Option<&NodeGpuSlicesStatus>) -> NodeGpuSlicesStatus {
        let count = |counts: fn(&&GpuStatus) -> bool| {
            self.gpus
                .iter()
                .filter(counts)
                .count()
                .try_into()
                .unwrap_or(u32::MAX)
        };
        let mut status = stored.cloned().unwrap_or_default();
        status.total = count(|_| true);
        status.offered = count(|gpu| !gpu.devices.is_empty() && gpu.health != Health::Unhealthy);
        status.allocated = count(|gpu| !gpu.claims.is_empty());
        status.gpus.clone_from(&self.gpus);
        self.health().set(&mut status.conditions, None);
        status
    }

    fn health(&self) -> Finding {
        let those = |health| self.gpus.iter().filter(move |gpu| gpu.health == health);
        let fault = |gpu: &GpuStatus| {
            format!(
                "{}: {}",
                gpu.pci_address,
                gpu.health_message.as_deref().unwrap_or_default()
            )
        };
        let faults = Vec::from_iter(those(Health::Unhealthy).map(fault));
        let (holds, reason, message) = match those(Health::Unknown).count() {
            _ if self.gpus.is_empty() => (Some(true), "NoGPUs", "the node has no GPUs".to_owned()),
            _ if !faults.is_empty() => (Some(false), "GPUUnhealthy", faults.join("; ")),
            0 => (Some(true), "AllHealthy", "every GPU is healthy".to_owned()),
            unknown => (
                None,
                "NotMonitored",
                format!("nothing reports the health of {unknown} of the GPUs"),
            ),
        };
        Finding::new(HEALTHY, holds, reason, message)
    }
}

fn hardware(inventory: &Inventory, address: PciAddress) -> GpuStatus {
    let mut status = GpuStatus::default();
    status.pci_address = address.to_string();
    let health = match inventory.machine.gpu(address) {
        Some(gpu) => {
            status.uuid.clone_from(&gpu.uuid);
            status.vendor = Some(gpu.vendor_name());
            status.product.clone_from(&gpu.product_name);
            status.memory = gpu
                .memory
                .map(|memory| Quantity::from_bytes(memory.0).into());
            status.numa_node = gpu.numa_node.map(u32::from);
            status.link_group.clone_from(&gpu.link_group);
            inventory.gpu_health(gpu)
        }
        None => GpuHealth::Unhealthy {
            reason: "it is gone".to_owned(),
        },
    };
    (status.health, status.health_message) = match health {
        GpuHealth::Healthy => (Health::Healthy, None),
        GpuHealth::Unhealthy { reason } => (Health::Unhealthy, Some(reason)),
        GpuHealth::Unknown => (Health::Unknown, None),
    };
    let devices = inventory
        .offer
        .gpu_devices()
        .filter(|device| device.gpu.pci_address == address);
    status.devices = devices.map(|device| device.name.clone()).collect();
    status
}

/// One for each claim and device. Admin access takes nothing, and is left out.
fn claims(ledger: &Ledger, allocations: &Allocations) -> Vec<GpuClaim> {
    let mut claims = BTreeMap::new();
    let mut add =
        |id: &ClaimId, device: &str, prepared: bool, pods: &mut dyn Iterator<Item = &str>| {
            let key = (
                id.namespace.clone(),
                id.name.clone(),
                id.uid.clone(),
                device.to_owned(),
            );
            let (is_prepared, names): &mut (bool, BTreeSet<String>) =
                claims.entry(key).or_default();
            *is_prepared |= prepared;
            names.extend(pods.map(str::to_owned));
        };
    for (id, device, pod) in allocations.uses() {
        add(&id, device, false, &mut [pod].into_iter());
    }
    for hold in ledger.holds() {
        for grant in hold
            .grants
            .iter()
            .filter(|grant| grant.gpu().is_some_and(|gpu| !gpu.admin_access))
        {
            add(
                &hold.claim,
                &grant.device,
                true,
                &mut hold.users.iter().map(|user| user.name.as_str()),
            );
        }
    }
    let claim = |(key, (prepared, pods)): (_, (_, BTreeSet<_>))| {
        let mut claim = GpuClaim::default();
        (claim.namespace, claim.name, claim.uid, claim.device) = key;
        (claim.prepared, claim.pods) = (prepared, pods.into_iter().collect());
        claim
    };
    claims.into_iter().map(claim).collect()
}

#[cfg(test)]
mod tests {
    use numaloom_placement::{Demand, Hold, Offer, Policy};
    use numaloom_topology::Machine;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_gpu_that_vanishes_under_a_claim_stays_in_the_report_with_it() {
        let machine = Machine::built_in("gb200").unwrap();
        let offer = Offer::new(&machine, &Policy::default());
        let id = ClaimId {
            namespace: "ns".into(),
            name: "job".into(),
            uid: "job-uid".into(),
        };
        let mut demand = Demand::default();
        demand.device.clone_from(&offer.gpus[1].name);
        let mut ledger = Ledger::default();
        let hold: Hold = ledger.plan(&offer, id, &[demand]).unwrap();
        ledger.insert(hold);

        let health = machine
            .gpus
            .iter()
            .map(|gpu| (gpu.pci_address, GpuHealth::Healthy))
            .collect();
        let mut inventory = Inventory {
            machine,
            offer,
            health,
            ..Inventory::default()
        };
        let status = |inventory: &Inventory, stored| {
            Report::new(inventory, &ledger, &Allocations::default()).status_after(stored)
        };
        let before = status(&inventory, None);
        assert_eq!((before.total, before.offered, before.allocated), (4, 4, 1));
        assert_eq!(before.conditions[0].status, "True");
        assert_eq!(status(&inventory, Some(&before)), before);

        inventory.machine.gpus.remove(1);
        inventory.offer = Offer::new(&inventory.machine, &Policy::default());
        inventory.health.clear();
        let after = status(&inventory, Some(&before));
        assert_eq!((after.total, after.offered, after.allocated), (4, 3, 1));
        let claim = json!({"namespace": "ns", "name": "job", "uid": "job-uid", "device": "gpu-0009-01-00-0", "prepared": true});
        assert_eq!(
            json!(after.gpus[1]),
            json!({"pciAddress": "0009:01:00.0", "health": "Unhealthy", "healthMessage": "it is gone", "claims": [claim]})
        );
        assert_eq!(after.conditions[0].message, "0009:01:00.0: it is gone");
    }
}
