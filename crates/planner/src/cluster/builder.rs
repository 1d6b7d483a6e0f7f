//! Takes a cluster's objects one at a time, and keeps little of each.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{self as core, Pod};
use k8s_openapi::api::resource::v1::{
    DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate, ResourceSlice,
};
use numaloom_accounting::{Cost, Quantity};
use numaloom_api::{GpuOverhead, claims_of, declare_costs, declares_costs, has_ended};
use smol_str::SmolStr;

use super::bill::{Bill, claimed};
use super::node::Node;
use super::{Allocation, Claim, Cluster};
use crate::Error;
use crate::devices::Hold;
use crate::error::{Object, given};
use crate::reach::Reach;
use crate::util::HashMap;

/// Makes a [`Cluster`] of objects in any order. It keeps none of them, so they can be read one at a time.
///
/// A later node, class, claim, template or pod replaces one of the same name. After an error that object is left
/// out, and the builder is still good.
pub struct Builder {
    cluster: Cluster,
    gpu_overhead: Vec<GpuOverhead>,
    taint_rules: Vec<DeviceTaintRule>,
    /// By claim: the devices that it was allocated, which may not have been added yet.
    results: HashMap<usize, Vec<Allocated>>,
    pods: Vec<BoundPod>,
    pod_ids: HashMap<Arc<str>, usize>,
}

struct Allocated {
    /// Driver, pool and name.
    device: [SmolStr; 3],
    share: Option<Vec<(SmolStr, Quantity)>>,
}

