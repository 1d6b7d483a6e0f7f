use crate::fixture::{NODE, Tree, function, uuid};
use crate::{Bytes, NumaId};

#[test]
fn consoles_switches_and_audio_functions_are_not_gpus() {
    let tree = Tree::two_sockets();
    tree.pci("0000:02:00.0", 0x03_0000, 0x1a03, 0)
        .pci("0000:05:00.0", 0x06_8000, 0x10de, 0)
        .pci("0000:17:00.1", 0x04_0300, 0x10de, 0)
        .pci("10000:01:00.0", 0x03_8000, 0x1002, 1)
        .pci("c000:01:00.0", 0x03_0000, 0x8086, 0);
    let machine = tree.discover();
    let gpus: Vec<_> = machine
        .gpus
        .iter()
        .map(|gpu| (gpu.vendor_name(), gpu.pcie_root.as_deref(), gpu.numa_node))
        .collect();
    assert_eq!(
        gpus,
        [
            ("intel".into(), Some("pcic000:01"), Some(NumaId(0))),
            ("amd".into(), Some("pci10000:01"), Some(NumaId(1)))
        ]
    );
}

#[test]
fn a_gpu_on_node_minus_1_or_on_no_such_node_is_on_an_unknown_one_unless_there_is_only_one() {
    let tree = Tree::two_sockets();
    tree.nvidia("0000:17:00.0", -1, 0)
        .nvidia("0000:18:00.0", 7, 1);
    let nodes = || {
        Vec::from_iter(
            tree.discover()
                .gpus
                .iter()
                .map(|gpu| (gpu.numa_node, gpu.numa_node_inferred)),
        )
    };
    assert_eq!(nodes(), [(None, false); 2]);
    tree.remove(format!("{NODE}/node1"));
    assert_eq!(
        nodes(),
        [(None, false); 2],
        "half of the CPUs are on some other node"
    );
    tree.node(0, "0-7", 8);
    assert_eq!(nodes(), [(Some(NumaId(0)), true); 2]);
}

#[test]
fn nvidias_driver_tells_the_name_uuid_and_device_files() {
    let tree = Tree::two_sockets();
    tree.nvidia("0000:17:00.0", 0, 3);
    let gpu = &tree.discover().gpus[0];
    assert_eq!(
        (gpu.product_name.as_deref(), &gpu.uuid),
        (Some("NVIDIA L4"), &Some(uuid(3)))
    );
    assert_eq!(gpu.device_nodes, ["/dev/nvidia3", "/dev/nvidiactl"]);

    let unstarted = "Model: \t Unknown\nGPU UUID: \t GPU-????????-????\nDevice Minor: \t 0";
    tree.file(
        "proc/driver/nvidia/gpus/0000:17:00.0/information",
        unstarted,
    )
    .file("sys/module/nvidia_uvm/refcnt", 0);
    let gpu = &tree.discover().gpus[0];
    assert_eq!((&gpu.product_name, &gpu.uuid), (&None, &None));
    assert_eq!(
        gpu.device_nodes,
        [
            "/dev/nvidia0",
            "/dev/nvidiactl",
            "/dev/nvidia-uvm",
            "/dev/nvidia-uvm-tools"
        ]
    );
}

#[test]
fn an_amd_gpu_has_its_drm_files_and_the_compute_device() {
    let (tree, address) = (Tree::two_sockets(), "0000:0a:00.0");
    tree.pci(address, 0x03_8000, 0x1002, 0)
        .file("sys/class/kfd/kfd/dev", "235:0");
    for node in ["card1", "controlD65", "renderD128"] {
        tree.file(function(address, &format!("drm/{node}/dev")), "226:1");
    }
    // A folder makes the read fail, as a GPU that is being reset does.
    tree.file(function(address, "mem_info_vram_total"), 1u64 << 36)
        .file(function(address, "product_name/x"), "");
    let gpu = &tree.discover().gpus[0];
    assert_eq!(
        gpu.device_nodes,
        ["/dev/dri/card1", "/dev/dri/renderD128", "/dev/kfd"]
    );
    assert_eq!(
        (gpu.memory, &gpu.product_name),
        (Some(Bytes::gib(64)), &None)
    );
}

#[test]
fn nics_have_their_interfaces_and_virtual_functions_their_parent() {
    let tree = Tree::two_sockets();
    tree.pci("0000:00:03.0", 0x02_0000, 0x1af4, 0)
        .file(function("0000:00:03.0", "virtio2/net/eth0/mtu"), 1500);
    tree.pci("0000:98:00.0", 0x02_0700, 0x15b3, 1)
        .file(function("0000:98:00.0", "net/ib0/mtu"), 4092)
        .file(
            function("0000:98:00.0", "infiniband/mlx5_0/node_type"),
            "1: CA",
        );
    tree.pci("0000:98:00.2", 0x02_0700, 0x15b3, 1)
        .link(function("0000:98:00.2", "physfn"), "../0000:98:00.0");
    tree.link(
        "sys/bus/pci/devices/0000:98:00.3",
        "../../../devices/removed-just-now",
    );
    let [virtio, physical, child] = &tree.discover().nics[..] else {
        panic!("not three NICs");
    };
    assert_eq!(virtio.interfaces, ["eth0"]);
    assert_eq!(physical.interfaces, ["ib0"]);
    assert_eq!(physical.rdma_devices, ["mlx5_0"]);
    assert_eq!(
        (physical.numa_node, physical.pcie_root.as_deref()),
        (Some(NumaId(1)), Some("pci0000:98"))
    );
    assert_eq!(
        (physical.physical_function, child.physical_function),
        (None, Some(physical.pci_address))
    );
}
