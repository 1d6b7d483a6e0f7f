//! All that is published about a node, in no object's format.

use std::collections::BTreeMap;

use numaloom_accounting::Quantity;
use numaloom_kubelet::{
    CpuManagerPolicy, KubeletSettings, MemoryManagerPolicy, TopologyManagerPolicy,
    TopologyManagerScope,
};
use numaloom_topology::{Bytes, CpuId, CpuSet, NumaId};

use crate::kinds::CPU;
use crate::{CpuDetail, ResourceInfo};

/// All that is published about a node. [`object`](Self::object) puts it in a format.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// The name of the Node, and so of its objects.
    pub node_name: String,
    /// The policies of the kubelet's managers.
    pub policies: Policies,
    /// What a scheduler must still keep back.
    pub reservations: Reservations,
    /// Each kind's info, by its name.
    pub kinds: BTreeMap<String, ResourceInfo>,
    /// Where each CPU lies.
    pub cpu_detail: BTreeMap<CpuId, CpuDetail>,
    /// Each NUMA node, with its distance to each other.
    pub distances: BTreeMap<NumaId, BTreeMap<NumaId, u32>>,
}

/// One NUMA node's CPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NumaCpus {
    /// How many are online.
    pub capacity: usize,
    /// Those that are free now.
    pub free: CpuSet,
}

impl Topology {
    /// Each NUMA node's share of a Numatopology's `numares.cpu`.
    pub fn numa_cpus(&self) -> BTreeMap<NumaId, NumaCpus> {
        let units = self.kinds.get(CPU).and_then(|info| info.units.as_ref());
        let mut nodes =
            BTreeMap::from_iter(self.distances.keys().map(|id| (*id, NumaCpus::default())));
        for (cpu, detail) in &self.cpu_detail {
            let Some(id) = detail.numa_node else { continue };
            let node = nodes.entry(id).or_default();
            node.capacity += 1;
            if units.is_some_and(|units| units.free.contains(cpu.0)) {
                node.free.insert(*cpu);
            }
        }
        nodes
    }
}

/// The policies of the kubelet's managers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policies {
    /// `cpuManagerPolicy`.
    pub cpu_manager: CpuManagerPolicy,
    /// `memoryManagerPolicy`.
    pub memory_manager: MemoryManagerPolicy,
    /// `topologyManagerPolicy`.
    pub topology_manager: TopologyManagerPolicy,
    /// `topologyManagerScope`.
    pub topology_scope: TopologyManagerScope,
}

impl Policies {
    /// As `settings` have them. [`KubeletSettings::from_files`] loads those.
    pub fn of(settings: &KubeletSettings) -> Self {
        Self {
            cpu_manager: settings.cpu_manager_policy(),
            memory_manager: settings.memory_manager_policy(),
            topology_manager: settings.topology_manager_policy(),
            topology_scope: settings.topology_manager_scope(),
        }
    }
}

/// A Numatopology's `resReserved`. Volcano discards all of it on seeing any other resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reservations {
    /// A number of CPUs. Volcano guesses which they are, and takes those from the free set.
    pub cpu: Option<Quantity>,
    /// Memory.
    pub memory: Option<Quantity>,
    /// Local disk space.
    pub ephemeral_storage: Option<Quantity>,
}

impl Reservations {
    /// `kubeReserved` and `systemReserved`, added together. `cpu` is 0 where `reservedSystemCPUs` is set, since those
    /// are left out of the free set instead.
    pub fn of(settings: &KubeletSettings) -> Self {
        let memory = settings.kube_reserved().memory + settings.system_reserved().memory;
        let by_count = settings.reserved_cpus().is_empty();
        let millicpus = if by_count {
            settings.reserved_millicpus()
        } else {
            0
        };
        Self {
            cpu: Some(Quantity::from_millis(millicpus)),
            memory: (memory > Bytes::ZERO).then(|| Quantity::from_bytes(memory.0)),
            ephemeral_storage: None,
        }
    }

    /// These, and `others` where these say nothing.
    pub(crate) fn or(self, others: Self) -> Self {
        Self {
            cpu: self.cpu.or(others.cpu),
            memory: self.memory.or(others.memory),
            ephemeral_storage: self.ephemeral_storage.or(others.ephemeral_storage),
        }
    }
}
