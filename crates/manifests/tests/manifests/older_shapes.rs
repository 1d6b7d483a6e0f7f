//! Objects from older clusters equal their 1.37 forms.

use std::fmt::Debug;

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::all;

#[track_caller]
fn assert_upgraded<K>(version: &str, mut old: Value, new: Value)
where
    K: Resource + DeserializeOwned + PartialEq + Debug,
{
    old["apiVersion"] = K::API_VERSION.replace("v1", version).into();
    old["kind"] = K::KIND.into();
    let new: K = serde_json::from_value(new).unwrap();
    assert_eq!(all::<K>(old.to_string()), [new]);
}

#[test]
fn beta_claims_and_templates() {
    let choices = json!({"name": "b", "firstAvailable": [{"name": "c", "deviceClassName": "gpu"}]});
    let claim = |request| json!({"spec": {"devices": {"requests": [request, choices]}}});
    let old = claim(json!({"name": "a", "deviceClassName": "gpu", "count": 2}));
    let new = claim(json!({"name": "a", "exactly": {"deviceClassName": "gpu", "count": 2}}));
    assert_upgraded::<ResourceClaim>("v1beta2", new.clone(), new.clone());
    assert_upgraded::<ResourceClaim>("v1beta1", old.clone(), new.clone());
    assert_upgraded::<ResourceClaimTemplate>("v1beta1", json!({"spec": old}), json!({"spec": new}));
}

fn slice(device: Value) -> Value {
    json!({"spec": {"driver": "example.com", "devices": [device]}})
}

#[test]
fn beta_slices() {
    let capacity = json!({"memory": {"value": "1Gi"}});
    let old = slice(json!({"name": "a", "basic": {"capacity": capacity}}));
    let new = slice(json!({"name": "a", "capacity": capacity}));
    assert_upgraded::<ResourceSlice>("v1beta1", old, new);
}

#[test]
fn device_costs_of_1_36() {
    let old = json!({"name": "a", "nodeAllocatableResourceMappings": {
        "cpu": {"allocationMultiplier": "2"},
        "memory": {"capacityKey": "ram"},
    }});
    let new = json!({"name": "a", "nodeAllocatableResources": {
        "cpu": {"mapping": {"deviceMultiplier": "2"}},
        "memory": {"mapping": {"capacityKey": "ram", "capacityMultiplier": "1"}},
    }});
    assert_upgraded::<ResourceSlice>("v1", slice(old), slice(new));
}

#[test]
fn claim_statuses_of_1_36() {
    let pod = |status| json!({"status": {"nodeAllocatableResourceClaimStatuses": [status]}});
    let old = json!({"resourceClaimName": "a", "resources": {"cpu": 4}});
    let new = json!({"resourceClaimName": "a", "mapping": [{"name": "cpu", "quantity": "4"}]});
    assert_upgraded::<Pod>("v1", pod(old), pod(new));
}
