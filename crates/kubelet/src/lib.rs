//! The kubelet's plugin protocols and settings.
//!
//! ```text
//! kubelet ── registration, prepare, unprepare ──► DraPlugin ──► your DraDriver
//!    ├────── config file, drop-ins, flags ──────► KubeletSettings
//!    ├────── pod-resources API ─────────────────► PodResources
//!    └────── cpu_ and memory_manager_state ─────► CpuCheckpoint, checkpointed_policies
//! ```
//!
//! [`KubeletClient`] plays the kubelet's side of the protocols, for tests and benchmarks.

mod checkpoint;
mod plugin;
mod pod_resources;
mod settings;

pub use checkpoint::{CheckpointedPolicies, CpuCheckpoint, PodCpus, checkpointed_policies};
pub use plugin::{
    ClaimRef, ClientError, DeviceHealth, DraDriver, DraPlugin, Health, HealthVersion,
    KubeletClient, PluginError, PreparedDevice, RegistrationStatus,
};
pub use pod_resources::{
    ListedPod, ManagedResources, MemoryBlock, PluginDevice, PodResources, PodResourcesError,
};
pub use settings::{
    CpuManagerPolicy, KubeletSettings, MemoryManagerPolicy, NodeReservation, Reservation,
    SettingsError, Source, TopologyManagerPolicy, TopologyManagerScope, find_kubelet_args,
};
