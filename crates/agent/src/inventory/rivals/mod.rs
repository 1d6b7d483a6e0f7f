//! Who else hands out this node's GPUs. Two managers that do not know of each other would give one GPU to two pods.

mod signs;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceSlice};
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use numaloom_api::DRIVER;
use numaloom_daemon::cluster::{self, ApiError, Backoff, ask};
use numaloom_daemon::describe;
use tokio::sync::watch;

use crate::node::{Node, replace_if_different};
pub(super) use signs::Rival;
use signs::{Digests, Holdings};

/// What this node's pods may have from other managers of GPUs.
#[derive(Debug, Default)]
pub(crate) struct PodHoldings(Digests<Holdings>);

impl PodHoldings {
    /// Returns whether anything changed.
    pub(crate) fn apply(&mut self, event: &Event<Pod>) -> bool {
        self.0.apply(event, Holdings::of)
    }
}

/// Keeps `rivals` current. It is `None` until all sources have been read.
pub(super) async fn run(
    node: &Node,
    client: &Client,
    rivals: &watch::Sender<Option<BTreeSet<Rival>>>,
) {
    // A node without GPUs costs the API server no watch.
    let _ = (node.inventory.subscribe())
        .wait_for(|it| it.settings.gpus.enabled && !it.machine.gpus.is_empty())
        .await;

    let slices = watch::Sender::new(Digests::default());
    let selector = format!(
        "spec.driver!={DRIVER},spec.nodeName={}",
        node.options.node_name
    );
    let watch = cluster::watch(
        Api::<ResourceSlice>::all(client.clone()),
        &selector,
        |event| {
            if let Ok(event) = event {
                slices
                    .send_if_modified(|it| it.apply(&event, |slice| Some(Rival::of_slice(slice))));
            }
        },
    );
    let follow = async {
        let (mut slices, mut pods) = (slices.subscribe(), node.pod_holdings.subscribe());
        let mut claims = Claims::default();
        let mut backoff = Backoff::up_to(Duration::from_secs(10));
        loop {
            let offers = slices.borrow_and_update().present.clone();
            let holdings = pods.borrow_and_update().0.present.clone();
            if let Some((offers, holdings)) = offers.zip(holdings) {
                let mut found: BTreeSet<_> = offers.into_values().flatten().collect();
                let gpus = &node.inventory().machine.gpus;
                let has_offers = found.iter().any(|it| gpus.iter().any(|gpu| it.covers(gpu)));
                let looked_up = claims.look_up(client, &holdings, has_offers).await;
                found.extend(claims.held.values().flatten().cloned());
                found.extend(holdings.into_values().flat_map(|it| it.from_plugins));
                if let Err(error) = looked_up {
                    tracing::warn!(
                        "cannot tell whose GPUs the pods' claims hold: {}",
                        describe(&error)
                    );
                    rivals
                        .send_modify(|known| known.iter_mut().for_each(|it| it.append(&mut found)));
                    backoff.pause().await;
                    continue;
                }
                replace_if_different(rivals, Some(found));
            }
            tokio::select! {
                _ = slices.changed() => {}
                _ = pods.changed() => {}
            }
        }
    };
    tokio::join!(watch, follow);
}

/// The pods' claims on other drivers' GPUs, which outlast those drivers' slices.
#[derive(Default)]
struct Claims {
    /// By pod UID. A bound pod's claims keep their devices.
    held: BTreeMap<String, BTreeSet<Rival>>,
    /// None is held and none is offered, so a new pod's claims need not be read.
    are_ruled_out: bool,
}

impl Claims {
    async fn look_up(
        &mut self,
        client: &Client,
        pods: &BTreeMap<String, Holdings>,
        has_offers: bool,
    ) -> Result<(), ApiError> {
        self.held.retain(|uid, _| pods.contains_key(uid));
        self.are_ruled_out &= !has_offers;
        for (uid, pod) in pods {
            if self.are_ruled_out || self.held.contains_key(uid) {
                continue;
            }
            let mut rivals = BTreeSet::new();
            for (namespace, name) in &pod.claims {
                let api = Api::<ResourceClaim>::namespaced(client.clone(), namespace);
                rivals.extend(
                    ask(api.get_opt(name))
                        .await?
                        .iter()
                        .flat_map(Rival::of_claim),
                );
            }
            self.held.insert(uid.clone(), rivals);
        }
        self.are_ruled_out = !has_offers && self.held.values().all(BTreeSet::is_empty);
        Ok(())
    }
}
