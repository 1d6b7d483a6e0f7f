//! A small machine and claims on it, for this crate's tests.

use numaloom_placement::{ClaimId, Demand, Hold, Ledger, Offer, Policy, Requests, User};
use numaloom_topology::{
    Bytes, CoreId, Cpu, CpuId, Gpu, HugepagePool, Machine, NumaId, NumaNode, PackageId,
};
use tempfile::TempDir;

use crate::Options;
use crate::inventory::Inventory;
use crate::node::Node;

/// Two NUMA nodes, each with two cores of two threads, 8 GiB, 64 hugepages and a GPU. A CDI spec describes GPU 1.
pub(crate) fn machine() -> Machine {
    let mut machine = Machine::default();
    for id in 0..8 {
        let mut cpu = Cpu::default();
        (cpu.id, cpu.core, cpu.package, cpu.numa_node) = (
            CpuId(id),
            CoreId(id / 2),
            PackageId(id / 4),
            Some(NumaId(id / 4)),
        );
        machine.cpus.push(cpu);
    }
    for (id, address) in [(0, "0000:41:00.0"), (1, "0000:81:00.0")] {
        let mut node = NumaNode::default();
        (node.id, node.memory) = (NumaId(id), Bytes::gib(8));
        node.cpus = machine.cpus_where(|cpu| cpu.numa_node == Some(NumaId(id)));
        node.hugepages = vec![HugepagePool::new(Bytes::mib(2), 64)];
        machine.numa_nodes.push(node);

        let mut gpu = Gpu::default();
        (gpu.pci_address, gpu.numa_node) = (address.parse().unwrap(), Some(NumaId(id)));
        gpu.device_nodes = vec![format!("/dev/gpu{id}")];
        gpu.cdi_device = (id == 1).then(|| "example.com/gpu=1".to_owned());
        machine.gpus.push(gpu);
    }
    machine
}

/// Options whose every path is in a new temporary folder.
pub(crate) fn options() -> (TempDir, Options) {
    let root = TempDir::new().unwrap();
    let mut options = Options::new("node");
    options.root = root.path().to_owned();
    for (path, name) in [
        (&mut options.state_dir, "state"),
        (&mut options.cdi_dir, "cdi"),
        (&mut options.nri_socket, "nri.sock"),
    ] {
        *path = root.path().join(name);
    }
    (root, options)
}

/// The machine with nothing reserved, and no claims.
pub(crate) fn node() -> (TempDir, Node) {
    let (root, options) = options();
    let inventory = Inventory {
        offer: Offer::new(&machine(), &Policy::default()),
        machine: machine(),
        kubelet_pins_cpus: Some(false),
        complete: true,
        ..Inventory::default()
    };
    (root, Node::new(options, inventory, Ledger::default()))
}

/// The claim `ns/<name>`, with 2 CPUs, 256 MiB, 16 MiB of hugepages and the GPU of one NUMA node.
///
/// It serves `pod-<name>`, whose `init` and `main` take all of it and whose `viewer` takes only the GPU.
pub(crate) fn hold(name: &str, numa_node: u32) -> Hold {
    let offer = Offer::new(&machine(), &Policy::default());
    let mut host = Demand::default();
    (host.request, host.device, host.share_id) = (
        "host".into(),
        format!("numa-{numa_node}"),
        Some(format!("share-{name}")),
    );
    (host.cpus, host.memory, host.hugepages) =
        (2, Bytes::mib(256), [(Bytes::mib(2), Bytes::mib(16))].into());
    let mut gpu = Demand::default();
    (gpu.request, gpu.device) = ("gpu".into(), offer.gpus[numa_node as usize].name.clone());

    let claim = ClaimId {
        namespace: "ns".into(),
        name: name.into(),
        uid: format!("uid-{name}"),
    };
    let mut hold = Ledger::default().plan(&offer, claim, &[host, gpu]).unwrap();
    let containers = [
        ("init", Requests::All),
        ("main", Requests::All),
        ("viewer", Requests::Only(["gpu".into()].into())),
    ];
    let containers = containers.map(|(container, requests)| (container.to_owned(), requests));
    hold.users = vec![User::new(
        format!("pod-uid-{name}"),
        format!("pod-{name}"),
        containers.into(),
    )];
    hold
}
