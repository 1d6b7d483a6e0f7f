//! Places the workloads in the order of the input.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use numaloom_planner::{Error, Placement, Refusal, Verdict};

use super::select::MAX_PODS;
use crate::advice::{self, Reason, Suggestion};
use crate::input::workloads::{Workload, pod_name};
use crate::model::Model;
use crate::progress::Progress;

/// A suggestion costs dozens of plans, so only the first workloads that do not fit get any.
pub(super) const MAX_ADVISED: usize = 5;
/// And only so many pods are planned together for one.
const MAX_PODS_IN_TRIAL: usize = 256;

/// What became of a workload.
pub(super) struct Outcome<'a> {
    pub(super) workload: &'a Workload<'a>,
    pub(super) pods: Vec<(String, Result<Placement, Rc<Why>>)>,
    /// What would fit, and with which changes.
    pub(super) suggestions: Option<(String, Vec<Suggestion>)>,
}

impl Outcome<'_> {
    pub(super) fn placed(&self) -> usize {
        self.pods.iter().filter(|(_, it)| it.is_ok()).count()
    }
}

/// Why a pod, or a whole gang, was not placed.
pub(super) struct Why {
    pub(super) gang: Option<Gang>,
    pub(super) reasons: Vec<Reason>,
    pub(super) is_undecided: bool,
}

pub(super) struct Gang {
    pub(super) size: usize,
    /// How many found room before `stopped_at` found none.
    pub(super) fitted: usize,
    pub(super) stopped_at: String,
}

impl Why {
    fn new(model: &Model, pods: &[Pod], refusal: &Refusal) -> Self {
        let pod = pods.get(refusal.member);
        Self {
            gang: pod.filter(|_| pods.len() > 1).map(|pod| Gang {
                size: pods.len(),
                fitted: refusal.member,
                stopped_at: pod_name(pod).to_owned(),
            }),
            reasons: (pod.map(|pod| advice::reasons(model, pod, refusal))).unwrap_or_default(),
            is_undecided: refusal.is_undecided(),
        }
    }
}

pub(super) fn all<'a>(model: &mut Model, workloads: &'a [Workload]) -> Result<Vec<Outcome<'a>>> {
    let progress = Progress::counting(
        "Placing pods",
        workloads.iter().map(Workload::pod_count).sum(),
    );
    let mut placer = Placer {
        model,
        advised: 0,
        latest: None,
    };
    let mut outcomes = Vec::with_capacity(workloads.len());
    for workload in workloads {
        let outcome = placer.workload(workload, &progress);
        outcomes.push(outcome.map_err(|error| blame(placer.model, workload, &error))?);
    }
    Ok(outcomes)
}

struct Placer<'m, 'a> {
    model: &'m mut Model<'a>,
    advised: usize,
    /// Replicas share a refusal, which is put into words once.
    latest: Option<(Arc<Refusal>, Rc<Why>)>,
}

