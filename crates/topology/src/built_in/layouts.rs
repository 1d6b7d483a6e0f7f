//! The built-in machines.
//!
//! Which CPUs and GPUs lie on which NUMA node follows published topologies. Each layout says what
//! else is known; every other value is assumed, and chosen to be plausible.

use super::builder::{Host, Product, Root};
use crate::vendor::{AMAZON, INTEL, MELLANOX};
use crate::{Bytes, HugepagePool, Machine, MemoryKind, NumaId, NumaNode};

// Assumed, but for the H100's memory and the A100's device id.
const V100: Product = Product {
    name: "Tesla V100-SXM3-32GB",
    device_id: 0x1db8,
    memory: Bytes::gib(32),
};
const A100: Product = Product {
    name: "NVIDIA A100-SXM4-40GB",
    device_id: 0x20b0,
    memory: Bytes::gib(40),
};
const A100_80GB: Product = Product {
    name: "NVIDIA A100-SXM4-80GB",
    device_id: 0x20b2,
    memory: Bytes::gib(80),
};
const H100: Product = Product {
    name: "NVIDIA H100 80GB HBM3",
    device_id: 0x2330,
    memory: Bytes::mib(81_559),
};
const GB200: Product = Product {
    name: "NVIDIA GB200",
    device_id: 0x2941,
    memory: Bytes::gib(184),
};

/// Two sockets of one NUMA node and one cache each, with empty hugepage pools.
fn xeons(cores: u32, cache_size: Bytes, memory_per_node: Bytes) -> Host {
    Host {
        sockets: 2,
        nodes_per_socket: 1,
        cores_per_node: cores,
        threads_per_core: 2,
        cores_per_cache: cores,
        cache_size,
        memory_per_node,
        hugepages: empty_pools(&[Bytes::mib(2), Bytes::gib(1)]),
        distances: (11, 21),
    }
}

fn empty_pools(sizes: &[Bytes]) -> Vec<HugepagePool> {
    sizes
        .iter()
        .map(|size| HugepagePool::new(*size, 0))
        .collect()
}

/// Known: the memory, and one NIC on each GPU's switch. Assumed: caches, distances, PCI addresses.
pub(super) fn dgx_h100() -> Machine {
    let mut machine = xeons(56, Bytes::mib(105), Bytes::gib(1024)).build();
    for (node, buses) in [(0, [0x1b, 0x43, 0x52, 0x61]), (1, [0x9d, 0xc3, 0xd1, 0xdf])] {
        for bus in buses {
            let mut root = Root::new(&mut machine, node, 0, bus - 6);
            root.gpu(&H100, bus, 0);
            root.nic(MELLANOX, bus - 3, 0);
        }
    }
    machine
}

/// Known: two GPUs and two NICs on each switch. Assumed: memory, caches, distances, PCI addresses.
pub(super) fn dgx_a100() -> Machine {
    let host = Host {
        nodes_per_socket: 4,
        cores_per_cache: 4,
        distances: (12, 32),
        ..xeons(16, Bytes::mib(16), Bytes::gib(256))
    };
    let mut machine = host.build();
    for (node, bus) in [(3, 0x00), (1, 0x40), (7, 0x80), (5, 0xb0)] {
        let mut root = Root::new(&mut machine, node, 0, bus);
        for offset in [0x07, 0x0f] {
            root.gpu(&A100_80GB, bus + offset, 0);
            root.nic(MELLANOX, bus + offset - 3, 0);
        }
    }
    machine
}

/// Known: the GPUs' buses, four to a root. Assumed: CPUs, memory, caches, distances, roots, NICs.
pub(super) fn dgx_2() -> Machine {
    let mut machine = xeons(24, Bytes::mib(33), Bytes::gib(768)).build();
    for (node, bus, gpus) in [
        (0, 0x2b, [0x34, 0x36, 0x39, 0x3b]),
        (0, 0x4e, [0x57, 0x59, 0x5c, 0x5e]),
        (1, 0xae, [0xb7, 0xb9, 0xbc, 0xbe]),
        (1, 0xd7, [0xe0, 0xe2, 0xe5, 0xe7]),
    ] {
        let mut root = Root::new(&mut machine, node, 0, bus);
        for bus in gpus {
            root.gpu(&V100, bus, 0);
        }
        root.nic(MELLANOX, gpus[0] + 1, 0);
        root.nic(MELLANOX, gpus[2] + 1, 0);
    }
    machine
}

