//! Finds the scheduler's solution: the first in the order of claims, requests, choices and devices.
//!
//! The scheduler backtracks through all of that order. We leave out only parts that provably hold no solution.

use numaloom_accounting::Quantity;

use super::board::{Board, Obstacle};
use super::bounds;
use super::problem::{Bar, Candidate, Choice, Pick, Problem, Stop};
use crate::claims::MAX_PER_CLAIM;
use crate::devices::Scalar;
use crate::util::{HashMap, HashSet};

/// `None` where there is no solution. `steps` is what may be spent, and is left with the rest.
pub(super) fn solve(problem: &Problem, steps: &mut u64) -> Result<Option<Vec<Pick>>, Stop> {
    if problem.may_fail {
        return Search::new(problem, Mode::Plain, steps).run();
    }
    // Most pods fit with no step back, and need none of the preparation.
    if let Some(picks) = Search::new(problem, Mode::Greedy, steps).run()? {
        return Ok(Some(picks));
    }
    match bounds::tighten(problem) {
        Some(tight) => Search::new(&tight, Mode::Pruned, steps).run(),
        None => Ok(None),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Gives up where the scheduler would first step back. So `None` proves nothing.
    Greedy,
    Plain,
    Pruned,
}

struct Search<'a> {
    problem: &'a Problem,
    board: Board<'a>,
    mode: Mode,
    steps: &'a mut u64,
    /// By unit. Units of one kind can be swapped in any solution.
    kinds: Vec<usize>,
    /// By rule, the last slot under it.
    last_slots: Vec<usize>,
    dead_ends: HashSet<Position<'a>>,
}

/// All that the remaining slots can tell of the earlier picks.
#[derive(PartialEq, Eq, Hash)]
struct Position<'a> {
    slot: usize,
    in_claim: usize,
    units: Vec<usize>,
    /// Those that the present claim has, which admin access must avoid.
    own_units: Vec<usize>,
    free: Vec<Quantity>,
    values: Vec<Vec<&'a Scalar>>,
}

impl<'a> Search<'a> {
    fn new(problem: &'a Problem, mode: Mode, steps: &'a mut u64) -> Self {
        let mut last_slots = vec![0; problem.rules.len()];
        for (index, slot) in problem.slots.iter().enumerate() {
            for &rule in slot.choices.iter().flat_map(|it| &it.rules) {
                last_slots[rule] = index;
            }
        }
        let kinds = if mode == Mode::Pruned {
            kinds(problem)
        } else {
            Vec::new()
        };
        Self {
            problem,
            board: Board::new(problem),
            mode,
            steps,
            kinds,
            last_slots,
            dead_ends: HashSet::default(),
        }
    }

    fn run(mut self) -> Result<Option<Vec<Pick>>, Stop> {
        Ok(self.serve(0)?.then_some(self.board.picks))
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        let left = self.steps.checked_sub(steps as u64);
        *self.steps = left.unwrap_or(0);
        left.map(drop).ok_or_else(|| {
            Stop::Undecided("there are too many ways to choose the devices".to_owned())
        })
    }

    /// Serves this slot and all later ones.
    fn serve(&mut self, index: usize) -> Result<bool, Stop> {
        let Some(slot) = self.problem.slots.get(index) else {
            return Ok(true);
        };
        let in_claim = self
            .board
            .picks
            .iter()
            .rev()
            .take_while(|it| it.claim == slot.claim)
            .count();
        let position = (self.mode == Mode::Pruned).then(|| self.position(index, in_claim));
        if let Some(position) = &position {
            // This bounds the memory of the dead ends, too.
            self.spend(4 + position.units.len() + position.free.len())?;
            if self.dead_ends.contains(position) {
                return Ok(false);
            }
        }
        for choice in &slot.choices {
            if choice.count <= MAX_PER_CLAIM - in_claim
                && self.pick(index, choice, 0, choice.count)?
            {
                return Ok(true);
            }
            if self.mode == Mode::Greedy {
                break;
            }
        }
        self.dead_ends.extend(position);
        Ok(false)
    }

