//! What the planner is measured on.

use anyhow::Result;
use numaloom_api::{DRIVER, SliceOptions, resource_slices};
use numaloom_placement::{Offer, Policy};
use numaloom_topology::Machine;
use serde_json::{Value, json};

use super::list;

/// The pod of [`dump`] that has no node.
pub(super) const PENDING: &str = "pending";

const NUMA_NODE: &str = "resource.kubernetes.io/numaNode";

pub(super) fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(super) fn pod(name: &str, claim: Value) -> Value {
    let resources =
        json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "claims": [{"name": claim["name"]}]});
    let containers = [json!({"name": "main", "image": "none", "resources": resources})];
    object(
        "v1",
        "Pod",
        name,
        json!({"resourceClaims": [claim], "containers": containers}),
    )
}

pub(super) fn claim(name: &str, devices: Value) -> Value {
    object(
        "resource.k8s.io/v1",
        "ResourceClaim",
        name,
        json!({"devices": devices}),
    )
}

/// For each GPU a request for it and one for CPUs and memory on its NUMA node, with nothing to order them by.
pub(super) fn plain_groups(gpus: usize) -> Value {
    let (mut requests, mut constraints) = (Vec::new(), Vec::new());
    for index in 0..gpus {
        let (gpu, host) = (format!("gpu-{index}"), format!("host-{index}"));
        requests.push(json!({"name": gpu, "exactly": {"deviceClassName": "gpu.numaloom.dev"}}));
        requests.push(json!({"name": host, "exactly": host_request()}));
        constraints.push(json!({"requests": [gpu, host], "matchAttribute": NUMA_NODE}));
    }
    json!({"requests": requests, "constraints": constraints})
}

fn host_request() -> Value {
    json!({"deviceClassName": "numa.numaloom.dev", "capacity": {"requests": {"cpu": "12", "memory": "100Gi"}}})
}

fn requirements(name: &str, spec: Value) -> Value {
    object("gpu.numaloom.dev/v1alpha1", "GPURequirements", name, spec)
}

/// Of every ten pods, eight take a GPU with its CPUs and memory, and two take only CPUs.
pub(super) fn workloads(pods: usize) -> impl Iterator<Item = Value> {
    let cpus =
        json!({"deviceClassName": "numa.numaloom.dev", "capacity": {"requests": {"cpu": "4"}}});
    let spec = json!({"spec": {"devices": {"requests": [{"name": "host", "exactly": cpus}]}}});
    let templates = [
        object("resource.k8s.io/v1", "ResourceClaimTemplate", "cpus", spec),
        requirements(
            "gpu",
            json!({"count": 1, "cpusPerGPU": 12, "hostMemoryPerGPU": "100Gi"}),
        ),
    ];
    templates.into_iter().chain((0..pods).map(|index| {
        let template = if index % 10 < 8 { "gpu" } else { "cpus" };
        pod(
            &format!("pod-{index}"),
            json!({"name": "claim", "resourceClaimTemplateName": template}),
        )
    }))
}

/// Each `dgx-h100` runs two pods, which hold a GPU on each NUMA node. One more pod wants four GPUs side by side.
pub(super) fn dump(nodes: usize) -> Result<Value> {
    let mut offer = Offer::new(&Machine::built_in("dgx-h100")?, &Policy::default());
    let spec = json!({"count": 4, "cpusPerGPU": 12, "hostMemoryPerGPU": "100Gi", "alignment": "single-numa"});
    let mut items = vec![
        requirements("trainer", spec),
        pod(
            PENDING,
            json!({"name": "gpus", "resourceClaimTemplateName": "trainer"}),
        ),
    ];
    for index in 0..nodes {
        let name = format!("node-{index}");
        let amounts = json!({"cpu": "224", "memory": "2Ti", "pods": "110"});
        let mut node = object("v1", "Node", &name, json!({}));
        node["metadata"]["labels"] = json!({"kubernetes.io/hostname": name});
        node["status"] = json!({"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]});
        items.push(node);

        // No two GPUs of a real cluster are the same.
        for (number, it) in offer.gpus.iter_mut().enumerate() {
            it.gpu.uuid = Some(format!("GPU-{index:08x}-0000-4000-8000-{number:012x}"));
        }
        let mut options = SliceOptions::default();
        options.node_name.clone_from(&name);
        items.extend(resource_slices(&offer, &options).iter().map(|it| json!(it)));
        for (numa_node, gpu) in [index % 4, 4 + index / 4 % 4].into_iter().enumerate() {
            items.extend(running(&name, numa_node, &offer.gpus[gpu].name));
        }
    }
    Ok(list(items))
}

fn running(node: &str, numa_node: usize, gpu: &str) -> [Value; 2] {
    let name = format!("on-{node}-{numa_node}");
    let mut pod = pod(&name, json!({"name": "claim", "resourceClaimName": name}));
    pod["spec"]["nodeName"] = json!(node);
    pod["status"] = json!({"phase": "Running"});
    let results = json!([
        {"request": "gpu-0", "driver": DRIVER, "pool": node, "device": gpu},
        {
            "request": "host-0", "driver": DRIVER, "pool": node, "device": format!("numa-{numa_node}"),
            "consumedCapacity": {"cpu": "12", "memory": "100Gi"}, "shareID": "00000000-0000-4000-8000-000000000000",
        },
    ]);
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let mut claim = claim(&name, plain_groups(1));
    claim["status"] = json!({
        "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": name}],
    });
    [pod, claim]
}
