//! Findings, for people.

use super::finding::{Finding, State};
use crate::advice::{draw_reasons, draw_suggestions};
use crate::text::grid::{Row, align, paragraph};
use crate::text::{BAD, FAINT, GOOD, HEADING, NOTICE, PLAIN, abridge, count, group_by};

const FEW_NAMES: usize = 4;

/// Replicas get the same answer, which is given once.
pub(super) fn draw(findings: &[Finding], at_most: impl Fn(usize) -> usize + Copy) -> String {
    let bodies = findings.iter().map(|it| (it, body(it, at_most)));
    let alike = group_by(bodies, |(it, body)| (verdict(it), body.clone()));
    let draw = |(((style, mark, verdict), body), pods): ((_, String), Vec<(&Finding, _)>)| {
        let names = Vec::from_iter(
            pods.iter()
                .map(|(it, _)| format!("{}/{}", it.namespace, it.name)),
        );
        let mut text = paragraph(style, mark, &format!("Pod {} {verdict}", names[0]));
        if let [_, others @ ..] = names.as_slice()
            && !others.is_empty()
        {
            let others = abridge(others, others.len(), at_most(FEW_NAMES));
            text += &paragraph(FAINT, "  ", &format!("The same goes for {others}."));
        }
        if body.is_empty() {
            text
        } else {
            format!("{text}\n{body}")
        }
    };
    Vec::from_iter(alike.into_iter().map(draw)).join("\n")
}

fn verdict(finding: &Finding) -> (anstyle::Style, &'static str, String) {
    let refusing: usize = finding.causes.iter().map(|it| it.group.count).sum();
    let node = finding.node.as_deref().unwrap_or("no node");
    let phase = finding.phase.as_deref();
    match finding.state {
        State::Unschedulable if refusing == 0 => (BAD, "✗ ", "cannot be scheduled".to_owned()),
        State::Unschedulable => (BAD, "✗ ", "fits on no node".to_owned()),
        State::Undecided => (
            NOTICE,
            "? ",
            "fits on no node that could be decided".to_owned(),
        ),
        State::Fits => {
            let all = count(finding.fits.len() + refusing, "node");
            (
                GOOD,
                "✓ ",
                format!(
                    "has no node yet, but fits on {} of {all}",
                    finding.fits.len()
                ),
            )
        }
        State::Stuck => (BAD, "✗ ", format!("is on {node}, but does not start")),
        State::Placed if phase == Some("Running") => (GOOD, "✓ ", format!("runs on {node}")),
        State::Placed => (GOOD, "✓ ", format!("is placed on {node}")),
        State::Ended => (
            HEADING,
            "",
            format!("has ended on {node}: {}", phase.unwrap_or_default()),
        ),
    }
}

fn body(finding: &Finding, at_most: impl Fn(usize) -> usize + Copy) -> String {
    let bullets = |style, lines: &[String]| {
        String::from_iter(lines.iter().map(|it| paragraph(style, "  * ", it)))
    };
    let mut parts = match finding.state {
        State::Unschedulable | State::Undecided => vec![
            draw_reasons(&finding.causes, at_most),
            draw_suggestions("It", &finding.suggestions),
        ],
        State::Fits => {
            let nodes = abridge(&finding.fits, finding.fits.len(), at_most(FEW_NAMES));
            vec![paragraph(PLAIN, "  ", &nodes)]
        }
        State::Stuck | State::Placed | State::Ended => {
            vec![bullets(PLAIN, &finding.reasons), grants(finding)]
        }
    };
    parts.push(String::from_iter(
        finding.notes.iter().map(|it| paragraph(NOTICE, "! ", it)),
    ));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn grants(finding: &Finding) -> String {
    let rows = (finding.numa_nodes.iter())
        .map(|it| Row::new(PLAIN, &it.place(), [it.amounts()]).remark(it.devices().join(", ")));
    align(&Vec::from_iter(rows))
}
