//! The leader's care of pods whose claims are allocated: their statuses, and the eviction of undercharged ones.
//!
//! A claim names its pods in `reservedFor`, so only those are read, and no pod is watched.

mod assess;
mod pacing;
mod queue;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, EvictParams, Patch, PatchParams, Preconditions,
};
use kube::{Api, Resource, ResourceExt};
use numaloom_accounting::ClaimStatus;
use numaloom_accounting::emulated::{CLAIM_STATUSES_ANNOTATION, Gap};
use numaloom_api::DRIVER;
use numaloom_daemon::cluster::{ApiError, ask};
use numaloom_daemon::describe;
use numaloom_daemon::event::Warning;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use crate::{Controller, FIELD_MANAGER};
use assess::{Assessment, Charge, assess};
use pacing::Pacing;
use queue::PodId;
pub(crate) use queue::Queue;

const AT_ONCE: usize = 8;

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("cannot {0} it")]
    Api(&'static str, #[source] ApiError),
    #[error("it is not a pod that we can read")]
    Shape(#[from] serde_json::Error),
    #[error(transparent)]
    Amounts(#[from] numaloom_accounting::Error),
}

enum Next {
    Done,
    Again(Option<Instant>),
}

/// It never returns.
pub(crate) async fn run(controller: &Controller) {
    let (queue, pacing) = (&controller.pods, RefCell::default());
    queue.open();
    for claim in controller.index.claims.read().all() {
        queue.add_users_of(claim);
    }
    loop {
        let tasks = queue.take(AT_ONCE).await;
        let visits = tasks
            .iter()
            .map(|task| visit(controller, &task.pod, &pacing));
        let outcomes = join_all(visits).await;
        for (task, outcome) in tasks.into_iter().zip(outcomes) {
            match outcome {
                Ok(Next::Done) => {}
                Ok(Next::Again(at)) => queue.retry(task, at),
                Err(Problem::Api(_, error)) if error.code() == Some(404) => {}
                Err(Problem::Api(_, error)) if error.code() == Some(409) => queue.retry(task, None),
                Err(problem) => {
                    let PodId {
                        namespace, name, ..
                    } = &task.pod;
                    tracing::warn!("pod {namespace}/{name}: {}", describe(&problem));
                    if matches!(problem, Problem::Api(..)) {
                        queue.retry(task, None);
                    }
                }
            }
        }
    }
}

async fn visit(
    controller: &Controller,
    id: &PodId,
    pacing: &RefCell<Pacing>,
) -> Result<Next, Problem> {
    // Untyped, since our types would drop the statuses of Kubernetes 1.36.
    let kind = ApiResource::erase::<Pod>(&());
    let untyped =
        Api::<DynamicObject>::namespaced_with(controller.client.clone(), &id.namespace, &kind);
    let stored = ask(untyped.get(&id.name)).await;
    let stored = json!(stored.map_err(|error| Problem::Api("read", error))?);
    let pod = Pod::deserialize(&stored)?;
    if pod.uid().as_ref() != Some(&id.uid) {
        return Ok(Next::Done);
    }
    let (statuses, charge) = match assess(&controller.index, &stored, &pod)? {
        Assessment::Over => return Ok(Next::Done),
        Assessment::TooEarly => return Ok(Next::Again(None)),
        Assessment::Allocated { statuses, charge } => (statuses, charge),
    };

    let api = Api::<Pod>::namespaced(controller.client.clone(), &id.namespace);
    // The webhook never sees the pods of our own namespace.
    let may_evict = controller.has_webhook && id.namespace != controller.client.default_namespace();
    let next = match charge {
        Charge::Settled => Next::Done,
        _ if !may_evict => Next::Done,
        Charge::Mendable { owner, gaps } if controller.readiness.unmet().is_empty() => {
            let created = pod
                .creation_timestamp()
                .map(|time| time.0)
                .unwrap_or_default();
            let allowed =
                (pacing.borrow_mut()).allow(&owner, created, (Instant::now(), Timestamp::now()));
            match allowed {
                Ok(()) => {
                    return evict(controller, &api, &pod, &gaps)
                        .await
                        .map(|()| Next::Done);
                }
                Err(later) => Next::Again(Some(later)),
            }
        }
        Charge::Mendable { .. } | Charge::Stuck => Next::Again(None),
    };
    annotate(controller, &api, &pod, &statuses).await?;
    Ok(next)
}

async fn annotate(
    controller: &Controller,
    api: &Api<Pod>,
    pod: &Pod,
    statuses: &[ClaimStatus],
) -> Result<(), Problem> {
    let wanted = (!statuses.is_empty()).then(|| json!(statuses).to_string());
    if pod.annotations().get(CLAIM_STATUSES_ANNOTATION) == wanted.as_ref() {
        return Ok(());
    }
    // A UID cannot be changed, so this fails on another pod of the same name.
    let patch =
        json!({"metadata": {"uid": pod.uid(), "annotations": {CLAIM_STATUSES_ANNOTATION: wanted}}});
    let params = PatchParams::apply(FIELD_MANAGER);
    ask(api.patch(&pod.name_any(), &params, &Patch::Merge(patch)))
        .await
        .map_err(|error| Problem::Api("annotate", error))?;
    controller.metrics.status_writes.inc();
    Ok(())
}

async fn evict(
    controller: &Controller,
    api: &Api<Pod>,
    pod: &Pod,
    gaps: &[Gap],
) -> Result<(), Problem> {
    // With the version, a pod that has started since it was read is spared.
    let preconditions = Preconditions {
        uid: pod.uid(),
        resource_version: pod.resource_version(),
    };
    let params = EvictParams {
        delete_options: Some(DeleteParams::default().preconditions(preconditions)),
        ..EvictParams::default()
    };
    ask(api.evict(&pod.name_any(), &params))
        .await
        .map_err(|error| Problem::Api("evict", error))?;
    controller.metrics.evictions.inc();

    let gap = |gap: &Gap| format!("{} {} of {}", gap.resource, gap.requested, gap.claimed);
    let note = format!(
        "evicted, since it requests less than its claims take ({}) and its node will not start it; \
         its replacement will be charged for them",
        gaps.iter().map(gap).collect::<Vec<_>>().join(", ")
    );
    tracing::info!(namespace = pod.namespace(), pod = pod.name_any(), "{note}");
    let event = Warning {
        controller: &format!("{DRIVER}/controller"),
        instance: &controller.identity,
        regarding: pod.object_ref(&()),
        action: "Evict",
        reason: "Undercharged",
        note: &note,
    };
    if let Err(error) = event.record(&controller.client).await {
        tracing::warn!("cannot record an Event: {}", describe(&error));
    }
    Ok(())
}
