//! The admission webhook: it charges new pods for their claims, and guards that charge against resizes.
//!
//! It answers from the index alone and writes nothing, so a dry run is like any other call.

mod decide;
mod patch;
pub(crate) mod server;
#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::gpu::awaits_new_template;
use crate::index::Index;
use crate::status::Metrics;
use decide::{Outcome, Verdict};

/// How long a pod waits for an object that it names. Helm and `kubectl apply` may create that just after the pod.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    operation: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    sub_resource: String,
    #[serde(default)]
    object: Value,
    #[serde(default)]
    old_object: Value,
}

/// The answer to an AdmissionReview.
async fn review(index: &Index, metrics: &Metrics, body: &[u8]) -> serde_json::Result<String> {
    let began = Instant::now();
    let Review { request } = serde_json::from_slice(body)?;
    let verdict = judge(index, &request, began + PATIENCE).await;
    let verdict = verdict.unwrap_or_else(|error| Verdict {
        outcome: Outcome::Incomplete(None),
        warnings: vec![format!(
            "the pod is not charged, since it cannot be read: {error}"
        )],
    });

    let warnings = verdict
        .warnings
        .iter()
        .map(|text| format!("numaloom: {text}"));
    let mut response =
        json!({"uid": request.uid, "allowed": true, "warnings": Vec::from_iter(warnings)});
    let (outcome, changed) = match verdict.outcome {
        Outcome::Charged(pod) => ("charged", Some(pod)),
        Outcome::Free(pod) => ("free", pod),
        Outcome::Incomplete(pod) => ("incomplete", pod),
        Outcome::Refused(why) => {
            tracing::info!(namespace = request.namespace, why, "refused");
            response["allowed"] = false.into();
            response["status"] = json!({"code": 403, "reason": "Forbidden", "message": why});
            ("refused", None)
        }
    };
    let patch = changed.map(|pod| patch::towards(&request.object, &pod));
    if let Some(patch) = patch.filter(|patch| !patch.is_empty()) {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = json!(ByteString(serde_json::to_vec(&patch)?));
    }
    metrics.admission(outcome, began.elapsed());
    Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string())
}

async fn judge(index: &Index, request: &Request, deadline: Instant) -> serde_json::Result<Verdict> {
    let read = |object| {
        let mut pod = Pod::deserialize(object)?;
        pod.metadata.namespace = Some(request.namespace.clone());
        Ok(pod)
    };
    match (request.operation.as_str(), request.sub_resource.as_str()) {
        ("CREATE", "") => {
            let mut pod = read(&request.object)?;
            // The author's own, which the API server discards only after we have answered.
            pod.status = None;
            loop {
                let change = index.next_change();
                let verdict = decide::creation(index, &pod);
                let is_final = !matches!(verdict.outcome, Outcome::Incomplete(_))
                    && !awaits_new_template(index, &pod);
                if is_final
                    || Instant::now() >= deadline
                    || timeout_at(deadline, change).await.is_err()
                {
                    return Ok(verdict);
                }
            }
        }
        ("UPDATE", "resize") => {
            let (old, new) = (read(&request.old_object)?, read(&request.object)?);
            Ok(decide::resize(index, &request.old_object, &old, &new).into())
        }
        _ => Ok(Outcome::Free(None).into()),
    }
}
