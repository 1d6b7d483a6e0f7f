//! `numaloom topology`, on built-in machines and small trees.

use std::fmt::Display;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use insta::assert_snapshot;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::{json, numaloom, refusal, stdout, topology_of};

const SPEC: &str = r#"
cdiVersion: 0.6.0
kind: example.com/gpu
devices:
- name: first
  annotations:
    numaloom.dev/pci-address: "0000:21:00.0"
    numaloom.dev/product-name: "Test\e[2J GPU"
  containerEdits: {env: [GPU=0]}
"#;

fn built_in(name: &str) -> Command {
    let mut command = numaloom();
    command.args(["topology", "--machine", name]);
    command
}

fn place(root: &Path, name: &str) -> PathBuf {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

fn write(root: &Path, name: &str, line: impl Display) {
    fs::write(place(root, name), format!("{line}\n")).unwrap();
}

fn pci(root: &Path, address: &str, class: &str, vendor: &str, node: i32) -> String {
    let path = format!("devices/pci{}/{address}", &address[..7]);
    for (file, value) in [
        ("class", class),
        ("vendor", vendor),
        ("numa_node", &node.to_string()),
    ] {
        write(root, &format!("sys/{path}/{file}"), value);
    }
    symlink(
        format!("../../../{path}"),
        place(root, &format!("sys/bus/pci/devices/{address}")),
    )
    .unwrap();
    format!("sys/{path}")
}

/// Sockets of `cpus` cores, each a node of 8 GiB.
fn machine(nodes: u32, cpus: u32) -> TempDir {
    let root = tempdir().unwrap();
    let write =
        |name: &str, line: &str| write(root.path(), &format!("sys/devices/system/{name}"), line);
    write("cpu/online", &format!("0-{}", nodes * cpus - 1));
    for node in 0..nodes {
        let first = node * cpus;
        let list = format!("{first}-{}", first + cpus - 1);
        let distances: Vec<_> = (0..nodes)
            .map(|to| (10 + node.abs_diff(to) * 2).to_string())
            .collect();
        write(&format!("cpu/cpu{first}/topology/package_cpus_list"), &list);
        write(&format!("node/node{node}/cpulist"), &list);
        write(
            &format!("node/node{node}/meminfo"),
            &format!("Node {node} MemTotal: 8388608 kB"),
        );
        write(&format!("node/node{node}/distance"), &distances.join(" "));
    }
    root
}

#[test]
fn pictures_of_built_in_machines() {
    for name in ["dgx-a100", "gb200", "two-socket"] {
        assert_snapshot!(name, stdout(&mut built_in(name)));
    }
}

#[test]
fn picture_of_special_cpus_and_128_virtual_functions() {
    let tree = machine(2, 32);
    let root = tree.path();
    for node in 0..2 {
        let cpus: Vec<_> = (node..64).step_by(2).map(|cpu| cpu.to_string()).collect();
        write(
            root,
            &format!("sys/devices/system/node/node{node}/cpulist"),
            cpus.join(","),
        );
        write(
            root,
            &format!("sys/devices/system/cpu/cpu{node}/topology/package_cpus_list"),
            cpus.join(","),
        );
    }
    write(root, "sys/devices/system/cpu/isolated", "2-5");
    write(root, "sys/devices/cpu_atom/cpus", "61,63");
    pci(root, "0000:05:00.0", "0x030200", "0x10de", -1);
    let nic = pci(root, "0000:98:00.0", "0x020000", "0x15b3", 1);
    write(root, &format!("{nic}/net/ens1f0/mtu"), 1500);
    for index in 8..136 {
        let slot = format!("{:02x}.{}", index / 8, index % 8);
        let function = pci(root, &format!("0000:98:{slot}"), "0x020000", "0x15b3", 1);
        symlink("../0000:98:00.0", root.join(function).join("physfn")).unwrap();
        pci(root, &format!("0000:17:{slot}"), "0x020000", "0x8086", 0);
    }
    assert_snapshot!("special", stdout(&mut topology_of(root)));
}

#[test]
fn picture_of_many_nodes() {
    assert_snapshot!(
        "many-nodes",
        stdout(&mut topology_of(machine(18, 4).path()))
    );
}

#[test]
fn json_has_the_documented_fields() {
    let report = json(&mut built_in("dgx-h100"));
    assert_eq!(
        (&report["simulated"], &report["machine"]),
        (&json!(true), &json!("dgx-h100"))
    );
    assert_eq!(
        report["cpus"][223],
        json!({"id": 223, "core": 111, "package": 1, "llc": 1, "numaNode": 1, "kind": "performance", "isolated": false})
    );
    assert_eq!(report["numaNodes"][1]["memoryBytes"], 1u64 << 40);
    assert_eq!(
        report["numaNodes"][1]["distances"],
        json!({"0": 21, "1": 10})
    );
    assert_eq!(
        report["gpus"][4],
        json!({
            "pciAddress": "0000:9d:00.0", "vendor": "10de", "vendorName": "nvidia", "device": "2330",
            "numaNode": 1, "effectiveNumaNode": 1, "pcieRoot": "pci0000:97",
            "productName": "NVIDIA H100 80GB HBM3", "uuid": null, "memoryBytes": 81_559u64 << 20, "memoryNodes": [],
            "linkGroup": "nvlink-0", "cdiDevice": null, "deviceNodes": [], "migEnabled": false, "migInstances": [],
        })
    );
}

#[test]
fn json_keeps_the_kernels_word_on_a_gpus_node_apart_from_ours() {
    let tree = machine(1, 2);
    pci(tree.path(), "0000:05:00.0", "0x030200", "0x10de", -1);
    let gpu = &json(&mut topology_of(tree.path()))["gpus"][0];
    assert_eq!(
        (&gpu["numaNode"], &gpu["effectiveNumaNode"]),
        (&json!(null), &json!(0))
    );
}

#[test]
fn this_machine_has_at_least_the_cpus_that_we_may_use() {
    let output = numaloom()
        .args(["topology", "-o", "json"])
        .output()
        .unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["simulated"], false);
    assert!(
        report["cpus"].as_array().unwrap().len()
            >= std::thread::available_parallelism().unwrap().get()
    );
}

