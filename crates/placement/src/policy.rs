//! What a node keeps back from claims.

use std::collections::BTreeMap;

use numaloom_topology::{Bytes, CoreId, CpuSet, Machine, MemoryKind, NumaId, NumaNode, PciAddress};

/// What a node keeps back from claims. The default keeps one core and nothing else.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// CPUs that no claim may have.
    pub reserved_cpus: CpuSet,
    /// How many CPUs no claim may have, `reserved_cpus` included.
    pub reserved_cpu_count: usize,
    /// Memory that no claim may have, by NUMA node.
    pub reserved_memory_by_node: BTreeMap<NumaId, Bytes>,
    /// How much memory no claim may have, `reserved_memory_by_node` included.
    pub reserved_memory: Bytes,
    /// Hand out every thread of a core or none.
    pub whole_cores_only: bool,
    /// Offer no CPUs.
    pub withhold_cpus: bool,
    /// Offer no memory and no hugepages.
    pub withhold_memory: bool,
    /// GPUs that are not offered.
    pub withheld_gpus: Vec<PciAddress>,
    /// Let claims share each whole GPU whose memory is known, by amounts of that memory.
    pub share_gpus: bool,
}

impl Policy {
    /// The CPUs that stay with the system: the reserved ones, and always one whole core of the shared pool.
    pub(crate) fn kept_cpus(&self, machine: &Machine) -> CpuSet {
        let mut kept = machine.cpus_where(|cpu| self.reserved_cpus.contains(cpu.id));

        // The kubelet reserves by count from the lowest core of the lowest socket, so system
        // daemons are expected there. Isolated CPUs come last, since nothing runs on them unasked,
        // and CPUs of no known NUMA node first, since no claim can have them anyway.
        let mut order: Vec<_> = machine.cpus.iter().collect();
        order.sort_by_key(|cpu| {
            (
                cpu.isolated,
                cpu.numa_node.is_some(),
                cpu.package,
                cpu.core,
                cpu.id,
            )
        });
        let missing = self.reserved_cpu_count.saturating_sub(kept.len());
        let by_count: Vec<_> = order
            .iter()
            .filter(|cpu| !kept.contains(cpu.id))
            .take(missing)
            .collect();
        kept.extend(by_count.iter().map(|cpu| cpu.id));

        let mut cores: BTreeMap<CoreId, CpuSet> = BTreeMap::new();
        for cpu in machine.cpus.iter().filter(|cpu| !cpu.isolated) {
            cores.entry(cpu.core).or_default().insert(cpu.id);
        }
        let cheapest = cores.into_values().min_by_key(|core| {
            (
                !core.is_subset(&kept),
                core.is_disjoint(&kept),
                core.first(),
            )
        });
        &kept | &cheapest.unwrap_or_default()
    }

    /// The ordinary memory that claims may have on each node.
    pub(crate) fn free_memory(&self, machine: &Machine) -> BTreeMap<NumaId, Bytes> {
        let ram = machine
            .numa_nodes
            .iter()
            .filter(|node| node.kind != MemoryKind::Gpu);
        let mut free = BTreeMap::new();
        let mut owed = self.reserved_memory;
        for node in ram.clone() {
            let outside_pools = outside_hugepages(node);
            let named = self
                .reserved_memory_by_node
                .get(&node.id)
                .copied()
                .unwrap_or_default()
                .min(outside_pools);
            owed = owed.saturating_sub(named);
            free.insert(node.id, outside_pools.saturating_sub(named));
        }

        // Daemons allocate beside the CPUs they run on, so nodes without CPUs pay only what the others cannot.
        let (near, far): (Vec<_>, Vec<_>) = ram.partition(|node| !node.cpus.is_empty());
        for payers in [near, far] {
            let means: Bytes = payers.iter().map(|node| free[&node.id]).sum();
            let paid = owed.min(means);
            for node in payers.iter().filter(|_| paid > Bytes::ZERO) {
                let own = free[&node.id];
                let part = (u128::from(own.0) * u128::from(paid.0)).div_ceil(u128::from(means.0));
                free.insert(
                    node.id,
                    own.saturating_sub(Bytes(u64::try_from(part).unwrap_or(u64::MAX))),
                );
            }
            owed = owed.saturating_sub(paid);
        }
        free
    }
}

fn outside_hugepages(node: &NumaNode) -> Bytes {
    node.memory
        .saturating_sub(node.hugepages.iter().map(|pool| pool.total()).sum())
}
