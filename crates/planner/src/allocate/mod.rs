//! Devices for one pod's claims on one node, by the rules of the scheduler's allocator.
//!
//! ```text
//! claims + node ──► pose ──► Problem ──► bounds, search ──► picks ──► result
//!                               └──────► diagnose, funnel ──► Shortage
//! ```

mod board;
mod bounds;
mod diagnose;
mod funnel;
mod pose;
mod problem;
mod result;
mod search;

use std::sync::Arc;

use numaloom_accounting::Cost;

pub(crate) use diagnose::Diagnosis;
pub(crate) use problem::{Pick, Stop};
pub(crate) use result::holds;

use crate::claims::{Catalog, Spec, Want, of_class};
use crate::devices::{Flaw, Inventory, State};
use crate::util::{HashMap, Id, Interner, minus};

/// Steps for one pod on one node.
const DEFAULT_BUDGET: u64 = 1_000_000;
/// So many nodes may each use the whole budget for one pod. The others then get this part of it.
const FULL_SEARCHES: u64 = 20;
const LATE_PART: u64 = 200;
/// Past this many, the remembered answers are dropped.
const MAX_REMEMBERED: usize = 50_000;

/// The claims that are allocated together.
pub(crate) type Demand = Vec<Id<Spec>>;

#[derive(Clone)]
pub(crate) enum Outcome {
    Fits(Arc<Fit>),
    /// With the reason, if it was asked for.
    Refused(Option<Arc<Diagnosis>>),
    Stopped(Stop),
}

#[derive(Default)]
pub(crate) struct Fit {
    pub(crate) picks: Vec<Pick>,
    /// What each claim takes from the node.
    pub(crate) costs: Vec<Cost>,
    /// How many choices of `firstAvailable` were passed over.
    pub(crate) rank: usize,
}

pub(crate) struct Allocator {
    pub(crate) inventory: Inventory,
    pub(crate) catalog: Catalog,
    pub(crate) demands: Interner<Demand>,
    pub(crate) budget: u64,
    /// By the present pod, on all nodes.
    spent: u64,
    answers: HashMap<(Id<Demand>, Id<State>), Outcome>,
    safe: HashMap<Id<Demand>, bool>,
}

impl Default for Allocator {
    fn default() -> Self {
        let (inventory, catalog, demands, answers, safe) = Default::default();
        Self {
            inventory,
            catalog,
            demands,
            budget: DEFAULT_BUDGET,
            spent: 0,
            answers,
            safe,
        }
    }
}

impl Allocator {
    pub(crate) fn next_pod(&mut self) {
        self.spent = 0;
    }

    pub(crate) fn allocate(
        &mut self,
        demand: Id<Demand>,
        node: usize,
        with_reason: bool,
    ) -> Outcome {
        let key = self.inventory.state(node).map(|state| (demand, state));
        match key.and_then(|it| self.answers.get(&it)) {
            Some(Outcome::Refused(None)) if with_reason => {}
            Some(known) => return known.clone(),
            None => {}
        }
        self.catalog.selectors.read_own_values = false;
        let late = self.spent / FULL_SEARCHES >= self.budget;
        let granted = if late {
            self.budget / LATE_PART
        } else {
            self.budget
        };
        let mut steps = granted;
        let outcome = self
            .work_out(demand, node, with_reason, &mut steps)
            .unwrap_or_else(Outcome::Stopped);
        self.spent = self.spent.saturating_add(granted - steps);

        // A failure names its device, which another node may call otherwise.
        let general = !self.catalog.selectors.read_own_values
            && !matches!(outcome, Outcome::Stopped(Stop::Failed(..)));
        if let Some(key) = key.filter(|_| general) {
            if self.answers.len() >= MAX_REMEMBERED {
                self.answers.clear();
            }
            self.answers.insert(key, outcome.clone());
        }
        outcome
    }

