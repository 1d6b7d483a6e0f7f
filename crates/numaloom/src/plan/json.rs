//! The plan that programs read. docs/planner.md describes it.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::AllocationResult;
use numaloom_planner::{PlacedClaim, Placement};
use serde::{Serialize, Serializer};

use super::place::{Filled, Outcome, Why};
use crate::advice::{Suggestion, run_out};
use crate::input::workloads::Workload;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    #[serde(serialize_with = "pods")]
    pods: &'a [Outcome<'a>],
    suggestions: Vec<Suggestions<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fill: Option<Vec<Fill<'a>>>,
}

#[derive(Serialize)]
struct PodReport<'a> {
    name: &'a str,
    namespace: &'a str,
    workload: &'a str,
    node: Option<&'a str>,
    claims: BTreeMap<&'a str, &'a AllocationResult>,
    reasons: Vec<String>,
    undecided: bool,
}

#[derive(Serialize)]
struct Suggestions<'a> {
    namespace: &'a str,
    workload: String,
    #[serde(rename = "for")]
    subject: &'a str,
    changes: &'a [Suggestion],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fill<'a> {
    namespace: &'a str,
    workload: String,
    copies: usize,
    pods_per_copy: usize,
    nodes: usize,
    runs_out: Option<String>,
    reasons: Vec<String>,
}

impl<'a> Report<'a> {
    pub(super) fn new(outcomes: &'a [Outcome<'a>], fills: Option<&'a [Filled<'a>]>) -> Self {
        let suggestions = outcomes.iter().filter_map(|it| {
            let (subject, changes) = it.suggestions.as_ref().filter(|(_, it)| !it.is_empty())?;
            Some(Suggestions {
                namespace: it.workload.namespace(),
                workload: label(it.workload),
                subject,
                changes,
            })
        });
        let fill = |it: &'a Filled| Fill {
            namespace: it.workload.namespace(),
            workload: label(it.workload),
            copies: it.copies,
            pods_per_copy: it.workload.pods_per_copy(),
            nodes: it.nodes,
            runs_out: (it.why.as_ref()).and_then(|why| run_out(&why.reasons.first()?.group.cause)),
            reasons: it.why.as_ref().map(reasons).unwrap_or_default(),
        };
        Self {
            pods: outcomes,
            suggestions: suggestions.collect(),
            fill: fills.map(|fills| fills.iter().map(fill).collect()),
        }
    }
}

/// One at a time, since there may be very many.
fn pods<S: Serializer>(outcomes: &[Outcome], serializer: S) -> Result<S::Ok, S::Error> {
    let labels = Vec::from_iter(outcomes.iter().map(|it| label(it.workload)));
    serializer.collect_seq(
        outcomes
            .iter()
            .zip(&labels)
            .flat_map(|(outcome, workload)| {
                outcome.pods.iter().map(move |(name, verdict)| PodReport {
                    name,
                    namespace: outcome.workload.namespace(),
                    workload,
                    node: verdict.as_ref().ok().map(|it| it.node.as_str()),
                    claims: verdict.as_ref().map(claims).unwrap_or_default(),
                    reasons: (verdict.as_ref().err().map(|why| reasons(why))).unwrap_or_default(),
                    undecided: verdict.as_ref().is_err_and(|why| why.is_undecided),
                })
            }),
    )
}

fn claims(placement: &Placement) -> BTreeMap<&str, &AllocationResult> {
    fn named(it: &PlacedClaim) -> (&str, &AllocationResult) {
        (it.claim.as_ref().unwrap_or(&it.entry), &it.allocation)
    }
    placement.claims.iter().map(named).collect()
}

fn reasons(why: &Why) -> Vec<String> {
    let nodes = why.reasons.iter().map(|it| it.text.clone());
    why.gang
        .iter()
        .map(ToString::to_string)
        .chain(nodes)
        .collect()
}

fn label(workload: &Workload) -> String {
    format!("{}/{}", workload.object.kind(), workload.object.name())
}
