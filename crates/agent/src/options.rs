//! Where the agent finds things. What it does with them is in `config`.

use std::path::{Path, PathBuf};

use crate::error::Failure;

/// Where the agent finds things.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The name of its Node.
    pub node_name: String,
    /// Where the host's file system is: `sys/`, `proc/` and the kubelet's config files.
    pub root: PathBuf,
    /// A built-in machine to publish in place of the one under `root`.
    pub machine: Option<String>,
    /// Without one, `KUBECONFIG`, `~/.kube/config` and the pod's service account are tried.
    pub kubeconfig: Option<PathBuf>,
    /// The namespace that it belongs to. Without one, that of its credentials.
    pub namespace: Option<String>,
    /// Its pod's UID, which keeps its sockets apart from those of the pod before it.
    pub pod_uid: Option<String>,
    /// The kubelet's folder, under the name that the kubelet knows it by.
    pub kubelet_dir: PathBuf,
    /// Where it writes CDI specs, and reads those that vendors' tools make at boot.
    pub cdi_dir: PathBuf,
    /// Where, under `root`, vendors' lasting CDI specs are.
    pub static_cdi_dir: PathBuf,
    /// The host's folder that NVIDIA's driver is installed in. Without one, the usual ones are tried.
    pub nvidia_driver_root: Option<PathBuf>,
    /// Whether an NVIDIA GPU is kept back until its containers can be given the driver's libraries.
    pub require_nvidia_libraries: bool,
    /// Where it records prepared claims.
    pub state_dir: PathBuf,
    /// The container runtime's NRI socket.
    pub nri_socket: PathBuf,
    /// `HOST:PORT` or `:PORT` for health and metrics.
    pub listen: Option<String>,
    /// Its settings file.
    pub config: Option<PathBuf>,
    /// Whether it pins containers. Off for a simulated node.
    pub enforce: bool,
}

impl Options {
    /// The usual paths of a node, enforcing.
    pub fn new(node_name: impl Into<String>) -> Self {
        Self {
            node_name: node_name.into(),
            root: "/".into(),
            machine: None,
            kubeconfig: None,
            namespace: None,
            pod_uid: None,
            kubelet_dir: "/var/lib/kubelet".into(),
            cdi_dir: "/var/run/cdi".into(),
            static_cdi_dir: "/etc/cdi".into(),
            nvidia_driver_root: None,
            require_nvidia_libraries: false,
            state_dir: "/var/lib/numaloom".into(),
            nri_socket: "/var/run/nri/nri.sock".into(),
            listen: None,
            config: None,
            enforce: true,
        }
    }

    pub(crate) fn checked(mut self) -> Result<Self, Failure> {
        // The name goes into field selectors and URLs as it is.
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        let name = &self.node_name;
        if name.len() > 253
            || !name.chars().all(allowed)
            || !name.starts_with(char::is_alphanumeric)
        {
            return Err(Failure::NodeName(self.node_name));
        }
        if self.enforce && self.machine.is_some() {
            return Err(Failure::SimulatedAndEnforcing);
        }
        if self.enforce && !self.cgroup_root().join("cgroup.controllers").exists() {
            return Err(Failure::NoCgroupV2(self.cgroup_root()));
        }
        // A runtime is told the paths under it.
        if let Some(root) = self
            .nvidia_driver_root
            .take_if(|it| !it.is_absolute() || it.to_str().is_none())
        {
            return Err(Failure::DriverRoot(root));
        }
        self.kubelet_dir = std::path::absolute(&self.kubelet_dir)
            .map_err(|error| Failure::Path(self.kubelet_dir, error))?;
        Ok(self)
    }

    /// A path of the host's, as we see it.
    pub(crate) fn on_host(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub(crate) fn cgroup_root(&self) -> PathBuf {
        self.root.join("sys/fs/cgroup")
    }
}
