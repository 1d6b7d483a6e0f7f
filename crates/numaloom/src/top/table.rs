//! A row for each NUMA node.

use std::collections::HashSet;

use numaloom_planner::Usage;

use super::{Holding, Report, Total};
use crate::output::printable;
use crate::text::grid::{pad, paragraph, width};
use crate::text::{FAINT, HEADING, NODE, NOTICE, bytes, count, gauge, paint, slots};

pub(super) fn draw(report: &Report, simulated: &HashSet<String>) -> String {
    let heading = [
        "NODE", "NUMA", "GPUS", "USED", "FREE", "CPUS", "USED", "FREE", "MEMORY", "USED", "FREE",
        "STRANDED",
    ];
    let mut rows = vec![Vec::from(heading.map(|it| paint(HEADING, it)))];
    for node in &report.nodes {
        let mut name = paint(NODE, printable(&node.node));
        if simulated.contains(&node.node) {
            name += &paint(FAINT, " (simulated)");
        }
        // Every row has its node's name, for grep.
        rows.extend(node.numa_nodes.iter().map(|it| {
            let (cpus, memory, gpus) = (it.cpus, it.memory, it.gpus);
            row(name.clone(), id(it.id), &Total { cpus, memory, gpus })
        }));
    }
    let mut parts = Vec::new();
    if rows.len() > 1 {
        rows.push(row(paint(HEADING, "total"), String::new(), &report.total));
        parts.push(columns(&rows, &[3, 4, 6, 7, 9, 10]));
    }

    let mut notes = String::new();
    if !stranded(&report.total).is_empty() {
        let note = "Stranded is free, but of no use to an aligned pod: \
                    its NUMA node has run out of something else, or ordinary pods have taken the node's share.";
        notes += &paragraph(FAINT, "", note);
    }
    let bare = report
        .nodes
        .iter()
        .filter(|it| it.numa_nodes.is_empty())
        .count();
    if bare > 0 || report.nodes.is_empty() {
        let note = match (bare, report.nodes.len()) {
            (_, 0) => "There are no nodes.".to_owned(),
            (bare, all) if bare == all => {
                "No node offers CPUs, memory or GPUs to claims. Is numaloom installed?".to_owned()
            }
            (bare, _) => format!(
                "Not shown: {} with no CPUs, memory or GPUs for claims.",
                count(bare, "node")
            ),
        };
        notes += &paragraph(FAINT, "", &note);
    }
    parts.extend((!notes.is_empty()).then_some(notes));
    parts.extend(report.pods.as_deref().map(pods));
    parts.join("\n")
}

fn id(numa_node: Option<i64>) -> String {
    numa_node.map_or("?".to_owned(), |id| id.to_string())
}

fn row(node: String, numa_node: String, usage: &Total) -> Vec<String> {
    let cells =
        |usage: Usage, bar: fn(u64, u64) -> String, figure: fn(u64) -> String| match usage.total {
            0 => [String::new(), "-".to_owned(), "-".to_owned()],
            total => [
                bar(usage.used, total),
                figure(usage.used),
                figure(usage.free),
            ],
        };
    let mut row = vec![node, numa_node];
    row.extend(cells(usage.gpus, slots, |it| it.to_string()));
    row.extend(cells(usage.cpus, gauge, |it| it.to_string()));
    row.extend(cells(usage.memory, gauge, bytes));
    row.extend(
        Some(stranded(usage))
            .filter(|it| !it.is_empty())
            .map(|it| paint(NOTICE, it)),
    );
    row
}

fn stranded(usage: &Total) -> String {
    let parts = [
        (usage.gpus.stranded > 0).then(|| count(usage.gpus.stranded, "GPU")),
        (usage.cpus.stranded > 0).then(|| count(usage.cpus.stranded, "CPU")),
        (usage.memory.stranded > 0).then(|| bytes(usage.memory.stranded)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn pods(holdings: &[Holding]) -> String {
    if holdings.is_empty() {
        return "No pod there holds a device.\n".to_owned();
    }
    let heading = ["NAMESPACE", "POD", "NODE", "NUMA", "HOLDS"];
    let mut rows = vec![Vec::from(heading.map(|it| paint(HEADING, it)))];
    for pod in holdings {
        rows.extend(pod.numa_nodes.iter().map(|grant| {
            let names = [&pod.namespace, &pod.name, &pod.node].map(|it| printable(it));
            Vec::from_iter(
                names
                    .into_iter()
                    .chain([id(grant.numa_node), grant.amounts()]),
            )
        }));
    }
    columns(&rows, &[])
}

/// The cells of the columns in `figures` end where their column does.
fn columns(rows: &[Vec<String>], figures: &[usize]) -> String {
    let widest = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|it: &String| width(it))
            .max()
    };
    let widths = Vec::from_iter((0..).map_while(widest));
    let line = |row: &Vec<String>| {
        let mut line = String::new();
        for (column, (cell, &room)) in row.iter().zip(&widths).enumerate() {
            line += &match figures.contains(&column) {
                true => format!("  {}{cell}", " ".repeat(room - width(cell))),
                false if column == 0 => pad(cell, room),
                false => format!("   {}", pad(cell, room)),
            };
        }
        format!("{}\n", line.trim_end())
    };
    rows.iter().map(line).collect()
}
