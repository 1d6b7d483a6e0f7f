//! Tells the kubelet the health of each device that is offered or held.

use std::collections::BTreeMap;

use numaloom_kubelet::{DeviceHealth, Health};
use numaloom_placement::Ledger;
use tokio::sync::watch;

use crate::inventory::{GpuHealth, Inventory};
use crate::node::{Node, replace_if_different};

pub(crate) async fn report(node: &Node, kubelet: watch::Sender<Vec<DeviceHealth>>) {
    let (mut inventory, mut ledger) = (node.inventory.subscribe(), node.ledger.subscribe());
    // A list from before NVML has answered would turn what the kubelet knows into Unknown at each restart.
    let _ = inventory.wait_for(|inventory| inventory.complete).await;
    loop {
        let devices = devices(&inventory.borrow_and_update(), &ledger.borrow_and_update());
        let in_pool = |(name, health)| DeviceHealth::new(&node.options.node_name, name, health);
        replace_if_different(&kubelet, devices.into_iter().map(in_pool).collect());
        tokio::select! {
            _ = inventory.changed() => {}
            _ = ledger.changed() => {}
        }
    }
}

fn devices(inventory: &Inventory, ledger: &Ledger) -> BTreeMap<String, Health> {
    let of = |health: Option<&GpuHealth>| match health {
        Some(GpuHealth::Healthy) => Health::Healthy,
        Some(GpuHealth::Unhealthy { reason }) => Health::Unhealthy(reason.clone()),
        Some(GpuHealth::Unknown) | None => Health::Unknown,
    };
    let mut devices = BTreeMap::new();
    for zone in &inventory.offer.zones {
        devices.insert(zone.name.clone(), Health::Healthy);
    }
    for device in inventory.offer.gpu_devices() {
        devices.insert(
            device.name.clone(),
            of(Some(&inventory.gpu_health(&device.gpu))),
        );
    }
    for grant in ledger.holds().flat_map(|hold| &hold.grants) {
        if let Some(gpu) = grant.gpu() {
            let health = match gpu.present_files(&inventory.machine) {
                Ok(_) => of(inventory.health.get(&gpu.pci_address)),
                Err(reason) => Health::Unhealthy(reason.to_owned()),
            };
            devices.insert(grant.device.clone(), health);
        }
    }
    devices
}
