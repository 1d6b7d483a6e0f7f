//! From claims and slices, from estimates, and from a pod's own status.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{Device, ResourceClaim, ResourceSlice};
use numaloom_accounting::{
    Cost, ErrorKind, Unresolved, claim_status, claim_statuses, reported_statuses,
};
use serde_json::{Value, json};

use crate::fixtures::*;

const DRIVER: &str = "example.com";

fn by_capacity(key: &str, multiplier: &str) -> Value {
    json!({"mapping": {"capacityKey": key, "capacityMultiplier": multiplier}})
}

fn device(name: &str, resources: Value) -> Value {
    json!({"name": name, "nodeAllocatableResources": resources})
}

fn devices() -> Value {
    let gpu = json!({"memory": {"overhead": {"perPod": "1Gi", "perContainer": "100Mi"}}});
    let cache =
        json!({"cpu": {"mapping": {"deviceMultiplier": "8"}, "overhead": {"perPod": "100m"}}});
    json!([
        device("socket", json!({"cpu": by_capacity("cores", "2"), "memory": by_capacity("ram", "1")})),
        device("cache-0", cache.clone()),
        device("cache-1", cache),
        device("gpu-0", gpu.clone()),
        device("gpu-1", gpu),
        {"name": "nic"},
    ])
}

pub(crate) fn slice(generation: i64, devices: Value) -> ResourceSlice {
    typed(json!({"metadata": {"name": "s"}, "spec": {
        "driver": DRIVER,
        "pool": {"name": "node", "generation": generation, "resourceSliceCount": 1},
        "devices": devices,
    }}))
}

pub(crate) fn result(device: &str, consumed: &str) -> Value {
    json!({
        "request": "r", "driver": DRIVER, "pool": "node", "device": device,
        "consumedCapacity": list(consumed),
    })
}

pub(crate) fn claim(name: &str, results: &[Value]) -> ResourceClaim {
    typed(json!({
        "metadata": {"namespace": "ns", "name": name},
        "spec": {},
        "status": {"allocation": {"devices": {"results": results}}},
    }))
}

fn user(name: &str, entries: &[&str]) -> Value {
    let claims: Vec<_> = entries.iter().map(|name| json!({"name": name})).collect();
    json!({"name": name, "resources": {"claims": claims}})
}

/// Its container `main` uses the ResourceClaim `c`.
pub(crate) fn claimant() -> Pod {
    pod(json!({
        "resourceClaims": [{"name": "entry", "resourceClaimName": "c"}],
        "containers": [user("main", &["entry"])],
    }))
}

fn assert_costs(results: &[Value], expected: &Cost) {
    let found =
        claim_statuses(&claimant(), &[claim("c", results)], &[slice(1, devices())]).unwrap();
    assert_eq!(found.unresolved, []);
    assert_eq!(
        found.statuses,
        Vec::from_iter(expected.status("c", vec!["main".into()]))
    );
}

#[test]
fn capacity_is_multiplied_and_summed_over_shares() {
    let results = [
        result("socket", "cores=3 ram=1Gi"),
        result("socket", "cores=1 other=9"),
    ];
    assert_costs(&results, &cost("cpu=8 memory=1Gi", "", ""));
}

#[test]
fn devices_are_counted_and_overhead_is_summed() {
    let results = ["cache-0", "cache-1", "gpu-0", "gpu-1", "nic"].map(|it| result(it, ""));
    assert_costs(
        &results,
        &cost("cpu=16", "cpu=200m memory=2Gi", "memory=200Mi"),
    );
}

#[test]
fn a_claim_that_costs_nothing_has_no_status() {
    assert_costs(&[result("nic", "")], &Cost::default());
}

#[test]
fn admin_access_costs_nothing() {
    let mut watched = result("cache-0", "");
    watched["adminAccess"] = json!(true);
    assert_costs(&[watched], &Cost::default());
}

#[test]
fn a_capacity_without_a_domain_is_the_drivers() {
    for (key, consumed, expected) in [
        ("cores", "example.com/cores=3", "cpu=3"),
        ("example.com/cores", "cores=3", "cpu=3"),
        ("other.com/cores", "cores=3 other.com/cores=1", "cpu=1"),
        ("other.com/cores", "cores=3", ""),
        ("cores", "other.com/cores=3", ""),
    ] {
        let device = typed(device("d", json!({"cpu": by_capacity(key, "1")})));
        let cost = Cost::of_device(DRIVER, &device, &amounts(consumed)).unwrap();
        assert_eq!(cost.mapping, amounts(expected), "{key} in {consumed}");
    }
}

#[test]
fn products_are_exact() {
    for (consumed, multiplier, product) in [
        ("3", "1Gi", "3Gi"),
        ("1Ei", "1.5", "1536Pi"),
        ("1500m", "500m", "750m"),
        ("1n", "1n", "1n"),
    ] {
        let device = typed(device("d", json!({"memory": by_capacity("c", multiplier)})));
        let cost = Cost::of_device(DRIVER, &device, &amounts(&format!("c={consumed}"))).unwrap();
        assert_eq!(cost.mapping["memory"], product.parse().unwrap());
    }
}

