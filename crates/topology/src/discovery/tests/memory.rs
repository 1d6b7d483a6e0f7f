use crate::MemoryKind::{Cxl, Dram, Gpu, Hbm, Pmem, Unknown};
use crate::fixture::{NODE, Tree, function};
use crate::{Bytes, HugepagePool, Machine, MemoryKind, NumaId, free_hugepages};

const GRACE_GPUS: [(&str, i32, u32); 4] = [
    ("0008:01:00.0", 0, 2),
    ("0009:01:00.0", 0, 10),
    ("0018:01:00.0", 1, 18),
    ("0019:01:00.0", 1, 26),
];

/// 34 nodes: two with CPUs, and eight for each GPU, of which the first has its memory.
fn grace() -> Tree {
    let tree = Tree::two_sockets();
    for (address, home, first) in GRACE_GPUS {
        tree.pci(address, 0x03_0200, 0x10de, home);
        let to_cpus = if home == 0 { "80 120" } else { "120 80" };
        for id in first..first + 8 {
            tree.node(id, "", if id == first { 184 } else { 0 }).file(
                format!("{NODE}/node{id}/distance"),
                format!("{to_cpus}{}", " 40".repeat(32)),
            );
        }
    }
    tree
}

fn numa_status(tree: &Tree, address: &str, node: i64) {
    tree.file(
        format!("proc/driver/nvidia/gpus/{address}/numa_status"),
        format!("Node:      {node}\nStatus:    online"),
    );
}

fn dax(tree: &Tree, parent: &str, node: u32) {
    let device = format!("devices/{parent}/dax{node}.0");
    tree.node(node, "", 64)
        .file(format!("sys/{device}/target_node"), node)
        .link(
            format!("sys/bus/dax/drivers/kmem/dax{node}.0"),
            format!("../../../../{device}"),
        );
}

fn kinds(machine: &Machine) -> Vec<MemoryKind> {
    machine.numa_nodes.iter().map(|node| node.kind).collect()
}

fn memory_nodes(machine: &Machine) -> Vec<String> {
    machine
        .gpus
        .iter()
        .map(|gpu| gpu.memory_nodes.to_string())
        .collect()
}

#[test]
fn gpu_memory_nodes_are_not_ram_and_belong_to_the_gpu_that_the_driver_names() {
    let tree = grace();
    for ((address, ..), node) in GRACE_GPUS.into_iter().zip([10, 2, 26, 18]) {
        numa_status(&tree, address, node);
    }
    let machine = tree.discover();
    assert_eq!(kinds(&machine), [&[Dram; 2][..], &[Gpu; 32]].concat());
    assert_eq!(memory_nodes(&machine), ["10", "2", "26", "18"]);
    assert_eq!(machine.gpus[0].memory, Some(Bytes::gib(184)));

    // Split by MIG, a GPU moves its memory to the nodes that follow its first.
    tree.node(2, "", 0).node(3, "", 92).node(9, "", 92);
    assert_eq!(memory_nodes(&tree.discover()), ["10", "2-3,9", "26", "18"]);
}

#[test]
fn without_the_driver_gpu_memory_is_still_not_ram_and_each_near_gpu_may_use_it() {
    let machine = grace().discover();
    assert_eq!(kinds(&machine), [&[Dram; 2][..], &[Gpu; 32]].concat());
    assert_eq!(memory_nodes(&machine), ["2,10", "2,10", "18,26", "18,26"]);
}

#[test]
fn gpu_memory_is_known_by_the_gpus_model_when_one_gpu_has_fallen_off_the_bus() {
    let tree = grace();
    tree.remove("sys/bus/pci/devices/0019:01:00.0")
        .file(function("0008:01:00.0", "device"), "0x2941");
    dax(
        &tree,
        "platform/ACPI0017:00/root0/decoder0.0/region0/dax_region0",
        34,
    );
    assert_eq!(
        kinds(&tree.discover()),
        [&[Dram; 2][..], &[Gpu; 32], &[Cxl]].concat()
    );
}

#[test]
fn memory_beside_an_ordinary_gpu_is_not_the_gpus_unless_a_device_sits_in_its_node() {
    let tree = Tree::two_sockets();
    tree.nvidia("0000:17:00.0", 0, 0).node(2, "", 64);
    numa_status(&tree, "0000:17:00.0", -1);
    assert_eq!(kinds(&tree.discover()), [Dram, Dram, Unknown]);
    tree.file(format!("{NODE}/has_generic_initiator"), "2");
    assert_eq!(kinds(&tree.discover()), [Dram, Dram, Gpu]);
}

