use std::fs;

use crate::fixture::{Tree, assert_consistent, function, uuid};
use crate::{Bytes, Machine, NumaId};

/// Two NVIDIA GPUs with the minors 0 and 1.
fn two_gpus() -> Tree {
    let tree = Tree::two_sockets();
    tree.nvidia("0000:17:00.0", 0, 0)
        .nvidia("0000:98:00.0", 1, 1);
    tree
}

fn spec(kind: &str, devices: &[(&str, &[&str])]) -> String {
    let mut spec = format!("cdiVersion: 0.5.0\nkind: {kind}\ndevices:\n");
    for (name, nodes) in devices {
        let nodes: Vec<_> = nodes
            .iter()
            .map(|node| format!("{{path: {node}}}"))
            .collect();
        spec += &format!(
            "- name: {name}\n  containerEdits:\n    deviceNodes: [{}]\n",
            nodes.join(", ")
        );
    }
    spec
}

fn annotated(address: &str, memory: &str) -> String {
    format!(
        r#"{{"cdiVersion": "0.6.0", "kind": "example.com/gpu", "devices": [{{
            "name": "first",
            "annotations": {{
                "numaloom.dev/pci-address": "{address}",
                "numaloom.dev/product-name": "Test GPU",
                "numaloom.dev/memory-bytes": "{memory}"
            }},
            "containerEdits": {{"env": ["GPU=0"]}}
        }}]}}"#
    )
}

fn add(tree: &Tree, mut machine: Machine) -> (Machine, Vec<String>) {
    let errors = machine.add_cdi_gpus(
        tree.root(),
        &["etc", "absent", "run"].map(|dir| tree.root().join(dir)),
    );
    assert_consistent(&machine);
    (machine, errors.iter().map(ToString::to_string).collect())
}

/// Each GPU's CDI device, or `-`, and the errors.
fn names(tree: &Tree) -> (Vec<String>, Vec<String>) {
    let (machine, errors) = add(tree, tree.discover());
    let names = machine
        .gpus
        .into_iter()
        .map(|gpu| gpu.cdi_device.unwrap_or("-".to_owned()));
    (names.collect(), errors)
}

#[track_caller]
fn assert_names(tree: &Tree, expected: &[&str]) {
    let (names, errors) = names(tree);
    assert_eq!(errors, [""; 0]);
    assert_eq!(names, expected);
}

#[test]
fn an_annotation_makes_a_gpu_of_a_function_of_any_class() {
    let tree = two_gpus();
    tree.pci("0000:21:00.0", 0x00_ff00, 0x1b36, 1)
        .file("etc/test.json", annotated("0000:21:00.0", "1073741824"));
    let (machine, errors) = add(&tree, tree.discover());
    assert_eq!(errors, [""; 0]);
    let gpu = &machine.gpus[1];
    assert_eq!(gpu.cdi_device.as_deref(), Some("example.com/gpu=first"));
    assert_eq!(
        (gpu.vendor_id, gpu.numa_node, gpu.pcie_root.as_deref()),
        (0x1b36, Some(NumaId(1)), Some("pci0000:21"))
    );
    assert_eq!(
        (gpu.product_name.as_deref(), gpu.memory),
        (Some("Test GPU"), Some(Bytes::gib(1)))
    );
    assert_eq!(
        add(&tree, machine.clone()).0,
        machine,
        "a second reading changes nothing"
    );

    let simulated = Machine::built_in("two-socket").unwrap();
    assert_eq!(add(&tree, simulated.clone()), (simulated, vec![]));
}

#[test]
fn a_uuid_is_preferred_to_an_index_and_groups_and_slices_are_ignored() {
    let (tree, first) = (two_gpus(), uuid(0));
    let devices: [(&str, &[&str]); 7] = [
        ("0", &["/dev/nvidia0", "/dev/nvidiactl"]),
        (&first, &["/dev/nvidia0"]),
        ("1", &["/run/nvidia/driver/dev/nvidia1", "/dev/nvidiactl"]),
        ("'1:0'", &["/dev/nvidia1"]),
        ("slice", &["/dev/nvidia1", "/dev/nvidia-caps/nvidia-cap21"]),
        ("both", &["/dev/nvidia0", "/dev/nvidia1"]),
        ("all", &["/dev/nvidia1"]),
    ];
    tree.file("etc/nvidia.yaml", spec("nvidia.com/gpu", &devices))
        .file(
            "etc/plugin.yaml",
            spec("k8s.device-plugin.nvidia.com/gpu", &devices[1..2]),
        );
    assert_names(
        &tree,
        &[&format!("nvidia.com/gpu={first}"), "nvidia.com/gpu=1"],
    );
}

