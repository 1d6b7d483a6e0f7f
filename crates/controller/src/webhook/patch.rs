//! The JSON patch from the pod that was sent to the one that we want.

use std::collections::BTreeMap;

use json_patch::Patch;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use numaloom_accounting::Quantity;
use serde::Serialize;
use serde_json::{Map, Value, json};

/// Touches only single annotations, requests and limits, so a field that our types do not know is never lost.
pub(super) fn towards(sent: &Value, wanted: &Pod) -> Patch {
    let mut pod = sent.clone();
    let annotations = wanted.metadata.annotations.as_ref();
    update(
        &mut pod,
        &["metadata", "annotations"],
        annotations,
        |old, new| old == new,
    );

    let lists = wanted.spec.iter().flat_map(|spec| {
        let init = spec.init_containers.as_deref().unwrap_or_default();
        [
            ("/spec/initContainers", init),
            ("/spec/containers", &spec.containers),
        ]
    });
    for (path, containers) in lists {
        let list = pod.pointer_mut(path).and_then(Value::as_array_mut);
        for (container, wanted) in list.into_iter().flatten().zip(containers) {
            let Some(resources) = &wanted.resources else {
                continue;
            };
            for (side, amounts) in [
                ("requests", &resources.requests),
                ("limits", &resources.limits),
            ] {
                update(
                    container,
                    &["resources", side],
                    amounts.as_ref(),
                    is_same_amount,
                );
            }
        }
    }
    json_patch::diff(sent, &pod)
}

fn is_same_amount(old: &str, new: &ApiQuantity) -> bool {
    old == new.0 || Quantity::try_from(new).is_ok_and(|new| old.parse() == Ok(new))
}

/// Brings the map at `path` to `wanted`. It is made only if something goes into it.
fn update<T: Serialize>(
    object: &mut Value,
    path: &[&str],
    wanted: Option<&BTreeMap<String, T>>,
    is_same: impl Fn(&str, &T) -> bool,
) {
    let present = path.iter().fold(&*object, |value, key| &value[key]);
    let entry = |(key, new): (&String, &T)| {
        let old = present[key].as_str().filter(|old| is_same(old, new));
        (key.clone(), old.map_or_else(|| json!(new), Value::from))
    };
    let map: Map<_, _> = wanted.into_iter().flatten().map(entry).collect();
    if !map.is_empty() || present.is_object() {
        let slot = path.iter().try_fold(object, |value, key| {
            if value.is_null() {
                *value = Map::new().into();
            }
            Some(value.as_object_mut()?.entry(*key).or_insert(Value::Null))
        });
        if let Some(slot) = slot {
            *slot = map.into();
        }
    }
}
