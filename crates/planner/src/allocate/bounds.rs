//! What can be ruled out without a search. Each test holds for every solution, so none is lost.

use numaloom_accounting::Quantity;

use super::board::Board;
use super::problem::{Candidate, Choice, Problem, Slot};
use crate::devices::Scalar;
use crate::util::{HashMap, HashSet, plus, times};

/// The problem without the candidates and choices that are in no solution. `None` where it has no solution.
pub(super) fn tighten(problem: &Problem) -> Option<Problem> {
    let empty = Board::new(problem);
    let usable = |slot: &Slot| {
        let choices = slot.choices.iter().map(|choice| {
            let open =
                |it: &&Candidate| it.bar.is_none() && empty.obstacle(slot, choice, it).is_none();
            Choice {
                candidates: choice.candidates.iter().filter(open).cloned().collect(),
                name: choice.name.clone(),
                class: choice.class.clone(),
                rules: choice.rules.clone(),
                ..*choice
            }
        });
        let choices: Vec<_> = choices
            .filter(|it| it.candidates.len() >= it.count)
            .collect();
        (!choices.is_empty()).then_some(Slot { choices, ..*slot })
    };
    let mut slots = problem
        .slots
        .iter()
        .map(usable)
        .collect::<Option<Vec<_>>>()?;
    loop {
        let mut narrowed = false;
        for rule in (0..problem.rules.len()).filter(|&it| !problem.rules[it].distinct) {
            narrowed |= narrow(&mut slots, rule);
        }
        for slot in &mut slots {
            slot.choices.retain(|it| it.candidates.len() >= it.count);
            slot.choices.first()?;
        }
        if !narrowed {
            break;
        }
    }
    let possible = enough_devices(problem, &slots)
        && enough_on_meters(problem, &slots)
        && enough_values(problem, &slots);
    possible.then(|| Problem {
        slots,
        rules: problem.rules.clone(),
        units: problem.units.clone(),
        meters: problem.meters.clone(),
        sets: problem.sets.clone(),
        may_fail: false,
    })
}

/// How many of the candidates have each value at this position.
pub(super) fn tally<'a>(
    candidates: impl IntoIterator<Item = &'a Candidate>,
    position: usize,
) -> HashMap<&'a Scalar, usize> {
    let mut counts = HashMap::default();
    for value in candidates.into_iter().flat_map(|it| it.items(position)) {
        *counts.entry(value).or_default() += 1;
    }
    counts
}

/// A matched value must be one that every request under the rule has enough devices with. Whether any candidate went.
fn narrow(slots: &mut [Slot], rule: usize) -> bool {
    let plentiful = |choice: &Choice, position: usize| -> HashSet<Scalar> {
        let counts = tally(&choice.candidates, position).into_iter();
        counts
            .filter(|it| it.1 >= choice.count)
            .map(|it| it.0.clone())
            .collect()
    };
    let bound = slots
        .iter()
        .filter_map(Slot::only)
        .filter_map(|it| Some(plentiful(it, it.position_of(rule)?)));
    let common = bound.reduce(|a, b| &a & &b);
    let mut narrowed = false;
    for choice in slots.iter_mut().flat_map(|it| &mut it.choices) {
        let Some(position) = choice.position_of(rule) else {
            continue;
        };
        let own = plentiful(choice, position);
        let viable =
            |value| own.contains(value) && common.as_ref().is_none_or(|it| it.contains(value));
        let keep: Vec<_> = choice
            .candidates
            .iter()
            .map(|it| it.items(position).iter().any(viable))
            .collect();
        narrowed |= keep.contains(&false);
        let mut keep = keep.into_iter();
        choice.candidates.retain(|_| keep.next() == Some(true));
    }
    narrowed
}

/// Whether the requests for whole devices can each have their own: a bipartite matching.
fn enough_devices(problem: &Problem, slots: &[Slot]) -> bool {
    fn augment(
        taker: usize,
        options: &[Vec<usize>],
        owners: &mut [Option<usize>],
        seen: &mut [bool],
    ) -> bool {
        let unowned = options[taker]
            .iter()
            .find(|&&unit| owners[unit].is_none())
            .copied();
        let unit = unowned.or_else(|| {
            options[taker].iter().copied().find(|&unit| {
                !std::mem::replace(&mut seen[unit], true)
                    && owners[unit].is_some_and(|it| augment(it, options, owners, seen))
            })
        });
        unit.map(|unit| owners[unit] = Some(taker)).is_some()
    }
    let (mut options, mut counts) = (Vec::new(), Vec::new());
    for slot in slots {
        let units: Vec<_> = slot
            .choices
            .iter()
            .flat_map(|it| &it.candidates)
            .map(|it| it.unit)
            .collect();
        if slot.choices.iter().all(|it| !it.admin)
            && units.iter().all(|&it| !problem.units[it].shareable)
        {
            options.push(units);
            counts.push(slot.choices.iter().map(|it| it.count).min().unwrap_or(0));
        }
    }
    let mut owners = vec![None; problem.units.len()];
    let mut takers = counts
        .into_iter()
        .enumerate()
        .flat_map(|(taker, count)| std::iter::repeat_n(taker, count));
    takers.all(|taker| {
        augment(
            taker,
            &options,
            &mut owners,
            &mut vec![false; problem.units.len()],
        )
    })
}

/// Whether the least that the requests can take of each capacity or counter is there, on all devices together.
fn enough_on_meters(problem: &Problem, slots: &[Slot]) -> bool {
    // A shareable device's counters may be paid already, and a whole device's capacity is not used up.
    let takes = |candidate: &'_ Candidate| -> Vec<(usize, Quantity)> {
        let unit = &problem.units[candidate.unit];
        if unit.shareable {
            candidate.needs.clone()
        } else {
            unit.draws.clone()
        }
    };
    let mut meters: HashMap<&str, HashSet<usize>> = HashMap::default();
    let mut least: HashMap<&str, Quantity> = HashMap::default();
    for choice in slots.iter().filter_map(Slot::only) {
        let mut amounts: HashMap<&str, Vec<Quantity>> = HashMap::default();
        for (index, candidate) in choice.candidates.iter().enumerate() {
            for (meter, amount) in takes(candidate) {
                let name = problem.meters[meter].name.as_str();
                meters.entry(name).or_default().insert(meter);
                let each = amounts
                    .entry(name)
                    .or_insert_with(|| vec![Quantity::ZERO; choice.candidates.len()]);
                each[index] = plus(each[index], amount);
            }
        }
        for (name, each) in amounts {
            let sum = least.entry(name).or_default();
            *sum = plus(
                *sum,
                times(each.into_iter().min().unwrap_or_default(), choice.count),
            );
        }
    }
    let free = |name: &str| {
        meters[name].iter().fold(Quantity::ZERO, |sum, &it| {
            plus(sum, problem.meters[it].free)
        })
    };
    least.into_iter().all(|(name, needed)| needed <= free(name))
}

/// Whether each distinct rule has as many values as devices under it.
fn enough_values(problem: &Problem, slots: &[Slot]) -> bool {
    (0..problem.rules.len())
        .filter(|&it| problem.rules[it].distinct)
        .all(|rule| {
            let (mut needed, mut values) = (0, HashSet::default());
            for choice in slots.iter().filter_map(Slot::only) {
                let Some(position) = choice.position_of(rule) else {
                    continue;
                };
                let own = tally(&choice.candidates, position);
                if own.len() < choice.count {
                    return false;
                }
                needed += choice.count;
                values.extend(own.into_keys());
            }
            values.len() >= needed
        })
}
