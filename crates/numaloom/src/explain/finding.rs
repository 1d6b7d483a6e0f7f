//! What there is to say about one pod.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::api::resource::v1::AllocationResult;
use numaloom_api::has_ended;
use numaloom_manifests::Object;
use numaloom_planner::Cause;
use serde::Serialize;

use super::charge;
use crate::advice::{self, Reason, Suggestion};
use crate::input::wanted::wanted;
use crate::input::workloads::{node_name, phase, pod_name, pod_namespace};
use crate::model::Model;
use crate::model::grants::Grant;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum State {
    /// It has no node, and none would take it.
    #[default]
    Unschedulable,
    /// It has no node, and the planner cannot tell whether one would take it.
    Undecided,
    /// It has no node yet, but one would take it.
    Fits,
    /// It has a node, which does not start it.
    Stuck,
    Placed,
    Ended,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Finding {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) state: State,
    pub(super) phase: Option<String>,
    pub(super) node: Option<String>,
    claims: BTreeMap<String, AllocationResult>,
    pub(super) numa_nodes: Vec<Grant>,
    pub(super) fits: Vec<String>,
    /// What is wrong, as in a plan.
    pub(super) reasons: Vec<String>,
    pub(super) causes: Vec<Reason>,
    pub(super) suggestions: Vec<Suggestion>,
    pub(super) notes: Vec<String>,
}

impl Finding {
    pub(super) fn of(model: &mut Model, object: &Object) -> Result<Self> {
        let pod: Pod = model.parse(object)?;
        let claims = model.allocations(&pod)?;
        let mut finding = Self {
            name: pod_name(&pod).to_owned(),
            namespace: pod_namespace(&pod).to_owned(),
            phase: phase(&pod).map(str::to_owned),
            node: node_name(&pod).map(str::to_owned),
            numa_nodes: Grant::all(&model.cluster, claims.values()),
            claims,
            ..Self::default()
        };
        if has_ended(&pod) {
            finding.state = State::Ended;
            finding.notes.extend(pod.status.and_then(|it| it.message));
        } else if finding.node.is_some() {
            finding.look_at_start(model, &pod)?;
        } else {
            finding.ask_nodes(model, object, &pod)?;
        }
        Ok(finding)
    }

    pub(super) fn is_fine(&self) -> bool {
        matches!(self.state, State::Fits | State::Placed | State::Ended)
    }

    fn ask_nodes(&mut self, model: &mut Model, object: &Object, pod: &Pod) -> Result<()> {
        let advice = advice::advise(model, pod).map_err(|error| model.blame(object, "", &error))?;
        let is_undecided = |it: &Reason| matches!(it.group.cause, Cause::Undecided { .. });
        self.state = match advice.fits.is_empty() {
            false => State::Fits,
            true if advice.reasons.iter().any(is_undecided) => State::Undecided,
            true => State::Unschedulable,
        };
        if self.state == State::Fits {
            self.notes.extend(schedulers_view(pod));
        } else {
            self.reasons = advice.reasons.iter().map(|it| it.text.clone()).collect();
        }
        let ignored = numaloom_planner::unmodelled(pod).into_iter();
        (self.notes)
            .extend(ignored.map(|it| format!("This leaves out {} ({}).", it.what, it.field)));
        let shortfall = charge::shortfall(model, pod);
        (self.notes).extend(shortfall.map(|it| format!("Any node will refuse to start it: {it}.")));
        (self.fits, self.causes, self.suggestions) =
            (advice.fits, advice.reasons, advice.suggestions);
        Ok(())
    }

    fn look_at_start(&mut self, model: &Model, pod: &Pod) -> Result<()> {
        let is_pending = phase(pod) == Some("Pending");
        let warning = if is_pending {
            latest_warning(model, pod)?
        } else {
            None
        };
        // A node without a kubelet refuses nothing.
        let has_kubelet =
            warning.is_some() || (pod.status.iter()).any(|it| it.container_statuses.is_some());
        let problems = Vec::from_iter(match (charge::shortfall(model, pod), warning) {
            (Some(shortfall), _) => Some(format!("It is undercharged: {shortfall}.")),
            (None, warning) => warning,
        });
        if is_pending && has_kubelet && !problems.is_empty() {
            (self.state, self.reasons) = (State::Stuck, problems);
        } else {
            (self.state, self.notes) = (State::Placed, problems);
        }
        for claim in wanted(pod)
            .iter()
            .filter(|it| !self.claims.contains_key(it.name))
        {
            self.notes.push(format!(
                "No allocation was found for the claim {}.",
                claim.name
            ));
        }
        Ok(())
    }
}

/// Why a pod that fits may still have no node.
fn schedulers_view(pod: &Pod) -> Option<String> {
    let conditions = pod
        .status
        .iter()
        .flat_map(|it| it.conditions.iter().flatten());
    let mut refusals = conditions.filter(|it| it.type_ == "PodScheduled" && it.status == "False");
    let scheduler = pod.spec.as_ref()?.scheduler_name.as_deref();
    Some(
        match (
            refusals.next().and_then(|it| it.message.as_ref()),
            scheduler,
        ) {
            (Some(message), _) => {
                format!("The scheduler may not have tried again yet. It last said: {message}")
            }
            (None, None | Some("default-scheduler")) => {
                "The scheduler has not tried it yet.".to_owned()
            }
            (None, Some(other)) => format!(
                "It waits for the scheduler {other}, which has not tried it. See that it runs."
            ),
        },
    )
}

/// The last complaint since the scheduler's.
fn latest_warning(model: &Model, pod: &Pod) -> Result<Option<String>> {
    let mut warnings = Vec::new();
    for object in model.objects().filter(|it| it.is::<Event>()) {
        let about: Option<String> = object.parse_at("involvedObject.name")?;
        if about == pod.metadata.name && model.namespace_of(object) == pod_namespace(pod) {
            warnings.push(object.parse::<Event>()?);
        }
    }
    warnings.retain(|it| {
        it.involved_object.uid == pod.metadata.uid
            && it.type_.as_deref() == Some("Warning")
            && it.reason.as_deref() != Some("FailedScheduling")
    });
    let time = |it: &Event| {
        (it.last_timestamp.as_ref().map(|it| it.0)).or(it.event_time.as_ref().map(|it| it.0))
    };
    Ok(warnings.into_iter().max_by_key(time).map(|it| {
        format!(
            "{}: {}",
            it.reason.unwrap_or_default(),
            it.message.unwrap_or_default()
        )
    }))
}
