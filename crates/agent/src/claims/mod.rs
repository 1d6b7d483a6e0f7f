//! Prepare and unprepare, and which pods a prepared claim serves.

mod driver;
mod hugepages;
mod lookup;
mod pods;
mod prepare;
mod refusal;
mod specs;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::runtime::watcher::Event;
use numaloom_daemon::cluster::{self, Backoff};
use numaloom_daemon::describe;

use crate::status::Need;
pub(crate) use pods::{NamedClaim, Pods};
pub(crate) use prepare::Claims;
pub(crate) use refusal::refusal;
pub(crate) use specs::keep_specs_current;

/// Watches this node's pods, and passes a claim on to a pod that came after its prepare.
///
/// The kubelet prepares a claim once, however many pods use it, so no call of its tells us about those.
pub(crate) async fn follow_pods(claims: &Arc<Claims>) {
    let node = &claims.node;
    let selector = format!("spec.nodeName={}", node.options.node_name);
    let mut listed = false;
    let watch =
        cluster::watch(
            Api::<Pod>::all(claims.client.clone()),
            &selector,
            |event| match event {
                Ok(event) => {
                    if matches!(event, Event::InitDone) {
                        listed = true;
                        node.readiness.have(Need::Pods);
                    }
                    (node.pod_holdings).send_if_modified(|holdings| holdings.apply(&event));
                    node.pods.send_if_modified(|pods| pods.apply(event));
                }
                Err(problem) if !listed && node.options.enforce => {
                    node.readiness.wait_for(Need::Pods, problem);
                }
                // A simulated node need not be allowed to list pods.
                Err(_) if !listed => {
                    (node.pod_holdings).send_if_modified(|it| it.apply(&Event::InitDone));
                }
                Err(_) => {}
            },
        );
    let pass_on = async {
        let (mut pods, mut ledger) = (node.pods.subscribe(), node.ledger.subscribe());
        let fresh_backoff = || Backoff::up_to(Duration::from_secs(10));
        let mut backoff = fresh_backoff();
        loop {
            let wanted = pods
                .borrow_and_update()
                .claims_with_newcomers(&ledger.borrow_and_update());
            let mut failed = false;
            for claim in wanted {
                if let Err(error) = claims.refresh(&claim).await {
                    tracing::warn!(%claim, "cannot tell which pods use the claim: {}", describe(&error));
                    failed = true;
                }
            }
            if failed {
                backoff.pause().await;
                continue;
            }
            backoff = fresh_backoff();
            tokio::select! {
                _ = pods.changed() => {}
                _ = ledger.changed() => {}
            }
        }
    };
    tokio::join!(watch, pass_on);
}
