//! Draws a machine for people: sockets, their NUMA nodes, and what each node has.

use std::collections::BTreeSet;

use anstyle::Style;
use numaloom_topology::{
    Bytes, CoreKind, Cpu, CpuSet, IdSet, Machine, MemoryKind, NumaNode, NumaSet, PackageId,
};

use super::{devices, distances};
use crate::text::{FAINT, HEADING, NODE, NOTICE, Tree, count, group_by, paint, plural};

/// With more nodes than this that have CPUs, each gets one line.
const MAX_DETAILED_NODES: usize = 8;

/// With more caches than this in a node, they are counted and not listed.
const MAX_LISTED_CACHES: usize = 8;

/// With more CPUs than this at even steps, only the first three and the last are shown.
const MAX_LISTED_CPUS: usize = 12;

/// The picture, with terminal styles.
pub(super) fn draw(machine: &Machine) -> String {
    let (with_cpus, cpuless): (Vec<_>, Vec<_>) = machine
        .numa_nodes
        .iter()
        .partition(|node| !node.cpus.is_empty());
    let mut trees = if with_cpus.len() > MAX_DETAILED_NODES {
        vec![brief_nodes(machine, &with_cpus)]
    } else {
        by_socket(machine, with_cpus)
    };
    trees.extend([cpuless_nodes(machine, cpuless), unplaced(machine)]);
    trees.retain(|tree| !tree.branches.is_empty());

    let mut sections = vec![summary(machine)];
    sections.extend(trees.iter().map(Tree::draw));
    sections.extend(distances::draw(machine));
    sections.join("\n")
}

fn summary(machine: &Machine) -> String {
    let all = machine.cpus_where(|_| true);
    let ram = machine
        .numa_nodes
        .iter()
        .filter(|node| node.kind != MemoryKind::Gpu);
    let ram: Bytes = ram.map(|node| node.memory).sum();
    let mut parts = vec![
        count(sockets(machine, &all).len(), "socket"),
        count(cores(machine, &all), "core"),
        count(all.len(), "CPU"),
        count(machine.numa_nodes.len(), "NUMA node"),
    ];
    if ram > Bytes::ZERO {
        parts.push(format!("{ram} of RAM"));
    }
    for (devices, noun) in [(machine.gpus.len(), "GPU"), (machine.nics.len(), "NIC")] {
        if devices > 0 {
            parts.push(count(devices, noun));
        }
    }
    let name = machine
        .simulated
        .as_ref()
        .map(|name| paint(NOTICE, format!("{name} (simulated)")) + "\n");
    format!(
        "{}{}\n",
        name.unwrap_or_default(),
        paint(HEADING, parts.join(", "))
    )
}

fn by_socket(machine: &Machine, nodes: Vec<&NumaNode>) -> Vec<Tree> {
    let node = |node: &NumaNode| {
        let mut rows = cpu_rows(machine, &node.cpus);
        rows.push(row(FAINT, "Memory", &memory(node)));
        rows.extend(hugepages(node));
        rows.extend(devices::by_root(machine, Some(node.id)));
        Tree::new(paint(NODE, format!("NUMA node {}", node.id)), rows)
    };
    let mut groups = group_by(nodes, |node| sockets(machine, &node.cpus));
    groups.sort_by_key(|(sockets, _)| sockets.first());
    let socket = |(sockets, nodes): (IdSet<PackageId>, Vec<&NumaNode>)| {
        let heading = format!("{} {sockets}", plural(sockets.len(), "Socket"));
        Tree::new(
            paint(HEADING, heading),
            nodes.into_iter().map(node).collect(),
        )
    };
    groups.into_iter().map(socket).collect()
}

