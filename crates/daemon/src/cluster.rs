//! Talking to the API server: the client, deadlines and watches.

use std::fmt::Debug;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use crate::{StartError, describe};

/// Two requests in a row must fit the 45 s that the kubelet gives a prepare.
const DEADLINE: Duration = Duration::from_secs(10);

/// Keeps a list of pods from being one large allocation.
const PAGE_SIZE: u32 = 50;

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server said no, or could not be reached.
    #[error(transparent)]
    Refused(kube::Error),
    /// The deadline passed.
    #[error("the API server did not answer within {DEADLINE:?}")]
    Silent,
}

impl ApiError {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }
}

/// Without a `kubeconfig`, `KUBECONFIG`, `~/.kube/config` and the pod's service account are tried. Without a
/// `namespace`, the client's is that of its credentials.
pub async fn connect(
    kubeconfig: Option<&Path>,
    namespace: Option<&str>,
) -> Result<Client, StartError> {
    let client = async {
        let mut config = match kubeconfig {
            Some(path) => {
                kube::Config::from_custom_kubeconfig(
                    Kubeconfig::read_from(path)?,
                    &KubeConfigOptions::default(),
                )
                .await?
            }
            None => kube::Config::infer().await?,
        };
        if let Some(namespace) = namespace {
            namespace.clone_into(&mut config.default_namespace);
        }
        Ok(Client::try_from(config)?)
    };
    client.await.map_err(StartError::Client)
}

/// Like [`connect`], but to `server`. Without a `kubeconfig`, only the pod's service account is tried, and then no
/// credentials at all.
pub async fn connect_to(server: &str, kubeconfig: Option<&Path>) -> Result<Client, StartError> {
    let client = async {
        let server = match server.contains("://") {
            true => server.to_owned(),
            false => format!("https://{server}"),
        };
        let url = (server.parse())
            .map_err(|error| format!("{server:?} is not a server's address: {error}"))?;
        let mut config = kube::Config::new(url);
        if let Some(path) = kubeconfig {
            let mut file = Kubeconfig::read_from(path)?;
            for named in &mut file.clusters {
                named.cluster.get_or_insert_default().server = Some(server.clone());
            }
            config =
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        } else if let Ok(mut in_cluster) = kube::Config::incluster() {
            in_cluster.cluster_url = config.cluster_url;
            config = in_cluster;
        }
        Ok(Client::try_from(config)?)
    };
    client.await.map_err(StartError::Client)
}

/// One request, with a deadline.
pub async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    tokio::time::timeout(DEADLINE, request)
        .await
        .map_err(|_| ApiError::Silent)?
        .map_err(ApiError::Refused)
}

/// Gives `handle` every change to the objects that `fields` selects, or why there is no watch. It never returns.
pub async fn watch<K>(api: Api<K>, fields: &str, mut handle: impl FnMut(Result<Event<K>, String>))
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = watcher::Config::default()
        .fields(fields)
        .page_size(PAGE_SIZE);
    let mut events = pin!(watcher::watcher(api, config).default_backoff());
    while let Some(event) = events.next().await {
        handle(event.map_err(|error| {
            let cause = describe(std::error::Error::source(&error).unwrap_or(&error));
            let problem = format!("cannot watch {}: {cause}", K::plural(&()));
            tracing::warn!("{problem}");
            problem
        }));
    }
}

/// Pauses between tries that double up to a limit.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    /// Starts at 100 ms.
    pub fn up_to(longest: Duration) -> Self {
        Self {
            next: Duration::from_millis(100),
            longest,
        }
    }

    /// Waits for the next try.
    pub async fn pause(&mut self) {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        tokio::time::sleep(pause).await;
    }
}