    fn work_out(
        &mut self,
        demand: Id<Demand>,
        node: usize,
        with_reason: bool,
        steps: &mut u64,
    ) -> Result<Outcome, Stop> {
        let Catalog {
            selectors,
            classes,
            specs,
            ..
        } = &mut self.catalog;
        let specs: Vec<&Spec> = self.demands[demand].iter().map(|&it| &*specs[it]).collect();
        let problem = pose::Poser::new(&self.inventory, node, classes, selectors)
            .pose(specs.iter().copied())?;
        let Some(picks) = search::solve(&problem, steps)? else {
            let doctor = diagnose::Doctor {
                problem: &problem,
                specs,
                selectors,
            };
            return Ok(Outcome::Refused(
                with_reason
                    .then(|| doctor.diagnose(steps))
                    .flatten()
                    .map(Arc::new),
            ));
        };
        let costs = self.demands[demand]
            .iter()
            .enumerate()
            .map(|(claim, &spec)| {
                let cost = self.inventory.cost(holds(&self.grants(
                    node,
                    &picks,
                    claim,
                    &self.catalog.specs[spec],
                )));
                cost.ok_or_else(|| {
                    Stop::Failed(
                        claim,
                        "what its devices take from the node overflows".to_owned(),
                    )
                })
            });
        let costs = costs.collect::<Result<_, _>>()?;
        let rank = picks
            .chunk_by(|a, b| (a.claim, a.request) == (b.claim, b.request))
            .map(|it| it[0].rank)
            .sum();
        Ok(Outcome::Fits(Arc::new(Fit { picks, costs, rank })))
    }

    /// Whether it is certain that no node stops the scheduler with an error. Only then does the first fit settle it.
    pub(crate) fn is_safe(&mut self, demand: Id<Demand>) -> bool {
        let Catalog {
            selectors,
            classes,
            specs,
            ..
        } = &mut self.catalog;
        *self.safe.entry(demand).or_insert_with(|| {
            self.demands[demand]
                .iter()
                .flat_map(|&it| specs[it].wants())
                .all(|want| {
                    let of_class = of_class(classes, &want.class);
                    want.count.is_some()
                        && want.derived.is_empty()
                        && selectors
                            .never_fail(&[of_class, &want.selectors].concat(), &self.inventory)
                })
        })
    }

    /// A pool that is out of use, and has devices of the class or has not yet said what it has.
    pub(crate) fn flaw_in_class(&mut self, class: &str, node: usize) -> Option<&Flaw> {
        let Catalog {
            selectors, classes, ..
        } = &mut self.catalog;
        self.inventory.views[node].flaws.iter().find(|flaw| {
            let mut members = flaw.devices.iter();
            members.len() == 0
                || members.any(|&it| {
                    selectors
                        .first_refusal(of_class(classes, class), &self.inventory, it)
                        .is_none()
                })
        })
    }

    /// A quick look that turns most full nodes away. `true` proves nothing. For safe demands only.
    pub(crate) fn might_serve(&mut self, want: &Want, node: usize) -> bool {
        let Catalog {
            selectors, classes, ..
        } = &mut self.catalog;
        let of_class = of_class(classes, &want.class);
        let inventory = &self.inventory;
        let mut outside = None;
        let mut open = inventory.views[node].devices.iter().filter(|&&index| {
            let device = &inventory.devices[index];
            if outside == Some(device.shape) || (device.is_held() && !want.admin) {
                return false;
            }
            if selectors
                .first_refusal(of_class, inventory, index)
                .is_some()
            {
                outside = Some(device.shape);
                return false;
            }
            let shape = inventory.shape(index);
            want.capacities.iter().all(|(name, amount)| {
                shape
                    .capacity(name)
                    .is_some_and(|it| *amount <= minus(shape.capacities[it].size, device.used(it)))
            })
        });
        open.nth(want.count.unwrap_or(1) - 1).is_some()
    }
}
