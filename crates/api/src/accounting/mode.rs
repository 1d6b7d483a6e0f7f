//! The cluster's accounting mode, and how the controller tells the agents about it.
//!
//! The webhook charges a pod before its node is chosen, so one mode must hold for all nodes. It is found in two steps.
//! Once every kubelet that runs an agent declares the feature, the controller asks the agents to declare their devices'
//! costs. Once a stored slice has them, the API server is known to keep them, and the mode is native.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::resource::v1::ResourceSlice;

/// The ConfigMap, in numaloom's namespace, whose data is a [`ModeRecord`].
pub const MODE_CONFIG_MAP: &str = "numaloom-accounting";

const KUBELET_FEATURE: &str = "DRANodeAllocatableResources";

/// Who counts a claim's CPUs and memory against the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Kubernetes, from the costs that our devices declare.
    Native,
    /// Our webhook, by raising the pod's requests and limits.
    Emulated,
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Native => "native",
            Self::Emulated => "emulated",
        })
    }
}

/// What the controller has decided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModeRecord {
    /// The webhook charges pods unless this is native.
    pub mode: Mode,
    /// Whether agents publish `nodeAllocatableResources`.
    pub declare_costs: bool,
    /// Why, for people.
    pub reason: String,
}

impl ModeRecord {
    /// As a ConfigMap's data.
    pub fn to_data(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            ("mode".to_owned(), self.mode.to_string()),
            ("declareCosts".to_owned(), self.declare_costs.to_string()),
            ("reason".to_owned(), self.reason.clone()),
        ])
    }

    /// `None` where the data is not a record.
    pub fn from_data(data: &BTreeMap<String, String>) -> Option<Self> {
        let named = data.get("mode")?;
        Some(Self {
            mode: [Mode::Native, Mode::Emulated]
                .into_iter()
                .find(|mode| mode.to_string() == *named)?,
            declare_costs: data.get("declareCosts")?.parse().ok()?,
            reason: data.get("reason").cloned().unwrap_or_default(),
        })
    }
}

/// Whether a node's kubelet says that it adds claims to a pod's cgroup.
pub fn kubelet_counts_claims(node: &Node) -> bool {
    (node.status.iter())
        .flat_map(|status| status.declared_features.iter().flatten())
        .any(|feature| feature == KUBELET_FEATURE)
}

/// Whether any device of a slice has `nodeAllocatableResources`.
pub fn declares_costs(slice: &ResourceSlice) -> bool {
    (slice.spec.devices.iter().flatten()).any(|device| device.node_allocatable_resources.is_some())
}
