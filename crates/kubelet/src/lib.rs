//! The kubelet's plugin protocols and settings.
//!
//! ```text
//! kubelet ── registration, prepare, unprepare ──► DraPlugin ──► your DraDriver
//!    ├────── config file, drop-ins, flags ──────► KubeletSettings
//!    └────── cpu_ and memory_manager_state ─────► checkpointed_policies
//! ```
//!
//! [`KubeletClient`] plays the kubelet's side of the protocols, for tests and benchmarks.

mod checkpoint;
mod plugin;
mod settings;

pub use checkpoint::{CheckpointedPolicies, checkpointed_policies};
pub use plugin::{
    ClaimRef, ClientError, DraDriver, DraPlugin, KubeletClient, PluginError, PreparedDevice,
    RegistrationStatus,
};
pub use settings::{
    CpuManagerPolicy, KubeletSettings, MemoryManagerPolicy, NodeReservation, Reservation,
    SettingsError, Source, TopologyManagerPolicy, TopologyManagerScope, find_kubelet_args,
};
