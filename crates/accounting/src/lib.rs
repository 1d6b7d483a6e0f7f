//! What DRA claims add to a pod's requests, limits and cgroups.
//!
//! A device can stand for some of its node's CPUs or memory, or need some beside it. Kubernetes
//! 1.37 counts that against the node (KEP-5517). This crate does the same sums for any driver,
//! exactly and without I/O, and can make older clusters count them too.
//!
//! ```text
//! pod + claims + slices ──► claim_statuses ─────┐                  ┌─► Footprint::of
//! a pod's own status ─────► reported_statuses ──┼─► [ClaimStatus] ─┤
//! estimates ──────────────► Cost ───────────────┘                  └─► emulated::charge
//! ```
//!
//! ```
//! use numaloom_accounting::{Footprint, claim_statuses, emulated};
//! use serde_json::{from_value, json};
//!
//! let slice = from_value(json!({"spec": {
//!     "driver": "cpu.example.com",
//!     "pool": {"name": "node-1", "generation": 1, "resourceSliceCount": 1},
//!     "devices": [{
//!         "name": "cache-0",
//!         "nodeAllocatableResources": {"cpu": {"mapping": {"deviceMultiplier": "8"}}},
//!     }],
//! }}))?;
//! let claim = from_value(json!({
//!     "metadata": {"name": "one-cache"},
//!     "spec": {},
//!     "status": {"allocation": {"devices": {"results": [
//!         {"request": "r", "driver": "cpu.example.com", "pool": "node-1", "device": "cache-0"},
//!     ]}}},
//! }))?;
//! let pod = from_value(json!({"spec": {
//!     "resourceClaims": [{"name": "cpus", "resourceClaimName": "one-cache"}],
//!     "containers": [{"name": "main", "resources": {
//!         "requests": {"cpu": "500m"}, "limits": {"cpu": "1"}, "claims": [{"name": "cpus"}],
//!     }}],
//! }}))?;
//!
//! let found = claim_statuses(&pod, &[claim], &[slice])?;
//! assert_eq!(found.unresolved, []);
//! let footprint = Footprint::of(&pod, &found.statuses)?;
//! assert_eq!(footprint.requests["cpu"].to_string(), "8500m");
//! assert_eq!(footprint.cgroup.cpu_quota, Some(900_000));
//!
//! // A cluster that knows nothing of statuses counts the same for the charged pod.
//! let charged = emulated::charge(&pod, &found.statuses)?;
//! assert_eq!(Footprint::of(&charged, &[])?.requests, footprint.requests);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Objects are not validated as an API server would. A bad or negative amount, or an overflow, is
//! an [`Error`] that names the object and the field; nothing is capped.
//!
//! The binary must choose `k8s-openapi`'s `v1_37` feature. Those types also read older clusters.

mod claims;
mod defaults;
pub mod emulated;
mod error;
mod footprint;
mod quantity;
mod resources;
mod spec;
mod status;

pub use claims::ClaimFootprint;
pub use defaults::with_defaults;
pub use error::{Error, ErrorKind};
pub use footprint::{Cgroup, ContainerFootprint, Footprint, QosClass, check_pod_level};
pub use quantity::{ParseQuantityError, Quantity};
pub use resources::Resources;
pub use spec::ContainerKind;
pub use status::{
    ClaimStatuses, Cost, Unresolved, claim_status, claim_statuses, reported_statuses,
};

/// What one claim takes from the node: Kubernetes' own type, under a shorter name.
pub type ClaimStatus = k8s_openapi::api::core::v1::NodeAllocatableResourceClaimStatus;
