//! Real machines' snapshots, against what hwloc, lscpu and lspci say about them.

use std::collections::BTreeMap;

use numaloom_testbed::shared_machines;
use serde_json::{Value, json};

use crate::{json, stdout, topology_of};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// The ids of the CPUs that share each value of `field`.
fn groups(report: &Value, field: &str) -> Vec<Vec<u64>> {
    let mut groups: BTreeMap<Option<u64>, Vec<u64>> = BTreeMap::new();
    for cpu in items(&report["cpus"]) {
        groups
            .entry(cpu[field].as_u64())
            .or_default()
            .push(cpu["id"].as_u64().unwrap());
    }
    groups.remove(&None);
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort();
    groups
}

fn numa_nodes(report: &Value, expected: &Value) -> Value {
    let node = |node: &Value| {
        let id = node["id"].to_string();
        let members = items(&report["cpus"]).filter(|cpu| cpu["numaNode"] == node["id"]);
        assert_eq!(
            node["cpus"],
            members.map(|cpu| cpu["id"].clone()).collect::<Value>()
        );
        let mut answer = json!({"cpus": node["cpus"]});
        if expected[&id].get("memory_bytes").is_some() {
            answer["memory_bytes"] = node["memoryBytes"].clone();
        }
        (id, answer)
    };
    items(&report["numaNodes"]).map(node).collect()
}

#[test]
fn every_machine_agrees_with_its_expected_answers() {
    for machine in shared_machines() {
        let report = json(&mut topology_of(&machine.root));
        for (key, expected) in machine.expected.as_object().unwrap() {
            let ours: Value = match key.as_str() {
                "omitted" => continue,
                "online_cpus" => items(&report["cpus"]).map(|cpu| cpu["id"].clone()).collect(),
                "cores" => groups(&report, "core").into(),
                "packages" => groups(&report, "package").into(),
                "llc" => groups(&report, "llc").into(),
                "numa_nodes" => numa_nodes(&report, expected),
                "gpus" => items(&report["gpus"])
                    .map(|gpu| json!({"pci": gpu["pciAddress"], "vendor": gpu["vendor"], "numa_node": gpu["numaNode"]}))
                    .collect(),
                other => panic!("{} expects {other}, which is not compared", machine.name),
            };
            assert_eq!(ours, *expected, "{key} of {}", machine.name);
        }
    }
}

#[test]
fn only_hybrid_machines_have_efficiency_cores() {
    for machine in shared_machines() {
        let expected = match machine.name.as_str() {
            "arm-nvidia-gb10-dgx-spark" => 10,
            "arm-phone-4-core-types-no-numa" => 3,
            "fake-hetero-cpu-numa" => 12,
            "intel-alderlake-hybrid-igpu" => 8,
            "intel-lakefield-hybrid" => 4,
            _ => 0,
        };
        let report = json(&mut topology_of(&machine.root));
        let efficiency = items(&report["cpus"]).filter(|cpu| cpu["kind"] == "efficiency");
        assert_eq!(efficiency.count(), expected, "{}", machine.name);
    }
}

#[test]
fn only_the_power9_has_gpu_memory_nodes() {
    for machine in shared_machines() {
        let report = json(&mut topology_of(&machine.root));
        let nodes = items(&report["numaNodes"]).filter(|node| node["memoryKind"] == "gpu");
        let nodes: Vec<_> = nodes.map(|node| node["id"].as_u64().unwrap()).collect();
        let expected = if machine.name == "power9-gpu-memory-nodes" {
            250..256
        } else {
            0..0
        };
        assert_eq!(nodes, Vec::from_iter(expected), "{}", machine.name);
    }
}

#[test]
fn every_picture_is_compact() {
    for machine in shared_machines() {
        let picture = stdout(&mut topology_of(&machine.root));
        let width = picture
            .lines()
            .map(|line| line.chars().count())
            .max()
            .unwrap();
        assert!(
            picture.lines().count() <= 100 && width <= 100,
            "{}:\n{picture}",
            machine.name
        );
    }
}
