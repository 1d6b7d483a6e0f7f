//! A DRA driver's two sockets, from binding to draining.

mod client;
mod dra;
mod health;
mod registration;
mod socket;
mod wire;

use std::io;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::transport::Server;

pub use client::{ClientError, HealthVersion, KubeletClient};
pub use dra::{ClaimRef, DraDriver, PreparedDevice};
pub use health::{DeviceHealth, Health};
pub use registration::RegistrationStatus;
use socket::{Layout, Socket};
use wire::health_v1::dra_resource_health_server::DraResourceHealthServer as HealthV1;
use wire::health_v1alpha1::dra_resource_health_server::DraResourceHealthServer as HealthV1alpha1;

/// Shorter than a pod's default grace period of 30 s.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);
/// How long a peer has to take its last replies and hang up.
const HANG_UP_LIMIT: Duration = Duration::from_secs(1);

/// Why a plugin could not be bound or served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PluginError {
    /// The driver's or the instance's name cannot be part of a socket's name.
    #[error(
        "{0:?} cannot name a plugin socket; use letters, digits, '.', '_' and '-', and start with a letter or digit"
    )]
    BadName(String),
    /// The kubelet could not be told this path, or could not dial it.
    #[error(
        "the socket path {0:?} must be UTF-8 and at most 107 bytes long; use a shorter kubelet folder"
    )]
    BadPath(PathBuf),
    /// A folder or socket could not be set up.
    #[error("cannot {operation} {path:?}: {error}")]
    Io {
        /// What was tried.
        operation: &'static str,
        /// On what.
        path: PathBuf,
        /// The system's answer.
        error: io::Error,
    },
    /// The gRPC server failed.
    #[error("cannot serve the kubelet")]
    Serve(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The driver did not finish its claims after the shutdown signal.
    #[error("claims were still being worked on {DRAIN_LIMIT:?} after shutdown began")]
    DrainTimedOut,
}

/// A DRA plugin whose sockets are bound. Dropping it removes them.
#[derive(Debug)]
pub struct DraPlugin {
    driver_name: String,
    // Dropped first, so that the kubelet never finds a plugin whose endpoint is gone.
    registration_socket: Socket,
    dra_socket: Socket,
    status: watch::Sender<RegistrationStatus>,
    health: watch::Sender<Vec<DeviceHealth>>,
}

impl DraPlugin {
    /// Makes the folders and sockets under `kubelet_dir`, and removes the dead sockets of this
    /// driver's earlier instances.
    ///
    /// The kubelet is told the DRA socket's path, so it must see `kubelet_dir` under the same name.
    /// `instance`, usually the pod's UID, lets two instances overlap during a rolling update.
    ///
    /// The kubelet dials at once and soon gives up for a while, so call [`serve`](Self::serve) next.
    pub fn bind(
        kubelet_dir: &Path,
        driver_name: &str,
        instance: Option<&str>,
    ) -> Result<Self, PluginError> {
        let layout = Layout::new(kubelet_dir, driver_name)?;
        let (registration_path, dra_path) = layout.sockets_of(instance)?;
        layout.make_folders()?;
        layout.remove_dead_sockets()?;
        let dra_socket = Socket::bind(dra_path)?;
        Ok(Self {
            driver_name: driver_name.to_owned(),
            registration_socket: Socket::bind(registration_path)?,
            dra_socket,
            status: watch::Sender::new(RegistrationStatus::Waiting),
            health: watch::Sender::default(),
        })
    }

    /// What the kubelet last said. It fires on every registration, even when the value stays the
    /// same, and so tells of each restart of the kubelet.
    pub fn registration_status(&self) -> watch::Receiver<RegistrationStatus> {
        self.status.subscribe()
    }

    /// Takes the health of all of the driver's devices. The kubelet is told at each change, and every 10 s.
    pub fn device_health(&self) -> watch::Sender<Vec<DeviceHealth>> {
        self.health.clone()
    }

    /// Serves the kubelet until `shutdown` completes. It then removes the sockets, and waits up to
    /// 20 s for the claims that the driver is working on.
    pub async fn serve<D: DraDriver>(
        self,
        driver: Arc<D>,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), PluginError> {
        // Nothing is sent on these two: the servers stop when `running` is dropped, and each
        // claim in progress holds a receiver of `work`.
        let (running, stopped) = watch::channel(());
        let work = watch::Sender::new(());
        let until_stopped = |mut stopped: watch::Receiver<()>| async move {
            let _ = stopped.changed().await;
        };
        let registration = Server::builder().serve_with_incoming_shutdown(
            registration::service(
                &self.driver_name,
                self.dra_socket.path(),
                self.status.clone(),
            ),
            self.registration_socket.incoming()?,
            until_stopped(stopped.clone()),
        );
        let health = health::Service {
            devices: self.health.subscribe(),
            stopped: stopped.clone(),
        };
        let dra = Server::builder()
            .add_service(dra::service(driver, work.clone()))
            .add_service(HealthV1::new(health.clone()))
            .add_service(HealthV1alpha1::new(health))
            .serve_with_incoming_shutdown(self.dra_socket.incoming()?, until_stopped(stopped));
        let mut servers = pin!(async {
            tokio::try_join!(registration, dra)
                .map(drop)
                .map_err(|error| PluginError::Serve(error.into()))
        });
        tokio::select! {
            ended = &mut servers => return ended,
            () = shutdown => {}
        }

        drop(self);
        drop(running);
        let drain = async {
            let ended = tokio::select! {
                ended = servers => ended,
                () = async { work.closed().await; sleep(HANG_UP_LIMIT).await } => Ok(()),
            };
            work.closed().await;
            ended
        };
        timeout(DRAIN_LIMIT, drain)
            .await
            .map_err(|_| PluginError::DrainTimedOut)?
    }
}