#[test]
fn drm_files_and_addresses_in_names_identify_a_gpu() {
    let tree = Tree::two_sockets();
    for address in ["0000:03:00.0", "0000:04:00.0", "0000:05:00.0"] {
        tree.pci(address, 0x03_8000, 0x8086, 0);
    }
    tree.file(function("0000:03:00.0", "drm/renderD128/dev"), "226:128")
        .pci("0000:06:00.0", 0x03_8000, 0x1af4, 0)
        .link("sys/class/drm/card7/device", "../../../0000:06:00.0");
    let devices: [(&str, &[&str]); 4] = [
        ("a", &["/dev/dri/renderD128", "/dev/kfd"]),
        ("0000-04-00-0-0x56c0", &[]),
        ("c", &["'/dev/dri/by-path/pci-0000:05:00.0-render'"]),
        ("d", &["/dev/dri/card7"]),
    ];
    tree.file("etc/a.yaml", spec("a.io/gpu", &devices));
    assert_names(
        &tree,
        &[
            "a.io/gpu=a",
            "a.io/gpu=0000-04-00-0-0x56c0",
            "a.io/gpu=c",
            "a.io/gpu=d",
        ],
    );
}

#[test]
fn a_later_folder_wins() {
    let tree = two_gpus();
    tree.file(
        "etc/a.yaml",
        spec(
            "a.io/gpu",
            &[("x", &["/dev/nvidia0"]), ("y", &["/dev/nvidia1"])],
        ),
    )
    .file("run/a.yaml", spec("a.io/gpu", &[("x", &["/dev/nvidia1"])]));
    assert_names(&tree, &["-", "a.io/gpu=x"]);
}

#[test]
fn claims_other_kinds_and_other_files_are_passed_over() {
    let tree = two_gpus();
    tree.file("run/numaloom.dev-claim_1.json", "{ never read")
        .file("run/k8s.gpu.nvidia.com-claim_1.yaml", "{ never read")
        .file("run/a.yaml.tmp", "{ never read")
        .file(
            "run/net.yaml",
            spec("a.io/net", &[("x", &["/dev/nvidia0"])]),
        );
    assert_names(&tree, &["-", "-"]);
}

#[test]
fn one_bad_spec_is_one_error_and_hides_nothing_else() {
    let (first, other) = (uuid(0), uuid(9));
    for (text, reason) in [
        ("{\"kind\": ".to_owned(), "line "),
        ("cdiVersion: 0.5.0".to_owned(), "kind"),
        (
            "cdiVersion: 0.5.0\nkind: gpu".to_owned(),
            "vendor.com/class",
        ),
        ("cdiVersion: 0.5.0\nkind: b.io/gpu".to_owned(), "devices"),
        (" ".repeat(5 << 20), "larger than 4 MiB"),
        (annotated("17:00.0", "1"), "numaloom.dev/pci-address"),
        (
            annotated("0000:17:00.0", "80Gi"),
            "numaloom.dev/memory-bytes",
        ),
        (
            annotated("0000:55:00.0", "1"),
            "no PCI function 0000:55:00.0",
        ),
        (
            spec("b.io/gpu", &[("a=b", &["/dev/nvidia0"]), ("c d", &[])]),
            "a name has",
        ),
        (
            spec("b.io/gpu", &[("x", &["/dev/nvidia0"]), ("x", &[])]),
            "defines it too",
        ),
        (
            spec("b.io/gpu", &[(&first, &["/dev/nvidia1"])]),
            "has a device file of 0000:98:00.0",
        ),
        (
            spec("b.io/gpu", &[(&other, &["/dev/nvidia0"])]),
            "has another UUID",
        ),
    ] {
        let tree = two_gpus();
        tree.file("etc/bad.json", text).file(
            "etc/good.yaml",
            spec("a.io/gpu", &[("1", &["/dev/nvidia1"])]),
        );
        let (names, errors) = names(&tree);
        assert_eq!(names, ["-", "a.io/gpu=1"], "{reason}");
        assert!(
            matches!(&errors[..], [error] if error.contains("bad.json") && error.contains(reason)),
            "{reason}: {errors:?}"
        );
    }
}

#[test]
fn a_bad_device_leaves_the_others_of_its_spec() {
    let tree = two_gpus();
    tree.file(
        "etc/a.yaml",
        spec(
            "a.io/gpu",
            &[("0000-55-00-0", &[]), ("1", &["/dev/nvidia1"])],
        ),
    );
    let (names, errors) = names(&tree);
    assert_eq!(names, ["-", "a.io/gpu=1"]);
    assert_eq!(errors.len(), 1);
}

#[test]
fn a_spec_saved_on_windows_reads_like_a_clean_one() {
    let tree = two_gpus();
    let text = format!(
        "\u{feff}# ours\n{}",
        spec("a.io/gpu", &[("0", &["/dev/nvidia0"])])
    )
    .replace('\n', "\r\n");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        fs::write(tree.place("etc/a.yaml"), bytes).unwrap();
        assert_names(&tree, &["a.io/gpu=0", "-"]);
    }
}

#[test]
fn a_spec_whose_ending_runtimes_ignore_is_reported_and_not_used() {
    for file in ["etc/a.yml", "etc/a.YAML"] {
        let tree = two_gpus();
        tree.file(file, spec("a.io/gpu", &[("0", &["/dev/nvidia0"])]));
        let (names, errors) = names(&tree);
        assert_eq!(names, ["-", "-"]);
        assert!(
            matches!(&errors[..], [error] if error.contains(file) && error.contains(".json or .yaml")),
            "{errors:?}"
        );
    }
}
