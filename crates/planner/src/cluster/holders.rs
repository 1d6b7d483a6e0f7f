//! Who has what a pod lacks.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::Quantity;

use super::ask::Ask;
use super::{Claim, Cluster};
use crate::devices::{Draw, Hold};
use crate::error::Object;
use crate::util::{HashSet, plus};
use crate::{Cause, Holder, Lack, Shortage};

impl Cluster {
    pub(super) fn holders(&mut self, ask: &Ask, node: usize, cause: &Cause) -> Vec<Holder> {
        let mut holders = match cause {
            Cause::Resource {
                resource,
                needed,
                allocatable,
                ..
            } if needed <= allocatable => self.tenants(node, resource),
            Cause::Devices(shortage) => self.rivals(ask, node, shortage).unwrap_or_default(),
            _ => Vec::new(),
        };
        holders.sort_by_key(|it| Reverse((it.amount, it.devices.len())));
        holders
    }

    pub(super) fn users_of_claim(&self, pod: &Pod, cause: &Cause) -> Vec<Holder> {
        let Cause::ClaimInUse { name, .. } = cause else {
            return Vec::new();
        };
        let claim = self
            .claim_ids
            .get(&Object::new("Pod", &pod.metadata).key_of(name))
            .map(|&it| &self.claims[it]);
        claim
            .map(|it| {
                self.holder(
                    it,
                    it.allocation.iter().flat_map(|it| &it.holds).collect(),
                    None,
                )
            })
            .into_iter()
            .collect()
    }

    fn tenants(&self, node: usize, resource: &str) -> Vec<Holder> {
        let node = &self.nodes[node];
        let Some(index) = node.stocks.iter().position(|it| it.resource == resource) else {
            return Vec::new();
        };
        let tenants = node
            .tenants
            .iter()
            .filter(|it| it.requests[index] > Quantity::ZERO);
        tenants
            .map(|it| Holder {
                claim: None,
                pods: vec![it.name.to_string()],
                devices: Vec::new(),
                amount: Some(it.requests[index]),
            })
            .collect()
    }

    /// The claims on the devices that the requests select, or on their counters.
    fn rivals(&mut self, ask: &Ask, node: usize, shortage: &Shortage) -> Option<Vec<Holder>> {
        let capacity = match &shortage.lack {
            Lack::Capacity {
                capacity,
                needed,
                size,
                ..
            } if needed <= size => Some(capacity),
            Lack::InUse { .. }
            | Lack::Scattered { .. }
            | Lack::Alike { .. }
            | Lack::Combination { .. } => None,
            Lack::Counter { .. } | Lack::Incompatible => None,
            _ => return None,
        };
        let used = ask
            .needs
            .uses
            .iter()
            .chain(&ask.needs.extended)
            .find(|it| it.entry == shortage.claim)?;
        let spec = self.spec(used.new_spec()?);
        let (catalog, inventory) = (&mut self.allocator.catalog, &self.allocator.inventory);
        let mut wanted = HashSet::default();
        for want in spec.wants().filter(|it| it.is_named(&shortage.requests)) {
            let selectors = [
                &catalog.classes.get(&want.class)?.selectors[..],
                &want.selectors,
            ]
            .concat();
            let devices = inventory.views[node].devices.iter().copied();
            wanted.extend(devices.filter(|&it| {
                catalog
                    .selectors
                    .first_refusal(&selectors, inventory, it)
                    .is_none()
            }));
        }
        let sets = |device: usize| {
            inventory
                .shape(device)
                .draws
                .iter()
                .map(move |it: &Draw| (inventory.devices[device].pool, &it.set))
        };
        let wanted_sets: HashSet<_> = wanted.iter().flat_map(|&it| sets(it)).collect();
        let in_the_way = |it: &&Hold| {
            wanted.contains(&it.device) || sets(it.device).any(|it| wanted_sets.contains(&it))
        };
        let share = |hold: &Hold| {
            let index = inventory.shape(hold.device).capacity(capacity?)?;
            hold.share.as_ref()?.get(index).copied()
        };
        let holders = self.claims.iter().filter_map(|claim| {
            let holds = claim.allocation.as_ref()?.holds.iter().filter(in_the_way);
            let holds: Vec<_> = holds
                .filter(|it| share(it) != Some(Quantity::ZERO))
                .collect();
            let amount = holds.iter().filter_map(|it| share(it)).reduce(plus);
            (!holds.is_empty()).then(|| self.holder(claim, holds, amount))
        });
        Some(holders.collect())
    }

    fn holder(&self, claim: &Claim, holds: Vec<&Hold>, amount: Option<Quantity>) -> Holder {
        let mut devices: Vec<_> = holds
            .iter()
            .map(|it| self.allocator.inventory.devices[it.device].name.to_string())
            .collect();
        devices.sort();
        devices.dedup();
        Holder {
            claim: claim.name.clone(),
            pods: claim.pods.iter().map(ToString::to_string).collect(),
            devices,
            amount,
        }
    }
}
