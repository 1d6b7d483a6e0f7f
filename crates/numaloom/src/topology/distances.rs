//! Draws the distances between NUMA nodes.

use std::collections::BTreeSet;

use numaloom_topology::{Bytes, Machine, NumaNode, NumaSet};

use crate::text::{FAINT, HEADING, NODE, paint};

/// A table of more nodes than this does not fit 80 columns.
const MAX_TABLE_NODES: usize = 16;

/// Empty nodes are left out. `None` where there is nothing to compare.
pub(super) fn draw(machine: &Machine) -> Option<String> {
    let is_shown = |node: &&NumaNode| {
        !node.distances.is_empty() && (!node.cpus.is_empty() || node.memory > Bytes::ZERO)
    };
    let nodes: Vec<&NumaNode> = machine.numa_nodes.iter().filter(is_shown).collect();
    let body = match nodes.len() {
        0 | 1 => return None,
        2..=MAX_TABLE_NODES => table(&nodes),
        _ => range(&nodes)?,
    };
    Some(format!("{}\n{body}", paint(HEADING, "Distances")))
}

fn table(nodes: &[&NumaNode]) -> String {
    let mut table = "    ".to_owned();
    table.extend(nodes.iter().map(|to| paint(NODE, format!(" {:>3}", to.id))));
    for from in nodes {
        table += &format!("\n{}", paint(NODE, format!("{:>4}", from.id)));
        table.extend(nodes.iter().map(|to| match from.distances.get(&to.id) {
            Some(distance) if from.id == to.id => paint(FAINT, format!(" {distance:>3}")),
            Some(distance) => format!(" {distance:>3}"),
            None => "   ?".to_owned(),
        }));
    }
    table + "\n"
}

fn range(nodes: &[&NumaNode]) -> Option<String> {
    let mut remote = BTreeSet::<u32>::new();
    for from in nodes {
        remote.extend(
            nodes
                .iter()
                .filter(|to| to.id != from.id)
                .filter_map(|to| from.distances.get(&to.id)),
        );
    }
    let span = match (remote.first()?, remote.last()?) {
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    };
    Some(format!("  {span} between nodes; -o json has them all\n"))
}

/// The nodes with CPUs that are nearest to `node`; none where all are equally far.
pub(super) fn nearest_with_cpus(machine: &Machine, node: &NumaNode) -> NumaSet {
    let others = machine
        .numa_nodes
        .iter()
        .filter(|other| !other.cpus.is_empty());
    let others: Vec<_> = others
        .filter_map(|other| Some((other.id, node.distances.get(&other.id)?)))
        .collect();
    let least = others.iter().map(|(_, distance)| *distance).min();
    let nearest = others
        .iter()
        .filter(|(_, distance)| Some(*distance) == least);
    let nearest: NumaSet = nearest.map(|(id, _)| *id).collect();
    if nearest.len() == others.len() {
        NumaSet::new()
    } else {
        nearest
    }
}
