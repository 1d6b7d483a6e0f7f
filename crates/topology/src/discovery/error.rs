//! Why a machine could not be read.

use std::io;
use std::path::PathBuf;

/// A sysfs or procfs tree that cannot be read. Each variant names the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DiscoveryError {
    /// A file or folder is missing or unreadable.
    #[error("cannot {operation} {path:?}")]
    Io {
        /// What was tried: `open`, `read` or `list`.
        operation: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A file or folder holds something that no kernel would put there.
    #[error("{path:?} is invalid: {problem}")]
    Invalid {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
}
