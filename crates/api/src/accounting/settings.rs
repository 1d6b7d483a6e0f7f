//! The `accounting` section that the agent's and the controller's settings files share.

use std::num::NonZeroU16;

use numaloom_accounting::Quantity;
use serde::Deserialize;

/// How claims are counted. The agents and the controller of a cluster must be given the same.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct AccountingSettings {
    /// Forces a mode, or leaves it to be detected.
    pub mode: ModeSetting,
    /// The most CPUs that any node hands out as one unit. The emulated mode charges before a node is chosen, so it
    /// rounds by this.
    pub largest_cpu_step: NonZeroU16,
    /// What GPUs cost the host. A GPU takes the first entry that matches it.
    pub gpu_overhead: Vec<GpuOverhead>,
}

impl Default for AccountingSettings {
    fn default() -> Self {
        Self {
            mode: ModeSetting::Auto,
            largest_cpu_step: NonZeroU16::MIN,
            gpu_overhead: Vec::new(),
        }
    }
}

/// The operator's choice of mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModeSetting {
    /// Native where the cluster supports it.
    #[default]
    Auto,
    /// Always native.
    Native,
    /// Always emulated.
    Emulated,
}

/// The host's CPU and memory that one GPU's driver uses on a pod's behalf.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct GpuOverhead {
    /// The GPU's whole product name. Without one, the entry matches every GPU.
    pub product: Option<String>,
    /// Charged once to each pod that has the GPU.
    pub per_pod: HostAmounts,
    /// Charged for each container that names the GPU's claim.
    pub per_container: HostAmounts,
}

/// Amounts of the host's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HostAmounts {
    /// CPU time.
    pub cpu: Option<Quantity>,
    /// Memory.
    pub memory: Option<Quantity>,
}