/// Known: the buses, with two GPUs and one EFA each. Assumed: memory, caches, distances, slots.
pub(super) fn aws_p4d() -> Machine {
    let mut machine = xeons(24, Bytes::kib(36_608), Bytes::gib(576)).build();
    for (node, bus) in [(0, 0x10), (0, 0x20), (1, 0x90), (1, 0xa0)] {
        let mut root = Root::new(&mut machine, node, 0, bus);
        root.nic(AMAZON, bus, 0x1b);
        root.gpu(&A100, bus, 0x1c);
        root.gpu(&A100, bus, 0x1d);
    }
    machine
}

/// Known: the GPUs' PCI domains. The guest sees each as a root of its own, though a node's GPUs
/// share a switch. Assumed: sockets, memory, caches, distances, NICs.
pub(super) fn azure_ndv4() -> Machine {
    let host = Host {
        nodes_per_socket: 2,
        cores_per_cache: 4,
        distances: (12, 32),
        ..xeons(12, Bytes::mib(16), Bytes::gib(225))
    };
    let mut machine = host.build();
    for (node, domains) in [
        (0, [0x3, 0x4]),
        (1, [0x1, 0x2]),
        (2, [0xd, 0xe]),
        (3, [0xb, 0xc]),
    ] {
        for domain in domains {
            Root::new(&mut machine, node, domain, 0).gpu(&A100, 0, 0);
            Root::new(&mut machine, node, 0x100 + domain, 0).nic(MELLANOX, 0, 0);
        }
    }
    machine
}

/// Known: the 34 nodes, those that hold GPU memory, and the hugepage sizes. Assumed: all sizes of
/// memory, caches, distances, PCI addresses, NICs.
pub(super) fn gb200() -> Machine {
    const NODES_PER_GPU: u32 = 8;
    let hugepages = empty_pools(&[Bytes::kib(64), Bytes::mib(2), Bytes::mib(32), Bytes::gib(1)]);
    let host = Host {
        threads_per_core: 1,
        hugepages: hugepages.clone(),
        ..xeons(72, Bytes::mib(114), Bytes::gib(480))
    };
    let mut machine = host.build();
    for (node, gpu_domain, nic_domain) in [
        (0, 0x08, 0x00),
        (0, 0x09, 0x02),
        (1, 0x18, 0x10),
        (1, 0x19, 0x12),
    ] {
        Root::new(&mut machine, node, gpu_domain, 0).gpu(&GB200, 1, 0);
        Root::new(&mut machine, node, nic_domain, 0).nic(MELLANOX, 3, 0);
    }
    for (gpu, first) in machine.gpus.iter_mut().zip([2, 10, 18, 26]) {
        gpu.memory_nodes.insert(NumaId(first));
        machine
            .numa_nodes
            .extend((first..first + NODES_PER_GPU).map(|id| NumaNode {
                id: NumaId(id),
                memory: if id == first {
                    GB200.memory
                } else {
                    Bytes::ZERO
                },
                kind: MemoryKind::Gpu,
                hugepages: hugepages.clone(),
                ..NumaNode::default()
            }));
    }
    // A node's socket, and its GPU if it has one.
    let place = |id: u32| match id.checked_sub(2).map(|offset| offset / NODES_PER_GPU) {
        Some(gpu) => (gpu / 2, Some(gpu)),
        None => (id, None),
    };
    let distance = |from, to| match (place(from), place(to)) {
        _ if from == to => 10,
        ((_, Some(ours)), (_, Some(theirs))) if ours == theirs => 11,
        ((_, None), (_, None)) | ((_, Some(_)), (_, Some(_))) => 40,
        ((ours, _), (theirs, _)) if ours == theirs => 80,
        _ => 120,
    };
    for node in &mut machine.numa_nodes {
        node.distances = (0..34)
            .map(|to| (NumaId(to), distance(node.id.0, to)))
            .collect();
    }
    machine
}

/// A plain server with hugepages and no GPUs. All of it is assumed.
pub(super) fn two_socket() -> Machine {
    let host = Host {
        hugepages: vec![
            HugepagePool::new(Bytes::mib(2), 2048),
            HugepagePool::new(Bytes::gib(1), 16),
        ],
        ..xeons(32, Bytes::mib(48), Bytes::gib(256))
    };
    let mut machine = host.build();
    Root::new(&mut machine, 0, 0, 0x16).nic(INTEL, 0x17, 0);
    Root::new(&mut machine, 1, 0, 0x97).nic(INTEL, 0x98, 0);
    machine
}
