//! `numaloom topology` with a stand-in for NVIDIA's library, which it really loads.

use std::fs;

use numaloom_testbed::NvidiaDriver;
use serde_json::json;
use tempfile::TempDir;

use super::*;

const GPUS: [&str; 3] = ["0000:17:00.0", "0000:18:00.0", "0000:19:00.0"];

/// Two NUMA nodes, and three GPUs of which sysfs knows no node.
fn host(driver_root: &str) -> (TempDir, NvidiaDriver) {
    let root = TempDir::new().unwrap();
    let write = |path: &str, content: &str| {
        let path = root.path().join("sys").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    };
    write("devices/system/cpu/online", "0-1");
    for id in ["0", "1"] {
        write(&format!("devices/system/node/node{id}/cpulist"), id);
        write(
            &format!("devices/system/node/node{id}/meminfo"),
            "Node 0 MemTotal: 1048576 kB",
        );
    }
    let driver = NvidiaDriver::install(root.path(), driver_root, "570.1").unwrap();
    for (address, minor) in GPUS.into_iter().zip(0..) {
        for (file, value) in [
            ("class", "0x030200"),
            ("vendor", "0x10de"),
            ("numa_node", "-1"),
        ] {
            write(&format!("bus/pci/devices/{address}/{file}"), value);
        }
        driver.bind(address, minor).unwrap();
    }
    (root, driver)
}

fn warnings(root: &Path) -> String {
    let output = topology_of(root).arg("--nvml").output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains(GPUS[2]));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn nvml_adds_memory_links_nodes_and_mig_instances() {
    let (root, driver) = host("/run/nvidia/driver");
    for address in &GPUS[..2] {
        driver.answer(&format!("{address}/switch"), "a").unwrap();
    }
    driver.answer("0000:17:00.0/node-mask", 0b10).unwrap();
    driver.add_mig_instance(GPUS[2], 2, 3).unwrap();

    let report = json(topology_of(root.path()).arg("--nvml"));
    let facts = |index: usize| {
        json!(
            [
                "uuid",
                "productName",
                "memoryBytes",
                "linkGroup",
                "numaNode"
            ]
            .map(|key| &report["gpus"][index][key])
        )
    };
    assert_eq!(
        facts(0),
        json!([
            "GPU-0000-17-00-0",
            "Stand-in GPU",
            16_u64 << 30,
            "nvlink-0",
            1
        ])
    );
    assert_eq!(
        facts(2),
        json!(["GPU-0000-19-00-0", "Stand-in GPU", 16_u64 << 30, null, null])
    );
    assert_eq!(report["gpus"][2]["migInstances"][0]["uuid"], "MIG-3");
    assert_eq!(report["nvidiaDriverVersion"], "570.1");
    let picture = stdout(topology_of(root.path()).arg("--nvml"));
    for line in [
        "GPU 0000:18:00.0  Stand-in GPU, 16 GiB, nvlink-0\n",
        "16 GiB, MIG mode\n",
        "└─ MIG 3/0  1g.4gb, 4 GiB\n",
    ] {
        assert!(picture.contains(line), "{picture}");
    }
}

#[test]
fn a_snapshots_library_is_run_only_when_asked_for() {
    let (root, _driver) = host("/opt/gpu");
    let memory = |flags: &[&str]| {
        let mut command = topology_of(root.path());
        json(command.arg("--nvidia-driver-root=/opt/gpu").args(flags))["gpus"][0]["memoryBytes"]
            .clone()
    };
    assert_eq!(
        (memory(&[]), memory(&["--nvml"])),
        (Value::Null, json!(16_u64 << 30))
    );
}

#[test]
fn a_library_that_fails_costs_only_a_warning() {
    let (root, driver) = host("/");
    for (init, expected) in [
        ("crash", "SIGABRT"),
        ("18", "of different versions (NVML code 18)"),
    ] {
        driver.answer("init", init).unwrap();
        let said = warnings(root.path());
        assert!(
            said.contains("without NVML") && said.contains(expected),
            "{said}"
        );
    }
    // A container that may not open the GPUs must not call them broken.
    driver.answer("init", 0).unwrap();
    driver.answer("0000:17:00.0/error", 4).unwrap();
    let said = warnings(root.path());
    assert!(
        said.contains("may not be opened") && !said.contains("unhealthy"),
        "{said}"
    );
}

#[test]
fn lasting_faults_are_named_and_a_contained_error_is_not() {
    let (root, driver) = host("/");
    for (file, value, expected) in [
        ("ecc", 2, Some("uncorrectable ECC error")),
        ("recovery-action", 0, None),
        // The IMEX domain's trouble, and not the GPU's.
        ("recovery-action", 5, None),
        ("recovery-action", 1, Some("asks for a reset")),
        ("remap-failed", 1, Some("could not be remapped")),
        ("error", 15, Some("fallen off the bus")),
        ("error", 999, Some("cannot start it")),
    ] {
        driver
            .answer(&format!("0000:18:00.0/{file}"), value)
            .unwrap();
        let said = warnings(root.path());
        assert_eq!(said.lines().count(), expected.iter().count(), "{said}");
        assert!(
            expected.is_none_or(|it| said.contains("GPU 0000:18:00.0") && said.contains(it)),
            "{said}"
        );
    }
}
