//! Puts pods and gangs on nodes, and takes a gang back that does not fit whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;

use super::ask::{Ask, Source};
use super::attempt::Seat;
use super::hints::{GangKey, Hint, Subject};
use super::{Allocation, Claim, Cluster};
use crate::allocate::holds;
use crate::{Cause, Error, Fill, PlacedClaim, Placement, Refusal, Verdict};

/// How many of a group's nodes are named outside an explanation. Thousands of refusals may be kept.
const NAMED_NODES: usize = 5;

pub(super) enum Undo {
    Hint(Subject, Hint),
    /// The node's last pod.
    Tenant(usize),
    /// The claim's last pod.
    Reservation(usize),
    Allocation(usize),
    /// The last claim.
    Claim,
}

type Decision<T> = Result<T, Arc<Refusal>>;

impl Cluster {
    /// Places one pod. Its claims from templates are made for it; one that it names is allocated, or shared.
    ///
    /// A pod that asks for the same as one that was refused gets that refusal, with the figures of that time.
    pub fn place(&mut self, pod: &Pod) -> Result<Verdict, Error> {
        Ok(verdict(
            self.seat(pod)?.map(|(ask, seat)| self.commit(&ask, seat)),
        ))
    }

    /// Places all of the pods, in order, or none. It tries no other order, as a gang scheduler would not.
    pub fn place_gang(&mut self, pods: &[Pod]) -> Result<Verdict<Vec<Placement>>, Error> {
        let asks = pods
            .iter()
            .map(|it| Ok(self.ask(it)?.ok().map(|it| (it.id, it.claims))));
        let key: Option<GangKey> = asks
            .collect::<Result<Vec<_>, Error>>()?
            .into_iter()
            .collect();
        if let Some(refusal) = key.as_ref().and_then(|it| self.hints.gangs.get(it)) {
            return Ok(Verdict::Refused(refusal.clone()));
        }
        self.journal = Some(Vec::new());
        let placed = self.place_each(pods);
        match (&placed, key) {
            (Ok(Ok(_)), _) => {
                self.journal = None;
                self.hints.gangs.clear();
            }
            (Ok(Err(refusal)), Some(key)) => {
                self.take_back();
                self.hints.gangs.insert(key, refusal.clone());
            }
            _ => self.take_back(),
        }
        placed.map(verdict)
    }

    /// The node that [`place`](Self::place) would take. Changes nothing.
    pub fn fits(&mut self, pod: &Pod) -> Result<Option<String>, Error> {
        Ok(self
            .seat(pod)?
            .ok()
            .map(|(_, seat)| self.nodes[seat.node].name()))
    }

    /// How many copies of a gang fit, up to `limit`, and what runs out. One pod is a gang too. Changes nothing.
    pub fn fill(&mut self, pods: &[Pod], limit: usize) -> Result<Fill, Error> {
        self.journal = Some(Vec::new());
        let fill = self.fill_up(pods, if pods.is_empty() { 0 } else { limit });
        self.take_back();
        fill
    }

    fn fill_up(&mut self, pods: &[Pod], limit: usize) -> Result<Fill, Error> {
        let (mut copies, mut refusal) = (0, None);
        let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
        while copies < limit && refusal.is_none() {
            match self.place_each(pods)? {
                Ok(placements) => {
                    copies += 1;
                    placements.iter().for_each(|it| {
                        *counts.entry(self.node_ids[it.node.as_str()]).or_default() += 1
                    });
                }
                Err(it) => refusal = Some(Arc::unwrap_or_clone(it)),
            }
        }
        let nodes = counts
            .into_iter()
            .map(|(node, count)| (self.nodes[node].name(), count))
            .collect();
        Ok(Fill {
            copies,
            nodes,
            refusal,
        })
    }

    fn place_each(&mut self, pods: &[Pod]) -> Result<Decision<Vec<Placement>>, Error> {
        let mut placements = Vec::new();
        for (member, pod) in pods.iter().enumerate() {
            match self.seat(pod)? {
                Ok((ask, seat)) => placements.push(self.commit(&ask, seat)),
                Err(refusal) => {
                    return Ok(Err(Arc::new(Refusal {
                        member,
                        ..Arc::unwrap_or_clone(refusal)
                    })));
                }
            }
        }
        Ok(Ok(placements))
    }

