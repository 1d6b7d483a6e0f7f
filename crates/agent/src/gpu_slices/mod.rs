//! Keeps the node's NodeGPUSlices equal to what the agent knows, and writes nothing while it is.
//!
//! It is a report: nothing waits for it, and without its definition or its permissions the agent goes on.

mod allocations;
mod report;

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::PostParams;
use kube::runtime::watcher::Event;
use kube::{Api, Client, ResourceExt};
use numaloom_crds::{NodeGpuSlices, NodeGpuSlicesSpec};
use numaloom_daemon::cluster::{ApiError, Backoff, ask};
use numaloom_daemon::{custom, describe};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::node::Node;
use allocations::Allocations;
use report::Report;

/// Changes that come within this time, as a pod's binding and its prepare do, make one write.
const GATHER: Duration = Duration::from_millis(500);
/// Nothing tells the node when a claim that it could not read, or that had no allocation, has one.
const RECHECK: Duration = Duration::from_secs(30);

pub(crate) async fn run(node: &Node, client: &Client) {
    let name = &node.options.node_name;
    let api = Api::<NodeGpuSlices>::default_namespaced(client.clone());
    let (touched, selector) = (Notify::new(), format!("metadata.name={name}"));
    let watch = custom::watch(api.clone(), &selector, |event| {
        if matches!(event, Event::Apply(_) | Event::Delete(_) | Event::InitDone) {
            touched.notify_one();
        }
    });
    let publish = async {
        // The kind is served.
        touched.notified().await;
        let (mut pods, mut ledger) = (node.pods.subscribe(), node.ledger.subscribe());
        let mut inventory = node.inventory.subscribe();
        // It fails only when the sender is gone, and `node` has it.
        let _ = inventory.wait_for(|inventory| inventory.complete).await;
        let (mut allocations, mut stored, mut outage) = (Allocations::default(), None, None);
        let mut had_node = false;
        loop {
            let is_whole = allocations.refresh(node, client).await;
            let report = Report::new(&node.inventory(), &node.ledger.borrow(), &allocations);
            had_node |= report.node_uid.is_some();
            // The agent outlives its Node for a while. What it wrote then would have no owner, and stay for ever.
            let is_orphan = had_node && report.node_uid.is_none();
            if !is_orphan && stored.as_ref() != Some(&report) {
                stored = None;
                if let Err(error) = store(&api, name, &report).await {
                    let backoff = outage.get_or_insert_with(|| {
                        tracing::warn!("cannot write the NodeGPUSlices: {}", describe(&error));
                        Backoff::up_to(Duration::from_secs(60))
                    });
                    backoff.pause().await;
                    continue;
                }
                (stored, outage) = (Some(report), None);
            }
            tokio::select! {
                () = touched.notified() => stored = None,
                _ = inventory.changed() => {}
                _ = ledger.changed() => {}
                _ = pods.changed() => {}
                () = sleep(RECHECK), if !is_whole => {}
            }
            sleep(GATHER).await;
        }
    };
    tokio::join!(watch, publish);
}

/// Decides on a fresh copy, so a late event never causes a write.
async fn store(api: &Api<NodeGpuSlices>, name: &str, report: &Report) -> Result<(), ApiError> {
    let post = PostParams::default();
    let owners = Vec::from_iter(report.node_uid.iter().map(|uid| OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Node".to_owned(),
        name: name.to_owned(),
        uid: uid.clone(),
        controller: Some(true),
        block_owner_deletion: None,
    }));
    let mut object = match ask(api.get_opt(name)).await? {
        Some(present) if present.owner_references() == owners => present,
        Some(mut present) => {
            *present.owner_references_mut() = owners;
            ask(api.replace(name, &post, &present)).await?
        }
        None => {
            let mut new = NodeGpuSlices::new(name, NodeGpuSlicesSpec::new(name));
            *new.owner_references_mut() = owners;
            ask(api.create(&post, &new)).await?
        }
    };
    let status = Some(report.status_after(object.status.as_ref()));
    if object.status != status {
        object.status = status;
        ask(api.replace_status(name, &post, &object)).await?;
    }
    Ok(())
}
