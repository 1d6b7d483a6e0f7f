//! What exists on the node, and what of it is offered.

mod assess;
mod health;
mod kubelet;
mod node_facts;
mod survey;

use std::collections::BTreeMap;

use numaloom_placement::{Offer, Policy};
use numaloom_topology::{Gpu, Machine, PciAddress};

use crate::config::Settings;
pub(crate) use health::GpuHealth;
pub(crate) use survey::Surveyor;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory {
    pub(crate) machine: Machine,
    pub(crate) settings: Settings,
    pub(crate) policy: Policy,
    pub(crate) offer: Offer,
    pub(crate) health: BTreeMap<PciAddress, GpuHealth>,
    pub(crate) node_uid: Option<String>,
    /// Whether the kubelet's CPU manager pins containers. `None` until its state or settings have been read.
    pub(crate) kubelet_pins_cpus: Option<bool>,
    /// Whether the kubelet declares that it adds claims to a pod's cgroup.
    pub(crate) kubelet_counts_claims: bool,
    /// Whether the Node and the kubelet's settings have been read. Until then the offer is only a guess, and is
    /// neither published nor handed out.
    pub(crate) complete: bool,
}

impl Inventory {
    pub(crate) fn gpu_health(&self, gpu: &Gpu) -> GpuHealth {
        (self.health.get(&gpu.pci_address).cloned()).unwrap_or(GpuHealth::Unknown)
    }
}
