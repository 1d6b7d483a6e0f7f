//! Memory and hugepages. Only what is tied to a NUMA node counts as taken: a claim's, and the memory manager's.

use std::collections::BTreeMap;

use numaloom_accounting::Quantity;
use numaloom_kubelet::MemoryBlock;
use numaloom_placement::{Offer, Policy, ZoneKind};
use numaloom_topology::{Bytes, MemoryKind, NumaId};

use crate::{Amounts, Facts, KindError, ResourceInfo, ResourceKind};

const MEMORY: &str = "memory";

#[derive(Default)]
pub(super) struct Memory(ResourceInfo);

impl ResourceKind for Memory {
    fn name(&self) -> &str {
        MEMORY
    }

    fn refresh(&mut self, facts: &Facts) -> Result<(), KindError> {
        self.0 = ResourceInfo::default();
        // What the memory manager has handed out is then unknown, and no figure is better than a wrong one.
        if facts.settings.memory_manager_is_static() && facts.pod_resources.is_none() {
            return Ok(());
        }
        self.add_nodes(facts);
        if let Some(answer) = &facts.pod_resources {
            let managed = answer.allocatable.iter().flat_map(|all| &all.memory);
            managed.for_each(|block| self.set_allocatable(block));
            for block in answer.containers().flat_map(|has| &has.memory) {
                self.take(&block.resource, block.size, block.numa_nodes.iter());
            }
        }
        for grant in facts.ledger.holds().flat_map(|hold| hold.zones()) {
            self.take(MEMORY, grant.memory, [grant.numa_node]);
            for (page_size, size) in &grant.hugepages {
                self.take(&hugepages(*page_size), *size, [grant.numa_node]);
            }
        }
        Ok(())
    }

    fn resource_info(&self) -> ResourceInfo {
        self.0.clone()
    }
}

impl Memory {
    fn add_nodes(&mut self, facts: &Facts) {
        let for_pods = memory_for_pods(facts);
        for node in &facts.machine.numa_nodes {
            if node.kind == MemoryKind::Gpu {
                continue;
            }
            let mut add = |resource: &str, capacity: Bytes, for_pods: Bytes| {
                if capacity > Bytes::ZERO {
                    let amounts = Amounts::new(capacity.0, for_pods.0, for_pods.0);
                    self.0.set_zone(node.id, resource, amounts);
                }
            };
            let memory = for_pods.get(&node.id).copied().unwrap_or_default();
            add(MEMORY, node.memory, memory);
            let reserved = facts.settings.reserved_memory_by_node().get(&node.id);
            for pool in &node.hugepages {
                let reserved =
                    reserved.and_then(|reserved| reserved.hugepages.get(&pool.page_size));
                let for_pods = (pool.total()).saturating_sub(reserved.copied().unwrap_or_default());
                add(&hugepages(pool.page_size), pool.total(), for_pods);
            }
        }
    }

    /// The memory manager's own figure for a node beats ours.
    fn set_allocatable(&mut self, block: &MemoryBlock) {
        if let Some(node) = block.numa_nodes.first()
            && let Some(amounts) = self.amounts(node, &block.resource)
        {
            *amounts = Amounts::new(amounts.capacity, block.size.0, block.size.0);
        }
    }

    /// The API does not say how a block is spread. The memory manager fills its nodes in order.
    fn take(&mut self, resource: &str, size: Bytes, nodes: impl IntoIterator<Item = NumaId>) {
        let mut left = size.0;
        for node in nodes {
            if let Some(amounts) = self.amounts(node, resource) {
                let taken = left.min(amounts.available);
                amounts.available -= taken;
                left -= taken;
            }
        }
    }

    fn amounts(&mut self, node: NumaId, resource: &str) -> Option<&mut Amounts> {
        self.0.zones.get_mut(&node)?.get_mut(resource)
    }
}

/// The kubelet's reservation is spread over the nodes as it is for the ResourceSlices, so the two agree.
fn memory_for_pods(facts: &Facts) -> BTreeMap<NumaId, Bytes> {
    let capacity = facts.machine.numa_nodes.iter().map(|node| node.memory);
    let by_node = facts.settings.reserved_memory_by_node().iter();
    let mut policy = Policy::default();
    policy.withhold_cpus = true;
    policy.reserved_memory = facts.settings.reserved_memory(capacity.sum());
    policy.reserved_memory_by_node = by_node.map(|(id, part)| (*id, part.memory)).collect();
    let zones = Offer::new(&facts.machine, &policy).zones.into_iter();
    (zones.filter(|zone| zone.kind == ZoneKind::Numa))
        .map(|zone| (zone.numa_node, zone.memory))
        .collect()
}

fn hugepages(page_size: Bytes) -> String {
    format!("hugepages-{}", Quantity::from_bytes(page_size.0))
}
