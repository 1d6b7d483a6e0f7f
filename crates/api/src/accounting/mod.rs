//! How a cluster counts our claims against its nodes, and what each of our devices costs there.

mod costs;
mod estimate;
mod mode;
mod settings;

pub use costs::declare_costs;
pub(crate) use estimate::selectors::{Probe, selects};
pub use estimate::{ClaimSource, Estimate, EstimateError, Missing, estimate};
pub use mode::{MODE_CONFIG_MAP, Mode, ModeRecord, declares_costs, kubelet_counts_claims};
pub use settings::{AccountingSettings, GpuOverhead, HostAmounts, ModeSetting};
