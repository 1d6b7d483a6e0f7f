//! Why the controller could not start.

use numaloom_daemon::StartError;
use numaloom_daemon::settings::SettingsError;

/// Why the controller could not start.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Failure);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Settings(SettingsError),
    #[error(transparent)]
    Start(StartError),
    #[error("the webhook's URL {0:?} is not of the form https://HOST:PORT")]
    Url(String),
    #[error("{0:?} is not the name of a {1}, which has lower-case letters, digits, '-' and '.'")]
    Name(String, &'static str),
    #[error("cannot set up TLS")]
    Tls(#[source] rustls::Error),
}
