//! Finds the first node that fits, without asking again those that have said no.
//!
//! Placing a pod only ever takes things away. So a node that refuses a pod refuses its like from then on, and the
//! search for the next replica starts where the last one ended.

use std::sync::Arc;

use numaloom_accounting::Quantity;
use smol_str::SmolStr;

use super::Cluster;
use super::ask::{Ask, Needs};
use super::attempt::{No, Seat};
use super::node::{ONE, PODS};
use super::place::Undo;
use crate::Refusal;
use crate::allocate::Demand;
use crate::claims::Want;
use crate::util::{HashMap, Id};

#[derive(Default)]
pub(super) struct Hints {
    pub(super) each: HashMap<Subject, Hint>,
    /// The gangs that were refused since the last pod was placed, by their pods' needs and claims.
    pub(super) gangs: HashMap<GangKey, Arc<Refusal>>,
}

pub(super) type GangKey = Vec<(Id<Needs>, Vec<Option<usize>>)>;

/// From the narrow to the wide: pods that differ often have the same claims, and claims the same class.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Pod(Id<Needs>),
    Claims(Id<Demand>),
    /// So many devices of a class, perhaps with so much of one capacity.
    Devices(SmolStr, Option<usize>, Option<(SmolStr, Quantity)>),
    Resource(SmolStr, Quantity),
}

#[derive(Clone, Default)]
pub(super) struct Hint {
    /// The nodes before this one refuse.
    pub(super) first: usize,
    /// No node passes over fewer choices of `firstAvailable` than `rank`, and those before `ranked` pass over more.
    pub(super) rank: usize,
    pub(super) ranked: usize,
    pub(super) refusal: Option<Arc<Refusal>>,
}

impl Cluster {
    pub(super) fn hint(&self, subject: &Subject) -> Hint {
        self.hints.each.get(subject).cloned().unwrap_or_default()
    }

    pub(super) fn set_hint(&mut self, subject: Subject, hint: Hint) {
        let old = self.hints.each.insert(subject.clone(), hint);
        if let Some(journal) = &mut self.journal {
            journal.push(Undo::Hint(subject, old.unwrap_or_default()));
        }
    }

    /// `None` does not prove that no node fits: only asking them all does.
    pub(super) fn first_fit(&mut self, ask: &Ask) -> Option<Seat> {
        if let Some(node) = ask.needs.node {
            return self.attempt(ask, node, false).ok();
        }
        let specs: Vec<_> = self.allocator.demands[ask.needs.demand]
            .iter()
            .map(|&it| self.spec(it))
            .collect();
        let requests = specs.iter().flat_map(|it| &it.requests);
        let musts: Vec<_> = requests
            .filter(|it| it.wants.len() == 1)
            .map(|it| &it.wants[0])
            .collect();
        let (pod, claims) = (Subject::Pod(ask.id), Subject::Claims(ask.needs.demand));
        let mut hint = self.hint(&pod);
        let (for_claims, for_own) = self.first_with_each(ask, &musts);
        let mut claims_first = for_claims.max(self.hint(&claims).first);
        hint.first = hint.first.max(claims_first).max(for_own);

        let mut seat = None;
        let mut from = hint.first.max(hint.ranked);
        loop {
            let is_whole_pass = from == hint.first;
            let mut best: Option<Seat> = None;
            for node in from..self.nodes.len() {
                let answer = self.filter(&ask.needs, node, false).and_then(|()| {
                    if musts.iter().all(|it| self.allocator.might_serve(it, node)) {
                        self.attempt(ask, node, false)
                    } else {
                        Err(No::Devices)
                    }
                });
                match answer {
                    Ok(found) if found.fit.rank <= hint.rank => {
                        seat = Some(found);
                        break;
                    }
                    Ok(found) => {
                        best = best
                            .filter(|it| it.fit.rank <= found.fit.rank)
                            .or(Some(found))
                    }
                    Err(no) => {
                        claims_first +=
                            usize::from(claims_first == node && matches!(no, No::Devices));
                        hint.first += usize::from(hint.first == node);
                    }
                }
            }
            if seat.is_some() || is_whole_pass {
                seat = seat.or(best);
                break;
            }
            from = hint.first;
        }
        if let Some(seat) = &seat {
            (hint.rank, hint.ranked) = (seat.fit.rank, seat.node);
        }
        self.set_hint(pod, hint);
        self.set_hint(
            claims,
            Hint {
                first: claims_first,
                ..Hint::default()
            },
        );
        seat
    }

    /// Every node before these lacks one thing that the claims need, and one that the pod itself needs.
    fn first_with_each(&mut self, ask: &Ask, musts: &[&Want]) -> (usize, usize) {
        let mut for_claims = 0;
        for want in musts.iter().filter(|it| !it.admin) {
            let amounts = want
                .capacities
                .iter()
                .map(|(name, amount)| Some((name.clone(), coarse(*amount))));
            for amount in amounts.chain([None]) {
                let subject = Subject::Devices(want.class.clone(), want.count, amount.clone());
                let capacities = amount.into_iter().collect();
                let bare = Want {
                    class: want.class.clone(),
                    count: want.count,
                    capacities,
                    ..Want::default()
                };
                for_claims = for_claims.max(
                    self.first_where(subject, |it, node| it.allocator.might_serve(&bare, node)),
                );
            }
        }
        // A DeviceClass may serve a resource that has a domain.
        let own = ask.needs.bill.own.iter().filter(|it| !it.0.contains('/'));
        let own = own
            .map(|(name, amount)| (name.as_str(), coarse(*amount)))
            .chain([(PODS, ONE)])
            .map(|(name, amount)| {
                self.first_where(Subject::Resource(name.into(), amount), |it, node| {
                    it.nodes[node].free(name) >= amount
                })
            });
        (for_claims, own.max().unwrap_or(0))
    }

    fn first_where(
        &mut self,
        subject: Subject,
        mut test: impl FnMut(&mut Self, usize) -> bool,
    ) -> usize {
        let (known, end) = (self.hint(&subject).first, self.nodes.len());
        let first = (known..end).find(|&node| test(self, node)).unwrap_or(end);
        if first != known {
            self.set_hint(
                subject,
                Hint {
                    first,
                    ..Hint::default()
                },
            );
        }
        first
    }
}

/// Rounded down to its first six bits, so that amounts which are nearly the same share a hint.
fn coarse(amount: Quantity) -> Quantity {
    let millis = amount.to_millis().unwrap_or(u64::MAX);
    let dropped = millis.checked_ilog2().unwrap_or(0).saturating_sub(5);
    Quantity::from_millis(millis >> dropped << dropped).min(amount)
}
