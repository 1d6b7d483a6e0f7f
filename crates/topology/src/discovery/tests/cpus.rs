use proptest::prelude::*;

use crate::fixture::{CPU, NODE, Tree, lists, seeded};
use crate::{Bytes, CoreKind, CpuId, CpuSet};

const CORES: [&str; 4] = ["0,4", "1,5", "2,6", "3,7"];
const SOCKETS: [&str; 2] = ["0-1,4-5", "2-3,6-7"];

fn efficiency(tree: &Tree) -> String {
    tree.discover()
        .cpus_where(|cpu| cpu.kind == CoreKind::Efficiency)
        .to_string()
}

#[test]
fn groups_follow_sibling_lists_when_ids_repeat_or_are_unknown() {
    let tree = Tree::two_sockets();
    tree.each("0-7", "topology/core_id", 0)
        .each("0-7", "topology/die_id", -1)
        .each("0-7", "topology/physical_package_id", -1);
    let machine = tree.discover();
    assert_eq!(lists(&machine, |cpu| cpu.core), CORES);
    assert_eq!(lists(&machine, |cpu| cpu.package), SOCKETS);
    assert_eq!(lists(&machine, |cpu| cpu.llc), SOCKETS);
    assert_eq!(lists(&machine, |cpu| cpu.numa_node), SOCKETS);
}

#[test]
fn sockets_are_numbered_from_0_in_the_firmwares_order() {
    let tree = Tree::two_sockets();
    tree.each(SOCKETS[0], "topology/physical_package_id", 2364)
        .each(SOCKETS[1], "topology/physical_package_id", 36);
    let packages: Vec<_> = tree
        .discover()
        .cpus
        .iter()
        .map(|cpu| cpu.package.0)
        .collect();
    assert_eq!(packages, [1, 1, 0, 0, 1, 1, 0, 0]);
}

#[test]
fn a_cpu_without_a_topology_folder_joins_the_lists_that_name_it() {
    let tree = Tree::two_sockets();
    tree.remove(format!("{CPU}/cpu0/topology"));
    let machine = tree.discover();
    assert_eq!(lists(&machine, |cpu| cpu.core), CORES);
    assert_eq!(lists(&machine, |cpu| cpu.package), SOCKETS);

    tree.remove(format!("{CPU}/cpu4/topology"));
    let machine = tree.discover();
    assert_eq!(
        lists(&machine, |cpu| cpu.core),
        ["0", "1,5", "2,6", "3,7", "4"]
    );
    assert_eq!(lists(&machine, |cpu| cpu.package), SOCKETS);
}

#[test]
fn an_offline_sibling_is_nowhere_even_where_lists_still_name_it() {
    let by_list = Tree::two_sockets();
    by_list.file(format!("{CPU}/online"), "0-4,6-7");
    let machine = by_list.discover();
    assert_eq!(machine.cpu(CpuId(5)), None);
    assert_eq!(lists(&machine, |cpu| cpu.core), ["0,4", "1", "2,6", "3,7"]);
    assert_eq!(machine.numa_nodes[0].cpus.to_string(), "0-1,4");

    let by_folder = Tree::two_sockets();
    by_folder
        .remove(format!("{CPU}/online"))
        .each("1-7", "online", 1)
        .each("5", "online", 0);
    assert_eq!(by_folder.discover(), machine);
}

#[test]
fn an_old_kernels_masks_serve_as_lists() {
    let tree = Tree::empty();
    tree.each("0,33", "topology/thread_siblings", "00000002,00000001")
        .each("1", "topology/thread_siblings", "00000000,00000002")
        .file(format!("{NODE}/node0/cpumap"), "2,00000003");
    let machine = tree.discover();
    assert_eq!(lists(&machine, |cpu| cpu.core), ["0,33", "1"]);
    assert_eq!(machine.numa_nodes[0].cpus.to_string(), "0-1,33");
    assert!(machine.cpus.iter().all(|cpu| cpu.llc.is_none()));
}

