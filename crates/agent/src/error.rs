//! Why the agent could not start, and errors as one line of text.

use std::error::Error as StdError;
use std::io;
use std::path::PathBuf;

use numaloom_kubelet::PluginError;
use numaloom_topology::{DiscoveryError, UnknownMachine};

use crate::config::ConfigError;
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
    #[error("cannot use the path {0:?}")]
    Path(PathBuf, #[source] io::Error),
    #[error(
        "{0:?} is not a cgroup v2 hierarchy, which numaloom needs; for a simulated node add --no-enforce"
    )]
    NoCgroupV2(PathBuf),
    #[error(transparent)]
    Config(ConfigError),
    #[error(transparent)]
    UnknownMachine(UnknownMachine),
    #[error("cannot read the machine")]
    Discovery(#[source] DiscoveryError),
    #[error("cannot set up a client for the API server")]
    Client(#[source] Box<dyn StdError + Send + Sync>),
    #[error("cannot listen on {0:?}")]
    Listen(String, #[source] io::Error),
    #[error(transparent)]
    Store(StoreError),
    #[error(transparent)]
    Plugin(PluginError),
}

/// An error and its causes, on one line that is safe to print.
pub(crate) fn describe(error: &(dyn StdError + 'static)) -> String {
    let mut line = String::new();
    for cause in std::iter::successors(Some(error), |error| (*error).source()) {
        let text = match cause.downcast_ref::<kube::Error>() {
            // Its own text is a dump of the whole status, and its source has the message.
            Some(kube::Error::Api(_)) => continue,
            _ => cause.to_string(),
        };
        if !line.contains(&text) {
            line += if line.is_empty() { "" } else { ": " };
            line += &text;
        }
    }
    line.replace(char::is_control, " ")
}
