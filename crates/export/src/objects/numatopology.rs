//! Volcano's Numatopology.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::{CpuDetail, Topology};

pub(super) fn body(topology: &Topology) -> Value {
    let reserved = topology.reservations;
    let reserved = [
        ("cpu", reserved.cpu),
        ("memory", reserved.memory),
        ("ephemeral-storage", reserved.ephemeral_storage),
    ];
    let reserved = (reserved.into_iter())
        .filter_map(|(name, amount)| Some((name.to_owned(), amount?.to_string().into())));
    let resources = topology.kinds.iter().filter_map(|(name, info)| {
        let units = info.units.as_ref()?;
        let entry = json!({"allocatable": units.free.to_string(), "capacity": units.capacity});
        Some((name.clone(), entry))
    });
    let detail = (topology.cpu_detail.iter()).map(|(id, detail)| (id.to_string(), cpu(detail)));
    let mut spec = json!({
        "policies": {
            "CPUManagerPolicy": topology.policies.cpu_manager.to_string(),
            "TopologyManagerPolicy": topology.policies.topology_manager.to_string(),
        },
        "resReserved": Map::from_iter(reserved),
        "numares": Map::from_iter(resources),
    });
    spec["cpuDetail"] = Map::from_iter(detail).into();
    let pods = pod_allocations(topology);
    if !pods.is_empty() {
        spec["podAllocations"] = pods.into();
    }
    Map::from_iter([("spec".to_owned(), spec)]).into()
}

fn cpu(detail: &CpuDetail) -> Value {
    let mut cpu = json!({"socket": detail.socket, "core": detail.core});
    if let Some(node) = detail.numa_node {
        cpu["numa"] = node.0.into();
    }
    cpu
}

/// One entry for each pod, whatever kinds and claims it has, in an order that does not depend on the sources'.
fn pod_allocations(topology: &Topology) -> Vec<Value> {
    let mut pods = BTreeMap::<_, BTreeMap<_, BTreeMap<_, _>>>::new();
    for (kind, info) in &topology.kinds {
        for pod in &info.pods {
            let containers = pods.entry((&pod.uid, &pod.name)).or_default();
            for (container, ids) in &pod.containers {
                // The CRD wants a list for CPUs, and a quantity for anything else.
                let value = match &**kind {
                    "cpu" => ids.to_string(),
                    _ => ids.len().to_string(),
                };
                (containers.entry(container).or_default()).insert(kind, value);
            }
        }
    }
    let entries = pods.into_iter().map(|((uid, name), containers)| {
        let containers = (containers.into_iter())
            .map(|(name, allocations)| json!({"name": name, "allocations": allocations}));
        let mut pod = json!({"containerAllocations": Vec::from_iter(containers)});
        if let Some(uid) = uid {
            pod["uid"] = json!(uid);
        }
        if let Some((namespace, name)) = name {
            pod["namespace"] = json!(namespace);
            pod["name"] = json!(name);
        }
        pod
    });
    entries.collect()
}
