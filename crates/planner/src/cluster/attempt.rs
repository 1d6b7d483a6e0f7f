//! One pod on one node: the scheduler's filters, in its order.

use std::sync::Arc;

use numaloom_accounting::{Quantity, Resources};

use super::Cluster;
use super::ask::{Ask, Needs, Source, Use};
use super::bill::claimed;
use super::node::{CORDON, NOT_READY, Node, ONE, PODS, UNREACHABLE};
use crate::Cause;
use crate::allocate::{Diagnosis, Fit, Outcome, Stop};

/// A node that takes the pod.
pub(super) struct Seat {
    pub(super) node: usize,
    pub(super) fit: Arc<Fit>,
    pub(super) requests: Resources,
}

/// How a node refuses.
pub(super) enum No {
    /// No reason was asked for.
    Plain,
    /// No reason was asked for, but it lies with the devices, and so holds for any pod with these claims.
    Devices,
    Because(Box<Cause>),
}

impl No {
    fn because(cause: Cause) -> Self {
        Self::Because(Box::new(cause))
    }
}

impl Needs {
    /// The pod's claims on this node.
    pub(super) fn uses_on(&self, node: &Node) -> Vec<&Use> {
        self.uses
            .iter()
            .chain(
                self.extended
                    .iter()
                    .filter(|it| self.delegates(&it.entry, node)),
            )
            .collect()
    }

    fn delegates(&self, resource: &str, node: &Node) -> bool {
        self.extended.iter().any(|it| it.entry == resource)
            && node.allocatable(resource) == Quantity::ZERO
    }
}

impl Cluster {
    /// All but the devices. Wording a reason costs more than finding it, so it is done only if `explained`.
    pub(super) fn filter(&self, needs: &Needs, node: usize, explained: bool) -> Result<(), No> {
        let node = &self.nodes[node];
        // A pod that names its node meets no scheduler, and the kubelet minds only the taints that evict.
        let mut taints = node
            .taints
            .iter()
            .filter(|it| needs.node.is_none() || it.evicts());
        if let Some(taint) = taints.find(|it| !it.is_tolerated(&needs.tolerations)) {
            return refuse(explained, || match taint.key() {
                CORDON => Cause::Cordoned,
                NOT_READY | UNREACHABLE => Cause::NotReady,
                _ => Cause::NodeTaint {
                    taint: taint.to_string(),
                },
            });
        }
        if let Some((label, value)) = needs
            .labels
            .iter()
            .find(|it| node.identity.label(&it.0) != Some(&it.1))
        {
            return refuse(explained, || Cause::NodeSelector {
                label: label.clone(),
                value: value.clone(),
            });
        }
        if !needs.affinity.includes(&node.identity) {
            return refuse(explained, || Cause::NodeAffinity);
        }
        for used in &needs.uses {
            if let Source::Allocated(index) = used.source
                && let claim = &self.claims[index]
                && claim
                    .allocation
                    .as_ref()
                    .is_some_and(|it| !it.reach.includes(&node.identity))
            {
                let name = claim
                    .name
                    .as_deref()
                    .and_then(|it| it.split_once('/'))
                    .unwrap_or_default()
                    .1;
                return refuse(explained, || Cause::ClaimElsewhere {
                    name: name.to_owned(),
                });
            }
        }
        // An emulated charge is left for later: what the devices lack says more than that the sum is too large.
        has_room(needs, node, &needs.bill.own, explained)
    }

    pub(super) fn attempt(&mut self, ask: &Ask, node: usize, explained: bool) -> Result<Seat, No> {
        let needs = &*ask.needs;
        self.filter(needs, node, explained)?;
        let uses = needs.uses_on(&self.nodes[node]);
        let new = || uses.iter().filter(|it| it.new_spec().is_some());
        let entry = |claim: usize| {
            new()
                .nth(claim)
                .map(|it| it.entry.clone())
                .unwrap_or_default()
        };
        let demand = if uses.len() == needs.uses.len() {
            needs.demand
        } else {
            self.demand(uses.iter().copied())
        };
        let outcome = match new().next() {
            Some(_) => self.allocator.allocate(demand, node, explained),
            None => Outcome::Fits(Arc::default()),
        };
        let fit = match outcome {
            Outcome::Fits(fit) => fit,
            Outcome::Refused(Some(diagnosis)) if explained => {
                return Err(No::because(self.device_cause(
                    node,
                    &diagnosis,
                    entry(diagnosis.0),
                )));
            }
            Outcome::Refused(_) => {
                return Err(if demand == needs.demand {
                    No::Devices
                } else {
                    No::Plain
                });
            }
            Outcome::Stopped(Stop::Failed(claim, problem)) => {
                return Err(No::because(Cause::Failed {
                    claim: entry(claim),
                    problem,
                }));
            }
            Outcome::Stopped(Stop::Undecided(why)) => {
                return Err(No::because(Cause::Undecided { why }));
            }
        };

        let mut new_costs = fit.costs.iter();
        let costs = uses.iter().filter_map(|used| {
            let cost = match used.source {
                Source::New(_) => new_costs.next()?,
                Source::Allocated(index) => &self.claims[index].allocation.as_ref()?.cost,
            };
            Some((used.entry.as_str(), cost, &used.containers[..]))
        });
        let mut claimed = claimed(costs, ask.level.as_deref()).map_err(|it| {
            No::because(Cause::PodLevel {
                problem: format!("{}: {}", it.field(), it.kind()),
            })
        })?;
        // The scheduler sees only the requests, and the node asks no more than that they cover the claims.
        if !self.is_native && needs.bill.is_admitted && needs.bill.covers(&claimed) {
            claimed.clear();
        }
        let requests = needs.bill.with_claims(&claimed);
        has_room(needs, &self.nodes[node], &requests, explained)?;
        Ok(Seat {
            node,
            requests: requests.into_owned(),
            fit,
        })
    }

    fn device_cause(&mut self, node: usize, (_, shortage): &Diagnosis, claim: String) -> Cause {
        if let Some(flaw) = self.allocator.flaw_in_class(&shortage.class, node) {
            return Cause::Pool {
                pool: flaw.pool.clone(),
                problem: flaw.problem.clone(),
            };
        }
        Cause::Devices(Box::new(crate::Shortage {
            claim,
            ..shortage.clone()
        }))
    }
}

fn has_room(needs: &Needs, node: &Node, requests: &Resources, explained: bool) -> Result<(), No> {
    let mut amounts = [(PODS, ONE)].into_iter().chain(
        requests
            .iter()
            .map(|(name, amount)| (name.as_str(), *amount)),
    );
    let Some((resource, needed)) =
        amounts.find(|it| it.1 > node.free(it.0) && !needs.delegates(it.0, node))
    else {
        return Ok(());
    };
    refuse(explained, || Cause::Resource {
        resource: resource.to_owned(),
        needed,
        claimed: match resource {
            PODS => Quantity::ZERO,
            _ => crate::util::minus(
                needed,
                needs.bill.own.get(resource).copied().unwrap_or_default(),
            ),
        },
        free: node.free(resource),
        allocatable: node.allocatable(resource),
    })
}

fn refuse(explained: bool, cause: impl FnOnce() -> Cause) -> Result<(), No> {
    Err(if explained {
        No::because(cause())
    } else {
        No::Plain
    })
}