#[test]
fn memory_without_cpus_has_the_kind_that_the_kernel_shows() {
    let tree = Tree::two_sockets();
    dax(&tree, "LNXSYSTM:00/ACPI0012:00/ndbus0/region0/dax0.1", 2);
    dax(
        &tree,
        "platform/ACPI0017:00/root0/decoder0.0/region0/dax_region0",
        3,
    );
    dax(&tree, "platform/hmem.0", 4);
    dax(&tree, "platform/hmem.1", 5);
    for (node, bandwidth) in [(0, 130_000), (1, 130_000), (4, 400_000), (5, 140_000)] {
        tree.file(
            format!("{NODE}/node{node}/access1/initiators/read_bandwidth"),
            bandwidth,
        );
    }
    tree.node(6, "", 4)
        .link(format!("{NODE}/node6/cpu8"), "../../cpu/cpu8");
    assert_eq!(
        kinds(&tree.discover()),
        [Dram, Dram, Pmem, Cxl, Hbm, Unknown, Dram]
    );
}

#[test]
fn nodes_with_gaps_or_without_memory_cpus_or_hugepages_are_kept_as_they_are() {
    let tree = Tree::two_sockets();
    tree.file(format!("{NODE}/online"), "0,4,250")
        .node(4, "2-3,6-7", 0)
        .node(250, "", 16);
    tree.file(format!("{NODE}/node4/distance"), "21 10 80")
        .file(format!("{NODE}/node250/distance"), "1 2")
        .file(
            format!("{NODE}/node0/hugepages/hugepages-1048576kB/nr_hugepages"),
            2,
        )
        .file(
            format!("{NODE}/node0/hugepages/hugepages-2048kB/nr_hugepages"),
            0,
        );
    let [first, memoryless, cpuless] = &tree.discover().numa_nodes[..] else {
        panic!("not three nodes");
    };
    assert_eq!(
        first.hugepages,
        [
            HugepagePool::new(Bytes::mib(2), 0),
            HugepagePool::new(Bytes::gib(1), 2)
        ]
    );
    assert_eq!(
        (memoryless.id, memoryless.memory, memoryless.cpus.len()),
        (NumaId(4), Bytes::ZERO, 4)
    );
    assert_eq!(memoryless.hugepages, []);
    assert_eq!(
        memoryless.distances,
        [(NumaId(0), 21), (NumaId(4), 10), (NumaId(250), 80)].into()
    );
    assert_eq!(
        (cpuless.id, cpuless.memory, cpuless.cpus.len()),
        (NumaId(250), Bytes::gib(16), 0)
    );
    assert!(
        cpuless.distances.is_empty(),
        "its columns fit no set of nodes"
    );
}

#[test]
fn a_kernel_without_numa_has_node_0() {
    let tree = Tree::two_sockets();
    tree.remove(NODE)
        .file("proc/meminfo", "MemTotal:  2097152 kB")
        .file("sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", 8)
        .file("sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", 5);
    let [node] = &tree.discover().numa_nodes[..] else {
        panic!("not one node");
    };
    assert_eq!(
        (node.id, node.cpus.len(), node.memory),
        (NumaId(0), 8, Bytes::gib(2))
    );
    assert_eq!(node.hugepages, [HugepagePool::new(Bytes::mib(2), 8)]);
    assert_eq!(
        free_hugepages(tree.root(), NumaId(0), Bytes::mib(2)).unwrap(),
        5
    );
}

#[test]
fn free_hugepages_are_those_of_one_node_and_size() {
    let tree = Tree::two_sockets();
    tree.file(
        format!("{NODE}/node1/hugepages/hugepages-2048kB/free_hugepages"),
        7,
    )
    .file(
        "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages",
        99,
    );
    assert_eq!(
        free_hugepages(tree.root(), NumaId(1), Bytes::mib(2)).unwrap(),
        7
    );
    let error = free_hugepages(tree.root(), NumaId(0), Bytes::mib(2))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("node0/hugepages/hugepages-2048kB/free_hugepages"),
        "{error}"
    );
}
