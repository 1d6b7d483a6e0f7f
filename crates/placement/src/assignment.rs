//! What a set of grants adds up to for the container that takes them.

use std::collections::BTreeMap;

use numaloom_topology::{Bytes, CoreId, CpuSet, Machine, NumaId, NumaSet, PciAddress};

use crate::{GpuGrant, Grant, ZoneGrant};

/// One container's share of the machine. The default is that of a container with no claim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assignment {
    /// Its exclusive CPUs.
    pub cpus: CpuSet,
    /// Whether it asked for the shared pool as well.
    pub shared_pool: bool,
    /// The NUMA nodes of all that it holds.
    pub numa_nodes: NumaSet,
    /// The NUMA nodes that it may allocate from. Empty means that it is not confined.
    pub memory_nodes: NumaSet,
    /// Its ordinary memory.
    pub memory: Bytes,
    /// Bytes of hugepages, by page size.
    pub hugepages: BTreeMap<Bytes, Bytes>,
    /// The grants that have CPUs, and the GPUs, each in the order of their requests.
    cpu_grants: Vec<(NumaId, CpuSet)>,
    gpus: Vec<(Option<NumaId>, PciAddress)>,
}

impl Assignment {
    /// The sum of `grants`.
    pub fn of<'a>(grants: impl IntoIterator<Item = &'a Grant>) -> Self {
        let grants: Vec<&Grant> = grants.into_iter().collect();
        let mut sum = Self::default();
        grants
            .iter()
            .filter_map(|grant| grant.zone())
            .for_each(|zone| sum.add_zone(zone));
        grants
            .iter()
            .filter_map(|grant| grant.gpu())
            .for_each(|gpu| sum.add_gpu(gpu));
        sum
    }

    fn add_zone(&mut self, zone: &ZoneGrant) {
        self.cpus |= &zone.cpus;
        self.shared_pool |= zone.shared_pool;
        self.numa_nodes.insert(zone.numa_node);
        self.memory += zone.memory;
        for (size, amount) in &zone.hugepages {
            *self.hugepages.entry(*size).or_default() += *amount;
        }
        if zone.memory > Bytes::ZERO || !zone.hugepages.is_empty() {
            self.memory_nodes.insert(zone.numa_node);
        }
        if !zone.cpus.is_empty() {
            self.cpu_grants.push((zone.numa_node, zone.cpus.clone()));
        }
    }

    fn add_gpu(&mut self, gpu: &GpuGrant) {
        self.numa_nodes.extend(gpu.numa_node);
        // A GPU's memory alone would leave the container with no RAM.
        if !self.memory_nodes.is_empty() {
            self.memory_nodes |= &gpu.memory_nodes;
        }
        self.gpus.push((gpu.numa_node, gpu.pci_address));
    }

    /// Whether it runs on its own CPUs and no others.
    pub fn is_pinned(&self) -> bool {
        !self.cpus.is_empty() && !self.shared_pool
    }

    /// The CPUs that it may run on, given the present shared pool.
    pub fn cpuset(&self, shared_pool: &CpuSet) -> CpuSet {
        if self.is_pinned() {
            self.cpus.clone()
        } else {
            &self.cpus | shared_pool
        }
    }

    /// Which of its CPUs belong to each of its GPUs. No CPU belongs to two.
    ///
    /// A GPU gets CPUs of its own NUMA node. GPUs that have none there share those of the nodes without a GPU.
    pub fn cpus_by_gpu(&self, machine: &Machine) -> BTreeMap<PciAddress, CpuSet> {
        let has_cpus = |node: &NumaId| self.cpu_grants.iter().any(|(other, _)| other == node);
        let mut groups: BTreeMap<Option<NumaId>, (Vec<PciAddress>, Vec<CpuSet>)> = BTreeMap::new();
        for (node, gpu) in &self.gpus {
            groups
                .entry(node.filter(has_cpus))
                .or_default()
                .0
                .push(*gpu);
        }
        for (node, cpus) in &self.cpu_grants {
            let key = Some(*node).filter(|node| groups.contains_key(&Some(*node)));
            groups.entry(key).or_default().1.push(cpus.clone());
        }

        let mut paired: BTreeMap<_, CpuSet> = BTreeMap::new();
        for (gpus, grants) in groups.into_values() {
            // One request for each GPU is the usual shape, and pairs up in order.
            let parts = if grants.len() == gpus.len() {
                grants
            } else {
                divide(machine, &grants, gpus.len())
            };
            // A GPU comes twice where two of its shares or MIG instances are held.
            for (gpu, part) in gpus.into_iter().zip(parts) {
                *paired.entry(gpu).or_default() |= &part;
            }
        }
        paired
    }
}

/// Cuts the CPUs of `grants` into even parts, between cores where there are enough of those.
fn divide(machine: &Machine, grants: &[CpuSet], parts: usize) -> Vec<CpuSet> {
    let cpus = || grants.iter().flat_map(CpuSet::iter);
    let mut cores: BTreeMap<Option<CoreId>, CpuSet> = BTreeMap::new();
    for id in cpus() {
        cores
            .entry(machine.cpu(id).map(|cpu| cpu.core))
            .or_default()
            .insert(id);
    }
    let units: Vec<CpuSet> = if cores.len() >= parts {
        cores.into_values().collect()
    } else {
        cpus().map(|id| CpuSet::from_iter([id])).collect()
    };
    let edge = |part: usize| (part * units.len()).div_ceil(parts);
    (0..parts)
        .map(|part| {
            units[edge(part)..edge(part + 1)]
                .iter()
                .flat_map(CpuSet::iter)
                .collect()
        })
        .collect()
}