struct BoundPod {
    name: Arc<str>,
    node: SmolStr,
    bill: Arc<Bill>,
    /// Each as `namespace/name`, with the containers that use it.
    claims: Vec<(String, Vec<String>)>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Builder {
    /// With what our GPUs cost the host, for slices that do not say so themselves.
    pub fn new(gpu_overhead: &[GpuOverhead]) -> Self {
        let (nodes, node_ids, allocator, claims, claim_ids, templates, needs, hints) =
            Default::default();
        let cluster = Cluster {
            nodes,
            node_ids,
            allocator,
            claims,
            claim_ids,
            templates,
            needs,
            hints,
            is_native: false,
            journal: None,
        };
        let (taint_rules, results, pods, pod_ids) = Default::default();
        Self {
            cluster,
            gpu_overhead: gpu_overhead.to_vec(),
            taint_rules,
            results,
            pods,
            pod_ids,
        }
    }

    /// How many devices may be tried for one pod on one node before the answer is "undecided". A million by default.
    ///
    /// Once a pod has spent twenty such budgets, each further node gets a two-hundredth of one.
    pub fn set_step_budget(&mut self, steps: u64) {
        self.cluster.allocator.budget = steps;
    }

    /// Whether a CEL literal that can never parse, such as `quantity('80GB')`, is an error in what is added from now on.
    ///
    /// By default it is not, since an API server stores it. It is then a cause for each pod that meets it.
    pub fn set_strict_literals(&mut self, is_strict: bool) {
        self.cluster
            .allocator
            .catalog
            .selectors
            .refuses_bad_literals = is_strict;
    }

    /// One with no `Ready` condition is ready. One that does not say how many pods it takes, takes 110.
    pub fn add_node(&mut self, node: &core::Node) -> Result<(), Error> {
        let node = Node::read(node)?;
        let Cluster {
            nodes, node_ids, ..
        } = &mut self.cluster;
        let index = *node_ids
            .entry(node.identity.name.clone())
            .or_insert(nodes.len());
        put(nodes, index, node);
        Ok(())
    }

    /// Our own devices get their costs here, whichever accounting mode published them.
    pub fn add_slice(&mut self, mut slice: ResourceSlice) -> Result<(), Error> {
        self.cluster.is_native |= declares_costs(&slice);
        declare_costs(&mut slice, &self.gpu_overhead);
        self.cluster.allocator.inventory.add_slice(slice)
    }

    /// Its selectors are checked now.
    pub fn add_class(&mut self, class: &DeviceClass) -> Result<(), Error> {
        self.cluster.allocator.catalog.add_class(class)
    }

    /// It applies to the slices that come before it and after it.
    pub fn add_taint_rule(&mut self, rule: &DeviceTaintRule) {
        self.taint_rules.push(rule.clone());
    }

    /// Its selectors are checked now.
    pub fn add_template(&mut self, template: &ResourceClaimTemplate) -> Result<(), Error> {
        self.cluster.add_template(template)
    }

    /// One that is allocated holds its devices, whether or not a pod uses it. Its spec is then not read.
    pub fn add_claim(&mut self, claim: &ResourceClaim) -> Result<(), Error> {
        let object = Object::new("ResourceClaim", &claim.metadata);
        let status = claim.status.as_ref();
        let users = status
            .iter()
            .flat_map(|it| &it.reserved_for)
            .flatten()
            .filter(|it| it.resource == "pods");
        let mut read = Claim {
            name: Some(object.key()),
            deleting: claim.metadata.deletion_timestamp.is_some(),
            pods: users.map(|it| object.key_of(&it.name).into()).collect(),
            ..Claim::default()
        };
        let mut results = Vec::new();
        if let Some(allocation) = status.and_then(|it| it.allocation.as_ref()) {
            let listed = allocation
                .devices
                .iter()
                .flat_map(|it| &it.results)
                .flatten()
                .enumerate();
            for (index, result) in listed.filter(|it| it.1.admin_access != Some(true)) {
                let consumed = result
                    .consumed_capacity
                    .iter()
                    .flatten()
                    .map(|(name, amount)| {
                        let field = format_args!(
                            "status.allocation.devices.results[{index}].consumedCapacity[{name}]"
                        );
                        Ok((name.into(), object.quantity(field, amount)?))
                    });
                let consumed = consumed.collect::<Result<Vec<_>, Error>>()?;
                let is_share = result.share_id.is_some() || !consumed.is_empty();
                let device = [&result.driver, &result.pool, &result.device].map(SmolStr::new);
                results.push(Allocated {
                    device,
                    share: is_share.then_some(consumed),
                });
            }
            let reach = match &allocation.node_selector {
                Some(selector) => {
                    Reach::of_selector(object, "status.allocation.nodeSelector", selector)?
                }
                None => Reach::Everywhere,
            };
            let result = Allocation::pack(allocation);
            read.allocation = Some(Allocation {
                holds: Vec::new(),
                reach,
                cost: Cost::default(),
                result,
            });
        } else {
            read.spec = Some(self.cluster.allocator.catalog.read_spec(
                object,
                "spec",
                claim.spec.as_ref(),
            )?);
        }
        let Cluster {
            claims, claim_ids, ..
        } = &mut self.cluster;
        let index = *claim_ids.entry(object.key()).or_insert(claims.len());
        put(claims, index, read);
        self.results.insert(index, results);
        Ok(())
    }

    /// A pod that has a node already. One that has none, or has ended, is passed over.
    pub fn add_pod(&mut self, pod: &Pod) -> Result<(), Error> {
        let Some(node) = pod
            .spec
            .as_ref()
            .and_then(|it| given(&it.node_name))
            .filter(|_| !has_ended(pod))
        else {
            return Ok(());
        };
        let object = Object::new("Pod", &pod.metadata);
        let bill = Bill::of(pod)?.0;
        // Pods come in runs of replicas.
        let same = self
            .pods
            .last()
            .map(|it| &it.bill)
            .filter(|it| ***it == bill)
            .cloned();
        let claims = claims_of(pod)
            .into_iter()
            .map(|(name, users)| (object.key_of(&name), users.into_keys().collect()));
        let read = BoundPod {
            name: object.key().into(),
            node: node.into(),
            bill: same.unwrap_or_else(|| Arc::new(bill)),
            claims: claims.collect(),
        };
        let index = match pod.metadata.name {
            Some(_) => *self
                .pod_ids
                .entry(read.name.clone())
                .or_insert(self.pods.len()),
            None => self.pods.len(),
        };
        put(&mut self.pods, index, read);
        Ok(())
    }

    /// Devices and pods on nodes that were not added play no part.
    pub fn build(mut self) -> Cluster {
        let cluster = &mut self.cluster;
        let inventory = &mut cluster.allocator.inventory;
        for rule in &self.taint_rules {
            inventory.apply_taint_rule(rule);
        }
        inventory.make_views(cluster.nodes.iter().map(|it| &it.identity));
        for (index, claim) in cluster.claims.iter_mut().enumerate() {
            let Some(allocation) = &mut claim.allocation else {
                continue;
            };
            let mut older = Vec::new();
            for Allocated {
                device: [driver, pool, name],
                share,
            } in self.results.remove(&index).unwrap_or_default()
            {
                let mut holds = inventory.find(&driver, &pool, &name).map(|device| {
                    let amounts = |share: &Vec<(SmolStr, Quantity)>| {
                        let amount = |name: &SmolStr| {
                            share
                                .iter()
                                .find(|it| it.0 == *name)
                                .map_or(Quantity::ZERO, |it| it.1)
                        };
                        inventory
                            .shape(device)
                            .capacities
                            .iter()
                            .map(|it| amount(&it.name))
                            .collect()
                    };
                    Hold {
                        device,
                        share: share.as_ref().map(amounts),
                    }
                });
                allocation.holds.extend(holds.next());
                older.extend(holds);
            }
            allocation.cost = inventory.cost(&allocation.holds).unwrap_or_default();
            allocation.holds.extend(older);
            allocation.holds.iter().for_each(|it| inventory.take(it));
        }
        for pod in self.pods {
            cluster.settle(pod);
        }
        self.cluster
    }
}

impl Cluster {
    fn settle(&mut self, pod: BoundPod) {
        let known: Vec<_> = pod
            .claims
            .iter()
            .filter_map(|(name, users)| Some((*self.claim_ids.get(name)?, name, users)))
            .collect();
        for &(claim, ..) in &known {
            if !self.claims[claim].pods.contains(&pod.name) {
                self.claims[claim].pods.push(pod.name.clone());
            }
        }
        let Some(&node) = self.node_ids.get(&pod.node) else {
            return;
        };
        let costs = known.iter().filter_map(|&(claim, name, users)| {
            Some((
                name.as_str(),
                &self.claims[claim].allocation.as_ref()?.cost,
                &users[..],
            ))
        });
        let mut claimed = claimed(costs, None).unwrap_or_default();
        // Its author may have written the charge in. The scheduler then sees the requests, and nothing more.
        if !self.is_native && pod.bill.covers(&claimed) {
            claimed.clear();
        }
        self.nodes[node].admit(pod.name, &pod.bill.with_claims(&claimed));
    }
}

/// `index` may be one past the end.
fn put<T>(list: &mut Vec<T>, index: usize, item: T) {
    match list.get_mut(index) {
        Some(earlier) => *earlier = item,
        None => list.push(item),
    }
}
