//! The few things that we read from the Node object.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use numaloom_accounting::Quantity;
use numaloom_topology::Bytes;

use super::rivals::Rival;

/// It leaves out heartbeats and images, so it changes only when something that we use does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct NodeFacts {
    pub(super) uid: Option<String>,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) millicpus: Option<Amounts<u64>>,
    pub(super) memory: Option<Amounts<Bytes>>,
    /// The capacity of all hugepage pools together.
    pub(super) hugepages: Bytes,
    pub(super) kubelet_counts_claims: bool,
    /// From its capacity. Allocatable drops to 0 whenever a plugin restarts.
    pub(super) gpu_plugins: Vec<Rival>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Amounts<T> {
    pub(super) capacity: T,
    pub(super) allocatable: T,
}

impl From<Node> for NodeFacts {
    fn from(node: Node) -> Self {
        let kubelet_counts_claims = numaloom_api::kubelet_counts_claims(&node);
        let status = node.status.unwrap_or_default();
        let (capacity, allocatable) = (
            status.capacity.unwrap_or_default(),
            status.allocatable.unwrap_or_default(),
        );
        let millis = |text: &Text| Quantity::try_from(text).ok()?.to_millis();
        let bytes = |text: &Text| Quantity::try_from(text).ok()?.to_units().map(Bytes);
        let both = |name: &str| capacity.get(name).zip(allocatable.get(name));
        let pools = capacity
            .iter()
            .filter(|(name, _)| name.starts_with("hugepages-"));
        Self {
            kubelet_counts_claims,
            gpu_plugins: (capacity.iter())
                .filter(|(_, amount)| millis(amount) != Some(0))
                .filter_map(|(name, _)| Rival::of_plugin(name))
                .collect(),
            uid: node.metadata.uid,
            labels: node.metadata.labels.unwrap_or_default(),
            millicpus: both("cpu").and_then(|(all, free)| {
                Some(Amounts {
                    capacity: millis(all)?,
                    allocatable: millis(free)?,
                })
            }),
            memory: both("memory").and_then(|(all, free)| {
                Some(Amounts {
                    capacity: bytes(all)?,
                    allocatable: bytes(free)?,
                })
            }),
            hugepages: pools.filter_map(|(_, pool)| bytes(pool)).sum(),
        }
    }
}
