use super::*;
use crate::Bytes;
use crate::fixture::{Tree, function};

const OPEN_MODULE: &str = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  Release Build\nGCC version:  gcc version 12.3.0";

/// The least that a loader would read a name from.
fn library(soname: &str) -> Vec<u8> {
    let mut file = b"\x7fELF\x02\x01".to_vec();
    file.resize(32, 0);
    let words: [&[u64]; 4] = [
        &[64, 0, 0, 2],
        &[1, 0, 0x1000, 0, 400, 0, 0],
        &[2, 176, 0, 0, 32, 0, 0],
        &[5, 0x1000 + 208, 14, 1],
    ];
    file.extend(words.concat().into_iter().flat_map(u64::to_le_bytes));
    file.extend(format!("\0{soname}\0").bytes());
    file
}

fn install(tree: &Tree, path: &str, content: &[u8]) {
    fs::write(tree.place(path), content).unwrap();
}

fn driver(tree: &Tree, driver_root: Option<&str>) -> NvidiaDriver {
    let mut machine = Machine::default();
    machine.add_nvidia_driver(tree.root(), driver_root.map(Path::new));
    machine.nvidia_driver.unwrap()
}

#[test]
fn the_files_are_those_of_the_loaded_version() {
    let tree = Tree::empty();
    tree.file("proc/driver/nvidia/version", OPEN_MODULE);
    let nvml = library("libnvidia-ml.so.1");
    install(
        &tree,
        "run/nvidia/driver/usr/lib64/libnvidia-ml.so.550.1",
        &nvml,
    );
    assert_eq!(driver(&tree, None).nvml, None);

    let mut narrow = library("libcuda.so.1");
    narrow[4] = 1;
    install(&tree, "usr/lib64/libcuda.so.570.86.15", &narrow);
    install(
        &tree,
        "usr/lib/libcuda.so.570.86.15",
        &library("libcuda.so.1"),
    );
    install(&tree, "usr/lib/libnvidia-ml.so.570.86.15", &nvml);
    install(
        &tree,
        "usr/lib/libodd.so.570.86.15",
        &library("lib/../../etc/passwd"),
    );
    let compiler = "libnvidia-nvvm70.so.4";
    install(&tree, &format!("usr/lib/{compiler}"), &library(compiler));
    tree.file("usr/bin/nvidia-smi", "");
    let files = driver(&tree, None).files;
    let listed: Vec<_> = files
        .iter()
        .map(|(inside, host)| format!("{inside} {}", host.display()))
        .collect();
    assert_eq!(
        listed,
        [
            "/usr/bin/nvidia-smi /usr/bin/nvidia-smi",
            "/usr/lib/libcuda.so /usr/lib/libcuda.so.570.86.15",
            "/usr/lib/libcuda.so.1 /usr/lib/libcuda.so.570.86.15",
            "/usr/lib/libnvidia-ml.so.1 /usr/lib/libnvidia-ml.so.570.86.15",
            "/usr/lib/libnvidia-nvvm70.so.4 /usr/lib/libnvidia-nvvm70.so.4",
            "/usr/lib64/libcuda.so /usr/lib/libcuda.so.570.86.15",
            "/usr/lib64/libcuda.so.1 /usr/lib/libcuda.so.570.86.15",
            "/usr/lib64/libnvidia-ml.so.1 /usr/lib/libnvidia-ml.so.570.86.15",
            "/usr/lib64/libnvidia-nvvm70.so.4 /usr/lib/libnvidia-nvvm70.so.4",
            "/usr/local/nvidia/lib64/libcuda.so /usr/lib/libcuda.so.570.86.15",
            "/usr/local/nvidia/lib64/libcuda.so.1 /usr/lib/libcuda.so.570.86.15",
        ]
    );

    let operators = "run/nvidia/driver/usr/lib64/libnvidia-ml.so.570.86.15";
    install(&tree, operators, &nvml);
    assert_eq!(driver(&tree, None).nvml, Some(tree.root().join(operators)));
    assert_eq!(driver(&tree, Some("/")).files, files);
}

#[test]
fn a_damaged_library_has_no_name_or_a_plain_one() {
    let tree = Tree::empty();
    let (path, whole) = (tree.place("library"), library("libcuda.so.1"));
    for place in 0..whole.len() {
        fs::write(&path, &whole[..place]).unwrap();
        assert_eq!(elf::soname(&path), None, "cut at {place}");
        let mut changed = whole.clone();
        changed[place] = 0xff;
        fs::write(&path, changed).unwrap();
        assert!(
            elf::soname(&path).is_none_or(|name| name == "libcuda.so.1"),
            "at {place}"
        );
    }
}

