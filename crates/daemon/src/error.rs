//! Why a daemon could not start, and errors as one line of text.

use std::error::Error as StdError;
use std::io;

/// What stops either daemon at its start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The kubeconfig or the service account cannot be used.
    #[error("cannot set up a client for the API server")]
    Client(#[source] Box<dyn StdError + Send + Sync>),
    /// The address is wrong, or taken.
    #[error("cannot listen on {0:?}")]
    Listen(String, #[source] io::Error),
}

/// An error and its causes, on one line that is safe to print.
pub fn describe(error: &(dyn StdError + 'static)) -> String {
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
