//! NUMA nodes that are a GPU's own memory, as on Grace and POWER9 machines.
//!
//! NVIDIA's driver names each GPU's node in procfs. On Grace the firmware sets eight nodes aside
//! for each GPU: one for the whole of it, and seven that stay empty until it is split by MIG.

use std::collections::BTreeMap;

use super::{Folder, Result, gpus, nodes, parse};
use crate::{Bytes, Gpu, Machine, NumaId, NumaNode, NumaSet, PciAddress, vendor};

const NODES_PER_GPU: usize = 8;

/// The PCI device ids of GH200, GB200 and GB300, whose memory is coherent with the CPU's.
const COHERENT_GPUS: [u16; 5] = [0x2342, 0x2345, 0x2348, 0x2941, 0x31c2];

/// Returns those of the `candidates` that are GPU memory, and ties them to their GPUs.
pub(super) fn discover(
    root: &Folder,
    machine: &mut Machine,
    candidates: &NumaSet,
) -> Result<NumaSet> {
    let mut named = named_by_driver(root)?;
    named.retain(|node, _| candidates.contains(*node));
    let found =
        &set_aside_by_firmware(root, machine, candidates)? | &named.keys().copied().collect();

    let Machine {
        gpus, numa_nodes, ..
    } = machine;
    for node in numa_nodes.iter().filter(|node| found.contains(node.id)) {
        if node.memory == Bytes::ZERO && !named.contains_key(&node.id) {
            continue;
        }
        let owner = named
            .range(..=node.id)
            .next_back()
            .filter(|(first, _)| ((node.id.0 - first.0) as usize) < NODES_PER_GPU)
            .map(|(_, address)| *address);
        for gpu in gpus
            .iter_mut()
            .filter(|gpu| gpu.vendor_id == vendor::NVIDIA)
        {
            let is_named = named.values().any(|address| *address == gpu.pci_address);
            match owner {
                Some(address) if address == gpu.pci_address => {
                    gpu.memory_nodes.insert(node.id);
                    if node.memory > Bytes::ZERO {
                        *gpu.memory.get_or_insert_default() += node.memory;
                    }
                }
                // A wrong guess would keep a container from its GPU's memory, so each GPU that
                // may be the owner is allowed the node.
                None if !is_named && is_near(gpu, node, numa_nodes) => {
                    gpu.memory_nodes.insert(node.id)
                }
                _ => {}
            }
        }
    }
    Ok(found)
}

fn named_by_driver(root: &Folder) -> Result<BTreeMap<NumaId, PciAddress>> {
    let mut named = BTreeMap::new();
    for name in root.list(gpus::NVIDIA_GPUS)? {
        let Ok(address) = name.parse() else {
            continue;
        };
        let file = format!("{}/{name}/numa_status", gpus::NVIDIA_GPUS);
        let node = root.parse(&file, |status| {
            parse::field(status, "Node")
                .map(parse::number::<i32>)
                .transpose()
        })?;
        // A GPU whose memory is not a node says -1.
        if let Some(node) = node.flatten().and_then(|node| u32::try_from(node).ok()) {
            named.insert(NumaId(node), address);
        }
    }
    Ok(named)
}

/// What can be told without the driver, which may load after us or be hidden from us.
fn set_aside_by_firmware(
    root: &Folder,
    machine: &Machine,
    candidates: &NumaSet,
) -> Result<NumaSet> {
    let nvidia: Vec<&Gpu> = machine
        .gpus
        .iter()
        .filter(|gpu| gpu.vendor_id == vendor::NVIDIA)
        .collect();
    if nvidia.is_empty() {
        return Ok(NumaSet::new());
    }
    // One GPU beside eight full nodes is more likely a Xeon with HBM.
    let is_empty = |id| {
        machine
            .numa_node(id)
            .is_some_and(|node| node.memory == Bytes::ZERO)
    };
    let has_grace_layout =
        candidates.len() == nvidia.len() * NODES_PER_GPU && candidates.iter().any(is_empty);
    if has_grace_layout
        || nvidia
            .iter()
            .any(|gpu| COHERENT_GPUS.contains(&gpu.device_id))
    {
        return Ok(candidates.clone());
    }
    // A generic initiator is a device that the firmware gave a node of its own.
    let initiators = root.parse(
        &format!("{}/has_generic_initiator", nodes::FOLDER),
        str::parse,
    )?;
    Ok(candidates & &initiators.unwrap_or_default())
}

/// Whether no node with CPUs is known to be nearer to `node` than the GPU's own.
fn is_near(gpu: &Gpu, node: &NumaNode, all: &[NumaNode]) -> bool {
    let Some(distance) = gpu.numa_node.and_then(|home| node.distances.get(&home)) else {
        return true;
    };
    all.iter()
        .filter(|other| !other.cpus.is_empty())
        .filter_map(|other| node.distances.get(&other.id))
        .all(|other| distance <= other)
}
