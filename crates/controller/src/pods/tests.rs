use serde_json::Value;

use super::*;
use crate::fixture::{self, allocated_claim, bound, counted_natively, put, slice};
use crate::index::Index;

fn index(settings: Value, devices: &[&str], slice: Value) -> Index {
    let index = fixture::index(settings);
    put(&index.claims, allocated_claim(devices));
    put(&index.slices, slice);
    index
}

/// It asks for one CPU, and was given four.
fn undercharged() -> Value {
    let mut pod = bound(fixture::pod("host"));
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "set", "uid": "set-uid", "controller": true});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod
}

fn assessed(index: &Index, pod: &Value) -> Assessment {
    assess(index, pod, &Pod::deserialize(pod).unwrap()).unwrap()
}

fn fate(index: &Index, pod: &Value) -> &'static str {
    match assessed(index, pod) {
        Assessment::Over => "over",
        Assessment::TooEarly => "too early",
        Assessment::Allocated { charge, .. } => match charge {
            Charge::Settled => "left alone",
            Charge::Stuck => "stuck",
            Charge::Mendable { .. } => "evicted",
        },
    }
}

#[test]
fn statuses_have_the_overhead_of_the_product_that_was_allocated() {
    let overheads =
        json!([{"product": "small", "perPod": {"memory": "1Mi"}}, {"perPod": {"memory": "1Gi"}}]);
    let index = index(
        json!({"gpuOverhead": overheads}),
        &["numa-0", "gpu-0", "nic"],
        slice("n1", false),
    );
    let Assessment::Allocated { statuses, .. } = assessed(&index, &undercharged()) else {
        panic!("its claim is allocated")
    };
    let expected = json!([{
        "resourceClaimName": "made",
        "containers": ["main"],
        "mapping": [{"name": "cpu", "quantity": "4"}, {"name": "memory", "quantity": "1Gi"}],
        "overhead": [{"name": "memory", "perPod": "1Mi"}],
    }]);
    assert_eq!(json!(statuses), expected);
}

#[test]
fn only_a_pod_that_never_started_and_would_come_back_charged_is_evicted() {
    let index = index(json!({}), &["numa-0"], slice("n1", false));
    let init = |field: &str, state: &str| json!({"status": {"initContainerStatuses": [{"name": "init", field: {state: {}}}]}});
    let covered =
        json!([{"name": "main", "resources": {"requests": {"cpu": "4", "memory": "1Gi"}}}]);
    let template = json!([{"name": "claim", "resourceClaimTemplateName": "deleted"}]);
    let in_1_36 = json!([{"resourceClaimName": "made", "resources": {"cpu": "4"}}]);
    for (change, expected) in [
        (json!({}), "evicted"),
        (init("state", "waiting"), "evicted"),
        (init("state", "running"), "left alone"),
        (init("lastState", "terminated"), "left alone"),
        (json!({"status": {"phase": "Running"}}), "left alone"),
        (
            json!({"status": {"nodeAllocatableResourceClaimStatuses": in_1_36}}),
            "left alone",
        ),
        (json!({"metadata": {"ownerReferences": null}}), "left alone"),
        (json!({"spec": {"containers": covered}}), "left alone"),
        (json!({"spec": {"resourceClaims": template}}), "stuck"),
        (
            json!({"spec": {"resources": {"requests": {"cpu": "2"}}}}),
            "stuck",
        ),
        (json!({"spec": {"nodeName": null}}), "too early"),
        (json!({"status": {"phase": "Failed"}}), "over"),
        (
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            "over",
        ),
    ] {
        let mut pod = undercharged();
        json_patch::merge(&mut pod, &change);
        assert_eq!(fate(&index, &pod), expected, "{change}");
    }
}

#[test]
fn the_nodes_slices_have_a_say() {
    let mut simulated = slice("n1", false);
    simulated["spec"]["devices"][1]["attributes"]["simulated"] = json!({"bool": true});
    for (mode, slice, expected) in [
        ("emulated", simulated, "left alone"),
        ("emulated", slice("n10", false), "too early"),
        ("native", slice("n1", false), "stuck"),
        ("native", slice("n1", true), "evicted"),
    ] {
        let index = index(json!({"mode": mode}), &["numa-0"], slice);
        assert_eq!(fate(&index, &undercharged()), expected, "{mode}");
        assert_eq!(
            fate(&index, &counted_natively(undercharged())),
            "left alone"
        );
    }
}

#[test]
fn another_drivers_status_does_not_count_our_cpus() {
    let index = index(json!({}), &["numa-0", "nic"], slice("n1", false));
    for claim in ["made", "another"] {
        let overhead = json!([{"name": "memory", "perPod": "1Mi"}]);
        let mut pod = undercharged();
        pod["status"]["nodeAllocatableResourceClaimStatuses"] =
            json!([{"resourceClaimName": claim, "overhead": overhead}]);
        assert_eq!(fate(&index, &pod), "evicted", "{claim}");
    }
}
