//! Makes a [`Problem`] of some claims and a node.

use numaloom_accounting::Quantity;

use super::problem::{Bar, Candidate, Choice, Meter, Problem, Rule, Slot, Stop, Unit};
use crate::cel::Fault;
use crate::claims::{Class, MAX_PER_CLAIM, Spec, Want, of_class};
use crate::devices::{Flaw, Inventory, Values, View};
use crate::selectors::{ExpressionId, Selectors};
use crate::util::HashMap;

/// The search recurses once for each device.
const MAX_PER_POD: usize = 256;

pub(super) struct Poser<'a> {
    inventory: &'a Inventory,
    view: &'a View,
    classes: &'a HashMap<smol_str::SmolStr, Class>,
    selectors: &'a mut Selectors,
    problem: Problem,
    /// By pool and position in it: a counter set's index in the problem, and its first meter.
    sets: HashMap<(usize, usize), (usize, usize)>,
}

impl<'a> Poser<'a> {
    pub(super) fn new(
        inventory: &'a Inventory,
        node: usize,
        classes: &'a HashMap<smol_str::SmolStr, Class>,
        selectors: &'a mut Selectors,
    ) -> Self {
        let view = &inventory.views[node];
        let problem = Problem {
            units: vec![Unit::default(); view.devices.len()],
            ..Problem::default()
        };
        Self {
            inventory,
            view,
            classes,
            selectors,
            problem,
            sets: HashMap::default(),
        }
    }

