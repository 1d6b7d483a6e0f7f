//! What exists on the node, and what of it is offered.

mod assess;
mod gpus;
mod health;
mod kubelet;
mod node_facts;
mod nvml;
mod rivals;
mod survey;

use std::collections::BTreeMap;

use numaloom_kubelet::KubeletSettings;
use numaloom_placement::{Offer, Policy};
use numaloom_topology::{Gpu, Machine, PciAddress};

use crate::config::Settings;
pub(crate) use health::GpuHealth;
pub(crate) use rivals::PodHoldings;
pub(crate) use survey::Surveyor;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory {
    pub(crate) machine: Machine,
    pub(crate) settings: Settings,
    pub(crate) kubelet: KubeletSettings,
    pub(crate) policy: Policy,
    pub(crate) offer: Offer,
    /// The GPUs whose health is known, and those that have vanished since the agent started.
    pub(crate) health: BTreeMap<PciAddress, GpuHealth>,
    /// What is wrong with each GPU that is present and unhealthy, as a taint's value.
    pub(crate) taints: BTreeMap<PciAddress, String>,
    pub(crate) node_uid: Option<String>,
    /// Whether the kubelet's CPU manager pins containers. `None` until its state or settings have been read.
    pub(crate) kubelet_pins_cpus: Option<bool>,
    /// Whether the kubelet declares that it adds claims to a pod's cgroup.
    pub(crate) kubelet_counts_claims: bool,
    /// Whether the Node, the kubelet's settings and the GPUs have been read. Until then the offer is only a guess,
    /// and is neither published nor handed out.
    pub(crate) complete: bool,
}

impl Inventory {
    pub(crate) fn gpu_health(&self, gpu: &Gpu) -> GpuHealth {
        (self.health.get(&gpu.pci_address).cloned()).unwrap_or(GpuHealth::Unknown)
    }
}
