//! Why a connection ended, or a call failed.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

/// Why a connection ended, or a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The [`Registration`](crate::Registration) is one that no runtime should be given.
    #[error("invalid NRI registration: {0}")]
    InvalidRegistration(&'static str),
    /// The socket could not be reached. NRI may be off in the runtime's config.
    #[error("cannot {operation} the NRI socket {path:?}: {error}")]
    Socket {
        /// What was tried.
        operation: &'static str,
        /// On what.
        path: PathBuf,
        /// The system's answer.
        error: io::Error,
    },
    /// The runtime took the connection, and did not configure the plugin within 30 s.
    #[error("the runtime did not answer the NRI plugin's registration in time")]
    RegistrationTimedOut,
    /// A call was answered with an error: the runtime's to a registration, or a plugin's own.
    #[error("the NRI call {method} failed: {}", message.escape_debug())]
    Failed {
        /// The call.
        method: String,
        /// The answer's message, as it was sent.
        message: String,
    },
    /// The other side sent something that is not NRI, or that is over a limit.
    #[error("NRI protocol error: {0}")]
    Protocol(String),
    /// The other side hung up. A runtime does so when it stops, or when a reply came too late.
    #[error("the NRI connection was closed by the other side")]
    Closed,
    /// The runtime asked the plugin to shut down.
    #[error("the runtime shut the NRI plugin down")]
    Shutdown,
    /// Reading or writing failed in some other way.
    #[error("the NRI connection failed: {0}")]
    Io(io::Error),
}

impl Error {
    pub(crate) fn from_io(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => {
                Self::Closed
            }
            _ => Self::Io(error),
        }
    }
}
