use std::pin::pin;

use futures::FutureExt;
use numaloom_accounting::emulated::{CHARGE_ANNOTATION, CLAIM_STATUSES_ANNOTATION};
use serde_json::from_value;

use super::*;
use crate::fixture::{allocated_claim, bound, counted_natively, index, pod, put, template};

const REQUESTS: &str = "/spec/containers/0/resources/requests";

async fn call(index: &Index, mut request: Value) -> Value {
    (request["uid"], request["namespace"]) = ("1".into(), "ns".into());
    let body = json!({"request": request}).to_string();
    let answer = review(index, &Metrics::new(), body.as_bytes()).await;
    serde_json::from_str::<Value>(&answer.unwrap()).unwrap()["response"].take()
}

/// The response with its patch decoded, and the pod that results.
async fn create(index: &Index, mut pod: Value) -> (Value, Value) {
    let mut response = call(index, json!({"operation": "CREATE", "object": pod})).await;
    if let Some(ByteString(patch)) = from_value(response["patch"].clone()).unwrap() {
        let patch: json_patch::Patch = serde_json::from_slice(&patch).unwrap();
        json_patch::patch(&mut pod, &patch).unwrap();
        response["patch"] = json!(patch);
    }
    (response, pod)
}

/// The reason for refusing a resize to `cpus`, if there is one.
async fn resize(index: &Index, old: &Value, cpus: &str) -> Option<String> {
    let mut new = old.clone();
    new.pointer_mut(REQUESTS).unwrap()["cpu"] = cpus.into();
    let request =
        json!({"operation": "UPDATE", "subResource": "resize", "object": new, "oldObject": old});
    let response = call(index, request).await;
    (response["allowed"] == false).then(|| response["status"]["message"].to_string())
}

#[tokio::test]
async fn the_patch_touches_only_what_is_charged_and_a_second_call_nothing() {
    let index = index(json!({}));
    let mut sent = pod("host");
    sent["spec"]["future"] = 1.into();
    sent["spec"]["containers"][0]["resources"]["future"] = 2.into();
    sent["spec"]["containers"][0]["resources"]["limits"] =
        json!({"cpu": "2", "ephemeral-storage": "1024Mi"});
    sent["spec"]["initContainers"] = json!([{"name": "init"}]);

    let (response, charged) = create(&index, sent).await;
    let operations = response["patch"].as_array().unwrap().iter();
    let operations = operations.map(|it| format!("{} {}", it["op"], it["path"]).replace('"', ""));
    let mut operations = Vec::from_iter(operations);
    operations.sort();
    assert_eq!(
        operations,
        [
            "add /metadata/annotations",
            "add /spec/containers/0/resources/requests/memory",
            "add /spec/initContainers/0/resources",
            "replace /spec/containers/0/resources/limits/cpu",
            "replace /spec/containers/0/resources/requests/cpu",
        ]
    );
    assert_eq!(
        charged.pointer(REQUESTS),
        Some(&json!({"cpu": "5", "memory": "1Gi"}))
    );
    assert_eq!(create(&index, charged).await.0["patch"], Value::Null);
}

#[tokio::test]
async fn the_native_mode_charges_nothing_and_takes_an_old_charge_off() {
    let (_, charged) = create(&index(json!({})), pod("host")).await;
    let native = index(json!({"mode": "native"}));
    assert_eq!(create(&native, pod("host")).await.0["patch"], Value::Null);
    let (_, copy) = create(&native, charged).await;
    assert_eq!(
        (&copy["spec"], &copy["metadata"]["annotations"]),
        (&pod("host")["spec"], &json!({}))
    );
}

#[tokio::test]
async fn a_pod_waits_for_its_template_until_the_watch_brings_it() {
    let index = index(json!({}));
    let mut admission = pin!(create(&index, pod("late")));
    assert!(admission.as_mut().now_or_never().is_none());
    put(&index.templates, template("another"));
    assert!(admission.as_mut().now_or_never().is_none());
    put(&index.templates, template("late"));
    let (response, charged) = admission.now_or_never().unwrap();
    assert_eq!(response["warnings"], json!([]));
    assert_eq!(charged.pointer(REQUESTS).unwrap()["cpu"], "5");
}

#[tokio::test]
async fn a_forged_status_does_not_hide_a_template() {
    let mut sent = pod("host");
    sent["status"] = json!({"resourceClaimStatuses": [{"name": "claim"}]});
    let (_, charged) = create(&index(json!({})), sent).await;
    assert_eq!(charged.pointer(REQUESTS).unwrap()["cpu"], "5");
}

#[tokio::test]
async fn another_drivers_pod_passes_untouched_whatever_it_holds() {
    let index = index(json!({}));
    put(&index.claims, allocated_claim(&["nic"]));
    let mut sent = pod("");
    sent["spec"]["resourceClaims"] = json!([{"name": "claim", "resourceClaimName": "made"}]);
    for (field, value, warnings) in [
        ("limits", json!({"memory": "1e30"}), 0),
        ("claims", json!("a shape from a later release"), 1),
    ] {
        sent["spec"]["containers"][0]["resources"][field] = value;
        let (response, stored) = create(&index, sent.clone()).await;
        assert_eq!((&response["allowed"], &stored), (&json!(true), &sent));
        assert_eq!(response["warnings"].as_array().unwrap().len(), warnings);
    }
}

#[tokio::test]
async fn a_resize_is_judged_by_the_claims_where_the_record_is_gone() {
    let index = index(json!({}));
    put(&index.claims, allocated_claim(&["numa-0"]));
    let mut stored = bound(create(&index, pod("host")).await.1);
    assert!(stored["metadata"]["annotations"][CLAIM_STATUSES_ANNOTATION].is_string());
    stored["metadata"]["annotations"][CHARGE_ANNOTATION] = "{}".into();
    assert_eq!(resize(&index, &stored, "4").await, None);
    let why = resize(&index, &stored, "3900m").await.unwrap();
    assert!(why.contains("ask for at least 4"), "{why}");
    assert_eq!(resize(&index, &counted_natively(stored), "1").await, None);

    let never_charged = bound(pod("host"));
    assert_eq!(resize(&index, &never_charged, "2").await, None);
    assert!(resize(&index, &never_charged, "500m").await.is_some());
}

#[tokio::test]
async fn another_drivers_status_does_not_free_a_resize() {
    let index = index(json!({}));
    put(&index.claims, allocated_claim(&["numa-0", "nic"]));
    let mut stored = bound(create(&index, pod("host")).await.1);
    for claim in ["made", "another"] {
        let overhead = json!([{"name": "memory", "perPod": "1Mi"}]);
        stored["status"]["nodeAllocatableResourceClaimStatuses"] =
            json!([{"resourceClaimName": claim, "overhead": overhead}]);
        assert!(resize(&index, &stored, "1").await.is_some(), "{claim}");
    }
}

#[tokio::test]
async fn in_the_native_mode_another_products_overhead_refuses_no_resize() {
    let overheads = json!([{"product": "large", "perPod": {"cpu": "1"}}]);
    let index = index(json!({"mode": "native", "gpuOverhead": overheads}));
    put(&index.claims, allocated_claim(&["gpu-0"]));
    assert_eq!(resize(&index, &bound(pod("host")), "500m").await, None);
}
