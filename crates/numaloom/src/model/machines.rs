//! Nodes that are in no cluster: what an agent with default settings would publish for a machine.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, NodeStatus};
use k8s_openapi::api::resource::v1::ResourceSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use numaloom_accounting::Quantity;
use numaloom_api::SliceOptions;
use numaloom_placement::{Offer, Policy};
use numaloom_topology::Machine;

/// The kubelet's default.
const MAX_PODS: u64 = 110;
const STORAGE: &str = "ephemeral-storage";
const UNLIMITED_BYTES: u64 = 1 << 60;
const UNLIMITED_CPUS: u64 = 1_000_000;

/// Some nodes that are alike.
pub(crate) struct Machines {
    /// Their names are this and a number.
    pub(super) name: String,
    pub(super) count: usize,
    offer: Offer,
    cpus: usize,
    is_simulated: bool,
}

impl Machines {
    pub(crate) fn new(machine: &Machine, count: usize) -> Self {
        Self {
            name: (machine.simulated.clone()).unwrap_or_else(|| "root".to_owned()),
            count,
            offer: Offer::new(machine, &Policy::default()),
            cpus: machine.cpus.len(),
            is_simulated: machine.simulated.is_some(),
        }
    }

    /// As a kubelet that reserves nothing would register it.
    pub(super) fn node(&self, name: &str) -> Node {
        let mut bytes = BTreeMap::from([(STORAGE.to_owned(), UNLIMITED_BYTES)]);
        for zone in &self.offer.zones {
            *bytes.entry("memory".to_owned()).or_default() += zone.memory.0;
            for (size, pool) in &zone.hugepages {
                let resource = format!("hugepages-{}", Quantity::from_bytes(size.0));
                *bytes.entry(resource).or_default() += pool.0;
            }
        }
        node(name, self.cpus as u64, bytes)
    }

    pub(super) fn slices(&self, node: &str) -> Vec<ResourceSlice> {
        let mut options = SliceOptions::default();
        options.node_name = node.to_owned();
        options.simulated = self.is_simulated;
        numaloom_api::resource_slices(&self.offer, &options)
    }
}

/// A node of which only the name is known. Its devices are all that can run out, and its room for pods.
pub(super) fn implied_node(name: &str) -> Node {
    let resources = ["memory", "hugepages-2Mi", "hugepages-1Gi", STORAGE];
    node(
        name,
        UNLIMITED_CPUS,
        resources.map(|it| (it.to_owned(), UNLIMITED_BYTES)).into(),
    )
}

fn node(name: &str, cpus: u64, bytes: BTreeMap<String, u64>) -> Node {
    let labels = [
        ("kubernetes.io/hostname", name),
        ("kubernetes.io/os", "linux"),
    ];
    let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned()));
    let counts = [("cpu", cpus), ("pods", MAX_PODS)];
    let counts = counts.map(|(name, count)| (name.to_owned(), Quantity::from_units(count)));
    let amounts = (bytes.into_iter()).map(|(name, bytes)| (name, Quantity::from_bytes(bytes)));
    let allocatable = amounts.chain(counts).map(|(name, it)| (name, it.into()));
    Node {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(labels.into()),
            ..ObjectMeta::default()
        },
        spec: None,
        status: Some(NodeStatus {
            allocatable: Some(allocatable.collect()),
            ..NodeStatus::default()
        }),
    }
}
