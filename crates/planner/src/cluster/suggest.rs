//! Changes that would let a pod fit. The causes say what to try, and only what then fits is offered.

use numaloom_accounting::Quantity;
use numaloom_api::DRIVER;

use super::Cluster;
use super::ask::{Ask, Needs, Source};
use super::explain::Bunch;
use super::node::PODS;
use crate::claims::Spec;
use crate::reach::Reach;
use crate::taints::Toleration;
use crate::{Cause, Change, Lack, Shortage, Suggestion};

/// Changes are tried on the nodes that came nearest, so the work does not grow with the cluster.
const GROUPS_TRIED: usize = 8;
const NODES_TRIED: usize = 32;

impl Cluster {
    pub(super) fn suggest(&mut self, ask: &Ask, groups: &[Bunch]) -> Vec<Suggestion> {
        let groups = &groups[..groups.len().min(GROUPS_TRIED)];
        let nodes: Vec<_> = groups
            .iter()
            .flat_map(|it| it.nodes.iter().take(NODES_TRIED))
            .map(|it| it.1)
            .collect();
        let mut ideas = Vec::new();
        for idea in groups
            .iter()
            .flat_map(|it| self.ideas(&ask.needs, &it.cause))
        {
            if !ideas.contains(&idea) {
                ideas.push(idea);
            }
        }
        ideas
            .into_iter()
            .filter_map(|idea| self.smallest(ask, idea, &nodes))
            .collect()
    }

    /// Amounts are still as they are now.
    fn ideas(&self, needs: &Needs, cause: &Cause) -> Vec<Change> {
        match cause {
            Cause::NodeTaint { taint } => vec![Change::Tolerate {
                claim: None,
                taint: taint.clone(),
            }],
            Cause::NodeSelector { label, .. } => vec![Change::NodeSelector {
                label: label.clone(),
            }],
            Cause::NodeAffinity => vec![Change::NodeAffinity],
            Cause::Resource { resource, .. } if resource != PODS => {
                // A capacity's name cannot have a hyphen.
                let capacity = resource.replace('-', "_");
                let of_claims = needs
                    .uses
                    .iter()
                    .filter_map(|it| less(&it.entry, &self.spec(it.new_spec()?), &capacity, None));
                let own = needs
                    .bill
                    .own
                    .get(resource)
                    .filter(|_| needs.level.is_empty());
                of_claims
                    .chain(own.map(|&from| Change::Request {
                        resource: resource.clone(),
                        from,
                        to: from,
                    }))
                    .collect()
            }
            Cause::Devices(shortage) => {
                match needs.uses.iter().find(|it| it.entry == shortage.claim) {
                    Some(used) => used
                        .new_spec()
                        .map(|it| device_ideas(shortage, &self.spec(it)))
                        .unwrap_or_default(),
                    None => Vec::new(),
                }
            }
            _ => Vec::new(),
        }
    }

    /// The least of this kind of change that is enough.
    fn smallest(&mut self, ask: &Ask, idea: Change, nodes: &[usize]) -> Option<Suggestion> {
        let mut plan = |change: Change| {
            let changed = self.changed(ask, &change);
            self.allocator.next_pod();
            let node = *nodes
                .iter()
                .find(|&&node| self.attempt(&changed, node, false).is_ok())?;
            // One error on any node would keep the pod off them all.
            let is_sound = self.allocator.is_safe(changed.needs.demand)
                || self.survey(&changed, false).best.is_some();
            is_sound.then(|| Suggestion {
                change,
                node: self.nodes[node].name(),
            })
        };
        let mut with = |edit: &dyn Fn(&mut Change)| {
            let mut change = idea.clone();
            edit(&mut change);
            plan(change)
        };
        match &idea {
            Change::Capacity { from, .. } | Change::Request { from, .. } => {
                let units = match &idea {
                    Change::Request { resource, .. } if resource == "cpu" => {
                        [Quantity::from_units(1), Quantity::from_millis(100)]
                    }
                    _ if *from > Quantity::from_bytes(1 << 20) => {
                        [1 << 30, 1 << 20].map(Quantity::from_bytes)
                    }
                    _ => [Quantity::from_units(1); 2],
                };
                units.into_iter().find_map(|unit| {
                    let (whole, each) = from.to_millis().zip(unit.to_millis())?;
                    largest_below(whole.div_ceil(each), |count| {
                        let amount = unit.checked_mul(count)?;
                        with(&|it| {
                            if let Change::Capacity { to, .. } | Change::Request { to, .. } = it {
                                *to = amount
                            }
                        })
                    })
                })
            }
            Change::Count { from, .. } => largest_below(*from as u64, |count| {
                let count = count.try_into().ok()?;
                with(&|it| {
                    if let Change::Count { to, .. } = it {
                        *to = count
                    }
                })
            }),
            Change::Constraint { from, .. } => wider(from)
                .into_iter()
                .map(Some)
                .chain([None])
                .find_map(|wider| {
                    with(&|it| {
                        if let Change::Constraint { to, .. } = it {
                            to.clone_from(&wider)
                        }
                    })
                }),
            _ => with(&|_| ()),
        }
    }

