//! A library for NRI plugins of containerd and CRI-O that manage containers' resources.
//!
//! ```text
//! runtime ◄─ unix socket ─► frames ◄─► ttrpc messages ◄─► serve ◄─► your Plugin
//! ```
//!
//! ```no_run
//! use numaloom_nri::{Container, ContainerAdjustment, ContainerUpdate, Event, Plugin, PodSandbox, Registration};
//!
//! struct FirstFourCpus;
//!
//! impl Plugin for FirstFourCpus {
//!     fn create_container(&self, _: &PodSandbox, _: &Container) -> Result<(ContainerAdjustment, Vec<ContainerUpdate>), String> {
//!         let mut adjustment = ContainerAdjustment::default();
//!         adjustment.set_cpus("0-3");
//!         Ok((adjustment, Vec::new()))
//!     }
//! }
//!
//! # async fn run() {
//! let registration = Registration::new("first-four", 50, [Event::CreateContainer]);
//! let ended = numaloom_nri::serve("/var/run/nri/nri.sock".as_ref(), &registration, &FirstFourCpus).await;
//! eprintln!("{ended}");
//! # }
//! ```
//!
//! # What runtimes do with a reply
//!
//! - One that takes over 2 s gets the plugin dropped, and the container goes on unadjusted. An
//!   error fails the operation instead. So answer from memory, and repair in
//!   [`Plugin::synchronize`].
//! - What an update leaves unset stays as it is, and an empty CPU list counts as unset. To undo
//!   pinning, name all CPUs.
//! - Each value of a container may be set once per request, by all plugins together. A second
//!   update of it fails the request, even from the same plugin and with the same value. With
//!   [`ignore_failure`](ContainerUpdate::ignore_failure) that second update is dropped whole.
//! - An update of the container that is being created fails its creation. Use the adjustment.
//! - A memory limit in an adjustment becomes the limit of memory plus swap as well.
//! - containerd 1.7 applies hugepage limits only at creation.
//! - The pod's own cgroup is never changed, and its limits still cap the container.
//! - The runtime queues 256 frames, so a reply over 1 MiB can get the plugin dropped.
//!
//! See also [`Plugin::update_container`].

mod api;
mod error;
mod event;
mod plugin;
mod serve;
pub mod testing;
mod transport;
mod ttrpc;

pub use api::adjust::{
    ContainerAdjustment, ContainerUpdate, KeyValue, LinuxContainerAdjustment, LinuxContainerUpdate,
};
pub use api::objects::{
    CdiDevice, Container, ContainerState, LinuxContainer, LinuxPodSandbox, PodSandbox, RuntimeInfo,
};
pub use api::resources::{HugepageLimit, LinuxCpu, LinuxMemory, LinuxResources};
pub use error::Error;
pub use event::Event;
pub use plugin::{Plugin, Registration};
pub use serve::serve;
