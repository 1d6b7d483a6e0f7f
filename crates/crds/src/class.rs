//! `GPUClassParameters`.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::{Deserialize, Serialize};

use crate::ReconcileStatus;
use crate::kind::kind;

kind! {
    /// A `GPUClassParameters`: which of numaloom's GPUs make up the DeviceClass of the same name.
    GpuClassParameters(#[serde(default)] GpuClassParametersSpec, ReconcileStatus):
        "GPUClassParameters", "gpuclassparameters", ClusterResourceScope
}

/// A GPU is in the class if it meets all that is set.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GpuClassParametersSpec {
    /// `nvidia`, `amd`, `intel`, or another vendor's PCI id in four hex digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vendor: Option<String>,
    /// The whole product name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub product: Option<String>,
    /// The least memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_memory: Option<Quantity>,
    /// `false` leaves out the GPUs that their nodes offer for sharing. The default is `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_sharing: Option<bool>,
}
