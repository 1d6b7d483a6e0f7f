//! Puts one request's devices through one test after another, to find the test that leaves too few.

use numaloom_accounting::Quantity;

use super::board::{Board, Obstacle};
use super::problem::{Bar, Candidate, Choice, Problem, Slot};
use crate::Lack;

/// The tests, with those that waiting cannot mend first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    Selector(usize),
    NoCapacity,
    Policy,
    Attribute,
    Size,
    Taint,
    InUse,
    Capacity,
    Counter,
    Incompatible,
}

pub(super) struct Funnel<'a> {
    pub(super) problem: &'a Problem,
    pub(super) board: &'a Board<'a>,
    pub(super) slot: &'a Slot,
    pub(super) choice: &'a Choice,
    /// The texts of the choice's selectors.
    pub(super) selectors: Vec<&'a str>,
}

impl<'a> Funnel<'a> {
    /// The candidates that pass every test.
    pub(super) fn usable(&self) -> impl Iterator<Item = &'a Candidate> {
        self.choice
            .candidates
            .iter()
            .filter(|it| self.failed_test(it).is_none())
    }

    /// What would be lacking even on an idle node.
    pub(super) fn lasting_lack(&self) -> Option<Lack> {
        self.lack_up_to(Test::Taint, self.choice.candidates.iter().collect())
    }

    pub(super) fn lack(&self, among: impl Fn(&Candidate) -> bool) -> Option<Lack> {
        self.lack_up_to(
            Test::Incompatible,
            self.choice
                .candidates
                .iter()
                .filter(|it| among(it))
                .collect(),
        )
    }

    fn lack_up_to(&self, last: Test, candidates: Vec<&Candidate>) -> Option<Lack> {
        let (needed, present) = (self.choice.count, candidates.len());
        if present < needed {
            return Some(Lack::Devices { needed, present });
        }
        let mut failures: Vec<_> = candidates
            .into_iter()
            .filter_map(|it| Some((self.failed_test(it)?, it)))
            .collect();
        failures.sort_by_key(|it| it.0);
        let mut left = present;
        for failed in failures
            .chunk_by(|a, b| a.0 == b.0)
            .take_while(|it| it[0].0 <= last)
        {
            let before = left;
            left -= failed.len();
            if left < needed {
                let candidates: Vec<_> = failed.iter().map(|it| it.1).collect();
                return self.describe(failed[0].0, &candidates, [present, before, left]);
            }
        }
        None
    }

    fn failed_test(&self, candidate: &Candidate) -> Option<Test> {
        let too_small = || {
            candidate
                .needs
                .iter()
                .any(|&(meter, amount)| amount > self.problem.meters[meter].size)
        };
        Some(match &candidate.bar {
            Some(Bar::Selector(index)) => Test::Selector(*index),
            // The search never came to it, so it is as good as taken.
            Some(Bar::Stop(_)) => Test::InUse,
            Some(Bar::NoCapacity(_)) => Test::NoCapacity,
            Some(Bar::Policy(_)) => Test::Policy,
            _ if self.missing_attribute(candidate).is_some() => Test::Attribute,
            _ if too_small() => Test::Size,
            Some(Bar::Taint(_)) => Test::Taint,
            Some(Bar::Held) => Test::InUse,
            None => match self.board.obstacle(self.slot, self.choice, candidate)? {
                Obstacle::Picked => Test::InUse,
                Obstacle::Short(meter, _) if self.problem.meters[meter].is_counter => Test::Counter,
                Obstacle::Short(..) => Test::Capacity,
                Obstacle::Incompatible => Test::Incompatible,
                Obstacle::Rule(_) => return None,
            },
        })
    }

    fn missing_attribute(&self, candidate: &Candidate) -> Option<&str> {
        let position = (0..self.choice.rules.len()).find(|&it| candidate.items(it).is_empty())?;
        Some(&self.problem.rules[self.choice.rules[position]].attribute)
    }

    /// `failed` is those that fail the test. The figures are how many there were at first, before it and after it.
    fn describe(
        &self,
        test: Test,
        failed: &[&Candidate],
        [present, before, left]: [usize; 3],
    ) -> Option<Lack> {
        let needed = self.choice.count;
        Some(match (test, &failed[0].bar) {
            (Test::Selector(index), _) => Lack::Selector {
                expression: self.selectors[index].to_owned(),
                needed,
                matching: left,
                present,
            },
            (Test::NoCapacity, Some(Bar::NoCapacity(name))) => Lack::NoCapacity {
                capacity: name.to_string(),
            },
            (Test::Policy, _) => {
                let policies = failed.iter().filter_map(|it| {
                    if let Some(Bar::Policy(it)) = &it.bar {
                        Some(it)
                    } else {
                        None
                    }
                });
                let (name, needed, most) = &**policies.max_by_key(|it| it.2)?;
                Lack::Policy {
                    capacity: name.to_string(),
                    needed: *needed,
                    most: *most,
                }
            }
            (Test::Attribute, _) => Lack::Attribute {
                attribute: self.missing_attribute(failed[0])?.to_owned(),
            },
            (Test::Taint, Some(Bar::Taint(taint))) => Lack::Taint {
                taint: taint.to_string(),
            },
            (Test::Size | Test::Capacity, _) => self.capacity(failed, left, test == Test::Size)?,
            (Test::Counter, _) => self.counter(failed.iter().copied())?,
            (Test::Incompatible, _) => Lack::Incompatible,
            _ => Lack::InUse {
                needed,
                free: left,
                present: before,
            },
        })
    }

    /// The capacity that most of the devices are short of, on the one of them that has most of it.
    fn capacity(&self, failed: &[&Candidate], enough: usize, by_size: bool) -> Option<Lack> {
        let meters = &self.problem.meters;
        let room = |meter: usize| {
            if by_size {
                meters[meter].size
            } else {
                self.board.free[meter]
            }
        };
        let short: Vec<_> = failed
            .iter()
            .flat_map(|it| &it.needs)
            .filter(|it| it.1 > room(it.0))
            .collect();
        let named = |meter: usize| {
            short
                .iter()
                .filter(move |it| meters[it.0].name == meters[meter].name)
        };
        let commonest = short.iter().rev().max_by_key(|it| named(it.0).count())?.0;
        let &&(best, needed) = named(commonest).max_by_key(|it| room(it.0))?;
        let other = short
            .iter()
            .map(|it| &meters[it.0].name)
            .find(|it| **it != meters[best].name);
        Some(Lack::Capacity {
            capacity: meters[best].name.to_string(),
            needed,
            free: self.board.free[best].max(Quantity::ZERO),
            size: meters[best].size,
            enough,
            others_lack: other
                .filter(|_| named(commonest).count() < failed.len())
                .map(ToString::to_string),
        })
    }

    /// The counter that comes nearest to being enough for one of these.
    pub(super) fn counter<'c>(&self, among: impl Iterator<Item = &'c Candidate>) -> Option<Lack> {
        let short =
            among.filter_map(
                |it| match self.board.obstacle(self.slot, self.choice, it)? {
                    Obstacle::Short(meter, needed) if self.problem.meters[meter].is_counter => {
                        Some((meter, needed))
                    }
                    _ => None,
                },
            );
        let (meter, needed) = short.max_by_key(|it| self.board.free[it.0])?;
        Some(Lack::Counter {
            counter: self.problem.meters[meter].name.to_string(),
            needed,
            free: self.board.free[meter],
        })
    }
}
