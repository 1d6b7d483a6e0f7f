//! What NVML has said, and what that adds to a machine. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use numaloom_topology::{Bytes, Gpu, Machine, MigId, NumaId, NumaNode, PciAddress};

use crate::message::Facts;
use crate::{Fault, Reading};

/// A Grace GPU's memory node is followed by seven for its MIG instances.
const MEMORY_NODES_PER_GPU: u32 = 8;

/// The latest word on each GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Readings(BTreeMap<PciAddress, Reading>);

impl Readings {
    /// Takes new readings. A GPU that does not answer keeps its description.
    pub fn update(&mut self, readings: Vec<Reading>) {
        for mut reading in readings {
            if let Ok(address) = reading.address.parse() {
                let before = self.0.remove(&address).and_then(|it| it.facts);
                reading.facts = reading.facts.or(before);
                self.0.insert(address, reading);
            }
        }
    }

    /// What was wrong with a GPU when it was last read.
    pub fn fault(&self, address: PciAddress) -> Option<Fault> {
        self.0.get(&address)?.fault
    }

    /// Whether NVML could open a GPU when it was last read.
    pub fn answers(&self, address: PciAddress) -> bool {
        (self.0.get(&address)).is_some_and(|it| {
            it.facts.is_some() && !matches!(it.fault, Some(Fault::Lost | Fault::Unusable))
        })
    }

    /// Adds to `machine` what only NVML knows of its GPUs.
    pub fn describe(&self, machine: &mut Machine) {
        let groups = self.link_groups();
        for gpu in machine
            .gpus
            .iter_mut()
            .filter(|gpu| gpu.has_nvidia_driver())
        {
            if let Some(facts) = self
                .0
                .get(&gpu.pci_address)
                .and_then(|it| it.facts.as_ref())
            {
                describe(gpu, facts, &machine.numa_nodes);
                let group = groups.iter().position(|it| it.contains(&gpu.pci_address));
                gpu.link_group = group.map(|index| format!("nvlink-{index}"));
            }
        }
    }

    /// The sets of GPUs that NVLink joins, in PCI order.
    fn link_groups(&self) -> Vec<BTreeSet<PciAddress>> {
        let mut groups: Vec<BTreeSet<PciAddress>> = Vec::new();
        for (address, reading) in &self.0 {
            let peers = reading.facts.iter().flat_map(|facts| &facts.peers);
            let own: BTreeSet<_> = peers
                .flat_map(|peer| peer.parse())
                .chain([*address])
                .collect();
            let joined = groups.extract_if(.., |group| !group.is_disjoint(&own));
            let group = joined.flatten().chain(own.iter().copied()).collect();
            groups.push(group);
        }
        groups.retain(|group| group.len() > 1);
        groups.sort();
        groups
    }
}

fn describe(gpu: &mut Gpu, facts: &Facts, nodes: &[NumaNode]) {
    let memory = |bytes: Option<u64>| bytes.filter(|bytes| *bytes > 0).map(Bytes);
    gpu.uuid = facts.uuid.clone().or(gpu.uuid.take());
    gpu.product_name = facts.name.clone().or(gpu.product_name.take());
    gpu.memory = memory(facts.memory_bytes).or(gpu.memory);

    if let (None, &[near]) = (gpu.numa_node, &facts.near_nodes[..]) {
        let node = (nodes.iter()).find(|node| node.id == NumaId(near) && !node.cpus.is_empty());
        gpu.numa_node = node.map(|node| node.id);
    }
    if let Some(first) = (facts.memory_node).filter(|id| gpu.memory_nodes.contains(NumaId(*id))) {
        let own = first..first + MEMORY_NODES_PER_GPU;
        gpu.memory_nodes = gpu
            .memory_nodes
            .iter()
            .filter(|id| own.contains(&id.0))
            .collect();
    }

    gpu.mig_enabled |= facts.mig.is_some();
    for facts in facts.mig.iter().flatten() {
        let id = MigId {
            gpu_instance: facts.gpu_instance,
            compute_instance: facts.compute_instance,
        };
        if let Some(instance) = gpu.mig_instances.iter_mut().find(|it| it.id == id) {
            // As in `NVIDIA A100-SXM4-40GB MIG 1g.5gb`.
            let profile = facts
                .name
                .as_ref()
                .and_then(|name| name.rsplit_once("MIG "));
            instance.profile = profile.map(|(_, profile)| profile.to_owned());
            instance.uuid.clone_from(&facts.uuid);
            instance.memory = memory(facts.memory_bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A GB200 as sysfs shows it when the driver names no memory nodes.
    fn machine() -> Machine {
        let mut machine = Machine::built_in("gb200").unwrap();
        for gpu in &mut machine.gpus {
            gpu.device_nodes = vec!["/dev/nvidiactl".into()];
            (gpu.memory_nodes, gpu.link_group) = ("2,10".parse().unwrap(), None);
        }
        machine
    }

    fn read(machine: &Machine, facts: [Option<Facts>; 4]) -> Vec<Reading> {
        let reading = |(gpu, facts): (&Gpu, Option<Facts>)| Reading {
            address: gpu.pci_address.to_string(),
            fault: facts.is_none().then_some(Fault::Lost),
            facts,
        };
        machine.gpus.iter().zip(facts).map(reading).collect()
    }

    #[test]
    fn links_are_followed_through_other_gpus_and_a_lost_one_keeps_its_group() {
        let mut machine = machine();
        let linked = |peers: &[usize]| {
            let peers = peers
                .iter()
                .map(|it| machine.gpus[*it].pci_address.to_string())
                .collect();
            Some(Facts {
                peers,
                ..Facts::default()
            })
        };
        let mut readings = Readings::default();
        readings.update(read(
            &machine,
            [linked(&[3]), linked(&[]), linked(&[3]), linked(&[0, 2])],
        ));
        readings.update(read(
            &machine,
            [linked(&[]), linked(&[]), linked(&[]), None],
        ));
        readings.describe(&mut machine);
        let groups: Vec<_> = machine
            .gpus
            .iter()
            .map(|gpu| gpu.link_group.as_deref())
            .collect();
        assert_eq!(
            groups,
            [Some("nvlink-0"), None, Some("nvlink-0"), Some("nvlink-0")]
        );
        assert_eq!(
            readings.fault(machine.gpus[3].pci_address),
            Some(Fault::Lost)
        );
    }

    #[test]
    fn numa_nodes_are_taken_only_where_sysfs_has_none_and_nvml_is_sure() {
        let mut machine = machine();
        machine.gpus[1..]
            .iter_mut()
            .for_each(|gpu| gpu.numa_node = None);
        let near = |nodes: &[u32], memory_node| {
            Some(Facts {
                near_nodes: nodes.into(),
                memory_node,
                ..Facts::default()
            })
        };
        let mut readings = Readings::default();
        let facts = [
            near(&[1], Some(2)),
            near(&[1], Some(10)),
            near(&[0, 1], None),
            near(&[2], Some(0)),
        ];
        readings.update(read(&machine, facts));
        readings.describe(&mut machine);
        let nodes: Vec<_> = (machine.gpus.iter())
            .map(|gpu| format!("{:?} {}", gpu.numa_node.map(u32::from), gpu.memory_nodes))
            .collect();
        assert_eq!(nodes, ["Some(0) 2", "Some(1) 10", "None 2,10", "None 2,10"]);
    }
}
