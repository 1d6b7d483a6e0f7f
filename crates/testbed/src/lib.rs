//! A real Kubernetes control plane and a two-NUMA guest, for numaloom's tests and its demo.
//!
//! ```text
//! ControlPlane: etcd, kube-apiserver, kube-controller-manager, kube-scheduler   (loopback)
//!      ▲ 10.96.0.1:443                      │ logs, exec, webhooks
//!      │                                    ▼
//! Guest: QEMU with a kubelet, containerd, NRI and CDI
//! ```
//!
//! Everything is synchronous and may be shared between threads. What is missing from the machine is installed on
//! first use (see [`setup`]). No process outlives the one that started it, even if that one is killed, so a cluster may
//! live in a `static`. Logs stay under `target/testbed/` for a day.

mod cache;
mod command;
mod control_plane;
mod controller;
mod daemon;
mod exporter;
mod files;
mod guest;
mod image;
mod installed;
mod machines;
mod nvidia;
mod sandbox;
pub mod setup;
mod simulated;
mod tarball;
mod wait;
mod workspace;

pub use control_plane::ControlPlane;
pub use controller::LocalController;
pub use daemon::Daemon;
pub use exporter::LocalExporter;
pub use guest::{BUSYBOX_IMAGE, Guest};
pub use image::{check_image_name, write_image};
pub use installed::{Cgroup, Installed, NAMESPACE};
pub use machines::{SharedMachine, shared_machines};
pub use nvidia::NvidiaDriver;
pub use simulated::SimulatedAgent;
pub use wait::{wait_for, wait_for_interrupt};
pub use workspace::{
    Profile, VERSION, cargo, numaloom_binary, shared_data, target_dir, workspace_root,
};