#[test]
fn cdi_specs_under_the_root_add_gpus_and_a_bad_one_is_a_warning() {
    for folder in ["etc/cdi", "run/cdi", "var/run/cdi"] {
        let tree = machine(2, 2);
        pci(tree.path(), "0000:21:00.0", "0x00ff00", "0x1b36", 1);
        write(tree.path(), &format!("{folder}/good.yaml"), SPEC);
        write(tree.path(), &format!("{folder}/bad.json"), "{");
        let output = topology_of(tree.path()).output().unwrap();
        let (picture, warnings) = (
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        );
        assert!(output.status.success());
        assert!(
            picture.contains(r"GPU 0000:21:00.0  Test\u{1b}[2J GPU, example.com/gpu=first"),
            "{picture}"
        );
        assert!(
            warnings.starts_with("numaloom: warning: CDI spec") && warnings.contains("bad.json"),
            "{warnings}"
        );
        assert_eq!(warnings.lines().count(), 1, "{warnings}");
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let tree = machine(2, 2);
    write(tree.path(), "sys/devices/system/node/node1/cpulist", "two");
    let error = refusal(&mut topology_of(tree.path()));
    assert!(
        error.starts_with("numaloom: ") && error.contains("node1/cpulist\" is invalid: \"two\""),
        "{error}"
    );
    assert!(
        refusal(&mut topology_of(&tree.path().join("sys"))).contains("sys/sys/devices/system/cpu")
    );
    assert!(refusal(&mut built_in("dgx")).contains("dgx-a100, dgx-h100"));
    assert!(refusal(built_in("gb200").args(["--root", "/"])).contains("cannot be used with"));
    assert!(refusal(built_in("gb200").args(["-o", "xml"])).contains("text, wide, json, yaml"));
}

#[test]
fn colour_is_for_those_who_want_it() {
    let is_coloured = |variables: &[(&str, &str)]| {
        stdout(built_in("gb200").envs(variables.iter().copied())).contains('\x1b')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    assert_eq!(stdout(built_in("gb200").stdout(writer)), "");
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    assert!(refusal(built_in("gb200").stdout(full)).contains("cannot write the report"));
}
