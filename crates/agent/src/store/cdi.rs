//! A claim's CDI spec: one device for each grant.

use std::path::PathBuf;

use numaloom_api::DRIVER;
use numaloom_placement::{Assignment, Grant, Hold};
use numaloom_topology::{Machine, NvidiaDriver};
use serde_json::{Value, json};

use crate::environment;

/// The lowest version in which a device's name may begin with a digit. A runtime refuses one above its own.
const CDI_VERSION: &str = "0.5.0";
const FILE_PREFIX: &str = "numaloom.dev-claim_";
/// CUDA's images set this to `all`, for which NVIDIA's runtime would add every GPU of the node.
const NO_OTHER_GPUS: &str = "NVIDIA_VISIBLE_DEVICES=void";

pub(super) fn file_name(uid: &str) -> String {
    format!("{FILE_PREFIX}{uid}.json")
}

/// The UID of the claim whose spec, or draft of one, has this name.
pub(super) fn claim_of(file_name: &str) -> Option<&str> {
    Some(file_name.strip_prefix(FILE_PREFIX)?.rsplit_once('.')?.0)
}

/// The CDI devices that give a container grant number `index`.
pub(crate) fn device_ids(hold: &Hold, index: usize, grant: &Grant) -> Vec<String> {
    let vendors = grant.gpu().and_then(|gpu| gpu.cdi_device.clone());
    vendors
        .into_iter()
        .chain([format!("{DRIVER}/claim={}-{index}", hold.claim.uid)])
        .collect()
}

/// A GPU that cannot be given has no device here, so the runtime refuses its containers instead of giving them
/// whatever has its old number. `None` if that leaves no device, which no spec may have.
pub(super) fn spec(machine: &Machine, hold: &Hold) -> Option<Vec<u8>> {
    // A spec cannot know which requests a container takes, so these are the whole claim's. The NRI plugin
    // replaces them with the container's own.
    let variables = environment::variables(machine, &Assignment::of(&hold.grants));
    let env = variables.map(|(name, value)| format!("{name}={value}"));
    let device = |(index, grant): (usize, &Grant)| {
        let mut edits = json!({"env": env});
        if let Some(gpu) = grant.gpu() {
            let files = gpu.present_files(machine).ok()?;
            // A vendor's device has the files already, and knows where on the host they really are.
            if gpu.cdi_device.is_none() && !files.is_empty() {
                let is_nvidias = machine.gpu(gpu.pci_address)?.has_nvidia_driver();
                let driver = machine.nvidia_driver.as_ref().filter(|_| is_nvidias);
                edits["deviceNodes"] = files.iter().map(|path| device_node(path, driver)).collect();
                if let Some(driver) = driver.filter(|driver| !driver.files.is_empty()) {
                    edits["mounts"] = driver.files.iter().map(mount).collect();
                    edits["env"] = json!([&env[..], &[NO_OTHER_GPUS.to_owned()]].concat());
                }
            }
        }
        Some(json!({"name": format!("{}-{index}", hold.claim.uid), "containerEdits": edits}))
    };
    let devices: Vec<_> = hold.grants.iter().enumerate().filter_map(device).collect();
    let spec =
        json!({"cdiVersion": CDI_VERSION, "kind": format!("{DRIVER}/claim"), "devices": devices});
    (!devices.is_empty()).then(|| format!("{spec:#}\n").into_bytes())
}

fn device_node(path: &str, driver: Option<&NvidiaDriver>) -> Value {
    match driver.and_then(|driver| driver.device_number(path)) {
        Some((major, minor)) => json!({"path": path, "type": "c", "major": major, "minor": minor}),
        None => json!({"path": path}),
    }
}

fn mount((in_container, on_host): (&String, &PathBuf)) -> Value {
    json!({
        "hostPath": on_host.to_string_lossy(),
        "containerPath": in_container,
        "options": ["ro", "nosuid", "nodev", "bind"],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    fn gpu_part(numa_node: u32) -> (Value, Vec<String>) {
        let hold = fixture::hold("a", numa_node);
        let spec: Value =
            serde_json::from_slice(&spec(&fixture::machine(), &hold).unwrap()).unwrap();
        (
            spec["devices"][1].clone(),
            device_ids(&hold, 1, &hold.grants[1]),
        )
    }

    #[test]
    fn a_gpu_without_a_vendors_spec_gets_its_files_from_ours() {
        let edits = json!({
            "env": ["NUMALOOM_CPUS=2-3", "NUMALOOM_NUMA_NODES=0", "NUMALOOM_GPU_CPUS=0000:41:00.0=2-3"],
            "deviceNodes": [{"path": "/dev/gpu0"}],
        });
        assert_eq!(
            gpu_part(0),
            (
                json!({"name": "uid-a-1", "containerEdits": edits}),
                vec!["numaloom.dev/claim=uid-a-1".to_owned()]
            )
        );
    }

    #[test]
    fn a_vendors_device_is_named_beside_ours() {
        let (device, ids) = gpu_part(1);
        assert_eq!(device["containerEdits"]["deviceNodes"], Value::Null);
        assert_eq!(ids, ["example.com/gpu=1", "numaloom.dev/claim=uid-a-1"]);
    }
}
