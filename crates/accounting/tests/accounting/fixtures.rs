//! Short ways to write pods and statuses. A list of amounts is written `"cpu=2 memory=1Gi"`.

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::{Cgroup, ClaimStatus, Cost, Resources};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) const MI: u64 = 1 << 20;
pub(crate) const GI: u64 = 1 << 30;

pub(crate) fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// Keeps the amounts as they are written, bad ones too.
pub(crate) fn list(text: &str) -> Value {
    let pairs = text
        .split_whitespace()
        .map(|it| it.split_once('=').unwrap());
    if text.is_empty() {
        Value::Null
    } else {
        pairs.collect()
    }
}

pub(crate) fn amounts(text: &str) -> Resources {
    typed::<Option<_>>(list(text)).unwrap_or_default()
}

pub(crate) fn resources(requests: &str, limits: &str) -> Value {
    json!({"requests": list(requests), "limits": list(limits)})
}

pub(crate) fn container(name: &str, requests: &str, limits: &str) -> Value {
    json!({"name": name, "resources": resources(requests, limits)})
}

pub(crate) fn sidecar(name: &str, requests: &str, limits: &str) -> Value {
    let mut container = container(name, requests, limits);
    container["restartPolicy"] = json!("Always");
    container
}

pub(crate) fn pod(spec: Value) -> Pod {
    typed(json!({"metadata": {"namespace": "ns", "name": "x"}, "spec": spec}))
}

/// A pod with one container, `main`.
pub(crate) fn plain(requests: &str, limits: &str) -> Pod {
    pod(json!({"containers": [container("main", requests, limits)]}))
}

pub(crate) fn cost(mapping: &str, per_pod: &str, per_container: &str) -> Cost {
    let mut cost = Cost::default();
    cost.mapping = amounts(mapping);
    cost.per_pod = amounts(per_pod);
    cost.per_container = amounts(per_container);
    cost
}

pub(crate) fn status(claim: &str, users: &str, cost: &Cost) -> ClaimStatus {
    let users = users.split_whitespace().map(str::to_owned).collect();
    cost.status(claim, users).unwrap()
}

pub(crate) fn mapped(users: &str, mapping: &str) -> ClaimStatus {
    status("claim", users, &cost(mapping, "", ""))
}

/// Shares, quota and memory.
pub(crate) fn values(cgroup: &Cgroup) -> (u64, Option<u64>, Option<u64>) {
    (cgroup.cpu_shares, cgroup.cpu_quota, cgroup.memory_max)
}
