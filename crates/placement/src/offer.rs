//! What claims may have on a machine, as named devices.

use std::collections::BTreeMap;

use numaloom_topology::{
    Bytes, CoreId, CoreKind, Cpu, CpuSet, Machine, MemoryKind, NumaId, NumaNode, PackageId,
};

use crate::choose::Core;
use crate::{GpuOffer, Policy};

/// Memory is offered and granted in multiples of this.
pub const MEMORY_STEP: Bytes = Bytes::mib(1);

/// What claims may have on one machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// The devices that claims share. Those with CPUs come first, since a scheduler takes the first that fits.
    pub zones: Vec<Zone>,
    /// The whole GPUs, in PCI order.
    pub gpus: Vec<GpuOffer>,
    /// The instances of the GPUs that are in MIG mode, in PCI order.
    pub mig_instances: Vec<GpuOffer>,
    /// The shared pool while no claim holds a CPU.
    pub unclaimed_pool: CpuSet,
}

/// What sort of CPUs a zone has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ZoneKind {
    /// A NUMA node's ordinary CPUs, with its memory and hugepages.
    Numa,
    /// A NUMA node's `isolcpus`.
    Isolated,
    /// A NUMA node's efficiency cores.
    Efficiency,
}

impl ZoneKind {
    /// The first word of the device's name, and its `kind` attribute.
    pub fn name(self) -> &'static str {
        match self {
            Self::Numa => "numa",
            Self::Isolated => "isolated",
            Self::Efficiency => "efficiency",
        }
    }

    fn of(cpu: &Cpu) -> Self {
        match cpu.kind {
            _ if cpu.isolated => Self::Isolated,
            CoreKind::Efficiency => Self::Efficiency,
            _ => Self::Numa,
        }
    }
}

/// A part of one NUMA node that claims share.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Zone {
    /// The device's name, such as `numa-0`.
    pub name: String,
    /// What sort of CPUs it has.
    pub kind: ZoneKind,
    /// Its NUMA node.
    pub numa_node: NumaId,
    /// Its socket, unless the node has no CPUs or spans several.
    pub socket: Option<PackageId>,
    /// The CPUs that claims may have.
    pub cpus: CpuSet,
    /// CPUs are granted in multiples of this.
    pub cpu_step: usize,
    /// The ordinary memory that claims may have.
    pub memory: Bytes,
    /// What the node's memory is.
    pub memory_kind: MemoryKind,
    /// The bytes of hugepages that claims may have, by page size. Empty pools are left out.
    pub hugepages: BTreeMap<Bytes, Bytes>,
    pub(crate) cores: Vec<Core>,
    pub(crate) whole_cores_only: bool,
}

impl Offer {
    /// The whole GPUs, and then the MIG instances.
    pub fn gpu_devices(&self) -> impl Iterator<Item = &GpuOffer> {
        self.gpus.iter().chain(&self.mig_instances)
    }

    /// What `policy` leaves of `machine`.
    pub fn new(machine: &Machine, policy: &Policy) -> Self {
        let kept = policy.kept_cpus(machine);
        let memory = policy.free_memory(machine);
        let mut zones = Vec::new();
        for kind in [ZoneKind::Numa, ZoneKind::Isolated, ZoneKind::Efficiency] {
            for node in &machine.numa_nodes {
                let mut zone = Zone::empty(kind, node, socket_of(machine, node));
                if !policy.withhold_cpus {
                    zone.add_cpus(machine, &kept, policy.whole_cores_only);
                }
                if let (ZoneKind::Numa, false, Some(free)) =
                    (kind, policy.withhold_memory, memory.get(&node.id))
                {
                    zone.add_memory(node, *free);
                }
                if !zone.cpus.is_empty() || zone.memory > Bytes::ZERO || !zone.hugepages.is_empty()
                {
                    zones.push(zone);
                }
            }
        }
        zones.sort_by_key(|zone| {
            (
                zone.kind,
                zone.cpus.is_empty(),
                zone.memory_kind != MemoryKind::Dram,
            )
        });

        let offered = machine
            .gpus
            .iter()
            .filter(|gpu| !policy.withheld_gpus.contains(&gpu.pci_address));
        let devices = offered.flat_map(|gpu| {
            let socket = (gpu.numa_node).and_then(|id| socket_of(machine, machine.numa_node(id)?));
            GpuOffer::all_of(gpu, socket, policy)
        });
        let (mig_instances, gpus) = devices.partition(|device| device.mig.is_some());
        Self {
            zones,
            gpus,
            mig_instances,
            unclaimed_pool: machine.cpus_where(|cpu| !cpu.isolated),
        }
    }
}

impl Zone {
    fn empty(kind: ZoneKind, node: &NumaNode, socket: Option<PackageId>) -> Self {
        Self {
            name: format!("{}-{}", kind.name(), node.id),
            kind,
            numa_node: node.id,
            socket,
            cpus: CpuSet::new(),
            cpu_step: 1,
            memory: Bytes::ZERO,
            memory_kind: node.kind,
            hugepages: BTreeMap::new(),
            cores: Vec::new(),
            whole_cores_only: false,
        }
    }

    fn add_cpus(&mut self, machine: &Machine, kept: &CpuSet, whole_cores_only: bool) {
        let mut cores: BTreeMap<CoreId, Core> = BTreeMap::new();
        for cpu in &machine.cpus {
            let cache = (cpu.llc, cpu.llc.is_none().then_some(cpu.package));
            let core = cores.entry(cpu.core).or_insert(Core {
                free: CpuSet::new(),
                threads: 0,
                cache,
            });
            core.threads += 1;
            if cpu.numa_node == Some(self.numa_node)
                && ZoneKind::of(cpu) == self.kind
                && !kept.contains(cpu.id)
            {
                core.free.insert(cpu.id);
            }
        }
        self.cores = cores
            .into_values()
            .filter(|core| !core.free.is_empty())
            .collect();

        if whole_cores_only {
            // A scheduler counts in one step, so cores of another size (a sibling is offline) stay out.
            self.cores.retain(Core::is_whole);
            let cpus_in_cores_of = |threads: usize| {
                threads
                    * self
                        .cores
                        .iter()
                        .filter(|core| core.threads == threads)
                        .count()
            };
            let sizes = self.cores.iter().map(|core| core.threads);
            let step = sizes
                .max_by_key(|threads| (cpus_in_cores_of(*threads), *threads))
                .unwrap_or(1);
            self.cores.retain(|core| core.threads == step);
            self.cpu_step = step;
            self.whole_cores_only = true;
        }
        self.cpus = self
            .cores
            .iter()
            .flat_map(|core| core.free.iter())
            .collect();
    }

    fn add_memory(&mut self, node: &NumaNode, free: Bytes) {
        self.memory = Bytes(free.0 - free.0 % MEMORY_STEP.0);
        let pools = node
            .hugepages
            .iter()
            .filter(|pool| pool.total() > Bytes::ZERO);
        self.hugepages = pools.map(|pool| (pool.page_size, pool.total())).collect();
    }
}

fn socket_of(machine: &Machine, node: &NumaNode) -> Option<PackageId> {
    let mut sockets = node
        .cpus
        .iter()
        .filter_map(|id| machine.cpu(id))
        .map(|cpu| cpu.package);
    let first = sockets.next()?;
    sockets.all(|socket| socket == first).then_some(first)
}
