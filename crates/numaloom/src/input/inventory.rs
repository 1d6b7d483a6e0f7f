//! The claims, templates, classes, slices and nodes of the input, indexed for the pods that name them.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroU64;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::resource::v1::{
    DeviceClassSpec, ResourceClaim, ResourceClaimTemplate, ResourceSlice,
};
use numaloom_accounting::Quantity;
use numaloom_manifests::{Manifests, Object};

use super::gpu_api;
use super::requests::allocated_devices;
use super::workloads::node_name;

pub(crate) struct Inventory<'a> {
    pub(crate) claims: Namespaced<'a, ResourceClaim>,
    pub(crate) templates: Namespaced<'a, ResourceClaimTemplate>,
    pub(crate) classes: HashMap<&'a str, DeviceClassSpec>,
    /// By driver and pool.
    slices: HashMap<(String, String), Vec<ResourceSlice>>,
    node_memory: HashMap<&'a str, NonZeroU64>,
}

impl<'a> Inventory<'a> {
    /// `namespace` is for the objects that name none.
    pub(crate) fn new(manifests: &'a Manifests, namespace: Option<&'a str>) -> Result<Self> {
        let mut slices: HashMap<_, Vec<_>> = HashMap::new();
        for (_, mut slice) in manifests.all::<ResourceSlice>()? {
            // An API server without the gate has dropped these. GPU overheads cannot be told from a slice.
            numaloom_api::declare_costs(&mut slice, &[]);
            let pool = (slice.spec.driver.clone(), slice.spec.pool.name.clone());
            slices.entry(pool).or_default().push(slice);
        }
        let mut node_memory = HashMap::new();
        for node in manifests.objects().iter().filter(|it| it.is::<Node>()) {
            let memory: Option<Quantity> = node.parse_at("status.capacity.memory")?;
            let bytes = memory
                .and_then(Quantity::to_units)
                .and_then(NonZeroU64::new);
            node_memory.extend(bytes.map(|bytes| (node.name(), bytes)));
        }
        Ok(Self {
            claims: Namespaced::new(manifests.all()?, namespace),
            templates: Namespaced::new(gpu_api::templates(manifests)?, namespace),
            classes: (gpu_api::classes(manifests)?.into_iter())
                .map(|(object, class)| (object.name(), class.spec.unwrap_or_default()))
                .collect(),
            slices,
            node_memory,
        })
    }

    /// The slices of the pools that a claim's devices are in.
    pub(crate) fn slices_for(&self, claim: &ResourceClaim) -> Vec<ResourceSlice> {
        let pools: BTreeSet<_> = (allocated_devices(claim))
            .map(|device| (device.driver.clone(), device.pool.clone()))
            .collect();
        let slices = pools.iter().filter_map(|pool| self.slices.get(pool));
        slices.flatten().cloned().collect()
    }

    pub(crate) fn node_memory(&self, pod: &Pod) -> Option<NonZeroU64> {
        self.node_memory.get(node_name(pod)?).copied()
    }
}

/// Objects by name. One without a namespace goes with any.
pub(crate) struct Namespaced<'a, K> {
    by_name: HashMap<&'a str, Vec<(&'a Object, K)>>,
    default_namespace: Option<&'a str>,
}

impl<'a, K> Namespaced<'a, K> {
    fn new(objects: Vec<(&'a Object, K)>, default_namespace: Option<&'a str>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (object, typed) in objects {
            let named = by_name.entry(object.name()).or_default();
            named.push((object, typed));
        }
        Self {
            by_name,
            default_namespace,
        }
    }

    /// Of two that are alike the later one counts, as it would once both were applied.
    pub(crate) fn get(&self, pod: &Pod, name: &str) -> Option<&(&'a Object, K)> {
        let wanted = pod.metadata.namespace.as_deref();
        let namespace = |object: &'a Object| object.namespace().or(self.default_namespace);
        let named = self.by_name.get(name)?;
        (named.iter().rfind(|(it, _)| namespace(it) == wanted))
            .or_else(|| (named.iter()).rfind(|(it, _)| wanted.and(namespace(it)).is_none()))
    }
}
