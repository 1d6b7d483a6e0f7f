//! Lasting conditions that an operator should know of. Each is logged and becomes an Event once, when it arises.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use numaloom_api::DRIVER;
use numaloom_daemon::cluster::{Backoff, ask};
use numaloom_daemon::describe;
use tokio::sync::watch;

use crate::node::Node;

/// The API server's limits on an Event's fields.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;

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
    // Events about an object with no namespace belong in `default`.
    let api = Api::<Event>::namespaced(client.clone(), "default");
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
        match ask(api.create(
            &PostParams::default(),
            &event(&node.options.node_name, &notice),
        ))
        .await
        {
            Ok(_) => drop(recorded.insert(notice)),
            Err(error) => {
                tracing::warn!("cannot record an Event: {}", describe(&error));
                backoff.pause().await;
            }
        }
    }
}

fn event(node_name: &str, notice: &Notice) -> Event {
    let cut = |text: &str, bytes| Some(text[..text.floor_char_boundary(bytes)].to_owned());
    let name = Some(node_name.to_owned());
    Event {
        metadata: ObjectMeta {
            generate_name: Some("numaloom-".to_owned()),
            ..ObjectMeta::default()
        },
        event_time: Some(MicroTime(Timestamp::now())),
        type_: Some("Warning".to_owned()),
        action: Some("OfferDevices".to_owned()),
        reason: Some(notice.reason.to_owned()),
        note: cut(&notice.message, MAX_NOTE_BYTES),
        // The kubelet gives a Node's name as its UID, and `kubectl describe node` looks for that.
        regarding: Some(ObjectReference {
            kind: Some("Node".to_owned()),
            uid: name.clone(),
            name,
            ..ObjectReference::default()
        }),
        reporting_controller: Some(format!("{DRIVER}/agent")),
        reporting_instance: cut(node_name, MAX_INSTANCE_BYTES),
        ..Event::default()
    }
}
