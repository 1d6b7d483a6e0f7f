//! numaloom's cluster-wide daemon: the admission webhook and the reconcilers.
//!
//! ```text
//! claims, templates, classes, slices ──► index ──► webhook ◄── certificate      every replica
//!                                          │
//!                                          ├─────► mode ──► ConfigMap           the Lease's holder
//!                                          ├─────► gpu ──► templates, classes
//!                                          └─────► pods ──► annotation, eviction
//! ```
//!
//! The parts are tasks on one thread. Their decisions are pure functions of the index.

mod cache;
mod certificate;
mod error;
#[cfg(test)]
mod fixture;
mod gpu;
mod index;
mod lease;
mod mode;
mod options;
mod pods;
mod status;
mod webhook;

use std::sync::Arc;

use kube::Client;
use numaloom_daemon::{Readiness, cluster, http};
use tokio::sync::watch;

use certificate::Serving;
pub use error::Error;
use error::Failure;
use index::Index;
use lease::Election;
use options::Settings;
pub use options::{Options, WebhookOptions};
use status::{Metrics, Need};

const FIELD_MANAGER: &str = "numaloom-controller";

/// What the controller's tasks share.
struct Controller {
    client: Client,
    identity: String,
    has_webhook: bool,
    index: Index,
    pods: pods::Queue,
    readiness: Readiness<Need>,
    metrics: Metrics,
}

/// Runs the controller until `shutdown` completes, the webhook's calls are answered and the Lease is released.
///
/// It fails only at its start. An API server that is away is waited for, and named by `/readyz`.
pub async fn run(options: Options, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    options.check()?;
    let settings = options.config.as_deref().map(Settings::load).transpose();
    let settings = settings.map_err(Failure::Settings)?.unwrap_or_default();
    let client = cluster::connect(options.kubeconfig.as_deref(), options.namespace.as_deref());
    let client = client.await.map_err(Failure::Start)?;
    let health = http::listen(options.listen.as_deref())
        .await
        .map_err(Failure::Start)?;
    let serving = Arc::new(Serving::default());
    let acceptor = webhook::server::acceptor(serving.clone()).map_err(Failure::Tls)?;
    let webhook = match &options.webhook {
        Some(webhook) => Some(http::bind(&webhook.listen).await.map_err(Failure::Start)?),
        None => None,
    };

    let certificate = webhook.as_ref().map(|_| Need::Certificate);
    let controller = Arc::new(Controller {
        client,
        identity: lease::identity(),
        has_webhook: webhook.is_some(),
        index: Index {
            settings: settings.accounting,
            ..Index::default()
        },
        pods: pods::Queue::default(),
        readiness: Readiness::new(certificate.into_iter().chain([Need::Cluster])),
        metrics: Metrics::new(),
    });
    let Controller {
        client,
        identity,
        index,
        readiness,
        ..
    } = &*controller;
    tracing::info!(
        identity,
        namespace = client.default_namespace(),
        version = env!("CARGO_PKG_VERSION"),
        webhook = options
            .webhook
            .as_ref()
            .map_or("off", |webhook| &webhook.listen),
        "starting"
    );

    let follow = index.follow(
        client,
        |problem| readiness.wait_for(Need::Cluster, problem),
        |claim| controller.pods.add_users_of(claim),
    );
    let keep_certificate = async {
        if let Some(options) = &options.webhook {
            certificate::run(&controller, options, &serving).await;
        }
    };
    let background =
        async { tokio::join!(follow, keep_certificate, http::serve(&controller, health)) };

    let (stop, stopped) = watch::channel(());
    let admit = async {
        if let Some(listener) = webhook {
            webhook::server::serve(&controller, listener, acceptor, stopped).await;
        }
    };
    let campaign = async {
        let mut election = Election::new(client, identity);
        tokio::select! {
            () = lead(&controller, &mut election) => {}
            () = shutdown => {}
        }
        stop.send_replace(());
        election.release().await;
    };
    tokio::select! {
        _ = async { tokio::join!(admit, campaign) } => Ok(()),
        _ = background => unreachable!("the watches never end"),
    }
}

/// Does the leader's work whenever this replica holds the Lease. It never returns.
async fn lead(controller: &Controller, election: &mut Election) {
    controller.index.until_complete().await;
    controller.readiness.have(Need::Cluster);
    loop {
        let since = election.win().await;
        tracing::info!("leading");
        controller.metrics.leader.set(1);
        tokio::select! {
            biased;
            () = election.keep(since) => {}
            _ = async { tokio::join!(mode::run(controller), pods::run(controller), gpu::run(controller)) } => {}
        }
        tracing::warn!("no longer leading: the Lease could not be renewed");
        controller.metrics.leader.set(0);
        controller.pods.close();
    }
}