    /// Picks `left` more devices for the choice from its candidates at `from` and later, and then serves the rest.
    fn pick(
        &mut self,
        index: usize,
        choice: &'a Choice,
        from: usize,
        left: usize,
    ) -> Result<bool, Stop> {
        if left == 0 {
            return self.serve(index + 1);
        }
        let slot = &self.problem.slots[index];
        let end = match self.mode {
            _ if choice.all => choice.candidates.len().min(from + 1),
            Mode::Pruned => (choice.candidates.len() + 1).saturating_sub(left),
            _ => choice.candidates.len(),
        };
        let mut failed_kinds = Vec::new();
        for at in from..end {
            self.spend(1)?;
            let candidate = &choice.candidates[at];
            // If an untouched unit led nowhere, so will a later one of its kind.
            let kind = self
                .kinds
                .get(candidate.unit)
                .copied()
                .filter(|_| self.board.picked[candidate.unit] == 0);
            if kind.is_some_and(|it| failed_kinds.contains(&it))
                || !self.admits(index, choice, candidate)?
            {
                continue;
            }
            self.board.push(slot, choice, candidate);
            if self.pick(index, choice, at + 1, left - 1)? {
                return Ok(true);
            }
            self.board.pop(choice, candidate);
            if self.mode == Mode::Greedy {
                break;
            }
            failed_kinds.extend(kind);
        }
        Ok(false)
    }

    fn admits(&self, index: usize, choice: &Choice, candidate: &Candidate) -> Result<bool, Stop> {
        let slot = &self.problem.slots[index];
        match &candidate.bar {
            Some(Bar::Stop(stop)) if !self.board.is_picked(slot, choice, candidate.unit) => {
                Err((**stop).clone())
            }
            Some(_) => Ok(false),
            None => match self.board.obstacle(slot, choice, candidate) {
                Some(Obstacle::Rule(rule)) if choice.all => Err(Stop::Failed(
                    slot.claim,
                    format!(
                        "the request {} is for all devices, but {} breaks the constraint on {}",
                        choice.name,
                        self.problem.units[candidate.unit].name,
                        self.problem.rules[rule].attribute
                    ),
                )),
                obstacle => Ok(obstacle.is_none()),
            },
        }
    }

    fn position(&self, slot: usize, in_claim: usize) -> Position<'a> {
        let Board {
            picks,
            free,
            values,
            ..
        } = &self.board;
        let units_of = |picks: &[Pick]| {
            let mut units: Vec<_> = picks.iter().map(|it| it.unit).collect();
            units.sort_unstable();
            units
        };
        let has_admin = self.problem.slots[slot..]
            .iter()
            .flat_map(|it| &it.choices)
            .any(|it| it.admin);
        let changed = free
            .iter()
            .zip(&self.problem.meters)
            .enumerate()
            .filter(|(_, (free, it))| **free != it.free);
        let free =
            changed.flat_map(|(meter, (free, _))| [Quantity::from_units(meter as u64), *free]);
        let live = (0..values.len())
            .filter(|&rule| self.last_slots[rule] >= slot)
            .map(|rule| {
                let mut all: Vec<_> = values[rule].iter().flat_map(|it| it.iter()).collect();
                if !self.problem.rules[rule].distinct {
                    all.retain(|it| values[rule].iter().all(|other| other.contains(it)));
                }
                all.sort_unstable();
                all.dedup();
                all
            });
        Position {
            slot,
            in_claim,
            units: units_of(picks),
            own_units: if has_admin {
                units_of(&picks[picks.len() - in_claim..])
            } else {
                Vec::new()
            },
            free: free.collect(),
            values: live.collect(),
        }
    }
}

/// Two units are of one kind if no choice, rule or counter can tell them apart.
fn kinds(problem: &Problem) -> Vec<usize> {
    let mut traits = vec![Vec::new(); problem.units.len()];
    for (index, choice) in problem.slots.iter().flat_map(|it| &it.choices).enumerate() {
        for candidate in &choice.candidates {
            let needs = candidate
                .needs
                .iter()
                .map(|&(meter, amount)| (amount, problem.meters[meter].free));
            traits[candidate.unit].push((index, needs.collect::<Vec<_>>(), &candidate.values));
        }
    }
    let mut known = HashMap::default();
    let kind = |(unit, traits): (&super::problem::Unit, _)| {
        let next = known.len();
        *known
            .entry((
                unit.shareable,
                unit.shared,
                unit.draws.clone(),
                unit.groups.clone(),
                traits,
            ))
            .or_insert(next)
    };
    problem.units.iter().zip(traits).map(kind).collect()
}
