//! numaloom's Kubernetes objects: the devices it publishes and the claims it reads.
//!
//! Everything here is a pure function between Kubernetes' types and those of `numaloom-placement`.

mod accounting;
mod allocation;
mod capacity;
mod claim_config;
mod devices;
mod gpu;
mod padding;
mod pod_claims;
mod slices;

pub use accounting::{
    AccountingSettings, ClaimSource, Estimate, EstimateError, GpuOverhead, HostAmounts,
    MODE_CONFIG_MAP, Missing, Mode, ModeRecord, ModeSetting, declare_costs, declares_costs,
    estimate, kubelet_counts_claims,
};
pub use allocation::{AllocationError, demands};
pub use gpu::{Class, Fit, Fleet, SliceFacts, SpecError, claim_template, device_class};
pub use padding::needs_padding;
pub use pod_claims::{ContainerRequests, claims_of, has_ended};
pub use slices::{SliceOptions, resource_slices};

/// The name of our DRA driver.
pub const DRIVER: &str = "numaloom.dev";
