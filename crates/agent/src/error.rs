//! Why the agent could not start.

use std::io;
use std::path::PathBuf;

use numaloom_daemon::StartError;
use numaloom_daemon::settings::SettingsError;
use numaloom_kubelet::PluginError;
use numaloom_topology::{DiscoveryError, UnknownMachine};

use crate::store::StoreError;

/// Why the agent could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Failure);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(
        "{0:?} is not a node's name, which has up to 253 lower-case letters, digits, '-' and '.'"
    )]
    NodeName(String),
    #[error("a built-in machine's CPUs cannot be pinned; add --no-enforce")]
    SimulatedAndEnforcing,
    #[error(
        "{0:?} cannot be NVIDIA's driver root, which is an absolute path of the host's, in UTF-8"
    )]
    DriverRoot(PathBuf),
    #[error("cannot use the path {0:?}")]
    Path(PathBuf, #[source] io::Error),
    #[error(
        "{0:?} is not a cgroup v2 hierarchy, which numaloom needs; for a simulated node add --no-enforce"
    )]
    NoCgroupV2(PathBuf),
    #[error(transparent)]
    Config(SettingsError),
    #[error(transparent)]
    UnknownMachine(UnknownMachine),
    #[error("cannot read the machine")]
    Discovery(#[source] DiscoveryError),
    #[error(transparent)]
    Start(StartError),
    #[error(transparent)]
    Store(StoreError),
    #[error(transparent)]
    Plugin(PluginError),
}
