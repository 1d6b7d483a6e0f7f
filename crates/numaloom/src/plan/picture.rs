//! The nodes after the plan: how full each NUMA node is, and the pods that it got.

use std::collections::{BTreeMap, HashMap};

use numaloom_planner::{NodeUsage, NumaUsage, Placement, Usage};

use super::place::Outcome;
use crate::model::Model;
use crate::model::grants::Grant;
use crate::output::printable;
use crate::text::grid::{pad, width};
use crate::text::{FAINT, NODE, Tree, bytes, count, gauge, paint, slots};

const FEW_NODES: usize = 4;
const FEW_PODS: usize = 8;

type Pods<'a> = Vec<(&'a str, &'a Placement)>;

pub(super) fn draw(
    model: &Model,
    outcomes: &[Outcome],
    at_most: impl Fn(usize) -> usize + Copy,
) -> String {
    let mut pods: HashMap<&str, Pods> = HashMap::new();
    for (name, verdict) in outcomes.iter().flat_map(|it| &it.pods) {
        if let Ok(placement) = verdict {
            pods.entry(&placement.node)
                .or_default()
                .push((name, placement));
        }
    }
    let usage = model.cluster.usage();
    // A lone node is worth a look even if it got nothing.
    let is_drawn = |it: &&NodeUsage| usage.len() == 1 || pods.contains_key(it.node.as_str());
    let drawn = Vec::from_iter(usage.iter().filter(is_drawn).take(at_most(FEW_NODES)));
    let mut picture = String::new();
    for node in &drawn {
        let pods = pods.get(node.node.as_str()).map_or(&[][..], Vec::as_slice);
        picture += &format!("{}\n", tree(model, node, pods, at_most(FEW_PODS)).draw());
    }
    let undrawn = pods.len().saturating_sub(drawn.len());
    let idle = usage.len() - drawn.len() - undrawn;
    let others = [
        (undrawn > 0).then(|| {
            format!(
                "{} got pods; -o wide draws them all.",
                count(undrawn, "more node")
            )
        }),
        (idle > 0 && !drawn.is_empty()).then(|| format!("{} got none.", count(idle, "other node"))),
    ];
    let others = Vec::from_iter(others.into_iter().flatten()).join(" ");
    if !others.is_empty() {
        picture += &format!("{}\n\n", paint(FAINT, others));
    }
    picture
}

fn tree(model: &Model, node: &NodeUsage, pods: &[(&str, &Placement)], most: usize) -> Tree {
    let names = pods.iter().map(|(name, _)| width(&printable(name)));
    let names = names.max().unwrap_or(0);
    let line = |name: &str, what: &str| format!("{}   {what}", pad(&printable(name), names));
    let mut on_numa: BTreeMap<Option<i64>, Vec<String>> = BTreeMap::new();
    let mut unclaimed = Vec::new();
    for (name, placement) in pods {
        let grants = Grant::all(
            &model.cluster,
            placement.claims.iter().map(|it| &it.allocation),
        );
        if grants.is_empty() {
            unclaimed.push(line(name, &requests(placement)));
        }
        for grant in grants {
            // The gauges show the GPUs. Their names would only crowd the line.
            let devices = grant.devices();
            let is_named = most == usize::MAX || grant.numa_node.is_none();
            let mut what = grant.amounts();
            if is_named && !devices.is_empty() {
                what += &paint(FAINT, format!("   {}", printable(&devices.join(", "))));
            }
            on_numa
                .entry(grant.numa_node)
                .or_default()
                .push(line(name, &what));
        }
    }

    let gauges = gauges(&node.numa_nodes);
    let mut branches = Vec::new();
    for (numa, line) in node.numa_nodes.iter().zip(gauges) {
        branches.push(Tree::new(
            line,
            leaves(on_numa.remove(&numa.id).unwrap_or_default(), most),
        ));
    }
    for (id, lines) in on_numa {
        branches.push(Tree::new(label(id), leaves(lines, most)));
    }
    if !unclaimed.is_empty() {
        branches.push(Tree::new(
            "Without claims".to_owned(),
            leaves(unclaimed, most),
        ));
    }
    let mut title = paint(NODE, printable(&node.node));
    if model.facts.simulated.contains(&node.node) {
        title += &paint(FAINT, " (simulated)");
    }
    Tree::new(title, branches)
}

fn label(numa_node: Option<i64>) -> String {
    numa_node.map_or("No known NUMA node".to_owned(), |id| {
        format!("NUMA node {id}")
    })
}

/// A line for each NUMA node, in columns.
fn gauges(numa_nodes: &[NumaUsage]) -> Vec<String> {
    let cells = |numa: &NumaUsage| {
        let cell = |name, usage: Usage, bar: fn(u64, u64) -> String, figure: fn(u64) -> String| {
            match usage {
                Usage { total: 0, .. } => String::new(),
                Usage { used, total, .. } => format!(
                    "{name} {} {}/{}",
                    bar(used, total),
                    figure(used),
                    figure(total)
                ),
            }
        };
        [
            label(numa.id),
            cell("GPUs", numa.gpus, slots, |it| it.to_string()),
            cell("CPUs", numa.cpus, gauge, |it| it.to_string()),
            cell("memory", numa.memory, gauge, bytes),
        ]
    };
    let rows = Vec::from_iter(numa_nodes.iter().map(cells));
    let widest = |column: usize| {
        rows.iter()
            .map(|row| width(&row[column]))
            .max()
            .unwrap_or(0)
    };
    let line = |row: &[String; 4]| {
        let columns = (0..row.len()).filter(|&column| widest(column) > 0);
        let cells = Vec::from_iter(columns.map(|column| pad(&row[column], widest(column))));
        cells.join("   ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn leaves(mut lines: Vec<String>, most: usize) -> Vec<Tree> {
    if lines.len() > most {
        let more = lines.split_off(most - 1).len();
        lines.push(paint(FAINT, format!("and {more} more pods")));
    }
    lines.into_iter().map(Tree::leaf).collect()
}

fn requests(placement: &Placement) -> String {
    let requests = placement
        .requests
        .iter()
        .filter(|(name, _)| *name != "pods");
    let requests = Vec::from_iter(requests.map(|(name, amount)| format!("{amount} {name}")));
    match requests.is_empty() {
        true => "no requests".to_owned(),
        false => printable(&requests.join(", ")),
    }
}