    fn changed(&mut self, ask: &Ask, change: &Change) -> Ask {
        let mut needs = Needs::clone(&ask.needs);
        // The pod will be made again, and charged for what it then asks.
        needs.bill.stated = needs.bill.own.clone();
        needs.bill.is_admitted = false;
        match change {
            Change::Tolerate { claim: None, taint } => {
                needs.tolerations.push(Toleration::of_printed(taint))
            }
            Change::NodeSelector { label } => needs.labels.retain(|it| it.0 != *label),
            Change::NodeAffinity => needs.affinity = Reach::Everywhere,
            Change::Request { resource, to, .. } => {
                needs.bill.own.insert(resource.clone(), *to);
                needs.bill.stated.insert(resource.clone(), *to);
                // Its claim is for the old amount.
                needs.extended.retain(|it| it.entry != *resource);
            }
            Change::Capacity { claim, .. }
            | Change::Count { claim, .. }
            | Change::Constraint { claim, .. }
            | Change::Selector { claim, .. }
            | Change::Tolerate {
                claim: Some(claim), ..
            } => {
                for used in needs.uses.iter_mut().filter(|it| it.entry == *claim) {
                    if let Some(spec) = used
                        .new_spec()
                        .map(|it| self.edited(&self.spec(it), change))
                    {
                        used.source = Source::New(self.allocator.catalog.specs.intern(spec));
                    }
                }
            }
        }
        needs.demand = self.demand(&needs.uses);
        let id = self.needs.intern(needs);
        Ask {
            id,
            needs: self.needs[id].clone(),
            ..ask.clone()
        }
    }

    fn edited(&self, spec: &Spec, change: &Change) -> Spec {
        let mut spec = spec.clone();
        match change {
            Change::Constraint { from, to: None, .. } => {
                spec.constraints.retain(|it| it.attribute != *from)
            }
            Change::Constraint {
                from, to: Some(to), ..
            } => {
                spec.constraints
                    .iter_mut()
                    .filter(|it| it.attribute == *from)
                    .for_each(|it| it.attribute = to.into());
            }
            _ => {}
        }
        for want in spec.wants_mut() {
            match change {
                Change::Capacity {
                    requests,
                    capacity,
                    to,
                    ..
                } if want.is_named(requests) => {
                    want.capacities
                        .iter_mut()
                        .filter(|it| it.0 == *capacity)
                        .for_each(|it| it.1 = *to);
                }
                Change::Count { request, to, .. } if want.name == *request => {
                    want.count = Some(*to)
                }
                Change::Selector { expression, .. } => {
                    want.selectors
                        .retain(|&it| self.allocator.catalog.selectors.text(it) != expression);
                }
                Change::Tolerate { taint, .. } => {
                    want.tolerations.push(Toleration::of_printed(taint))
                }
                _ => {}
            }
        }
        spec
    }
}

fn device_ideas(shortage: &Shortage, spec: &Spec) -> Vec<Change> {
    let claim = || shortage.claim.clone();
    let loosen = |attribute: &str| Change::Constraint {
        claim: claim(),
        from: attribute.to_owned(),
        to: None,
    };
    let mut ideas = Vec::new();
    match &shortage.lack {
        Lack::Capacity { capacity, .. } | Lack::Policy { capacity, .. } => {
            ideas.extend(less(&shortage.claim, spec, capacity, Some(shortage)));
        }
        Lack::Selector { expression, .. } => ideas.push(Change::Selector {
            claim: claim(),
            expression: expression.clone(),
        }),
        Lack::Taint { taint } => ideas.push(Change::Tolerate {
            claim: Some(claim()),
            taint: taint.clone(),
        }),
        _ => {}
    }
    ideas.extend(
        spec.wants()
            .filter(|it| it.is_named(&shortage.requests))
            .filter_map(|want| {
                let from = want.count.filter(|it| *it > 1)?;
                Some(Change::Count {
                    claim: claim(),
                    request: want.name.to_string(),
                    from,
                    to: from,
                })
            }),
    );
    match &shortage.lack {
        Lack::Attribute { attribute }
        | Lack::Scattered { attribute, .. }
        | Lack::Alike { attribute, .. } => {
            ideas.push(loosen(attribute));
        }
        Lack::Combination { .. } => {
            ideas.extend(spec.constraints.iter().map(|it| loosen(&it.attribute)))
        }
        _ => ideas.extend(shortage.aligned_on.as_deref().map(loosen)),
    }
    ideas
}

/// Less of a capacity, in all requests that ask for as much as the one that is short, or else as the largest.
fn less(claim: &str, spec: &Spec, capacity: &str, shortage: Option<&Shortage>) -> Option<Change> {
    let short = spec
        .wants()
        .filter(|want| shortage.is_none_or(|it| want.is_named(&it.requests)));
    let from = short.filter_map(|it| it.asks(capacity)).max()?;
    let requests = spec
        .wants()
        .filter(|it| it.asks(capacity) == Some(from))
        .map(|it| it.name.to_string())
        .collect();
    Some(Change::Capacity {
        claim: claim.to_owned(),
        requests,
        capacity: capacity.to_owned(),
        from,
        to: from,
    })
}

/// The attributes that group more devices than this one does, the narrowest first.
fn wider(attribute: &str) -> Vec<String> {
    let socket = format!("{DRIVER}/socket");
    match attribute.rsplit('/').next() {
        Some("pcieRoot") => vec![
            "resource.kubernetes.io/numaNode".to_owned(),
            "dra.net/numaNode".to_owned(),
            socket,
        ],
        Some("numaNode") => vec![socket],
        _ => Vec::new(),
    }
}

/// By halving: what `attempt` gives for the largest number from 1 to `end - 1` that works.
fn largest_below<T>(mut end: u64, mut attempt: impl FnMut(u64) -> Option<T>) -> Option<T> {
    let mut works = 1;
    let mut best = (end > 1).then(|| attempt(1)).flatten()?;
    while works + 1 < end {
        let middle = works.midpoint(end);
        match attempt(middle) {
            Some(better) => (works, best) = (middle, better),
            None => end = middle,
        }
    }
    Some(best)
}
