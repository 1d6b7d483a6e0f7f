//! Says why a problem has no solution. The simplest reason that is true wins.

use super::board::Board;
use super::bounds::tally;
use super::funnel::Funnel;
use super::problem::{Bar, Candidate, Choice, Problem, Slot};
use super::search::solve;
use crate::claims::Spec;
use crate::devices::Scalar;
use crate::selectors::Selectors;
use crate::util::{HashMap, HashSet};
use crate::{Lack, Shortage};

/// The position of a claim, and a shortage that does not name it yet.
pub(crate) type Diagnosis = (usize, Shortage);

pub(super) struct Doctor<'a> {
    pub(super) problem: &'a Problem,
    pub(super) specs: Vec<&'a Spec>,
    pub(super) selectors: &'a Selectors,
}

/// A request that has one choice.
type Member<'a> = (&'a Slot, &'a Choice);

impl<'a> Doctor<'a> {
    /// `None` only for a problem with no requests.
    pub(super) fn diagnose(&self, steps: &mut u64) -> Option<Diagnosis> {
        let idle = Board::new(self.problem);
        // Where the GPUs can never be together, the CPUs and memory that go with them are beside the point.
        let hopeless = (0..self.problem.rules.len()).find(|&rule| self.is_never_met(rule));
        let alone = |test: &dyn Fn(&Funnel<'_>) -> Option<Lack>| {
            self.problem.slots.iter().find_map(|slot| {
                let lacks = (slot.choices.iter()).map(|it| test(&self.funnel(&idle, slot, it)));
                let mut lacks = lacks.collect::<Option<Vec<_>>>()?;
                let blamed = self.blamed(&idle, slot)?;
                let (choice, lack) = (&slot.choices[blamed], lacks.swap_remove(blamed));
                (hopeless.is_none() || self.is_whole(choice))
                    .then(|| found(&[(slot, choice)], lack))
            })
        };
        (self.class_total(&idle, false))
            .or_else(|| alone(&|it| it.lasting_lack()))
            .or_else(|| self.class_total(&idle, true))
            .or_else(|| alone(&|it| it.lack(|_| true)))
            .or_else(|| self.one_rule(&idle, hopeless?))
            .or_else(|| (0..self.problem.rules.len()).find_map(|rule| self.one_rule(&idle, rule)))
            .or_else(|| self.in_turn(&idle, steps))
    }

