//! What the memory of a node without CPUs is.

use super::{Folder, Result, gpu_memory, nodes, parse};
use crate::{Bytes, Machine, MemoryKind, NumaId, NumaSet};

/// Device memory that is in use as RAM is bound to this driver.
const DAX_AS_RAM: &str = "sys/bus/dax/drivers/kmem";

/// Sets the kind of each node in `cpuless`. The GPUs must be known.
pub(super) fn discover(root: &Folder, machine: &mut Machine, cpuless: &NumaSet) -> Result<()> {
    if cpuless.is_empty() {
        return Ok(());
    }
    set_kind(machine, cpuless, MemoryKind::Unknown);
    for (node, kind) in dax_nodes(root)? {
        set_kind(machine, &(cpuless & &NumaSet::from_iter([node])), kind);
    }
    let gpu_nodes = gpu_memory::discover(root, machine, &with_kind(machine, MemoryKind::Unknown))?;
    set_kind(machine, &gpu_nodes, MemoryKind::Gpu);

    let with_memory = machine
        .numa_nodes
        .iter()
        .filter(|node| node.memory > Bytes::ZERO);
    let with_memory: NumaSet = with_memory.map(|node| node.id).collect();
    let unknown = &with_kind(machine, MemoryKind::Unknown) & &with_memory;
    let ram = &with_kind(machine, MemoryKind::Dram) & &with_memory;
    if ram.is_empty() {
        // Some firmware puts CPUs and their RAM in separate nodes.
        set_kind(machine, &unknown, MemoryKind::Dram);
    } else {
        set_kind(
            machine,
            &much_faster(root, &unknown, &ram)?,
            MemoryKind::Hbm,
        );
    }
    Ok(())
}

fn with_kind(machine: &Machine, kind: MemoryKind) -> NumaSet {
    machine
        .numa_nodes
        .iter()
        .filter(|node| node.kind == kind)
        .map(|node| node.id)
        .collect()
}

fn set_kind(machine: &mut Machine, ids: &NumaSet, kind: MemoryKind) {
    for node in machine
        .numa_nodes
        .iter_mut()
        .filter(|node| ids.contains(node.id))
    {
        node.kind = kind;
    }
}

/// The nodes that DAX devices fill. A device's path tells which bus it hangs from.
fn dax_nodes(root: &Folder) -> Result<Vec<(NumaId, MemoryKind)>> {
    let mut nodes = Vec::new();
    for name in root
        .list(DAX_AS_RAM)?
        .iter()
        .filter(|name| name.starts_with("dax"))
    {
        let device = format!("{DAX_AS_RAM}/{name}");
        let path = root.link(&device)?.unwrap_or_default();
        let is_under = |prefix| path.split('/').any(|part| part.starts_with(prefix));
        let kind = if is_under("ndbus") {
            MemoryKind::Pmem
        } else if is_under("decoder") {
            MemoryKind::Cxl
        } else {
            continue;
        };
        let node = root.parse(&format!("{device}/target_node"), parse::number::<i32>)?;
        if let Some(node) = node.and_then(|node| u16::try_from(node).ok()) {
            nodes.push((NumaId(node.into()), kind));
        }
    }
    Ok(nodes)
}

/// The `candidates` to which the firmware gives at least one and a half times the bandwidth of `ram`.
fn much_faster(root: &Folder, candidates: &NumaSet, ram: &NumaSet) -> Result<NumaSet> {
    let mut faster = NumaSet::new();
    if candidates.is_empty() {
        return Ok(faster);
    }
    let mut fastest_ram = 0;
    for node in ram.iter() {
        fastest_ram = fastest_ram.max(bandwidth(root, node)?);
    }
    for node in candidates.iter() {
        if fastest_ram > 0 && bandwidth(root, node)? * 2 >= fastest_ram * 3 {
            faster.insert(node);
        }
    }
    Ok(faster)
}

/// From the nearest CPUs (class 1) or, on older kernels, from any initiator. 0 where unknown.
fn bandwidth(root: &Folder, node: NumaId) -> Result<u64> {
    for class in [1, 0] {
        let file = format!(
            "{}/node{node}/access{class}/initiators/read_bandwidth",
            nodes::FOLDER
        );
        if let Some(bandwidth) = root.parse(&file, parse::number::<u32>)? {
            return Ok(bandwidth.into());
        }
    }
    Ok(0)
}
