//! NodeResourceTopology v1alpha2.

use std::collections::BTreeMap;

use numaloom_accounting::Quantity;
use numaloom_kubelet::{TopologyManagerPolicy, TopologyManagerScope};
use numaloom_topology::NumaId;
use serde_json::{Value, json};

use crate::{Amounts, Policies, Topology};

pub(super) fn body(topology: &Topology) -> Value {
    let policies = topology.policies;
    let attributes = [
        (
            "topologyManagerPolicy",
            policies.topology_manager.to_string(),
        ),
        ("topologyManagerScope", policies.topology_scope.to_string()),
        ("cpuManagerPolicy", policies.cpu_manager.to_string()),
        ("memoryManagerPolicy", policies.memory_manager.to_string()),
    ];
    let zones = (topology.distances.iter()).map(|(id, distances)| zone(topology, *id, distances));
    json!({
        "attributes": attributes.map(|(name, value)| json!({"name": name, "value": value})),
        "topologyPolicies": [deprecated_policy(policies)],
        "zones": Vec::from_iter(zones),
    })
}

fn zone(topology: &Topology, id: NumaId, distances: &BTreeMap<NumaId, u32>) -> Value {
    let name = |id| format!("node-{id}");
    let costs =
        (distances.iter()).map(|(to, distance)| json!({"name": name(*to), "value": distance}));
    let of_each_kind = topology
        .kinds
        .values()
        .filter_map(|info| info.zones.get(&id));
    let resources = BTreeMap::from_iter(of_each_kind.flatten());
    json!({
        "name": name(id),
        "type": "Node",
        "costs": Vec::from_iter(costs),
        "resources": Vec::from_iter(resources.into_iter().map(resource)),
    })
}

fn resource((name, amounts): (&String, &Amounts)) -> Value {
    let in_bytes = name == "memory" || name.starts_with("hugepages-");
    let quantity = |amount: u64| match in_bytes {
        true => Quantity::from_bytes(amount).to_string(),
        false => amount.to_string(),
    };
    json!({
        "name": name,
        "capacity": quantity(amounts.capacity),
        "allocatable": quantity(amounts.allocatable),
        "available": quantity(amounts.available),
    })
}

/// Schedulers from before the attributes read the policy and its scope as one word.
fn deprecated_policy(policies: Policies) -> String {
    let policy = match policies.topology_manager {
        TopologyManagerPolicy::BestEffort => "BestEffort",
        TopologyManagerPolicy::Restricted => "Restricted",
        TopologyManagerPolicy::SingleNumaNode => "SingleNUMANode",
        _ => return "None".to_owned(),
    };
    match policies.topology_scope {
        TopologyManagerScope::Pod => format!("{policy}PodLevel"),
        _ => format!("{policy}ContainerLevel"),
    }
}
