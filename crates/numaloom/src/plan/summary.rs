//! For each workload: whether it fits, why not, and what would.

use super::place::{Filled, MAX_ADVISED, Outcome, Why};
use crate::advice::{draw_reasons, draw_suggestions, run_out};
use crate::input::workloads::Workload;
use crate::text::grid::paragraph;
use crate::text::{BAD, FAINT, GOOD, HEADING, NOTICE, PLAIN, abridge, count};

const FEW_WORKLOADS: usize = 12;
const FEW_PODS: usize = 3;

pub(super) fn draw(
    outcomes: &[Outcome],
    fills: &[Filled],
    at_most: impl Fn(usize) -> usize + Copy,
) -> String {
    let (whole, short): (Vec<_>, Vec<_>) =
        outcomes.iter().partition(|it| it.placed() == it.pods.len());
    let mut parts = Vec::new();
    if outcomes.is_empty() {
        parts.push("Every pod of the input has a node already, or has ended.\n".to_owned());
    } else if whole.len() > at_most(FEW_WORKLOADS) {
        let pods: usize = whole.iter().map(|it| it.pods.len()).sum();
        let line = format!("{} workloads fit, with {}", whole.len(), count(pods, "pod"));
        parts.push(paragraph(GOOD, "✓ ", &line));
    } else if !whole.is_empty() {
        parts.push(
            whole
                .iter()
                .map(|it| paragraph(GOOD, "✓ ", &verdict(it)))
                .collect(),
        );
    }
    let (shown, rest) = short.split_at(at_most(MAX_ADVISED).min(short.len()));
    parts.extend(shown.iter().map(|it| shortfall(it, at_most)));
    if !rest.is_empty() {
        let line = format!("and {} more; -o wide lists them", rest.len());
        parts.push(paragraph(BAD, "✗ ", &line));
    }
    parts.extend(fills.iter().map(|it| filled(it, at_most)));
    parts.join("\n")
}

fn title(workload: &Workload) -> String {
    let (kind, name) = (workload.object.kind(), workload.object.name());
    match workload.namespace() {
        "default" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}

fn verdict(outcome: &Outcome) -> String {
    let (title, placed) = (title(outcome.workload), outcome.placed());
    match (placed, outcome.pods.len()) {
        (_, 0) => format!("{title} has no pods"),
        (1, 1) => format!("{title} fits"),
        (0, 1) => format!("{title} does not fit"),
        (0, all) => format!("{title}: none of {all} pods fits"),
        (1, all) => format!("{title}: 1 of {all} pods fits"),
        (_, all) => format!("{title}: {placed} of {all} pods fit"),
    }
}

fn shortfall(outcome: &Outcome, at_most: impl Fn(usize) -> usize + Copy) -> String {
    let refused = outcome.pods.iter();
    let refused = refused.filter_map(|(name, it)| Some((name, it.as_ref().err()?)));
    let (names, whys): (Vec<_>, Vec<_>) = refused.unzip();
    let mut text = match whys.iter().any(|why| why.is_undecided) {
        true => paragraph(
            NOTICE,
            "? ",
            &format!(
                "{}: undecided, with {} of {} placed",
                title(outcome.workload),
                outcome.placed(),
                count(outcome.pods.len(), "pod")
            ),
        ),
        false => paragraph(BAD, "✗ ", &verdict(outcome)),
    };
    if outcome.placed() > 0 {
        let names = abridge(&names, names.len(), at_most(FEW_PODS));
        text += &paragraph(PLAIN, "  ", &format!("Left pending: {names}."));
    }
    text.extend(whys.first().map(|why| reasons(why, at_most)));
    if let Some((subject, suggestions)) = outcome
        .suggestions
        .as_ref()
        .filter(|(_, it)| !it.is_empty())
    {
        text += &format!("\n{}", draw_suggestions(subject, suggestions));
    }
    text
}

fn reasons(why: &Why, at_most: impl Fn(usize) -> usize) -> String {
    let gang = why
        .gang
        .iter()
        .map(|gang| paragraph(PLAIN, "  ", &format!("{}:", capital(&gang.to_string()))));
    gang.collect::<String>() + &draw_reasons(&why.reasons, at_most)
}

fn capital(text: &str) -> String {
    let (first, rest) = text.split_at_checked(1).unwrap_or_default();
    first.to_uppercase() + rest
}

fn filled(fill: &Filled, at_most: impl Fn(usize) -> usize) -> String {
    let (copies, title) = (fill.copies, title(fill.workload));
    let what = match fill.workload.pods_per_copy() {
        1 if fill.workload.object.kind() != "Pod" => count(copies, "pod"),
        1 if copies == 1 => "1 copy".to_owned(),
        1 => format!("{copies} copies"),
        pods => format!("{} of {pods} pods", count(copies, "gang")),
    };
    let Some(why) = &fill.why else {
        return paragraph(HEADING, "", &format!("{title}: room for at least {what}"))
            + &paragraph(
                FAINT,
                "  ",
                "The count stops at the limit on pods in a plan.",
            );
    };
    let at_least = if why.is_undecided { "at least " } else { "" };
    let mut line = format!("{title}: room for {at_least}{what}");
    if copies > 0 {
        line += &format!(", on {}", count(fill.nodes, "node"));
        let first = why.reasons.first().and_then(|it| run_out(&it.group.cause));
        line.extend(first.map(|what| format!(". First to run out: {what}")));
    }
    paragraph(HEADING, "", &line) + &draw_reasons(&why.reasons, at_most)
}
