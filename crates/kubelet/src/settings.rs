//! What the kubelet reserves, and which resources its own managers pin.
//!
//! `document` and `flags` lay their values over each other in a `layers::Layers`, as text that
//! remembers its origin. `interpret` then parses the values that won.

mod document;
mod error;
mod files;
mod flags;
pub(crate) mod host;
mod interpret;
mod layers;
mod policy;
mod process;

use std::collections::BTreeMap;
use std::path::Path;

use numaloom_accounting::Quantity;
use numaloom_topology::{Bytes, CpuSet, NumaId};

pub use error::{SettingsError, Source};
use flags::Flags;
use host::Host;
use layers::Layers;
pub(crate) use policy::Named;
pub use policy::{
    CpuManagerPolicy, MemoryManagerPolicy, TopologyManagerPolicy, TopologyManagerScope,
};
pub use process::find_kubelet_args;

/// The kubelet's settings that bear on CPUs and memory. The default is a node with no kubelet,
/// where nothing is reserved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KubeletSettings {
    cpu_manager_policy: CpuManagerPolicy,
    memory_manager_policy: MemoryManagerPolicy,
    topology_manager_policy: TopologyManagerPolicy,
    topology_manager_scope: TopologyManagerScope,
    kube_reserved: Reservation,
    system_reserved: Reservation,
    reserved_cpus: CpuSet,
    reserved_memory_by_node: BTreeMap<NumaId, NodeReservation>,
    hard_eviction: Threshold,
    allocatable_ignores_eviction: bool,
    sources: Vec<Source>,
}

/// `kubeReserved` or `systemReserved`, as configured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reservation {
    /// A number of CPUs, which may be a fraction.
    pub cpu: Quantity,
    /// Memory.
    pub memory: Bytes,
}

/// One NUMA node's part of `reservedMemory`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeReservation {
    /// Ordinary memory.
    pub memory: Bytes,
    /// Bytes of hugepages, by page size.
    pub hugepages: BTreeMap<Bytes, Bytes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Threshold {
    #[default]
    Off,
    Amount(Bytes),
    /// From 0 to 1. The kubelet keeps it in 32 bits, and the rounding shows in a Node's allocatable.
    Share(f32),
}

// A share is never NaN.
impl Eq for Threshold {}

impl KubeletSettings {
    /// Reads the settings of a kubelet that was started with `args`: its `--config` file, then the
    /// drop-ins in its `--config-dir`, then its other flags.
    ///
    /// `root` is where the host's file system is mounted. Paths, relative ones too, start there,
    /// and no symbolic link leads out of it.
    pub fn load(root: &Path, args: &[String]) -> Result<Self, SettingsError> {
        let host = Host::new(root);
        let flags = Flags::parse(args)?;
        let mut layers = Layers::default();
        if let Some(file) = flags.config_file() {
            document::apply_config_file(&mut layers, file, &host.read(file)?)?;
        }
        if let Some(folder) = flags.config_dir() {
            files::apply_drop_ins(&mut layers, &host, folder)?;
        }
        flags.apply(&mut layers)?;
        interpret::settings(layers)
    }

    /// Reads the body of the kubelet's `/configz`, in which all sources are already merged.
    pub fn from_configz(body: &[u8]) -> Result<Self, SettingsError> {
        let mut layers = Layers::default();
        document::apply_configz(&mut layers, body)?;
        interpret::settings(layers)
    }

    /// Where the settings came from, weakest first. Flags are listed if they set one of them.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// `cpuManagerPolicy`.
    pub fn cpu_manager_policy(&self) -> CpuManagerPolicy {
        self.cpu_manager_policy
    }

    /// `memoryManagerPolicy`.
    pub fn memory_manager_policy(&self) -> MemoryManagerPolicy {
        self.memory_manager_policy
    }

    /// `topologyManagerPolicy`.
    pub fn topology_manager_policy(&self) -> TopologyManagerPolicy {
        self.topology_manager_policy
    }

    /// `topologyManagerScope`.
    pub fn topology_manager_scope(&self) -> TopologyManagerScope {
        self.topology_manager_scope
    }

    /// Whether the kubelet writes `cpuset.cpus`, over anyone else's value.
    pub fn cpu_manager_is_static(&self) -> bool {
        self.cpu_manager_policy == CpuManagerPolicy::Static
    }

    /// Whether the kubelet writes `cpuset.mems`, over anyone else's value.
    pub fn memory_manager_is_static(&self) -> bool {
        self.memory_manager_policy == MemoryManagerPolicy::Static
    }

    /// `kubeReserved`.
    pub fn kube_reserved(&self) -> Reservation {
        self.kube_reserved
    }

    /// `systemReserved`.
    pub fn system_reserved(&self) -> Reservation {
        self.system_reserved
    }

    /// `reservedSystemCPUs`. It is empty where CPUs are reserved only by count.
    pub fn reserved_cpus(&self) -> &CpuSet {
        &self.reserved_cpus
    }

    /// The Node's CPU capacity less its allocatable. `reservedSystemCPUs` replaces both counts.
    pub fn reserved_millicpus(&self) -> u64 {
        if !self.reserved_cpus.is_empty() {
            return self.reserved_cpus.len() as u64 * 1000;
        }
        let sum = self.kube_reserved.cpu.checked_add(self.system_reserved.cpu);
        sum.and_then(Quantity::to_millis).unwrap_or(u64::MAX)
    }

    /// `evictionHard`'s `memory.available`, on a node whose memory capacity is `capacity`.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "the kubelet truncates, and a share is from 0 to 1"
    )]
    pub fn hard_eviction_memory(&self, capacity: Bytes) -> Bytes {
        match self.hard_eviction {
            Threshold::Off => Bytes::ZERO,
            Threshold::Amount(amount) => amount,
            Threshold::Share(share) => Bytes((capacity.0 as f64 * f64::from(share)) as u64),
        }
    }

    /// Both reservations and the hard eviction threshold. A Node's allocatable memory is its
    /// `capacity` less this and its hugepage pools.
    pub fn reserved_memory(&self, capacity: Bytes) -> Bytes {
        let reserved = self.kube_reserved.memory + self.system_reserved.memory;
        if self.allocatable_ignores_eviction {
            reserved
        } else {
            reserved + self.hard_eviction_memory(capacity)
        }
    }

    /// `reservedMemory`: on which NUMA nodes [`reserved_memory`](Self::reserved_memory) lies. The
    /// kubelet checks that the two agree only under the static memory policy.
    pub fn reserved_memory_by_node(&self) -> &BTreeMap<NumaId, NodeReservation> {
        &self.reserved_memory_by_node
    }
}