impl Placer<'_, '_> {
    fn workload<'w>(
        &mut self,
        workload: &'w Workload,
        progress: &Progress,
    ) -> Result<Outcome<'w>, Error> {
        let mut outcome = Outcome {
            workload,
            pods: Vec::with_capacity(workload.pod_count()),
            suggestions: self.suggest_for_all(workload)?,
        };
        for copy in 0..workload.copies {
            let unit = workload.unit(copy);
            let (gang, others) = unit.pods.split_at(unit.required);
            let refused = self.together(gang, &mut outcome)?;
            for pod in others {
                match &refused {
                    Some(why) => outcome
                        .pods
                        .push((pod_name(pod).to_owned(), Err(Rc::clone(why)))),
                    None => drop(self.together(std::slice::from_ref(pod), &mut outcome)?),
                }
            }
            progress.advance(unit.pods.len());
        }
        self.advised += usize::from(outcome.placed() < outcome.pods.len());
        Ok(outcome)
    }

    /// A change to a GPURequirements reaches all its pods, so it is tried before any of them has taken room.
    fn suggest_for_all(
        &mut self,
        workload: &Workload,
    ) -> Result<Option<(String, Vec<Suggestion>)>, Error> {
        let mut templates = workload.roles.iter().map(|role| &role.pod);
        if self.advised >= MAX_ADVISED
            || !(2..=MAX_PODS_IN_TRIAL).contains(&workload.pod_count())
            || !templates.any(|pod| advice::uses_requirements(self.model, pod))
        {
            return Ok(None);
        }
        let pods = Vec::from_iter((0..workload.copies).flat_map(|copy| workload.unit(copy).pods));
        if self.model.cluster.fill(&pods, 1)?.copies > 0 {
            return Ok(None);
        }
        let suggestions = advice::suggest(self.model, &pods)?;
        Ok((!suggestions.is_empty()).then(|| (format!("All {} pods", pods.len()), suggestions)))
    }

    /// Places all of `pods`, or returns why none is.
    fn together(&mut self, pods: &[Pod], outcome: &mut Outcome) -> Result<Option<Rc<Why>>, Error> {
        let names = pods.iter().map(|pod| pod_name(pod).to_owned());
        let refusal = match self.model.cluster.place_gang(pods)? {
            Verdict::Placed(placements) => {
                outcome
                    .pods
                    .extend(names.zip(placements.into_iter().map(Ok)));
                return Ok(None);
            }
            Verdict::Refused(refusal) => refusal,
        };
        let why = match (&self.latest, pods) {
            (Some((known, why)), [_]) if Arc::ptr_eq(known, &refusal) => Rc::clone(why),
            _ => Rc::new(Why::new(self.model, pods, &refusal)),
        };
        if let ([pod], None, true) = (pods, &outcome.suggestions, self.advised < MAX_ADVISED) {
            let suggestions = advice::advise(self.model, pod)?.suggestions;
            outcome.suggestions = Some((pod_name(pod).to_owned(), suggestions));
        }
        outcome
            .pods
            .extend(names.map(|name| (name, Err(Rc::clone(&why)))));
        self.latest = (pods.len() == 1).then(|| (refusal, Rc::clone(&why)));
        Ok(Some(why))
    }
}

/// How many copies of a workload's unit fit, with no other workload of the input beside it.
pub(super) struct Filled<'a> {
    pub(super) workload: &'a Workload<'a>,
    pub(super) copies: usize,
    pub(super) nodes: usize,
    /// Why one more does not. `None` where the limit on pods came first.
    pub(super) why: Option<Why>,
}

pub(super) fn fill<'a>(model: &mut Model, workloads: &'a [Workload]) -> Result<Vec<Filled<'a>>> {
    let progress = Progress::counting("Filling the nodes with each workload", workloads.len());
    let mut fills = Vec::new();
    for workload in workloads.iter().filter(|it| it.pods_per_copy() > 0) {
        let mut pods = workload.unit(0).pods;
        // A copy has yet to meet the webhook, which will charge it.
        for status in pods.iter_mut().filter_map(|it| it.status.as_mut()) {
            status.phase = None;
        }
        let fill = model.cluster.fill(&pods, MAX_PODS / pods.len());
        let fill = fill.map_err(|error| blame(model, workload, &error))?;
        fills.push(Filled {
            workload,
            copies: fill.copies,
            nodes: fill.nodes.len(),
            why: (fill.refusal).map(|refusal| Why::new(model, &pods, &refusal)),
        });
        progress.advance(1);
    }
    Ok(fills)
}

/// The error does not say which template its pod is from, so this takes the first that has the error too.
fn blame(model: &mut Model, workload: &Workload, error: &Error) -> anyhow::Error {
    let role = (workload.roles.iter()).find(|role| model.cluster.fits(&role.pod).is_err());
    model.blame(workload.object, role.map_or("", |it| &it.field), error)
}

impl std::fmt::Display for Gang {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self {
            size,
            fitted,
            stopped_at,
        } = self;
        write!(
            formatter,
            "a gang of {size} pods starts whole or not at all, and "
        )?;
        match fitted {
            0 => write!(formatter, "there is no room for the first, {stopped_at}"),
            _ => write!(
                formatter,
                "after {fitted} there is no room for {stopped_at}"
            ),
        }
    }
}