/// One line for each node, with branches only for what few nodes have.
fn brief_nodes(machine: &Machine, nodes: &[&NumaNode]) -> Tree {
    let cells = |node: &&NumaNode| {
        let sockets = sockets(machine, &node.cpus);
        [
            format!("NUMA node {}", node.id),
            format!("{} {sockets}", plural(sockets.len(), "socket")),
            format!(
                "{} {}",
                plural(node.cpus.len(), "CPU"),
                abridged(&node.cpus)
            ),
        ]
    };
    let table: Vec<[String; 3]> = nodes.iter().map(cells).collect();
    let widths = [0, 1, 2].map(|column| {
        table
            .iter()
            .map(|cells| cells[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |(node, cells): (&&NumaNode, &[String; 3])| {
        let [name, sockets, cpus] =
            [0, 1, 2].map(|column| format!("{:1$}", cells[column], widths[column]));
        let mut rows = special_cpus(machine, &node.cpus);
        rows.extend(hugepages(node));
        rows.extend(devices::by_root(machine, Some(node.id)));
        Tree::new(
            format!("{}  {sockets}  {cpus}  {}", paint(NODE, name), memory(node)),
            rows,
        )
    };
    Tree::new(
        paint(HEADING, "NUMA nodes"),
        nodes.iter().zip(&table).map(line).collect(),
    )
}

fn cpuless_nodes(machine: &Machine, nodes: Vec<&NumaNode>) -> Tree {
    let mut branches = Vec::new();
    let mut empty = NumaSet::new();
    for node in nodes {
        let mut rows = Vec::from_iter(hugepages(node));
        rows.extend(devices::by_root(machine, Some(node.id)));
        let owners = machine
            .gpus
            .iter()
            .filter(|gpu| gpu.memory_nodes.contains(node.id));
        let owners: Vec<String> = owners.map(|gpu| gpu.pci_address.to_string()).collect();
        if node.memory == Bytes::ZERO && rows.is_empty() && owners.is_empty() {
            empty.insert(node.id);
            continue;
        }
        let mut line = format!(
            "{}  {}",
            paint(NODE, format!("NUMA node {:<2}", node.id)),
            memory(node)
        );
        let near = distances::nearest_with_cpus(machine, node);
        if !owners.is_empty() {
            line += &format!(" on {}", owners.join(" or "));
        } else if !near.is_empty() {
            line += &format!(", nearest to {} {near}", plural(near.len(), "node"));
        }
        branches.push(Tree::new(line, rows));
    }
    if !empty.is_empty() {
        let line = format!("{} {empty}  empty", plural(empty.len(), "NUMA node"));
        branches.push(Tree::leaf(paint(FAINT, line)));
    }
    Tree::new(paint(HEADING, "Without CPUs"), branches)
}

fn unplaced(machine: &Machine) -> Tree {
    let cpus = machine.cpus_where(|cpu| cpu.numa_node.is_none());
    let mut rows = if cpus.is_empty() {
        Vec::new()
    } else {
        cpu_rows(machine, &cpus)
    };
    rows.extend(devices::by_root(machine, None));
    Tree::new(paint(NOTICE.bold(), "NUMA node unknown"), rows)
}

fn cpu_rows(machine: &Machine, cpus: &CpuSet) -> Vec<Tree> {
    let mut rows = vec![row(FAINT, "CPUs", &cpu_list(machine, cpus))];
    rows.extend(special_cpus(machine, cpus));
    rows.extend(caches(machine, cpus));
    rows
}

fn special_cpus(machine: &Machine, cpus: &CpuSet) -> Vec<Tree> {
    let isolated = machine.cpus_where(|cpu| cpu.isolated);
    let efficiency = machine.cpus_where(|cpu| cpu.kind == CoreKind::Efficiency);
    [
        ("Isolated", &isolated & cpus),
        ("Efficiency", &efficiency & cpus),
    ]
    .into_iter()
    .filter(|(_, cpus)| !cpus.is_empty())
    .map(|(label, cpus)| row(NOTICE, label, &cpu_list(machine, &cpus)))
    .collect()
}

fn caches(machine: &Machine, cpus: &CpuSet) -> Vec<Tree> {
    let ids: BTreeSet<_> = members(machine, cpus).filter_map(|cpu| cpu.llc).collect();
    let caches = machine
        .caches
        .iter()
        .filter(|cache| ids.contains(&cache.id));
    let caches = caches.map(|cache| (cache, machine.cpus_where(|cpu| cpu.llc == Some(cache.id))));
    let mut rows = Vec::new();
    for ((level, size, sharers), alike) in group_by(caches, |(cache, shared)| {
        (cache.level, cache.size, shared.len())
    }) {
        let label = level.map_or("Cache".to_owned(), |level| format!("L{level} cache"));
        let size = size.map_or("size unknown".to_owned(), |size| size.to_string());
        let are_private = alike.iter().all(|(_, shared)| cores(machine, shared) == 1);
        if alike.len() > 1 && (are_private || ids.len() > MAX_LISTED_CACHES) {
            let text = format!(
                "{} × {size}, each for {}",
                alike.len(),
                count(sharers, "CPU")
            );
            rows.push(row(FAINT, &label, &text));
            continue;
        }
        rows.extend(alike.iter().map(|(_, shared)| {
            let scope = if shared == cpus {
                String::new()
            } else if shared.is_subset(cpus) {
                format!(" for {}", abridged(shared))
            } else {
                ", shared with other nodes".to_owned()
            };
            row(FAINT, &label, &format!("{size}{scope}"))
        }));
    }
    rows
}

fn memory(node: &NumaNode) -> String {
    let kind = match node.kind {
        _ if node.memory == Bytes::ZERO => return "0 B".to_owned(),
        MemoryKind::Dram => "",
        MemoryKind::Hbm => " of HBM",
        MemoryKind::Cxl => " of CXL memory",
        MemoryKind::Pmem => " of persistent memory",
        MemoryKind::Gpu => " of GPU memory",
        _ => " of an unknown kind",
    };
    format!("{}{kind}", node.memory)
}

fn hugepages(node: &NumaNode) -> Option<Tree> {
    let pools = node.hugepages.iter().filter(|pool| pool.pages > 0);
    let pools: Vec<String> = pools
        .map(|pool| format!("{} × {}", pool.pages, pool.page_size))
        .collect();
    (!pools.is_empty()).then(|| row(FAINT, "Hugepages", &pools.join(", ")))
}

fn row(style: Style, label: &str, text: &str) -> Tree {
    Tree::leaf(format!("{style}{label:10}{style:#}  {text}"))
}

fn cpu_list(machine: &Machine, cpus: &CpuSet) -> String {
    format!(
        "{} {}",
        abridged(cpus),
        paint(FAINT, format!("({})", count(cores(machine, cpus), "core")))
    )
}

/// Some firmware deals CPUs out to the nodes in turn. Such a list is cut to `0,2,4,…,110`.
fn abridged(cpus: &CpuSet) -> String {
    let ids: Vec<u32> = cpus.iter().map(u32::from).collect();
    match ids[..] {
        [first, second, third, .., last]
            if ids.len() > MAX_LISTED_CPUS
                && second - first > 1
                && ids
                    .windows(2)
                    .all(|pair| pair[1] - pair[0] == second - first) =>
        {
            format!("{first},{second},{third},…,{last}")
        }
        _ => cpus.to_string(),
    }
}

fn members<'a>(machine: &'a Machine, cpus: &'a CpuSet) -> impl Iterator<Item = &'a Cpu> {
    cpus.iter().filter_map(|id| machine.cpu(id))
}

fn cores(machine: &Machine, cpus: &CpuSet) -> usize {
    members(machine, cpus)
        .map(|cpu| cpu.core)
        .collect::<IdSet<_>>()
        .len()
}

fn sockets(machine: &Machine, cpus: &CpuSet) -> IdSet<PackageId> {
    members(machine, cpus).map(|cpu| cpu.package).collect()
}
