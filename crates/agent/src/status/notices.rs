//! Lasting conditions that an operator should know of. Each is logged and becomes an Event once, when it arises.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use numaloom_api::DRIVER;
use numaloom_daemon::cluster::{ApiError, Backoff};
use numaloom_daemon::describe;
use numaloom_daemon::event::Warning;
use tokio::sync::watch;

use crate::node::Node;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Notice {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Notice {
    pub(crate) fn new(reason: &'static str, message: String) -> Self {
        Self { reason, message }
    }
}

#[derive(Default)]
pub(crate) struct Notices {
    by_source: watch::Sender<BTreeMap<&'static str, Vec<Notice>>>,
}

impl Notices {
    /// Replaces all that `source` has said.
    pub(crate) fn set(&self, source: &'static str, notices: Vec<Notice>) {
        self.by_source.send_if_modified(|by_source| {
            let before = by_source.entry(source).or_default();
            for Notice { reason, message } in
                notices.iter().filter(|notice| !before.contains(notice))
            {
                tracing::warn!(reason, "{message}");
            }
            std::mem::replace(before, notices) != *before
        });
    }

    pub(crate) fn current(&self) -> BTreeSet<Notice> {
        self.by_source
            .borrow()
            .values()
            .flatten()
            .cloned()
            .collect()
    }
}

pub(super) async fn record_events(node: &Node, client: &Client) {
    let mut changes = node.notices.by_source.subscribe();
    let mut recorded = BTreeSet::new();
    let mut backoff = Backoff::up_to(Duration::from_secs(60));
    loop {
        changes.mark_unchanged();
        let current = node.notices.current();
        recorded.retain(|notice| current.contains(notice));
        let Some(notice) = current.difference(&recorded).next().cloned() else {
            // It fails only when the sender is gone, and `node` has it.
            let _ = changes.changed().await;
            continue;
        };
        match record(client, &node.options.node_name, &notice).await {
            Ok(()) => drop(recorded.insert(notice)),
            Err(error) => {
                tracing::warn!("cannot record an Event: {}", describe(&error));
                backoff.pause().await;
            }
        }
    }
}

async fn record(client: &Client, node_name: &str, notice: &Notice) -> Result<(), ApiError> {
    let name = Some(node_name.to_owned());
    let event = Warning {
        controller: &format!("{DRIVER}/agent"),
        instance: node_name,
        // The kubelet gives a Node's name as its UID, and `kubectl describe node` looks for that.
        regarding: ObjectReference {
            kind: Some("Node".to_owned()),
            uid: name.clone(),
            name,
            ..ObjectReference::default()
        },
        action: "OfferDevices",
        reason: notice.reason,
        note: &notice.message,
    };
    event.record(client).await
}
