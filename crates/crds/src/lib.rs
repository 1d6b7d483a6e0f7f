//! The types and CustomResourceDefinitions of `gpu.numaloom.dev/v1alpha1`.
//!
//! | Kind | Scope | Written by | Becomes |
//! |---|---|---|---|
//! | [`GpuClassParameters`] | cluster | administrators | a DeviceClass |
//! | [`GpuRequirements`] | namespace | users | a ResourceClaimTemplate |
//! | [`NodeGpuSlices`] | namespace | each node's agent | |
//!
//! They have k8s-openapi's traits, so they go wherever Kubernetes' own kinds do. A field that is not set is not
//! written, so a server-side apply owns only what it names.

mod class;
mod definitions;
mod kind;
mod node;
mod requirements;

pub use class::{GpuClassParameters, GpuClassParametersSpec};
pub use definitions::definitions;
pub use kind::ReconcileStatus;
pub use node::{
    GpuClaim, GpuHealth, GpuStatus, NodeGpuSlices, NodeGpuSlicesSpec, NodeGpuSlicesStatus,
};
pub use requirements::{Alignment, GpuRequirements, GpuRequirementsSpec, NicAlignment, Nics};

/// The API group.
pub const GROUP: &str = "gpu.numaloom.dev";

/// The DeviceClass of a requirement that names none: all of numaloom's whole GPUs.
pub const DEFAULT_CLASS: &str = "gpu.numaloom.dev";

/// The types of conditions.
pub mod condition {
    /// The template or DeviceClass exists, and is that of the present spec.
    pub const READY: &str = "Ready";
    /// Some node could serve it, if nothing else ran there.
    pub const SATISFIABLE: &str = "Satisfiable";
    /// All of a node's GPUs are healthy.
    pub const HEALTHY: &str = "Healthy";
}