    pub(super) fn pose<'s>(
        mut self,
        claims: impl Iterator<Item = &'s Spec>,
    ) -> Result<Problem, Stop> {
        let mut deepest = 0;
        for (claim, spec) in claims.enumerate() {
            let first_rule = self.problem.rules.len();
            let rules = spec.constraints.iter().map(|it| Rule {
                attribute: it.attribute.clone(),
                distinct: it.distinct,
            });
            self.problem.rules.extend(rules);
            let (mut least, mut most) = (0_usize, 0_usize);
            for (request, wanted) in spec.requests.iter().enumerate() {
                let choices = wanted.wants.iter().enumerate().map(|(rank, want)| {
                    let rules = (first_rule..)
                        .zip(&spec.constraints)
                        .filter(|it| it.1.covers(want));
                    self.choice(claim, rank, want, rules.map(|it| it.0).collect())
                });
                let choices = choices.collect::<Result<Vec<_>, _>>()?;
                least = least.saturating_add(choices.iter().map(|it| it.count).min().unwrap_or(0));
                most = most.saturating_add(choices.iter().map(|it| it.count).max().unwrap_or(0));
                self.problem.slots.push(Slot {
                    claim,
                    request,
                    choices,
                });
            }
            if least > MAX_PER_CLAIM {
                return Err(Stop::Failed(
                    claim,
                    format!("it needs {least} devices, and a claim can have {MAX_PER_CLAIM}"),
                ));
            }
            deepest += most.min(MAX_PER_CLAIM);
        }
        if deepest > MAX_PER_POD {
            return Err(Stop::Undecided(format!(
                "the pod asks for more than {MAX_PER_POD} devices"
            )));
        }
        Ok(self.problem)
    }

    fn choice(
        &mut self,
        claim: usize,
        rank: usize,
        want: &Want,
        rules: Vec<usize>,
    ) -> Result<Choice, Stop> {
        let mut candidates = Vec::new();
        let of_class = of_class(self.classes, &want.class);
        for (unit, &device) in self.view.devices.iter().enumerate() {
            let refusal = match self
                .selectors
                .first_refusal(of_class, self.inventory, device)
            {
                Some((_, None)) => continue,
                Some((index, Some(fault))) => {
                    Some(self.stop(claim, want, of_class[index], device, fault))
                }
                None => self
                    .selectors
                    .first_refusal(&want.selectors, self.inventory, device)
                    .map(|it| match it {
                        (index, Some(fault)) => {
                            self.stop(claim, want, want.selectors[index], device, fault)
                        }
                        (index, None) => Bar::Selector(index),
                    }),
            };
            let mut candidate = Candidate {
                unit,
                bar: refusal,
                needs: Vec::new(),
                values: Vec::new(),
            };
            self.describe(unit);
            if candidate.bar.is_none() {
                candidate.bar = self.fill(claim, want, &rules, &mut candidate).err();
            }
            if let Some(Bar::Stop(stop)) = &candidate.bar {
                if want.count.is_none() {
                    return Err((**stop).clone());
                }
                // The scheduler runs no selector on a device that is taken.
                if !want.admin && self.inventory.devices[device].is_held() {
                    continue;
                }
                self.problem.may_fail = true;
            }
            candidates.push(candidate);
        }
        let count = match want.count {
            Some(count) => count,
            None => self.count_all(claim, want, &mut candidates)?,
        };
        self.problem.may_fail |= want.count.is_none() && !rules.is_empty();
        let (name, class) = (want.name.clone(), want.class.clone());
        Ok(Choice {
            rank,
            name,
            class,
            count,
            all: want.count.is_none(),
            admin: want.admin,
            rules,
            candidates,
        })
    }

    /// `All` means the devices that pass the selectors and have the capacity left. Leaves just those, if there are any.
    fn count_all(
        &self,
        claim: usize,
        want: &Want,
        candidates: &mut Vec<Candidate>,
    ) -> Result<usize, Stop> {
        if let Some(Flaw { pool, problem, .. }) = self.view.flaws.first() {
            let problem = format!(
                "the request {} is for all devices, but the pool {pool} is out of use: {problem}",
                want.name
            );
            return Err(Stop::Failed(claim, problem));
        }
        let belongs = |it: &Candidate| {
            matches!(it.bar, None | Some(Bar::Held | Bar::Taint(_)))
                && it
                    .needs
                    .iter()
                    .all(|&(meter, amount)| amount <= self.problem.meters[meter].free)
        };
        if !candidates.iter().any(belongs) {
            return Ok(1);
        }
        candidates.retain(belongs);
        Ok(candidates.len())
    }

    fn stop(
        &self,
        claim: usize,
        want: &Want,
        expression: ExpressionId,
        device: usize,
        fault: Fault,
    ) -> Bar {
        let text = self
            .selectors
            .text(expression)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let (driver, name) = (
            &self.inventory.shape(device).driver,
            &self.inventory.devices[device].name,
        );
        Bar::Stop(Box::new(match fault {
            Fault::Unsupported(_) => Stop::Undecided(format!("{fault}, in `{text:.200}`")),
            _ => Stop::Failed(
                claim,
                format!(
                    "for the request {}, `{text:.200}` fails on the device {name} of {driver}: {fault}",
                    want.name
                ),
            ),
        }))
    }

    fn fill(
        &mut self,
        claim: usize,
        want: &Want,
        rules: &[usize],
        candidate: &mut Candidate,
    ) -> Result<(), Bar> {
        let device = self.view.devices[candidate.unit];
        let shape = self.inventory.shape(device);
        for &rule in rules {
            let attribute = &self.problem.rules[rule].attribute;
            let values = if let Some(&(_, expression)) =
                want.derived.iter().find(|it| it.0 == *attribute)
            {
                let derived = self
                    .selectors
                    .of_device(expression, self.inventory, device)
                    .clone();
                Some(derived.map_err(|fault| self.stop(claim, want, expression, device, fault))?)
            } else {
                let (domain, id) = attribute.split_once('/').unwrap_or_default();
                self.selectors.read_own_values |=
                    matches!(shape.attribute(domain, id), Some(Values::Own(_)));
                self.inventory.attribute(device, domain, id).cloned()
            };
            candidate.values.push(values);
        }
        if let Some((name, _)) = want
            .capacities
            .iter()
            .find(|it| shape.capacity(&it.0).is_none())
        {
            return Err(Bar::NoCapacity(name.clone()));
        }
        let first_meter = self.problem.units[candidate.unit]
            .first_meter
            .unwrap_or_default();
        for (meter, capacity) in (first_meter..).zip(&shape.capacities) {
            let asked = want.asks(&capacity.name);
            let refused = |most| {
                Bar::Policy(Box::new((
                    capacity.name.clone(),
                    asked.unwrap_or(capacity.size),
                    most,
                )))
            };
            candidate
                .needs
                .push((meter, capacity.consumed(asked).map_err(refused)?));
        }
        if let Some(taint) = shape
            .taints
            .iter()
            .find(|it| !it.is_tolerated(&want.tolerations))
        {
            return Err(Bar::Taint(Box::new(taint.clone())));
        }
        if !want.admin && self.inventory.devices[device].is_held() {
            return Err(Bar::Held);
        }
        Ok(())
    }

    /// Gives a unit its meters, the first time that a request looks at it.
    fn describe(&mut self, unit: usize) {
        if self.problem.units[unit].first_meter.is_some() {
            return;
        }
        let index = self.view.devices[unit];
        let (device, shape) = (&self.inventory.devices[index], self.inventory.shape(index));
        let meters = &mut self.problem.meters;
        let mut described = Unit {
            name: device.name.clone(),
            shareable: shape.shareable,
            shared: shape.shareable && device.taken.is_some() && !device.is_held(),
            first_meter: Some(meters.len()),
            ..Unit::default()
        };
        let capacities = shape.capacities.iter().enumerate();
        meters.extend(
            capacities.map(|(index, it)| meter(&it.name, false, it.size, device.used(index))),
        );

        let sets = &self.inventory.pools[device.pool].sets;
        for draw in &shape.draws {
            let Some(position) = sets.iter().position(|it| it.name == draw.set) else {
                continue;
            };
            let set = &sets[position];
            let &mut (index, first) =
                self.sets.entry((device.pool, position)).or_insert_with(|| {
                    self.problem.sets.push(set.groups.clone());
                    meters.extend(
                        set.counters
                            .iter()
                            .map(|it| meter(&it.name, true, it.size, it.used)),
                    );
                    (
                        self.problem.sets.len() - 1,
                        meters.len() - set.counters.len(),
                    )
                });
            described.groups.push((index, draw.groups.clone()));
            described
                .draws
                .extend(draw.amounts.iter().filter_map(|(name, amount)| {
                    Some((
                        first + set.counters.iter().position(|it| it.name == *name)?,
                        *amount,
                    ))
                }));
        }
        // The scheduler checks every counter of the pool, so one that is overdrawn stops all who draw on any.
        if !shape.draws.is_empty()
            && let Some(overdrawn) = sets
                .iter()
                .flat_map(|it| &it.counters)
                .find(|it| it.used > it.size)
        {
            described.draws.push((meters.len(), Quantity::ZERO));
            meters.push(meter(&overdrawn.name, true, overdrawn.size, overdrawn.used));
        }
        self.problem.units[unit] = described;
    }
}

fn meter(name: &smol_str::SmolStr, is_counter: bool, size: Quantity, used: Quantity) -> Meter {
    Meter {
        name: name.clone(),
        is_counter,
        free: size.checked_sub(used).unwrap_or_default(),
        size,
    }
}
