//! The chart with `nvidia.enabled`, on a node whose second GPU is dressed as NVIDIA's, with a stand-in driver.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use numaloom_testbed::{NAMESPACE, NvidiaDriver, wait_for};

use super::*;

const GPU: &str = "0000:81:00.0";
const PATIENCE: Duration = Duration::from_secs(300);

/// Lays the driver's files over the kernel's, and takes the GPU out of the vendor's spec.
const DRESS: &str = "set -e; cd /var/tmp/stand-in
    echo 0x10de > vendor; echo 0x030200 > class
    for file in vendor class; do mount --bind $file /sys/bus/pci/devices/0000:81:00.0/$file; done
    mount --bind proc/driver /proc/driver; mount --bind proc/devices /proc/devices
    mkdir -p /run/nvidia/driver specs; mount --bind run/nvidia/driver /run/nvidia/driver
    mv /etc/cdi/* specs";
const UNDRESS: &str = "cd /var/tmp/stand-in; mv specs/* /etc/cdi
    umount -l /run/nvidia/driver /proc/devices /proc/driver /sys/bus/pci/devices/0000:81:00.0/class
    umount -l /sys/bus/pci/devices/0000:81:00.0/vendor";

#[test]
fn a_container_gets_the_operators_driver_and_its_pod_hears_of_an_xid() -> Result<()> {
    let node = Node::take()?;
    let folder = tempfile::tempdir()?;
    NvidiaDriver::install(folder.path(), "/run/nvidia/driver", "570.1")?.bind(GPU, 3)?;
    let archive = Command::new("tar")
        .arg("-cC")
        .arg(folder.path())
        .arg(".")
        .output()?;
    (node.guest).run_with_input(
        "mkdir /var/tmp/stand-in && tar -xC /var/tmp/stand-in",
        &archive.stdout,
    )?;
    node.guest.run(DRESS)?;

    let outcome = use_the_gpu(&node);
    node.plane.kubectl(&[
        "delete",
        "pod",
        "cuda",
        "--ignore-not-found",
        "--timeout=300s",
    ])?;
    node.guest.run(UNDRESS)?;
    node.configure(&json!({}))?;
    outcome
}

fn use_the_gpu(node: &Node) -> Result<()> {
    node.configure(&json!({"nvidia": {"enabled": true}, "settings": {"rescanSeconds": 2, "gpus": {"recoverySeconds": 0}}}))?;
    let has_memory = json!({"cel": {"expression": "device.capacity['numaloom.dev'].memory == quantity('16Gi')"}});
    // A 1.34 kubelet shows a claim's health only if the pod calls it by its own name (kubernetes#134482).
    let mut claim = claim("claim", json!({}));
    claim["spec"]["devices"]["requests"][0]["exactly"] =
        json!({"deviceClassName": "gpu.numaloom.dev", "selectors": [has_memory]});
    node.apply(&claim)?;

    // Our own image has glibc's loader, and no cache for it.
    let agent = (node.plane).get_json(&["-n", NAMESPACE, "daemonset/numaloom-agent"])?;
    let image = &agent["spec"]["template"]["spec"]["containers"][0]["image"];
    let mut pod = pod("cuda", Some("claim"));
    pod["spec"]["initContainers"] = json!([{"name": "smi", "image": image, "command": ["nvidia-smi"], "resources": {"claims": [{"name": "claim"}]}}]);
    node.run(&pod)?;
    let said = node.plane.kubectl(&["logs", "cuda", "-c", "smi"])?;
    ensure!(said.contains("NVML says 0"), "{said}");
    let files = node.exec("cuda", "main", "stat -c '%n %t:%T %a' /dev/nvidia*")?;
    ensure!(
        files.trim() == "/dev/nvidia3 c3:3 666\n/dev/nvidiactl c3:ff 666",
        "{files}"
    );

    let wait_for_health = |expected: &str| {
        wait_for(&format!("the pod's GPU to be {expected}"), PATIENCE, || {
            let status = &node.plane.get_json(&["pod", "cuda"])?["status"]["containerStatuses"][0];
            let health = &status["allocatedResourcesStatus"][0]["resources"][0]["health"];
            ensure!(health == expected, "{status}");
            Ok(())
        })
        .with_context(|| node.guest.recent_logs())
    };
    let answer = |commands: &str| {
        node.guest.run(&format!(
            "cd /run/nvidia/driver/usr/lib64/stand-in; {commands}"
        ))
    };
    wait_for_health("Healthy")?;
    answer(&format!(
        "echo 1 > {GPU}/recovery-action; echo {GPU} 119 > events"
    ))?;
    wait_for_health("Unhealthy")?;
    node.plane
        .wait_for_event("guest", "it has reported XID 119")?;
    answer(&format!("rm events {GPU}/recovery-action"))?;
    wait_for_health("Healthy")
}
