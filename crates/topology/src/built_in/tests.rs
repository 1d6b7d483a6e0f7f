use crate::fixture::{assert_consistent, lists};
use crate::{Bytes, Machine, MemoryKind, NumaId};

fn gpu_nodes(machine: &Machine) -> Vec<u32> {
    machine
        .gpus
        .iter()
        .map(|gpu| gpu.numa_node.unwrap().0)
        .collect()
}

#[test]
fn every_machine_is_consistent_and_marked_as_simulated() {
    for name in Machine::built_in_names() {
        let machine = Machine::built_in(name).unwrap();
        assert_consistent(&machine);
        assert_eq!(machine.simulated.as_deref(), Some(name));
        for from in &machine.numa_nodes {
            for to in &machine.numa_nodes {
                assert_eq!(from.distances[&to.id], to.distances[&from.id], "{name}");
                assert_eq!(from.distances[&to.id] == 10, from.id == to.id, "{name}");
            }
        }
    }
}

#[test]
fn cpus_and_gpus_lie_where_published_topologies_have_them() {
    for (name, cpus, second_node, gpus) in [
        (
            "dgx-h100",
            224,
            "56-111,168-223",
            &[0, 0, 0, 0, 1, 1, 1, 1][..],
        ),
        ("dgx-a100", 256, "16-31,144-159", &[3, 3, 1, 1, 7, 7, 5, 5]),
        (
            "dgx-2",
            96,
            "24-47,72-95",
            &[0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1],
        ),
        ("aws-p4d", 96, "24-47,72-95", &[0, 0, 0, 0, 1, 1, 1, 1]),
        ("azure-ndv4", 96, "12-23,60-71", &[1, 1, 0, 0, 3, 3, 2, 2]),
        ("gb200", 144, "72-143", &[0, 0, 1, 1]),
        ("two-socket", 128, "32-63,96-127", &[]),
    ] {
        let machine = Machine::built_in(name).unwrap();
        assert_eq!(machine.cpus.len(), cpus, "{name}");
        assert_eq!(lists(&machine, |cpu| cpu.package).len(), 2, "{name}");
        assert_eq!(
            machine.numa_node(NumaId(1)).unwrap().cpus.to_string(),
            second_node,
            "{name}"
        );
        assert_eq!(gpu_nodes(&machine), gpus, "{name}");
    }
}

#[test]
fn each_h100_has_under_80_gib_and_a_nic_of_its_own() {
    let machine = Machine::built_in("dgx-h100").unwrap();
    for gpu in &machine.gpus {
        assert_eq!(gpu.memory, Some(Bytes::mib(81_559)));
        assert_eq!(
            machine
                .nics
                .iter()
                .filter(|nic| nic.pcie_root == gpu.pcie_root)
                .count(),
            1
        );
    }
}

#[test]
fn only_two_of_a_gb200s_nodes_are_ram() {
    let machine = Machine::built_in("gb200").unwrap();
    let kinds: Vec<_> = machine.numa_nodes.iter().map(|node| node.kind).collect();
    assert_eq!(
        kinds,
        [&[MemoryKind::Dram; 2][..], &[MemoryKind::Gpu; 32]].concat()
    );
    let nodes: Vec<_> = machine
        .gpus
        .iter()
        .map(|gpu| gpu.memory_nodes.to_string())
        .collect();
    assert_eq!(nodes, ["2", "10", "18", "26"]);
}

#[test]
fn an_unknown_name_gets_the_known_ones() {
    let error = Machine::built_in("dgx").unwrap_err().to_string();
    assert!(
        Machine::built_in_names().all(|name| error.contains(name)),
        "{error}"
    );
}
