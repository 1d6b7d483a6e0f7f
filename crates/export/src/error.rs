//! Why there is no new topology, and what an operator should know.

use std::path::PathBuf;

use numaloom_kubelet::SettingsError;
use numaloom_topology::DiscoveryError;

use crate::KindError;

/// Why an [`Exporter`](crate::Exporter) could not be made or refreshed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No Node can have this name.
    #[error("{0:?} is not a Node's name, which has only lower-case letters, digits, - and .")]
    NodeName(String),
    /// sysfs could not be read.
    #[error("cannot read the machine")]
    Machine(#[from] DiscoveryError),
    /// One of the kubelet's files could not be read.
    #[error(transparent)]
    Kubelet(#[from] SettingsError),
    /// Nothing tells which CPUs the kubelet has handed out.
    #[error(
        "the kubelet's CPU policy is static, but there is no {0:?} and no answer from its pod-resources API"
    )]
    NoCpuState(PathBuf),
    /// The settings lost their static policy while the kubelet still runs with it, as when a file is cut short.
    #[error("{settings} no longer sets the static CPU policy, but {checkpoint:?} still has it")]
    PolicyLost {
        /// Where the settings were read.
        settings: String,
        /// The CPU manager's state file.
        checkpoint: PathBuf,
    },
    /// A file is still open for writing.
    #[error("{0:?} is being written")]
    BeingWritten(PathBuf),
    /// The named resource kind failed.
    #[error("cannot refresh the resource kind {0:?}")]
    Kind(String, #[source] KindError),
}

/// A lasting condition that an operator should know of.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// One word, as for an Event.
    pub reason: &'static str,
    /// One line, safe to print.
    pub message: String,
    /// Whether it keeps an object from being up to date.
    pub blocking: bool,
}

impl Problem {
    pub(crate) fn blocking(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            blocking: true,
        }
    }

    pub(crate) fn remark(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            blocking: false,
        }
    }
}
