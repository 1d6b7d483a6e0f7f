//! The statuses that a cluster has written into a pod, in either release's shape.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    NodeAllocatableMappedResources, NodeAllocatableOverheadResources,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::STATUSES_FIELD;
use crate::error::Object;
use crate::{ClaimStatus, Error, ErrorKind};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a claim's status")]
struct Reported {
    resource_claim_name: String,
    containers: Option<Vec<String>>,
    mapping: Option<Vec<Mapped>>,
    overhead: Option<Vec<Overhead>>,
    /// What 1.36 has in place of `mapping`.
    resources: Option<BTreeMap<String, Value>>,
}

#[derive(Deserialize)]
struct Mapped {
    name: String,
    quantity: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Overhead {
    name: String,
    per_pod: Option<Value>,
    per_container: Option<Value>,
}

/// The statuses in a pod's own `status`, or `None` where it has none.
///
/// It takes the pod as JSON because Kubernetes 1.36 writes each claim's amounts as a `resources`
/// map, which the typed `Pod` drops without a word. They are returned as the `mapping`.
pub fn reported_statuses(pod: &Value) -> Result<Option<Vec<ClaimStatus>>, Error> {
    let text = |key: &str| pod["metadata"][key].as_str().map(str::to_owned);
    let metadata = ObjectMeta {
        name: text("name"),
        generate_name: text("generateName"),
        namespace: text("namespace"),
        ..ObjectMeta::default()
    };
    let object = Object::new("pod", &metadata);
    let list = match &pod["status"]["nodeAllocatableResourceClaimStatuses"] {
        Value::Array(list) if !list.is_empty() => list,
        Value::Array(_) | Value::Null => return Ok(None),
        _ => {
            let kind = ErrorKind::Malformed("expected a list".to_owned());
            return Err(object.error(STATUSES_FIELD, kind));
        }
    };
    let statuses = list.iter().enumerate().map(|(index, status)| {
        let status = Reported::deserialize(status).map_err(|error| {
            let kind = ErrorKind::Malformed(error.to_string());
            object.error(format_args!("{STATUSES_FIELD}[{index}]"), kind)
        })?;
        convert(object, status)
    });
    statuses.collect::<Result<_, _>>().map(Some)
}

fn convert(pod: Object<'_>, status: Reported) -> Result<ClaimStatus, Error> {
    let claim = &status.resource_claim_name;
    let read = |field: String, value: Value| {
        // A manifest may hold a bare number. Whatever else is no string fails to parse.
        let text = ApiQuantity(match value {
            Value::String(text) => text,
            other => other.to_string(),
        });
        pod.quantity(format_args!("{STATUSES_FIELD}[{claim}].{field}"), &text)?;
        Ok::<_, Error>(text)
    };

    let mut mapping = Vec::new();
    for Mapped { name, quantity } in status.mapping.into_iter().flatten() {
        if let Some(value) = quantity {
            let quantity = read(format!("mapping[{name}].quantity"), value)?;
            mapping.push(NodeAllocatableMappedResources { name, quantity });
        }
    }
    if mapping.is_empty() {
        for (name, value) in status.resources.into_iter().flatten() {
            let quantity = read(format!("resources[{name}]"), value)?;
            mapping.push(NodeAllocatableMappedResources { name, quantity });
        }
    }
    let mut overhead = Vec::new();
    for entry in status.overhead.into_iter().flatten() {
        let part = |part: &str, value: Option<Value>| {
            let field = format!("overhead[{}].{part}", entry.name);
            value.map(|value| read(field, value)).transpose()
        };
        overhead.push(NodeAllocatableOverheadResources {
            per_pod: part("perPod", entry.per_pod)?,
            per_container: part("perContainer", entry.per_container)?,
            name: entry.name,
        });
    }
    Ok(ClaimStatus {
        resource_claim_name: status.resource_claim_name,
        containers: status.containers,
        mapping: (!mapping.is_empty()).then_some(mapping),
        overhead: (!overhead.is_empty()).then_some(overhead),
    })
}
