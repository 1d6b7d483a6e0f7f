//! What a kind of resource must tell.

use std::collections::BTreeMap;

use numaloom_topology::{CpuId, IdSet, NumaId, PackageId};

use crate::Facts;

/// Why a kind cannot tell what is free.
pub type KindError = Box<dyn std::error::Error + Send + Sync>;

/// A kind of resource that lies on NUMA nodes. [`Exporter::register`](crate::Exporter::register) adds one.
pub trait ResourceKind: Send {
    /// Its key in a Numatopology's `numares` and `allocations`.
    fn name(&self) -> &str;

    /// Brings it up to date. It runs on the exporter's task at each change, so it should be quick.
    ///
    /// On an error nothing new is published for any kind.
    fn refresh(&mut self, facts: &Facts) -> Result<(), KindError>;

    /// What it has and what is free, as of the last refresh.
    fn resource_info(&self) -> ResourceInfo;

    /// Where each CPU lies. Of two kinds that describe one CPU, the one that was registered later wins.
    fn cpu_detail(&self) -> BTreeMap<CpuId, CpuDetail> {
        BTreeMap::new()
    }
}

/// What one kind has, and what of it is free.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceInfo {
    /// Its entry in a Numatopology. Volcano reads each entry as a list of ids, so a kind that comes in amounts has none.
    pub units: Option<Units>,
    /// Its entries in a NodeResourceTopology, by NUMA node and resource name.
    pub zones: BTreeMap<NumaId, BTreeMap<String, Amounts>>,
    /// Which pods have its units.
    pub pods: Vec<PodAllocation>,
}

impl ResourceInfo {
    /// Says how much of `resource` lies on a NUMA node.
    pub fn set_zone(&mut self, node: NumaId, resource: impl Into<String>, amounts: Amounts) {
        let zone = self.zones.entry(node).or_default();
        zone.insert(resource.into(), amounts);
    }
}

/// Things that are known by number, as CPUs are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Units {
    /// How many the node has.
    pub capacity: usize,
    /// Those that are free now.
    pub free: IdSet<u32>,
}

/// One resource on one NUMA node, in bytes or pieces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Amounts {
    /// What exists.
    pub capacity: u64,
    /// What of that is for pods.
    pub allocatable: u64,
    /// What of that is free now.
    pub available: u64,
}

impl Amounts {
    /// Each amount is cut to the one before it.
    pub fn new(capacity: u64, allocatable: u64, available: u64) -> Self {
        let allocatable = allocatable.min(capacity);
        Self {
            capacity,
            allocatable,
            available: available.min(allocatable),
        }
    }
}

/// The units of one kind that one pod has. It needs a UID, or a namespace and a name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodAllocation {
    /// The pod's UID.
    pub uid: Option<String>,
    /// Its namespace and its name.
    pub name: Option<(String, String)>,
    /// By container name.
    pub containers: BTreeMap<String, IdSet<u32>>,
}

/// Where one CPU lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuDetail {
    /// Its NUMA node, where that is known.
    pub numa_node: Option<NumaId>,
    /// Its socket.
    pub socket: PackageId,
    /// The lowest CPU of its core, which is the kubelet's and Volcano's name for that core.
    pub core: CpuId,
}
