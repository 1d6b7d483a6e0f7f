//! The GPUs that the scheduler has given this node's pods, whether or not they are prepared.
//!
//! Claims cannot be watched by node. But a claim keeps its allocation while a pod is bound with it, so each is read
//! once, when such a pod appears.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::ResourceClaim;
use kube::{Api, Client};
use numaloom_daemon::cluster::ask;
use numaloom_daemon::describe;
use numaloom_placement::{ClaimId, Ledger};

use crate::claims::NamedClaim;
use crate::node::Node;

/// For each pod's claim, its UID and its devices.
#[derive(Default)]
pub(super) struct Allocations(pub(super) BTreeMap<NamedClaim, (String, Vec<String>)>);

impl Allocations {
    /// Returns whether every claim is known.
    pub(super) async fn refresh(&mut self, node: &Node, client: &Client) -> bool {
        let has_gpus = !node.inventory().machine.gpus.is_empty();
        let named = Vec::from_iter(node.pods.borrow().named_claims().filter(|_| has_gpus));
        let (mut known, mut is_whole) = (std::mem::take(&mut self.0), true);
        for claim in named {
            let found = match known
                .remove(&claim)
                .or_else(|| prepared(&node.ledger.borrow(), &claim))
            {
                Some(found) => Some(found),
                None => read(client, &claim, &node.options.node_name).await,
            };
            is_whole &= found.is_some();
            self.0.extend(found.map(|found| (claim, found)));
        }
        is_whole
    }

    /// Each claim and device, with the name of a pod that has it.
    pub(super) fn uses(&self) -> impl Iterator<Item = (ClaimId, &str, &str)> {
        self.0.iter().flat_map(|(named, (uid, devices))| {
            let id = ClaimId {
                namespace: named.namespace.clone(),
                name: named.name.clone(),
                uid: uid.clone(),
            };
            devices
                .iter()
                .map(move |device| (id.clone(), device.as_str(), named.pod_name.as_str()))
        })
    }
}

fn prepared(ledger: &Ledger, named: &NamedClaim) -> Option<(String, Vec<String>)> {
    let hold = (ledger.holds())
        .find(|hold| hold.claim.name == named.name && hold.user(&named.pod_uid).is_some())?;
    let gpus = hold
        .grants
        .iter()
        .filter(|grant| grant.gpu().is_some_and(|gpu| !gpu.admin_access));
    Some((
        hold.claim.uid.clone(),
        gpus.map(|grant| grant.device.clone()).collect(),
    ))
}

async fn read(
    client: &Client,
    named: &NamedClaim,
    node_name: &str,
) -> Option<(String, Vec<String>)> {
    let api = Api::<ResourceClaim>::namespaced(client.clone(), &named.namespace);
    let claim = ask(api.get_opt(&named.name)).await;
    let claim = claim
        .inspect_err(|error| {
            tracing::debug!(claim = named.name, "cannot read: {}", describe(error))
        })
        .ok()??;
    let results = claim
        .status?
        .allocation?
        .devices?
        .results
        .into_iter()
        .flatten();
    let ours = results.filter(|it| {
        it.driver == numaloom_api::DRIVER && it.pool == node_name && it.admin_access != Some(true)
    });
    Some((
        claim.metadata.uid?,
        ours.map(|result| result.device).collect(),
    ))
}
