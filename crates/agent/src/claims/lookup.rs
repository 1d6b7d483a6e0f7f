//! Asks the API server what a claim was allocated, and for whom.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimConsumerReference};
use kube::{Api, Client};
use numaloom_api::AllocationError;
use numaloom_daemon::cluster::{ApiError, ask};
use numaloom_placement::{ClaimId, Demand, User};
use tokio::time::timeout;

use super::pods::PodClaims;
use crate::node::Node;

const WATCH_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum LookupError {
    #[error("cannot get {0}")]
    Api(String, #[source] ApiError),
    #[error("the agent's watch of this node's pods has not seen its pod {0} yet")]
    Unwatched(String),
    #[error("no claim of that name and UID exists")]
    Gone,
    #[error(transparent)]
    Allocation(#[from] AllocationError),
}

pub(super) struct Wanted {
    pub(super) demands: Vec<Demand>,
    /// This node's unfinished pods that the claim is reserved for, in the order in which they reserved it.
    pub(super) pods: Vec<User>,
}

pub(super) async fn look_up(
    node: &Node,
    client: &Client,
    id: &ClaimId,
) -> Result<Wanted, LookupError> {
    let claims = Api::<ResourceClaim>::namespaced(client.clone(), &id.namespace);
    let claim = ask(claims.get_opt(&id.name))
        .await
        .map_err(|error| LookupError::Api("the claim".to_owned(), error))?;
    let claim = claim
        .filter(|claim| claim.metadata.uid.as_ref() == Some(&id.uid))
        .ok_or(LookupError::Gone)?;
    let demands = numaloom_api::demands(&claim, &node.options.node_name)?;

    let consumers = claim
        .status
        .iter()
        .flat_map(|status| status.reserved_for.iter().flatten());
    let pods = consumers.filter(|consumer| {
        consumer.resource == "pods" && consumer.api_group.as_deref().unwrap_or_default().is_empty()
    });
    let users = futures::future::try_join_all(pods.map(|pod| user(node, client, id, pod))).await?;
    Ok(Wanted {
        demands,
        pods: users.into_iter().flatten().collect(),
    })
}

async fn user(
    node: &Node,
    client: &Client,
    claim: &ClaimId,
    reference: &ResourceClaimConsumerReference,
) -> Result<Option<User>, LookupError> {
    // What a pod names never changes once it is bound, so the watch's copy is as good as a fresh one.
    let watched = node
        .pods
        .borrow()
        .get(&reference.uid)
        .and_then(|pod| pod.as_user_of(claim));
    if watched.is_some() {
        return Ok(watched);
    }
    let pods = Api::<Pod>::namespaced(client.clone(), &claim.namespace);
    let pod = ask(pods.get_opt(&reference.name))
        .await
        .map_err(|error| LookupError::Api(format!("its pod {}", reference.name), error))?;
    let is_here = |pod: &Pod| {
        pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()) == Some(&node.options.node_name)
    };
    let pod = pod.filter(|pod| pod.metadata.uid.as_ref() == Some(&reference.uid) && is_here(pod));
    let user = (pod.as_ref().and_then(PodClaims::of)).and_then(|pod| pod.as_user_of(claim));
    if user.is_some() && node.options.enforce {
        // The runtime is answered from the watch's copy, so the pod's containers must not get ahead of that.
        let mut pods = node.pods.subscribe();
        let seen = pods.wait_for(|pods| {
            (pods.get(&reference.uid)).is_some_and(|pod| pod.as_user_of(claim).is_some())
        });
        let lagging = |_| LookupError::Unwatched(reference.name.clone());
        drop(timeout(WATCH_PATIENCE, seen).await.map_err(lagging)?);
    }
    Ok(user)
}
