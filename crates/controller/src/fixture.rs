//! An index that is filled by hand, with the objects of Kubernetes 1.37.

use kube::runtime::watcher::Event;
use numaloom_api::{DRIVER, declare_costs};
use serde_json::{Value, from_value, json};

use crate::cache::{Cache, Entry};
use crate::index::Index;

/// With these accounting settings, and the template `host` of 4 CPUs and 1Gi in the namespace `ns`.
pub(crate) fn index(settings: Value) -> Index {
    let index = Index {
        settings: from_value(settings).unwrap(),
        ..Index::default()
    };
    put(&index.templates, template("host"));
    index
}

pub(crate) fn put<T: Entry>(cache: &Cache<T>, object: Value) {
    cache.apply(Event::Apply(from_value(object).unwrap()), |_| ());
}

pub(crate) fn template(name: &str) -> Value {
    let request = json!({"deviceClassName": "numa.numaloom.dev", "capacity": {"requests": {"cpu": "4", "memory": "1Gi"}}});
    json!({
        "metadata": {"namespace": "ns", "name": name},
        "spec": {"spec": {"devices": {"requests": [{"name": "host", "exactly": request}]}}},
    })
}

/// The claim `made`, as the scheduler leaves it for the pod `worker` on the node `n1`.
pub(crate) fn allocated_claim(devices: &[&str]) -> Value {
    let result = |device: &&str| {
        let consumed = device
            .starts_with("numa")
            .then(|| json!({"cpu": "4", "memory": "1Gi"}));
        let driver = if *device == "nic" { "dra.net" } else { DRIVER };
        json!({"request": "host", "driver": driver, "pool": "n1", "device": device, "consumedCapacity": consumed})
    };
    json!({
        "metadata": {"namespace": "ns", "name": "made"},
        "status": {
            "allocation": {"devices": {"results": Vec::from_iter(devices.iter().map(result))}},
            "reservedFor": [{"resource": "pods", "name": "worker", "uid": "worker-uid"}],
        },
    })
}

/// A node's slice, as an API server stores it that keeps the declared costs, or as one that has none to keep.
pub(crate) fn slice(node: &str, with_costs: bool) -> Value {
    let text = |text| json!({"string": text});
    let capacity = json!({"cpu": {"value": "16"}, "memory": {"value": "64Gi"}});
    let mut slice = from_value(json!({
        "metadata": {"name": format!("{node}-0")},
        "spec": {
            "driver": DRIVER,
            "nodeName": node,
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
            "devices": [
                {"name": "padding-0", "attributes": {"kind": text("padding")}, "capacity": capacity},
                {"name": "numa-0", "attributes": {"kind": text("numa")}, "capacity": capacity},
                {"name": "gpu-0", "attributes": {"kind": text("gpu"), "productName": text("small")}},
            ],
        },
    }))
    .unwrap();
    if with_costs {
        declare_costs(&mut slice, &[]);
    }
    json!(slice)
}

/// A new pod that names a template, and asks for one CPU besides.
pub(crate) fn pod(template: &str) -> Value {
    let resources = json!({"requests": {"cpu": "1"}, "claims": [{"name": "claim"}]});
    json!({
        "metadata": {"namespace": "ns", "name": "worker"},
        "spec": {
            "resourceClaims": [{"name": "claim", "resourceClaimTemplateName": template}],
            "containers": [{"name": "main", "resources": resources}],
        },
    })
}

/// The same pod once it has the claim `made` and a node.
pub(crate) fn bound(mut pod: Value) -> Value {
    pod["spec"]["nodeName"] = "n1".into();
    pod["status"] = json!({"phase": "Pending", "resourceClaimStatuses": [{"name": "claim", "resourceClaimName": "made"}]});
    pod
}

/// What the scheduler of Kubernetes 1.37 writes into that pod's status.
pub(crate) fn counted_natively(mut pod: Value) -> Value {
    let status = json!({"resourceClaimName": "made", "containers": ["main"], "mapping": [{"name": "cpu", "quantity": "4"}]});
    pod["status"]["nodeAllocatableResourceClaimStatuses"] = json!([status]);
    pod
}
