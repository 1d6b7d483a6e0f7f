//! NodeResourceTopology.

use numaloom_kubelet::{MemoryBlock, PluginDevice};
use numaloom_placement::{ClaimId, Demand, Hold, Offer, Policy};
use numaloom_topology::{Bytes, HugepagePool};

use super::*;

/// Each resource of a zone, as `name capacity allocatable available`.
fn zone(facts: &Facts, index: usize) -> Vec<String> {
    let object = object(facts, Format::NodeResourceTopology);
    let resources = object["zones"][index]["resources"].as_array().unwrap();
    let line = |resource: &Value| {
        ["name", "capacity", "allocatable", "available"]
            .map(|field| resource[field].as_str().unwrap())
            .join(" ")
    };
    resources.iter().map(line).collect()
}

fn with_pools(settings: Value) -> Facts {
    let mut facts = facts(settings);
    for node in &mut facts.machine.numa_nodes {
        node.memory = Bytes::gib(100);
        node.hugepages = vec![
            HugepagePool::new(Bytes::mib(2), 0),
            HugepagePool::new(Bytes::gib(1), 4),
        ];
    }
    facts
}

#[test]
fn zones_have_the_policies_and_distances() {
    let facts =
        facts(json!({"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "pod"}));
    let object = object(&facts, Format::NodeResourceTopology);
    assert_eq!(
        object["topologyPolicies"],
        json!(["SingleNUMANodePodLevel"])
    );
    assert_eq!(
        object["attributes"][1],
        json!({"name": "topologyManagerScope", "value": "pod"})
    );
    let zone = &object["zones"][1];
    assert_eq!(
        (&zone["name"], &zone["type"]),
        (&json!("node-1"), &json!("Node"))
    );
    assert_eq!(
        zone["costs"],
        json!([{"name": "node-0", "value": 21}, {"name": "node-1", "value": 10}])
    );
}

#[test]
fn reservations_and_claims_are_taken_from_their_zone() {
    let mut facts = with_pools(json!({"kubeReserved": {"cpu": "1500m", "memory": "2Gi"}}));
    let offer = Offer::new(&facts.machine, &Policy::default());
    let mut demand = Demand::default();
    (demand.device, demand.cpus, demand.memory) = ("numa-1".into(), 12, Bytes::gib(5));
    demand.hugepages.insert(Bytes::gib(1), Bytes::gib(1));
    let hold: Hold = facts
        .ledger
        .plan(&offer, ClaimId::default(), &[demand])
        .unwrap();
    facts.ledger.insert(hold);
    assert_eq!(
        zone(&facts, 0),
        [
            "cpu 112 110 110",
            "hugepages-1Gi 4Gi 4Gi 4Gi",
            "memory 100Gi 95Gi 95Gi"
        ]
    );
    assert_eq!(
        zone(&facts, 1),
        [
            "cpu 112 112 100",
            "hugepages-1Gi 4Gi 4Gi 3Gi",
            "memory 100Gi 95Gi 90Gi"
        ]
    );
}

#[test]
fn the_memory_manager_fills_its_nodes_in_order_and_is_not_guessed_at() {
    let mut facts = with_pools(json!({"memoryManagerPolicy": "Static"}));
    assert_eq!(zone(&facts, 0), ["cpu 112 112 112"]);

    let blocks = |blocks: &[(u64, &str)]| {
        let mut has = ManagedResources::default();
        has.memory
            .extend(blocks.iter().map(|(gib, nodes)| MemoryBlock {
                resource: "memory".into(),
                size: Bytes::gib(*gib),
                numa_nodes: nodes.parse().unwrap(),
            }));
        has
    };
    facts.pod_resources = answer(
        blocks(&[(90, "0"), (96, "1")]),
        &[("big", blocks(&[(100, "0-1")]))],
    );
    assert_eq!(zone(&facts, 0)[2], "memory 100Gi 90Gi 0");
    assert_eq!(zone(&facts, 1)[2], "memory 100Gi 96Gi 86Gi");
}

#[test]
fn a_device_counts_once_and_only_where_it_is_known_to_be() {
    let devices = |devices: &[(&str, &str)]| {
        let mut has = ManagedResources::default();
        has.devices
            .extend(devices.iter().map(|(id, nodes)| PluginDevice {
                resource: "example.com/nic".into(),
                id: id.to_string(),
                numa_nodes: nodes.parse().unwrap(),
            }));
        has
    };
    let mut facts = with_pools(json!({"cpuManagerPolicy": "none"}));
    let usable = devices(&[("a", "1"), ("b", "1"), ("nowhere", "")]);
    let taken = devices(&[("a", "1"), ("a", "1"), ("unhealthy", "1")]);
    facts.pod_resources = answer(usable, &[("web", taken)]);
    assert_eq!(zone(&facts, 1)[1], "example.com/nic 3 2 1");
    assert_eq!(zone(&facts, 0).len(), 3);
}
