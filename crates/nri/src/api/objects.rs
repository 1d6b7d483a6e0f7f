//! What the runtime says of itself, its pods and its containers.

use prost::{Enumeration, Message};

use super::resources::{LinuxResources, resource_accessors};

/// The runtime's introduction of itself.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct RuntimeInfo {
    /// The plugin's config file, for a plugin that the runtime launched.
    #[prost(string, tag = "1")]
    pub config: String,
    /// Such as `containerd` or `cri-o`.
    #[prost(string, tag = "2")]
    pub name: String,
    /// The runtime's version.
    #[prost(string, tag = "3")]
    pub version: String,
    /// How long it waits for a reply, in milliseconds. Older runtimes leave it 0.
    #[prost(int64, tag = "5")]
    pub request_timeout_ms: i64,
    /// The version of its NRI library. Older runtimes leave it empty.
    #[prost(string, tag = "6")]
    pub nri_version: String,
}

/// One sandbox of a pod. A pod gets a new one, with the same UID, when the old one dies.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct PodSandbox {
    /// The runtime's id for the sandbox.
    #[prost(string, tag = "1")]
    pub id: String,
    /// The pod's name.
    #[prost(string, tag = "2")]
    pub name: String,
    /// The pod's UID, from the kubelet.
    #[prost(string, tag = "3")]
    pub uid: String,
    /// The pod's namespace.
    #[prost(string, tag = "4")]
    pub namespace: String,
    /// The handler of the pod's RuntimeClass.
    #[prost(string, tag = "7")]
    pub runtime_handler: String,
    /// Its cgroup and resources.
    #[prost(message, optional, tag = "8")]
    pub linux: Option<LinuxPodSandbox>,
}

impl PodSandbox {
    /// A sandbox with only its names set.
    pub fn new(
        id: impl Into<String>,
        namespace: impl Into<String>,
        name: impl Into<String>,
        uid: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            namespace: namespace.into(),
            name: name.into(),
            uid: uid.into(),
            ..Self::default()
        }
    }

    /// The pod's cgroup, or an empty string.
    pub fn cgroup_parent(&self) -> &str {
        self.linux.as_ref().map_or("", |linux| &linux.cgroup_parent)
    }
}

/// The Linux part of a [`PodSandbox`].
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct LinuxPodSandbox {
    /// The RuntimeClass's overhead.
    #[prost(message, optional, tag = "1")]
    pub pod_overhead: Option<LinuxResources>,
    /// The sum over the pod's containers.
    #[prost(message, optional, tag = "2")]
    pub pod_resources: Option<LinuxResources>,
    /// The pod's cgroup.
    #[prost(string, tag = "3")]
    pub cgroup_parent: String,
    /// The cgroup of the sandbox's own process.
    #[prost(string, tag = "4")]
    pub cgroups_path: String,
}

/// One run of a pod's container. A restart makes a new one, with the same name.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct Container {
    /// The runtime's id for it.
    #[prost(string, tag = "1")]
    pub id: String,
    /// Its [`PodSandbox::id`].
    #[prost(string, tag = "2")]
    pub pod_sandbox_id: String,
    /// Its name in the pod.
    #[prost(string, tag = "3")]
    pub name: String,
    /// Read it with [`state()`](Self::state).
    #[prost(enumeration = "ContainerState", tag = "4")]
    pub state: i32,
    /// Its cgroup and resources.
    #[prost(message, optional, tag = "11")]
    pub linux: Option<LinuxContainer>,
    /// Its first process, or 0 if it has none.
    #[prost(uint32, tag = "12")]
    pub pid: u32,
    /// Its CDI devices. containerd tells of them from 2.3.
    #[prost(message, repeated, tag = "20")]
    pub cdi_devices: Vec<CdiDevice>,
}

impl Container {
    /// A container with only its names set.
    pub fn new(
        id: impl Into<String>,
        pod_sandbox_id: impl Into<String>,
        name: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            pod_sandbox_id: pod_sandbox_id.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    /// Its cgroup: a path, `slice:prefix:name` under the systemd driver, or an empty string.
    pub fn cgroups_path(&self) -> &str {
        self.linux.as_ref().map_or("", |linux| &linux.cgroups_path)
    }
}

resource_accessors!(Container);

/// Where a container is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
#[repr(i32)]
#[non_exhaustive]
pub enum ContainerState {
    /// Not yet created, or not known.
    Unknown = 0,
    /// Created and not started.
    Created = 1,
    /// Frozen.
    Paused = 2,
    /// Running.
    Running = 3,
    /// Ended.
    Stopped = 4,
}

/// The Linux part of a [`Container`].
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct LinuxContainer {
    /// Its resources, as in its OCI spec.
    #[prost(message, optional, tag = "3")]
    pub resources: Option<LinuxResources>,
    /// See [`Container::cgroups_path`].
    #[prost(string, tag = "5")]
    pub cgroups_path: String,
}

/// A device from a CDI spec.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct CdiDevice {
    /// Such as `vendor.example/gpu=0`.
    #[prost(string, tag = "1")]
    pub name: String,
}