    fn seat(&mut self, pod: &Pod) -> Result<Decision<(Ask, Seat)>, Error> {
        let ask = match self.ask(pod)? {
            Ok(ask) => ask,
            Err(cause) => return Ok(Err(Arc::new(Refusal::of_pod(cause)))),
        };
        let subject = Subject::Pod(ask.id);
        if let Some(refusal) = self.hint(&subject).refusal {
            return Ok(Err(refusal));
        }
        let everything = self.demand(ask.needs.uses.iter().chain(&ask.needs.extended));
        let is_safe = self.allocator.is_safe(everything);
        if is_safe && let Some(seat) = self.first_fit(&ask) {
            return Ok(Ok((ask, seat)));
        }
        // Most such pods do fit, and then no node's reason is wanted.
        if !is_safe && let Some(seat) = self.survey(&ask, false).best {
            return Ok(Ok((ask, seat)));
        }
        let survey = self.survey(&ask, true);
        if let Some(seat) = survey.best {
            return Ok(Ok((ask, seat)));
        }
        let refusal = Arc::new(self.refusal(&survey.groups, NAMED_NODES));
        if is_safe && self.will_last(&ask, &refusal) {
            let hint = Hint {
                refusal: Some(refusal.clone()),
                ..self.hint(&subject)
            };
            self.set_hint(subject, hint);
        }
        Ok(Err(refusal))
    }

    /// On a fuller node a pod may get a later and cheaper choice, which the node can afford where it could not the first.
    fn will_last(&self, ask: &Ask, refusal: &Refusal) -> bool {
        let specs = self.allocator.demands[ask.needs.demand]
            .iter()
            .map(|&it| &self.allocator.catalog.specs[it]);
        let has_choices = specs
            .flat_map(|it| &it.requests)
            .any(|it| it.wants.len() > 1);
        !has_choices
            || !refusal
                .groups
                .iter()
                .any(|it| matches!(it.cause, Cause::Resource { .. } | Cause::PodLevel { .. }))
    }

    fn commit(&mut self, ask: &Ask, seat: Seat) -> Placement {
        let (mut claims, mut position) = (Vec::new(), 0);
        for (index, used) in ask
            .needs
            .uses_on(&self.nodes[seat.node])
            .into_iter()
            .enumerate()
        {
            let named = ask.claims.get(index).copied().flatten();
            let claim = named.unwrap_or_else(|| {
                self.claims.push(Claim::default());
                self.note(Undo::Claim);
                self.claims.len() - 1
            });
            let allocation = if let Source::New(spec) = used.source {
                let spec = self.spec(spec);
                let grants = self
                    .allocator
                    .grants(seat.node, &seat.fit.picks, position, &spec);
                let reach = self
                    .allocator
                    .reach(&self.nodes[seat.node].identity, &grants);
                let result = self.allocator.allocation(&spec, &grants, &reach, claim);
                holds(&grants).for_each(|it| self.allocator.inventory.take(it));
                self.claims[claim].allocation = Some(Allocation {
                    holds: holds(&grants).cloned().collect(),
                    reach,
                    // Only a claim with a name can have a second pod, which needs these.
                    cost: named
                        .map(|_| seat.fit.costs[position].clone())
                        .unwrap_or_default(),
                    result: named.map(|_| Allocation::pack(&result)).unwrap_or_default(),
                });
                self.note(Undo::Allocation(claim));
                position += 1;
                result
            } else {
                self.claims[claim]
                    .allocation
                    .as_ref()
                    .map(Allocation::unpack)
                    .unwrap_or_default()
            };
            self.claims[claim].pods.push(ask.name.clone());
            self.note(Undo::Reservation(claim));
            let name = self.claims[claim]
                .name
                .as_deref()
                .and_then(|it| it.split_once('/'))
                .map(|it| it.1.to_owned());
            claims.push(PlacedClaim {
                entry: used.entry.clone(),
                claim: name,
                allocation,
                shared: used.new_spec().is_none(),
            });
        }
        self.nodes[seat.node].admit(ask.name.clone(), &seat.requests);
        self.note(Undo::Tenant(seat.node));
        if self.journal.is_none() {
            self.hints.gangs.clear();
        }
        Placement {
            node: self.nodes[seat.node].name(),
            claims,
            requests: seat.requests,
        }
    }

    fn note(&mut self, undo: Undo) {
        if let Some(journal) = &mut self.journal {
            journal.push(undo);
        }
    }

    fn take_back(&mut self) {
        for undo in self.journal.take().into_iter().flatten().rev() {
            match undo {
                Undo::Hint(subject, hint) => drop(self.hints.each.insert(subject, hint)),
                Undo::Tenant(node) => self.nodes[node].evict_last(),
                Undo::Reservation(claim) => drop(self.claims[claim].pods.pop()),
                Undo::Allocation(claim) => {
                    let holds = self.claims[claim]
                        .allocation
                        .take()
                        .into_iter()
                        .flat_map(|it| it.holds);
                    holds.for_each(|it| self.allocator.inventory.release(&it));
                }
                Undo::Claim => drop(self.claims.pop()),
            }
        }
    }
}

fn verdict<T>(decision: Decision<T>) -> Verdict<T> {
    decision.map_or_else(Verdict::Refused, Verdict::Placed)
}