#[test]
fn only_the_newest_generation_of_the_right_pool_is_read() {
    let sized = |name, cpus| {
        json!([device(
            name,
            json!({"cpu": {"mapping": {"deviceMultiplier": cpus}}})
        )])
    };
    let mut elsewhere = slice(9, sized("a", "64"));
    elsewhere.spec.pool.name = "other".into();
    let slices = [
        elsewhere,
        slice(1, sized("a", "1")),
        slice(1, sized("gone", "1")),
        slice(2, json!([])),
        slice(2, sized("a", "4")),
    ];
    let claims = [claim("c", &[result("a", ""), result("gone", "")])];
    let found = claim_statuses(&claimant(), &claims, &slices).unwrap();
    assert_eq!(
        found.statuses,
        [status("c", "main", &cost("cpu=4", "", ""))]
    );
    let (claim, device) = ("c".into(), "example.com/node/gone".into());
    assert_eq!(
        found.unresolved,
        [Unresolved::MissingDevice { claim, device }]
    );
}

#[test]
fn claims_are_found_by_name_by_template_and_for_extended_resources() {
    let mut pod = pod(json!({
        "resourceClaims": [
            {"name": "once", "resourceClaimName": "named"},
            {"name": "twice", "resourceClaimName": "named"},
            {"name": "made", "resourceClaimTemplateName": "t"},
            {"name": "needless", "resourceClaimTemplateName": "t"},
        ],
        "initContainers": [user("setup", &["twice"])],
        "containers": [user("a", &["once", "twice"]), user("b", &["made", "needless"])],
    }));
    pod.status = typed(json!({
        "resourceClaimStatuses": [{"name": "made", "resourceClaimName": "generated"}, {"name": "needless"}],
        "extendedResourceClaimStatus": {"resourceClaimName": "extended", "requestMappings": [
            {"containerName": "a", "resourceName": "example.com/gpu", "requestName": "r"},
        ]},
    }));
    let claims =
        ["named", "generated", "extended", "unrelated"].map(|it| claim(it, &[result("gpu-0", "")]));
    let found = claim_statuses(&pod, &claims, &[slice(1, devices())]).unwrap();
    let gpu = cost("", "memory=1Gi", "memory=100Mi");
    assert_eq!(found.unresolved, []);
    assert_eq!(
        found.statuses,
        [
            status("extended", "", &gpu),
            status("generated", "b", &gpu),
            status("named", "setup a", &gpu)
        ]
    );
}

#[test]
fn what_cannot_be_counted_is_reported() {
    let pod = pod(json!({"containers": [], "resourceClaims": [
        {"name": "a", "resourceClaimTemplateName": "t"},
        {"name": "b", "resourceClaimName": "foreign"},
        {"name": "c", "resourceClaimName": "pending"},
        {"name": "d", "resourceClaimName": "whole"},
    ]}));
    let mut claims = ["foreign", "pending", "whole"].map(|it| claim(it, &[result("socket", "")]));
    claims[0].metadata.namespace = Some("other".into());
    claims[1].status = None;
    claims[2].metadata.namespace = None;
    let found = claim_statuses(&pod, &claims, &[slice(1, devices())]).unwrap();
    assert_eq!(found.statuses, []);
    assert_eq!(
        found.unresolved,
        [
            Unresolved::NotGenerated { entry: "a".into() },
            Unresolved::MissingClaim {
                claim: "foreign".into()
            },
            Unresolved::NotAllocated {
                claim: "pending".into()
            },
            Unresolved::NoConsumedCapacity {
                claim: "whole".into(),
                device: "example.com/node/socket".into()
            },
        ]
    );
}

#[test]
fn a_node_plugin_counts_its_own_devices() {
    let devices: Vec<Device> = typed(devices());
    let mut foreign = result("cache-0", "");
    foreign["driver"] = json!("other.com");
    let mixed = claim("c", &[foreign, result("socket", "cores=2")]);
    assert_eq!(
        claim_status(&claimant(), &mixed, DRIVER, &devices).unwrap(),
        Some(status("c", "main", &cost("cpu=4", "", "")))
    );
    let error = claim_status(&claimant(), &mixed, DRIVER, &[]).unwrap_err();
    assert!(matches!(
        error.kind(),
        ErrorKind::Unresolved(Unresolved::MissingDevice { .. })
    ));
}

#[test]
fn estimates_combine_into_a_status_under_the_entrys_name() {
    let choice = cost("cpu=4 memory=1Gi", "", "").max(&cost("cpu=2 memory=2Gi", "cpu=1", ""));
    let gpus = cost("", "cpu=1", "memory=1Mi").checked_mul(3).unwrap();
    assert_eq!(
        choice
            .checked_add(&gpus)
            .unwrap()
            .entry_status(&claimant(), "entry"),
        Some(status(
            "entry",
            "main",
            &cost("cpu=4 memory=2Gi", "cpu=4", "memory=3Mi")
        ))
    );
    let huge = cost("memory=5Ei", "", "");
    assert_eq!(huge.checked_add(&huge), None);
    assert_eq!(huge.checked_mul(2), None);
}

#[test]
fn both_releases_shapes_are_read() {
    let read = |statuses| {
        reported_statuses(&json!({"status": {"nodeAllocatableResourceClaimStatuses": statuses}}))
    };
    let old = json!([{
        "resourceClaimName": "claim", "containers": ["main"],
        "resources": {"cpu": 4, "memory": "1Gi"},
    }]);
    assert_eq!(
        read(old),
        Ok(Some(vec![mapped("main", "cpu=4 memory=1Gi")]))
    );
    let new = vec![status("c", "a b", &cost("cpu=1", "memory=1Gi", "cpu=5m"))];
    assert_eq!(read(json!(new)), Ok(Some(new)));
    assert_eq!(read(json!([])), Ok(None));
    assert_eq!(reported_statuses(&json!({"spec": {}})), Ok(None));
}
