//! The `accounting` section that the agent's and the controller's settings files share.

use std::num::NonZeroU16;

use numaloom_accounting::{Cost, Quantity, Resources};
use serde::{Deserialize, Deserializer, de};

use crate::devices::shortened;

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

impl AccountingSettings {
    /// What one GPU of this product costs its host.
    pub fn gpu_cost(&self, product: Option<&str>) -> Cost {
        GpuOverhead::first_for(&self.gpu_overhead, product)
            .map_or_else(Cost::default, GpuOverhead::cost)
    }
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

impl GpuOverhead {
    /// Names are compared as far as a slice holds them.
    pub(super) fn first_for<'a>(entries: &'a [Self], product: Option<&str>) -> Option<&'a Self> {
        entries.iter().find(|entry| {
            (entry.product.as_deref())
                .is_none_or(|name| Some(shortened(name)) == product.map(shortened))
        })
    }

    pub(super) fn cost(&self) -> Cost {
        let listed = |amounts: HostAmounts| -> Resources {
            [("cpu", amounts.cpu), ("memory", amounts.memory)]
                .into_iter()
                .filter_map(|(name, amount)| Some((name.to_owned(), amount?)))
                .collect()
        };
        let mut cost = Cost::default();
        (cost.per_pod, cost.per_container) = (listed(self.per_pod), listed(self.per_container));
        cost
    }
}

/// Amounts of the host's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HostAmounts {
    /// CPU time.
    #[serde(deserialize_with = "amount")]
    pub cpu: Option<Quantity>,
    /// Memory.
    #[serde(deserialize_with = "amount")]
    pub memory: Option<Quantity>,
}

fn amount<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Quantity>, D::Error> {
    match Option::<Quantity>::deserialize(input)? {
        Some(amount) if amount < Quantity::ZERO => {
            Err(de::Error::custom(format!("{amount} is negative")))
        }
        amount => Ok(amount),
    }
}
