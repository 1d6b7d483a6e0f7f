//! `NodeGPUSlices`.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};

use crate::kind::kind;

kind! {
    /// A `NodeGPUSlices`: one node's GPUs, their health and their claims. It is a report, and decides nothing.
    NodeGpuSlices(NodeGpuSlicesSpec, NodeGpuSlicesStatus):
        "NodeGPUSlices", "nodegpuslices", NamespaceResourceScope
}

/// Which node the report is about.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeGpuSlicesSpec {
    /// The node's name. It cannot be changed.
    pub node_name: String,
}

impl NodeGpuSlicesSpec {
    /// For the node of this name.
    pub fn new(node_name: &str) -> Self {
        Self {
            node_name: node_name.to_owned(),
        }
    }
}

/// What the node's agent sees.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeGpuSlicesStatus {
    /// How many GPUs there are.
    pub total: u32,
    /// How many of them are published to the scheduler.
    pub offered: u32,
    /// How many of them have a claim.
    pub allocated: u32,
    /// The GPUs, in PCI order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<GpuStatus>,
    /// [`HEALTHY`](crate::condition::HEALTHY).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// One GPU. What is not known is left out.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct GpuStatus {
    /// Its PCI function.
    pub pci_address: String,
    /// The vendor's UUID for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    /// As a class's `vendor` names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vendor: Option<String>,
    /// As a class's `product` names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub product: Option<String>,
    /// Its own memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
    /// Its NUMA node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub numa_node: Option<u32>,
    /// GPUs with the same value have a fast link between them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link_group: Option<String>,
    /// The devices as which it is published: itself, or its MIG instances. Empty where it is withheld.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
    /// Whether it can be used.
    pub health: GpuHealth,
    /// Why it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_message: Option<String>,
    /// The claims that are allocated on it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<GpuClaim>,
}

/// Whether a GPU can be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub enum GpuHealth {
    /// It can.
    Healthy,
    /// It has failed, or is gone.
    Unhealthy,
    /// Nothing that could tell is answering.
    #[default]
    Unknown,
}

/// A ResourceClaim's use of a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct GpuClaim {
    /// The claim's namespace.
    pub namespace: String,
    /// The claim's name.
    pub name: String,
    /// The claim's UID.
    pub uid: String,
    /// Which of the GPU's devices it has.
    pub device: String,
    /// Whether the node has prepared it. Until then it is only allocated.
    pub prepared: bool,
    /// The node's pods that name it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
}