#[test]
fn the_last_cache_that_holds_data_is_the_last_level() {
    let tree = Tree::two_sockets();
    tree.each("0-7", "cache/index3/level", 3)
        .each("0-7", "cache/index3/size", "32768K")
        .groups("cache/index2/shared_cpu_list", &CORES)
        .groups("cache/index4/shared_cpu_list", &["0-7"])
        .each("0-7", "cache/index4/type", "Instruction");
    let machine = tree.discover();
    assert_eq!(lists(&machine, |cpu| cpu.llc), SOCKETS);
    assert_eq!(
        (machine.caches[1].level, machine.caches[1].size),
        (Some(3), Some(Bytes::mib(32)))
    );
}

#[test]
fn the_kernels_isolated_list_outranks_its_command_line() {
    let tree = Tree::two_sockets();
    let isolated = || tree.discover().cpus_where(|cpu| cpu.isolated).to_string();
    assert_eq!(isolated(), "");
    tree.file("proc/cmdline", "ro isolcpus=domain,6-N");
    assert_eq!(isolated(), "6-7");
    tree.file("proc/cmdline", "isolcpus=0-7");
    assert_eq!(isolated(), "1-7");
    for (listed, expected) in [("3,7,9", "3,7"), ("", ""), ("(null)", "")] {
        tree.file(format!("{CPU}/isolated"), listed);
        assert_eq!(isolated(), expected);
    }
}

#[test]
fn intel_names_its_efficiency_cores() {
    let tree = Tree::two_sockets();
    tree.file("sys/devices/cpu_atom/cpus", "2,6")
        .file("sys/devices/cpu_lowpower/cpus", "3,7");
    assert_eq!(efficiency(&tree), "2-3,6-7");
    tree.file("sys/devices/cpu_atom/cpus", "0-7");
    assert_eq!(efficiency(&tree), "");
}

#[test]
fn little_cores_are_efficiency_cores_and_less_favoured_ones_are_not() {
    let tree = Tree::two_sockets();
    for (core, capacity) in CORES.into_iter().zip([1024, 997, 1017, 910]) {
        tree.each(core, "cpu_capacity", capacity).each(
            core,
            "cpufreq/cpuinfo_max_freq",
            capacity * 4000,
        );
    }
    assert_eq!(efficiency(&tree), "");
    tree.each("1,5", "cpu_capacity", 718);
    assert_eq!(efficiency(&tree), "1,5");
}

#[test]
fn a_module_around_one_l2_is_efficiency_cores_only_beside_a_core_of_another_design() {
    let tree = Tree::empty();
    tree.groups("topology/core_siblings_list", &["0-4"])
        .groups("cache/index2/shared_cpu_list", &["0", "1-4"])
        .each("0-4", "cache/index2/size", "2048K");
    assert_eq!(efficiency(&tree), "");
    tree.each("0", "cache/index2/size", "1280K");
    assert_eq!(efficiency(&tree), "1-4");
}

fn cpus() -> impl Strategy<Value = CpuSet> {
    prop::collection::vec(0u32..10, 1..10).prop_map(|ids| ids.into_iter().map(CpuId).collect())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn contradictory_lists_still_give_a_consistent_machine(
        online in cpus(),
        siblings in prop::collection::vec(prop::option::of([cpus(), cpus(), cpus()]), 10),
        nodes in prop::collection::btree_map(0u32..6, cpus(), 0..4),
        gpu_node in -1..7,
    ) {
        let tree = Tree::empty();
        tree.file(format!("{CPU}/online"), &online).nvidia("0000:17:00.0", gpu_node, 0);
        let files = ["topology/core_cpus_list", "topology/package_cpus_list", "cache/index0/shared_cpu_list"];
        for (cpu, lists) in siblings.iter().enumerate() {
            for (file, list) in files.iter().zip(lists.iter().flatten()) {
                tree.each(&cpu.to_string(), file, list);
            }
        }
        for (id, cpus) in &nodes {
            tree.node(*id, &cpus.to_string(), 1);
        }
        let machine = tree.discover();
        prop_assert_eq!(machine.cpus_where(|_| true), online);
        for cpu in machine.cpus.iter().filter(|_| !nodes.is_empty()) {
            let first_claim = nodes.iter().find(|(_, cpus)| cpus.contains(cpu.id));
            prop_assert_eq!(cpu.numa_node.map(u32::from), first_claim.map(|(id, _)| *id));
        }
    }
}
