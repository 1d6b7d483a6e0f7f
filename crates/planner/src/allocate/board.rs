//! A partial solution: what the pod has taken so far, and what that forbids.

use numaloom_accounting::Quantity;

use super::problem::{Candidate, Choice, Pick, Problem, Slot};
use crate::devices::Scalar;
use crate::util::{minus, plus};

pub(super) struct Board<'a> {
    problem: &'a Problem,
    pub(super) picks: Vec<Pick>,
    /// By unit, how often it is among the picks.
    pub(super) picked: Vec<usize>,
    /// By meter.
    pub(super) free: Vec<Quantity>,
    /// By rule, the values of the picks under it.
    pub(super) values: Vec<Vec<&'a [Scalar]>>,
    /// By counter set, the groups of those who draw on it.
    groups: Vec<Vec<&'a [Scalar]>>,
}

/// What keeps a candidate from being the next pick.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Obstacle {
    Picked,
    /// The meter, and what is needed of it.
    Short(usize, Quantity),
    Incompatible,
    Rule(usize),
}

impl<'a> Board<'a> {
    pub(super) fn new(problem: &'a Problem) -> Self {
        Self {
            problem,
            picks: Vec::new(),
            picked: vec![0; problem.units.len()],
            free: problem.meters.iter().map(|it| it.free).collect(),
            values: vec![Vec::new(); problem.rules.len()],
            groups: problem
                .sets
                .iter()
                .map(|set| set.iter().map(|it| &**it).collect())
                .collect(),
        }
    }

    /// Its bar is for the caller to check.
    pub(super) fn obstacle(
        &self,
        slot: &Slot,
        choice: &Choice,
        candidate: &Candidate,
    ) -> Option<Obstacle> {
        if self.is_picked(slot, choice, candidate.unit) {
            return Some(Obstacle::Picked);
        }
        let unit = &self.problem.units[candidate.unit];
        let draws = self.draws(candidate.unit);
        let mut needs = candidate
            .needs
            .iter()
            .chain(unit.draws.iter().filter(|_| draws));
        if let Some(&(meter, amount)) = needs.find(|&&(meter, amount)| amount > self.free[meter]) {
            return Some(Obstacle::Short(meter, amount));
        }
        let compatible = |(set, groups): &(usize, crate::devices::Groups)| match &self.groups[*set]
        {
            others if groups.is_empty() => others.iter().all(|it| it.is_empty()),
            others => has_common(groups, others),
        };
        if draws && !unit.groups.iter().all(compatible) {
            return Some(Obstacle::Incompatible);
        }
        self.broken_rule(choice, candidate).map(Obstacle::Rule)
    }

    /// Admin access minds only its own claim's picks.
    pub(super) fn is_picked(&self, slot: &Slot, choice: &Choice, unit: usize) -> bool {
        self.picked[unit] > 0
            && !self.problem.units[unit].shareable
            && (!choice.admin
                || self
                    .picks
                    .iter()
                    .any(|it| it.unit == unit && it.claim == slot.claim))
    }

    pub(super) fn broken_rule(&self, choice: &Choice, candidate: &Candidate) -> Option<usize> {
        let holds =
            |position: usize, rule: usize| match (candidate.items(position), &self.values[rule]) {
                ([], _) => false,
                (ours, others) if self.problem.rules[rule].distinct => others
                    .iter()
                    .all(|other| !ours.iter().any(|it| other.contains(it))),
                (ours, others) => has_common(ours, others),
            };
        choice
            .rules
            .iter()
            .enumerate()
            .find(|&(position, &rule)| !holds(position, rule))
            .map(|it| *it.1)
    }

    /// Whether picking the unit now would draw on its counters.
    fn draws(&self, unit: usize) -> bool {
        let found = &self.problem.units[unit];
        !found.shareable || (!found.shared && self.picked[unit] == 0)
    }

    pub(super) fn push(&mut self, slot: &Slot, choice: &Choice, candidate: &'a Candidate) {
        if self.draws(candidate.unit) {
            for (set, groups) in &self.problem.units[candidate.unit].groups {
                self.groups[*set].push(groups);
            }
        }
        self.book(candidate, minus);
        self.picked[candidate.unit] += 1;
        for (position, &rule) in choice.rules.iter().enumerate() {
            self.values[rule].push(candidate.items(position));
        }
        self.picks.push(Pick {
            claim: slot.claim,
            request: slot.request,
            rank: choice.rank,
            unit: candidate.unit,
        });
    }

    /// Takes back the last pick, which this must be.
    pub(super) fn pop(&mut self, choice: &Choice, candidate: &Candidate) {
        self.picks.pop();
        for &rule in &choice.rules {
            self.values[rule].pop();
        }
        self.picked[candidate.unit] -= 1;
        self.book(candidate, plus);
        if self.draws(candidate.unit) {
            for (set, _) in &self.problem.units[candidate.unit].groups {
                self.groups[*set].pop();
            }
        }
    }

    fn book(&mut self, candidate: &Candidate, apply: fn(Quantity, Quantity) -> Quantity) {
        let unit = &self.problem.units[candidate.unit];
        let draws = self.draws(candidate.unit);
        let needs = candidate.needs.iter().filter(|_| unit.shareable);
        for &(meter, amount) in needs.chain(unit.draws.iter().filter(|_| draws)) {
            self.free[meter] = apply(self.free[meter], amount);
        }
    }
}

pub(super) fn has_common(ours: &[Scalar], others: &[&[Scalar]]) -> bool {
    ours.iter()
        .any(|it| others.iter().all(|other| other.contains(it)))
}
