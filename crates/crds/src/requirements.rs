//! `GPURequirements`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::{DEFAULT_CLASS, ReconcileStatus};

kind! {
    /// A `GPURequirements`: GPUs and what goes with each. It becomes the ResourceClaimTemplate of the same name.
    GpuRequirements(GpuRequirementsSpec, ReconcileStatus):
        "GPURequirements", "gpurequirements", NamespaceResourceScope
}

/// What one pod needs, all on one node.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GpuRequirementsSpec {
    /// How many GPUs.
    pub count: u32,
    /// Their DeviceClass. The default is [`DEFAULT_CLASS`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_name: Option<String>,
    /// The least memory of each GPU. With `shared`, how much of each is taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
    /// Exclusive CPUs for each GPU.
    #[serde(rename = "cpusPerGPU", skip_serializing_if = "Option::is_none")]
    pub cpus_per_gpu: Option<Quantity>,
    /// The host's memory for each GPU.
    #[serde(rename = "hostMemoryPerGPU", skip_serializing_if = "Option::is_none")]
    pub host_memory_per_gpu: Option<Quantity>,
    /// Bytes of hugepages for each GPU, by page size such as `2Mi`.
    #[serde(
        default,
        rename = "hugepagesPerGPU",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub hugepages_per_gpu: BTreeMap<String, Quantity>,
    /// Whether all the GPUs must have a fast link, such as NVLink, between them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub linked: Option<bool>,
    /// Whether to take only `memory` of each GPU, and leave the rest to others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<bool>,
    /// Where the CPUs, memory and hugepages lie.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alignment: Option<Alignment>,
    /// A NIC for each GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nics: Option<Nics>,
}

impl GpuRequirementsSpec {
    /// `count` GPUs, and nothing else.
    pub fn new(count: u32) -> Self {
        Self {
            count,
            ..Self::default()
        }
    }

    /// `class_name`, or its default.
    pub fn class(&self) -> &str {
        self.class_name.as_deref().unwrap_or(DEFAULT_CLASS)
    }
}

/// Where a GPU's CPUs, memory and hugepages lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Alignment {
    /// On that GPU's NUMA node.
    #[default]
    Numa,
    /// On one NUMA node, which has all the GPUs too.
    SingleNuma,
    /// On that GPU's socket.
    Socket,
    /// On that GPU's NUMA node if there is room, and otherwise anywhere.
    Preferred,
    /// Anywhere.
    None,
}

/// A NIC for each GPU, from another driver.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Nics {
    /// Their DeviceClass.
    pub class_name: String,
    /// What each has in common with its GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alignment: Option<NicAlignment>,
}

impl Nics {
    /// NICs of this class, each on its GPU's PCIe root.
    pub fn new(class_name: &str) -> Self {
        Self {
            class_name: class_name.to_owned(),
            alignment: None,
        }
    }
}

/// What a NIC has in common with its GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NicAlignment {
    /// The PCIe root complex.
    #[default]
    PcieRoot,
    /// The NUMA node.
    Numa,
}