    fn funnel<'b>(
        &'b self,
        board: &'b Board<'b>,
        slot: &'b Slot,
        choice: &'b Choice,
    ) -> Funnel<'b> {
        let want = &self.specs[slot.claim].requests[slot.request].wants[choice.rank];
        let selectors = want
            .selectors
            .iter()
            .map(|&it| self.selectors.text(it))
            .collect();
        Funnel {
            problem: self.problem,
            board,
            slot,
            choice,
            selectors,
        }
    }

    /// The position of the choice that speaks for a request: the last, unless its selectors pass nothing here and
    /// another's get further. A fallback for other hardware says nothing of this node.
    fn blamed(&self, idle: &Board<'_>, slot: &Slot) -> Option<usize> {
        if slot.only().is_some() {
            return Some(0);
        }
        (0..slot.choices.len()).max_by_key(|&position| {
            let funnel = self.funnel(idle, slot, &slot.choices[position]);
            let passed = match funnel.lasting_lack() {
                Some(Lack::Selector {
                    expression,
                    matching: 0,
                    ..
                }) => funnel.selectors.iter().position(|it| *it == expression),
                Some(Lack::Devices { present: 0, .. }) => Some(0),
                _ => None,
            };
            passed.unwrap_or(usize::MAX)
        })
    }

    /// The request as one choice, where no other choice could take fewer devices, or different ones.
    fn widest(&self, idle: &Board<'_>, slot: &'a Slot) -> Option<Member<'a>> {
        let widest = &slot.choices[self.blamed(idle, slot)?];
        let free = |choice: &Choice| -> HashSet<usize> {
            let free = choice.candidates.iter().filter(|it| it.bar.is_none());
            free.map(|it| it.unit).collect()
        };
        let is_within = |it: &Choice| {
            std::ptr::eq(it, widest)
                || (&it.class, it.count, it.all) == (&widest.class, widest.count, widest.all)
                    && free(it).is_subset(&free(widest))
        };
        slot.choices.iter().all(is_within).then_some((slot, widest))
    }

    fn members(&self) -> impl Iterator<Item = Member<'a>> + use<'a> {
        self.problem
            .slots
            .iter()
            .filter_map(|slot| Some((slot, slot.only()?)))
    }

    fn is_whole(&self, choice: &Choice) -> bool {
        !choice.admin
            && choice
                .candidates
                .iter()
                .all(|it| !self.problem.units[it.unit].shareable)
    }

    /// Requests for whole devices, by class.
    fn by_class(&self, members: impl Iterator<Item = Member<'a>>) -> Vec<Vec<Member<'a>>> {
        let mut classes: Vec<Vec<Member<'a>>> = Vec::new();
        for member in members.filter(|it| self.is_whole(it.1)) {
            match classes
                .iter_mut()
                .find(|it| it[0].1.class == member.1.class)
            {
                Some(class) => class.push(member),
                None => classes.push(vec![member]),
            }
        }
        classes
    }

    /// Eight requests for a GPU each are, to their author, one request for eight.
    fn class_total(&self, idle: &Board<'_>, count_free: bool) -> Option<Diagnosis> {
        let members = (self.problem.slots.iter()).filter_map(|slot| self.widest(idle, slot));
        self.by_class(members.filter(|it| !it.1.all))
            .into_iter()
            .filter(|it| it.len() > 1)
            .find_map(|members| {
                let needed = members.iter().map(|it| it.1.count).sum();
                let units = |keep: fn(&Option<Bar>) -> bool| {
                    let candidates = members
                        .iter()
                        .flat_map(|it| &it.1.candidates)
                        .filter(|it| keep(&it.bar));
                    candidates.map(|it| it.unit).collect::<HashSet<_>>().len()
                };
                let lack = if count_free {
                    let (free, present) = (
                        units(Option::is_none),
                        units(|it| matches!(it, None | Some(Bar::Held))),
                    );
                    (free < needed).then_some(Lack::InUse {
                        needed,
                        free,
                        present,
                    })
                } else {
                    Some(units(|_| true))
                        .filter(|it| *it < needed)
                        .map(|present| Lack::Devices { needed, present })
                };
                Some(found(&members, lack?))
            })
    }

    /// Whether a match constraint wants more whole devices with one value than even an idle node has.
    fn is_never_met(&self, rule: usize) -> bool {
        if self.problem.rules[rule].distinct {
            return false;
        }
        let members = self.members().filter(|it| it.1.position_of(rule).is_some());
        self.by_class(members).iter().any(|members| {
            let mut units: HashMap<&Scalar, HashSet<usize>> = HashMap::default();
            for (_, choice) in members {
                let position = choice.position_of(rule).unwrap_or_default();
                let candidates = choice.candidates.iter();
                for candidate in candidates.filter(|it| matches!(it.bar, None | Some(Bar::Held))) {
                    for value in candidate.items(position) {
                        units.entry(value).or_default().insert(candidate.unit);
                    }
                }
            }
            let needed: usize = members.iter().map(|it| it.1.count).sum();
            units
                .values()
                .map(HashSet::len)
                .max()
                .is_some_and(|most| most < needed)
        })
    }

    fn one_rule(&self, idle: &Board<'_>, rule: usize) -> Option<Diagnosis> {
        let members: Vec<_> = self
            .members()
            .filter(|it| it.1.position_of(rule).is_some())
            .collect();
        let attribute = self.problem.rules[rule].attribute.to_string();
        // The usable devices of these members that have each value.
        let spread = |members: &[Member<'a>]| {
            let mut units: HashMap<Scalar, HashSet<usize>> = HashMap::default();
            for &(slot, choice) in members {
                for candidate in self.funnel(idle, slot, choice).usable() {
                    for value in candidate.items(choice.position_of(rule).unwrap_or_default()) {
                        units
                            .entry(value.clone())
                            .or_default()
                            .insert(candidate.unit);
                    }
                }
            }
            units
        };
        let alone = members.iter().map(|it| vec![*it]);
        if self.problem.rules[rule].distinct {
            return alone.chain([members.clone()]).find_map(|members| {
                let (needed, distinct) = (
                    members.iter().map(|it| it.1.count).sum(),
                    spread(&members).len(),
                );
                (distinct < needed).then(|| {
                    found(
                        &members,
                        Lack::Alike {
                            attribute: attribute.clone(),
                            needed,
                            distinct,
                        },
                    )
                })
            });
        }
        let scattered = self
            .by_class(members.iter().copied())
            .into_iter()
            .chain(alone)
            .find_map(|members| {
                let (needed, units) = (members.iter().map(|it| it.1.count).sum(), spread(&members));
                let together = units.values().map(HashSet::len).max().unwrap_or(0);
                let free = units.values().flatten().collect::<HashSet<_>>().len();
                (together < needed).then(|| {
                    found(
                        &members,
                        Lack::Scattered {
                            attribute: attribute.clone(),
                            needed,
                            free,
                            together,
                        },
                    )
                })
            });
        scattered.or_else(|| self.apart(idle, rule, &members))
    }

    /// Each request has a value that would serve it, but they have none in common.
    fn apart(&self, idle: &Board<'_>, rule: usize, members: &[Member<'a>]) -> Option<Diagnosis> {
        let plentiful = |&(slot, choice): &Member<'a>| -> HashSet<Scalar> {
            let funnel = self.funnel(idle, slot, choice);
            let counts = tally(
                funnel.usable(),
                choice.position_of(rule).unwrap_or_default(),
            );
            counts
                .into_iter()
                .filter(|it| it.1 >= choice.count)
                .map(|it| it.0.clone())
                .collect()
        };
        let plentiful: Vec<_> = members.iter().map(plentiful).collect();
        // An amount is easier to change than a number of GPUs, so blame a shareable device if it can be.
        let mut order: Vec<_> = (0..members.len()).rev().collect();
        order.sort_by_key(|&it| self.is_whole(members[it].1));
        order.into_iter().find_map(|blamed| {
            let others = plentiful
                .iter()
                .enumerate()
                .filter(|it| it.0 != blamed)
                .map(|it| it.1.clone());
            let mut suitable: Vec<_> = others.reduce(|a, b| &a & &b)?.into_iter().collect();
            suitable.sort();
            let (slot, choice) = members[blamed];
            let (funnel, position) = (self.funnel(idle, slot, choice), choice.position_of(rule)?);
            let each = suitable.iter().map(|value| {
                let mut diagnosis = found(
                    &[(slot, choice)],
                    funnel.lack(|it| it.items(position).contains(value))?,
                );
                diagnosis.1.aligned_on = Some(self.problem.rules[rule].attribute.to_string());
                Some(diagnosis)
            });
            let nearness = |it: &Diagnosis| {
                let is_absent = matches!(it.1.lack, Lack::Devices { .. });
                (
                    !is_absent,
                    crate::Cause::Devices(Box::new(it.1.clone())).split().1,
                )
            };
            each.collect::<Option<Vec<_>>>()?
                .into_iter()
                .max_by_key(nearness)
        })
    }

    /// Serves as many requests as can be served, and looks at what the next one finds left.
    fn in_turn(&self, idle: &Board<'_>, steps: &mut u64) -> Option<Diagnosis> {
        let (mut served, mut refused, mut picks) = (0, self.problem.slots.len(), Vec::new());
        while served + 1 < refused {
            let middle = served.midpoint(refused);
            let mut shorter = self.problem.clone();
            shorter.slots.truncate(middle);
            match solve(&shorter, steps) {
                Ok(Some(solution)) => (served, picks) = (middle, solution),
                Ok(None) => refused = middle,
                Err(_) => break,
            }
        }
        let slot = self.problem.slots.get(refused.checked_sub(1)?)?;
        let choice = &slot.choices[self.blamed(idle, slot)?];
        let mut diagnosis = found(
            &[(slot, choice)],
            Lack::Combination {
                needed: choice.count,
            },
        );
        diagnosis.1.after_others = refused > 1;
        if served + 1 < refused {
            return Some(diagnosis);
        }

        let mut board = Board::new(self.problem);
        for pick in picks {
            let slot = self
                .problem
                .slots
                .iter()
                .find(|it| (it.claim, it.request) == (pick.claim, pick.request))?;
            let choice = &slot.choices[pick.rank];
            board.push(
                slot,
                choice,
                choice.candidates.iter().find(|it| it.unit == pick.unit)?,
            );
        }
        let funnel = self.funnel(&board, slot, choice);
        let broken = |it: &Candidate| board.broken_rule(choice, it);
        if let Some(lack) = funnel.lack(|_| true) {
            diagnosis.1.lack = lack;
        } else if let Some(lack) = funnel.lack(|it| broken(it).is_none()) {
            let rule = funnel
                .usable()
                .find_map(broken)
                .map(|it| &self.problem.rules[it]);
            if let Some(rule) = rule.filter(|it| !it.distinct) {
                diagnosis.1.lack = lack;
                diagnosis.1.aligned_on = Some(rule.attribute.to_string());
            }
        } else {
            // Each device would do, so the request's own devices get in each other's way.
            let mut passed_over = Vec::new();
            for candidate in choice.candidates.iter().filter(|it| it.bar.is_none()) {
                match board.obstacle(slot, choice, candidate) {
                    None => board.push(slot, choice, candidate),
                    Some(_) => passed_over.push(candidate),
                }
            }
            if let Some(lack) = self
                .funnel(&board, slot, choice)
                .counter(passed_over.into_iter())
            {
                diagnosis.1.lack = lack;
            }
        }
        Some(diagnosis)
    }
}

/// Of requests in several claims, the last claim's are named.
fn found(members: &[Member<'_>], lack: Lack) -> Diagnosis {
    let (slot, choice) = members[members.len() - 1];
    let requests = members
        .iter()
        .filter(|it| it.0.claim == slot.claim)
        .map(|it| it.1.name.to_string())
        .collect();
    let class = choice.class.to_string();
    (
        slot.claim,
        Shortage {
            claim: String::new(),
            requests,
            class,
            lack,
            aligned_on: None,
            after_others: false,
        },
    )
}
