//! A solution as holds on the inventory, and as the `AllocationResult` that the scheduler would write.

use k8s_openapi::api::resource::v1::{
    AllocationResult, DeviceAllocationConfiguration, DeviceAllocationResult,
    DeviceRequestAllocationResult,
};

use super::{Allocator, Pick};
use crate::claims::{Spec, Want};
use crate::devices::Hold;
use crate::reach::{Identity, Reach};
use crate::taints::Toleration;

/// One device of an allocation.
pub(crate) struct Grant<'a> {
    pub(crate) want: &'a Want,
    pub(crate) hold: Hold,
}

/// Admin access leaves a device free for others.
pub(crate) fn holds<'a>(grants: &'a [Grant<'_>]) -> impl Iterator<Item = &'a Hold> {
    grants.iter().filter(|it| !it.want.admin).map(|it| &it.hold)
}

impl Allocator {
    /// What the claim at this position gets.
    pub(crate) fn grants<'a>(
        &self,
        node: usize,
        picks: &[Pick],
        claim: usize,
        spec: &'a Spec,
    ) -> Vec<Grant<'a>> {
        let grant = |pick: &Pick| {
            let want = &spec.requests[pick.request].wants[pick.rank];
            let device = self.inventory.views[node].devices[pick.unit];
            let shape = self.inventory.shape(device);
            let share = shape
                .capacities
                .iter()
                .map(|it| it.consumed(want.asks(&it.name)).unwrap_or_default());
            Grant {
                want,
                hold: Hold {
                    device,
                    share: shape.shareable.then(|| share.collect()),
                },
            }
        };
        picks
            .iter()
            .filter(|it| it.claim == claim)
            .map(grant)
            .collect()
    }

    /// The nodes that can use all of these.
    pub(crate) fn reach(&self, node: &Identity, grants: &[Grant<'_>]) -> Reach {
        if grants
            .iter()
            .any(|it| self.inventory.shape(it.hold.device).binds_to_node)
        {
            return Reach::Node(node.name.clone());
        }
        Reach::common(
            grants
                .iter()
                .map(|it| &*self.inventory.reaches[self.inventory.devices[it.hold.device].reach]),
        )
    }

    /// `serial` must differ from claim to claim. The share IDs are made of it.
    pub(crate) fn allocation(
        &self,
        spec: &Spec,
        grants: &[Grant<'_>],
        reach: &Reach,
        serial: usize,
    ) -> AllocationResult {
        let result = |(index, Grant { want, hold }): (usize, &Grant<'_>)| {
            let (device, shape) = (
                &self.inventory.devices[hold.device],
                self.inventory.shape(hold.device),
            );
            let consumed = self.inventory.consumed(hold);
            DeviceRequestAllocationResult {
                request: want.name.to_string(),
                driver: shape.driver.to_string(),
                pool: self.inventory.pools[device.pool].name.to_string(),
                device: device.name.to_string(),
                admin_access: want.admin.then_some(true),
                tolerations: unless_empty(
                    want.tolerations.iter().map(Toleration::to_api).collect(),
                ),
                share_id: shape
                    .shareable
                    .then(|| format!("00000000-0000-4000-8{index:03x}-{serial:012x}")),
                consumed_capacity: (!consumed.is_empty())
                    .then(|| consumed.into_iter().map(|it| (it.0, it.1.into())).collect()),
                binding_conditions: shape.binding_conditions.clone(),
                binding_failure_conditions: shape.binding_failure_conditions.clone(),
                skip_node_operations: shape.skip_node_operations.clone(),
            }
        };
        let mut chosen: Vec<_> = grants.iter().map(|it| it.want).collect();
        chosen.dedup_by_key(|it| &it.name);
        let devices = DeviceAllocationResult {
            results: unless_empty(grants.iter().enumerate().map(result).collect()),
            config: unless_empty(self.config(spec, &chosen)),
        };
        AllocationResult {
            devices: Some(devices),
            node_selector: reach.to_api(),
            allocation_timestamp: None,
        }
    }

    /// The classes' config, and then the claim's own, for the choices that were made.
    fn config(&self, spec: &Spec, chosen: &[&Want]) -> Vec<DeviceAllocationConfiguration> {
        let entry = |source: &str, opaque: &Option<_>, requests: Vec<String>| {
            DeviceAllocationConfiguration {
                source: source.to_owned(),
                opaque: opaque.clone(),
                requests: unless_empty(requests)
                    .filter(|names| !chosen.iter().all(|it| it.is_named(names))),
            }
        };
        let mut config = Vec::new();
        for (index, want) in chosen.iter().enumerate() {
            let is_first = chosen[..index].iter().all(|it| it.class != want.class);
            let class = self.catalog.classes.get(&want.class).filter(|_| is_first);
            let users = || {
                chosen
                    .iter()
                    .filter(|it| it.class == want.class)
                    .map(|it| it.name.to_string())
                    .collect()
            };
            config.extend(
                class
                    .iter()
                    .flat_map(|it| &it.config)
                    .map(|it| entry("FromClass", &it.opaque, users())),
            );
        }
        for own in spec.config.iter().flat_map(|&it| &self.catalog.configs[it]) {
            let requests = own.requests.clone().unwrap_or_default();
            if requests.is_empty() || chosen.iter().any(|it| it.is_named(&requests)) {
                config.push(entry("FromClaim", &own.opaque, requests));
            }
        }
        config
    }
}

fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}
