//! NUMA nodes: their CPUs, memory and distances.

use std::collections::BTreeMap;

use super::{Folder, Result, hugepages, parse};
use crate::{Bytes, CpuSet, Machine, NumaId, NumaNode, NumaSet};

pub(super) const FOLDER: &str = "sys/devices/system/node";

/// The most that Linux can be built for.
const MAX_NODES: usize = 1024;

/// Fills in `numa_nodes` and each CPU's node. Returns the nodes that claim no CPU, not even an
/// offline one.
pub(super) fn discover(root: &Folder, machine: &mut Machine) -> Result<NumaSet> {
    let mut unclaimed = machine.cpus_where(|_| true);
    let mut cpuless = NumaSet::new();
    if let Some(folder) = root.folder(FOLDER)? {
        let online = online(&folder)?;
        for id in online.iter() {
            let mut node = read_node(root, &folder, id, &online)?;
            if node.cpus.is_empty() && !has_offline_cpus(&folder, &node)? {
                cpuless.insert(id);
            }
            // Broken firmware puts a CPU in several nodes. The first keeps it.
            node.cpus = &node.cpus & &unclaimed;
            unclaimed = &unclaimed - &node.cpus;
            machine.numa_nodes.push(node);
        }
    }
    if machine.numa_nodes.is_empty() {
        machine.numa_nodes.push(whole_machine(root, unclaimed)?);
    }
    for cpu in &mut machine.cpus {
        let node = machine
            .numa_nodes
            .iter()
            .find(|node| node.cpus.contains(cpu.id));
        cpu.numa_node = node.map(|node| node.id);
    }
    Ok(cpuless)
}

pub(super) fn online(folder: &Folder) -> Result<NumaSet> {
    let (source, online) = match folder.parse("online", str::parse)? {
        Some(online) => ("online", online),
        None => (".", folder.numbered(".", "node")?),
    };
    match online.len() {
        0..=MAX_NODES => Ok(online),
        count => Err(folder.invalid(
            source,
            format!("it names {count} nodes, and the limit is {MAX_NODES}"),
        )),
    }
}

fn read_node(root: &Folder, folder: &Folder, id: NumaId, online: &NumaSet) -> Result<NumaNode> {
    let name = format!("node{id}");
    let cpus = folder.cpus(&name, &["cpulist", "cpumap"])?;
    let cpus = cpus.ok_or_else(|| folder.missing(&format!("{name}/cpulist")))?;
    let memory = match folder.parse(&format!("{name}/meminfo"), parse::memory_total)? {
        Some(memory) => memory,
        None if online.len() == 1 => machine_memory(root)?,
        None => Bytes::ZERO,
    };
    Ok(NumaNode {
        id,
        cpus,
        memory,
        distances: distances(folder, id, online)?,
        hugepages: hugepages::pools(folder, &format!("{name}/hugepages"))?,
        ..NumaNode::default()
    })
}

/// An offline CPU leaves its node's list, but its link stays in the node's folder.
fn has_offline_cpus(folder: &Folder, node: &NumaNode) -> Result<bool> {
    if node.memory == Bytes::ZERO {
        return Ok(false);
    }
    Ok(!folder
        .numbered::<u32>(&format!("node{}", node.id), "cpu")?
        .is_empty())
}

/// The file has one column for each online node, so a column's position is not a node's id.
fn distances(folder: &Folder, id: NumaId, online: &NumaSet) -> Result<BTreeMap<NumaId, u32>> {
    let row = folder.parse(&format!("node{id}/distance"), |text| {
        text.split_whitespace()
            .map(parse::number)
            .collect::<std::result::Result<Vec<u32>, _>>()
    })?;
    // With any other number of columns, nothing tells which node each is for.
    let row = row.filter(|row| row.len() == online.len());
    Ok(online.iter().zip(row.unwrap_or_default()).collect())
}

/// The one node of a kernel that was built without NUMA.
fn whole_machine(root: &Folder, cpus: CpuSet) -> Result<NumaNode> {
    Ok(NumaNode {
        cpus,
        memory: machine_memory(root)?,
        distances: BTreeMap::from([(NumaId(0), 10)]),
        hugepages: hugepages::pools(root, hugepages::MACHINE_POOLS)?,
        ..NumaNode::default()
    })
}

fn machine_memory(root: &Folder) -> Result<Bytes> {
    Ok(root
        .parse("proc/meminfo", parse::memory_total)?
        .unwrap_or_default())
}