#[test]
fn device_numbers_come_from_the_kernel() {
    let tree = Tree::empty();
    let version =
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.54  Tue Jun  6 22:20:39 UTC 2023";
    let devices = "Character devices:\n  1 mem\n195 nvidia-frontend\n511 nvidia-uvm\n236 nvidia-caps\n\nBlock devices:\n  7 nvidia";
    tree.file("proc/driver/nvidia/version", version)
        .file("proc/devices", devices);
    let driver = driver(&tree, None);
    assert_eq!(driver.version, "535.54");
    for (path, number) in [
        ("/dev/nvidia3", Some((195, 3))),
        ("/dev/nvidiactl", Some((195, 255))),
        ("/dev/nvidia-uvm-tools", Some((511, 1))),
        ("/dev/nvidia-caps/nvidia-cap21", Some((236, 21))),
        ("/dev/dri/card0", None),
    ] {
        assert_eq!(driver.device_number(path), number, "{path}");
    }
}

#[test]
fn mig_instances_are_found_without_nvml_and_tied_to_the_vendors_spec() {
    let tree = Tree::two_sockets();
    tree.nvidia("0000:17:00.0", 0, 1)
        .nvidia("0000:18:00.0", 0, 0);
    for (folder, minor) in [
        ("gi1", 147),
        ("gi1/ci0", 148),
        ("gi2", 156),
        ("gi2/ci0", 157),
        ("gi3", 165),
    ] {
        tree.file(
            format!("proc/driver/nvidia/capabilities/gpu1/mig/{folder}/access"),
            format!("DeviceFileMinor: {minor}\nDeviceFileMode: 292"),
        );
    }
    let device = |name| {
        format!(
            "- {{name: '{name}', containerEdits: {{deviceNodes: [{{path: /dev/nvidia1}}, {{path: /dev/nvidia-caps/nvidia-cap156}}, {{path: /dev/nvidia-caps/nvidia-cap157}}]}}}}\n"
        )
    };
    tree.file(
        "cdi/nvidia.yaml",
        format!(
            "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices:\n{}{}",
            device("MIG-b"),
            device("0:1")
        ),
    );
    let mut machine = tree.discover();
    assert!(
        machine
            .add_cdi_gpus(tree.root(), &[tree.root().join("cdi")])
            .is_empty()
    );

    let [split, whole] = &machine.gpus[..] else {
        panic!("{:?}", machine.gpus)
    };
    assert_eq!(
        (split.mig_enabled, whole.mig_enabled, &split.cdi_device),
        (true, false, &None)
    );
    let [first, second] = &split.mig_instances[..] else {
        panic!("{split:?}")
    };
    assert_eq!(
        first.device_nodes,
        [
            "/dev/nvidia1",
            "/dev/nvidiactl",
            "/dev/nvidia-caps/nvidia-cap147",
            "/dev/nvidia-caps/nvidia-cap148"
        ]
    );
    assert_eq!(
        (&first.cdi_device, second.cdi_device.as_deref()),
        (&None, Some("nvidia.com/gpu=MIG-b"))
    );
}

#[test]
fn other_vendors_tell_their_memory_and_links_in_sysfs() {
    let tree = Tree::two_sockets();
    tree.pci("0000:03:00.0", 0x03_8000, 0x1002, 0)
        .file(function("0000:03:00.0", "xgmi_hive_info/xgmi_hive_id"), 77)
        .pci("0000:04:00.0", 0x03_8000, 0x8086, 0)
        .file(
            function("0000:04:00.0", "drm/card1/lmem_total_bytes"),
            1_u64 << 34,
        )
        .pci("0000:05:00.0", 0x03_8000, 0x8086, 0)
        .file(
            function("0000:05:00.0", "tile0/physical_vram_size_bytes"),
            "0x400000000",
        )
        .file(
            function("0000:05:00.0", "tile1/physical_vram_size_bytes"),
            "0x400000000",
        )
        .pci("0000:06:00.0", 0x12_0000, 0x1002, 1)
        .file(function("0000:06:00.0", "drm/renderD128/dev"), "226:128")
        .pci("0000:07:00.0", 0x12_0000, 0x8086, 1);
    let gpus = tree.discover().gpus;
    let facts: Vec<_> = gpus
        .iter()
        .map(|gpu| (gpu.link_group.as_deref(), gpu.memory))
        .collect();
    assert_eq!(
        facts,
        [
            (Some("xgmi-77"), None),
            (None, Some(Bytes::gib(16))),
            (None, Some(Bytes::gib(32))),
            (None, None)
        ]
    );
}
