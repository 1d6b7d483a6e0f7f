//! One reading of all sources, and what follows from it for every kind. No I/O.

use std::collections::BTreeSet;

use numaloom_kubelet::{CpuCheckpoint, CpuManagerPolicy, KubeletSettings, PodResources};
use numaloom_placement::Ledger;
use numaloom_topology::{CpuSet, Machine, PciAddress};

/// One reading of all sources.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Facts {
    /// The hardware.
    pub machine: Machine,
    /// The kubelet's settings.
    pub settings: KubeletSettings,
    /// `cpu_manager_state`, if it exists.
    pub checkpoint: Option<CpuCheckpoint>,
    /// The UIDs of the checkpoint's pods that still have a folder in the kubelet's.
    pub pods_on_disk: BTreeSet<String>,
    /// The last answer of the pod-resources API, if it has ever given one.
    pub pod_resources: Option<PodResources>,
    /// Whether that answer is from an earlier reading, as while the kubelet restarts.
    pub pod_resources_stale: bool,
    /// What numaloom's claims hold. It is empty outside the agent.
    pub ledger: Ledger,
    /// The GPUs that numaloom offers to claims.
    pub gpus: Vec<PciAddress>,
}

impl Facts {
    /// The policy of the running kubelet where its API shows it, and else the configured one. They differ where the
    /// policy is in a flag that cannot be seen, or was edited ahead of a restart.
    pub fn cpu_policy(&self) -> CpuManagerPolicy {
        let configured = self.settings.cpu_manager_policy();
        let Some(answer) = &self.pod_resources else {
            return configured;
        };
        let mut managed = answer.allocatable.iter().chain(answer.containers());
        match &self.checkpoint {
            Some(checkpoint) if self.pod_resources_stale => checkpoint.policy,
            _ if managed.any(|has| !has.cpus.is_empty()) => CpuManagerPolicy::Static,
            Some(checkpoint) => checkpoint.policy,
            None => configured,
        }
    }

    /// The reserved CPUs, where a count would not tell a scheduler which they are. Otherwise it is empty.
    pub(crate) fn named_reserved_cpus(&self) -> CpuSet {
        let named = self.settings.reserved_cpus();
        // A running kubelet shows its reservation by what it will not hand out. It knows no CPU without a NUMA node.
        let managed = (self.pod_resources.as_ref())
            .and_then(|answer| Some(&answer.allocatable.as_ref()?.cpus))
            .filter(|cpus| !cpus.is_empty());
        let kept =
            managed.map(|cpus| &self.machine.cpus_where(|cpu| cpu.numa_node.is_some()) - cpus);
        match kept {
            Some(kept) if !named.is_empty() || kept != self.first_cpus() => &kept | named,
            _ => named.clone(),
        }
    }

    /// The CPUs that no pod gets to itself, whether they are reserved by name or by count.
    pub fn reserved_cpus(&self) -> CpuSet {
        let named = self.named_reserved_cpus();
        if named.is_empty() {
            self.first_cpus()
        } else {
            named
        }
    }

    /// The kubelet fills a count from the lowest core of the lowest socket.
    fn first_cpus(&self) -> CpuSet {
        let count = self.settings.reserved_millicpus().div_ceil(1000);
        let mut cpus = Vec::from_iter(&self.machine.cpus);
        cpus.sort_by_key(|cpu| (cpu.numa_node.is_none(), cpu.package, cpu.core, cpu.id));
        (cpus.iter().zip(0..count)).map(|(cpu, _)| cpu.id).collect()
    }

    /// The API's answer, if it is part of this reading.
    pub(crate) fn fresh_pod_resources(&self) -> Option<&PodResources> {
        (self.pod_resources.as_ref()).filter(|_| !self.pod_resources_stale)
    }
}
