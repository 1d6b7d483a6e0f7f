//! Why pods do not fit and what would, in the terms in which their author wrote them.

mod remedies;
mod requirements;
mod wording;

use k8s_openapi::api::core::v1::Pod;
use numaloom_planner::{Change, Error, Group, Refusal};
use serde::Serialize;

pub(crate) use self::requirements::{suggest, uses_requirements};
pub(crate) use self::wording::run_out;
use crate::model::Model;
use crate::text::grid::{Row, align, paragraph};
use crate::text::{FAINT, HEADING, PLAIN, abridge, count, paint};

const FEW_CAUSES: usize = 6;
const FEW_NODES: usize = 4;
const FEW_HOLDERS: usize = 4;
const FEW_DEVICES: usize = 2;

/// Nodes that refuse a pod for one reason.
#[derive(Clone, Serialize)]
pub(crate) struct Reason {
    /// Such as `12 nodes: ...`.
    pub(crate) text: String,
    /// What to do or to know, besides any suggestion.
    remedy: Option<String>,
    #[serde(flatten)]
    pub(crate) group: Group,
}

/// A change with which the pod was planned, and did fit.
#[derive(Serialize)]
pub(crate) struct Suggestion {
    text: String,
    node: String,
}

pub(crate) fn reasons(model: &Model, pod: &Pod, refusal: &Refusal) -> Vec<Reason> {
    let reason = |group: &Group| Reason {
        text: wording::reason(model, pod, group),
        remedy: remedies::remedy(model, pod, group),
        group: group.clone(),
    };
    refusal.groups.iter().map(reason).collect()
}

/// What every node says to a pod now.
pub(crate) struct Advice {
    pub(crate) fits: Vec<String>,
    pub(crate) reasons: Vec<Reason>,
    pub(crate) suggestions: Vec<Suggestion>,
}

pub(crate) fn advise(model: &mut Model, pod: &Pod) -> Result<Advice, Error> {
    let explanation = model.cluster.explain(pod)?;
    let mut suggestions = Vec::new();
    if explanation.fits.is_empty() {
        suggestions = suggest(model, std::slice::from_ref(pod))?;
    }
    // Nobody edits a claim that was generated.
    let is_written = |claim: &str| model.requirements(pod, claim).is_none();
    let planned = explanation.suggestions.into_iter();
    let planned = planned.filter(|it| claim_of(&it.change).is_none_or(is_written));
    suggestions.extend(planned.map(|it| Suggestion {
        text: it.change.to_string(),
        node: it.node,
    }));
    Ok(Advice {
        reasons: reasons(model, pod, &explanation.refusal),
        fits: explanation.fits,
        suggestions,
    })
}

fn claim_of(change: &Change) -> Option<&str> {
    match change {
        Change::Capacity { claim, .. }
        | Change::Count { claim, .. }
        | Change::Constraint { claim, .. }
        | Change::Selector { claim, .. } => Some(claim),
        Change::Tolerate { claim, .. } => claim.as_deref(),
        _ => None,
    }
}

/// `at_most` widens the limits on what is listed.
pub(crate) fn draw_reasons(reasons: &[Reason], at_most: impl Fn(usize) -> usize) -> String {
    let (shown, rest) = reasons.split_at(at_most(FEW_CAUSES).min(reasons.len()));
    let mut text = String::new();
    for Reason {
        text: reason,
        remedy,
        group,
    } in shown
    {
        text += &paragraph(PLAIN, "  * ", reason);
        if !group.nodes.is_empty() {
            let nodes = abridge(&group.nodes, group.count, at_most(FEW_NODES));
            text += &paragraph(FAINT, "    ", &nodes);
        }
        text += &draw_holders(group, &at_most);
        text.extend(remedy.iter().map(|it| paragraph(PLAIN, "    ", it)));
    }
    if !rest.is_empty() {
        let nodes = count(rest.iter().map(|it| it.group.count).sum::<usize>(), "node");
        let more = format!("{nodes} more, for other reasons; -o wide lists them");
        text += &paragraph(FAINT, "  * ", &more);
    }
    text
}

fn draw_holders(group: &Group, at_most: impl Fn(usize) -> usize) -> String {
    let Some(node) = group.nodes.first().filter(|_| !group.holders.is_empty()) else {
        return String::new();
    };
    let shown = group.holders.iter().take(at_most(FEW_HOLDERS));
    let row = |holder: &numaloom_planner::Holder| {
        let who = match (holder.pods.as_slice(), &holder.claim) {
            ([], Some(claim)) => format!("claim {claim}, which no pod uses"),
            (pods, _) => format!("pod {}", abridge(pods, pods.len(), at_most(1))),
        };
        let devices = abridge(&holder.devices, holder.devices.len(), at_most(FEW_DEVICES));
        Row::new(
            PLAIN,
            &format!("    {who}"),
            [wording::held(&group.cause, holder)],
        )
        .remark(devices)
    };
    let mut rows: Vec<_> = shown.map(row).collect();
    if rows.len() < group.holders.len() {
        let more = format!("    and {} more", group.holders.len() - rows.len());
        rows.push(Row::new(FAINT, &more, [""; 0]));
    }
    paragraph(PLAIN, "    ", &format!("In use on {node}:")) + &align(&rows)
}

/// `subject` is what would fit.
pub(crate) fn draw_suggestions(subject: &str, suggestions: &[Suggestion]) -> String {
    let heading = match suggestions.len() {
        0 => return String::new(),
        1 => format!("{subject} would fit with this change:"),
        _ => format!("{subject} would fit with any one of these changes:"),
    };
    let line = |it: &Suggestion| paragraph(PLAIN, "  * ", &it.text);
    let lines: String = suggestions.iter().map(line).collect();
    format!(
        "{}\n{lines}",
        paint(HEADING, crate::output::printable(&heading))
    )
}
