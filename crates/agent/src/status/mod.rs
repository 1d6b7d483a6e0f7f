//! How the agent explains itself: readiness, notices and metrics.

mod health;
mod http;
mod metrics;
mod notices;
mod readiness;

use kube::Client;
use numaloom_kubelet::RegistrationStatus;
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::node::Node;
pub(crate) use health::report as report_health;
pub(crate) use metrics::Metrics;
pub(crate) use notices::{Notice, Notices};
pub(crate) use readiness::{Need, Readiness};

pub(crate) async fn run(
    node: &Arc<Node>,
    client: &Client,
    listener: Option<TcpListener>,
    mut registration: watch::Receiver<RegistrationStatus>,
) {
    let follow_registration = async {
        while registration.changed().await.is_ok() {
            match &*registration.borrow_and_update() {
                RegistrationStatus::Failed(why) => node
                    .readiness
                    .wait_for(Need::Registration, format!("the kubelet says {why:?}")),
                RegistrationStatus::Registered => {
                    tracing::info!("registered with the kubelet");
                    node.readiness.have(Need::Registration);
                }
                _ => {}
            }
        }
    };
    tokio::join!(
        follow_registration,
        notices::record_events(node, client),
        http::serve(node, listener)
    );
}
