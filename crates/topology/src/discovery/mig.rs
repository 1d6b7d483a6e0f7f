//! The MIG instances that exist, as NVIDIA's driver lists them in procfs.

use super::{Folder, Result, parse};
use crate::{Gpu, MigId, MigInstance};

/// Adds the instances of the GPU with this minor number, whose own device files are known.
pub(super) fn discover(root: &Folder, minor: u32, gpu: &mut Gpu) -> Result<()> {
    let folder = format!("proc/driver/nvidia/capabilities/gpu{minor}/mig");
    for gpu_instance in root.numbered::<u32>(&folder, "gi")?.iter() {
        gpu.mig_enabled = true;
        let outer = format!("{folder}/gi{gpu_instance}");
        for compute_instance in root.numbered::<u32>(&outer, "ci")?.iter() {
            let inner = format!("{outer}/ci{compute_instance}");
            // One that is being destroyed has lost its files.
            let (Some(outer), Some(inner)) = (capability(root, &outer)?, capability(root, &inner)?)
            else {
                continue;
            };
            // The DRM files stand for the whole GPU.
            let shared = (gpu.device_nodes.iter()).filter(|node| node.starts_with("/dev/nvidia"));
            gpu.mig_instances.push(MigInstance {
                id: MigId {
                    gpu_instance,
                    compute_instance,
                },
                device_nodes: shared.cloned().chain([outer, inner]).collect(),
                ..MigInstance::default()
            });
        }
    }
    Ok(())
}

/// The device file that a process must be able to open to use the instance in `folder`.
fn capability(root: &Folder, folder: &str) -> Result<Option<String>> {
    let minor = root.parse(&format!("{folder}/access"), |access| {
        parse::field(access, "DeviceFileMinor")
            .map(parse::number::<u32>)
            .transpose()
    })?;
    Ok((minor.flatten()).map(|minor| format!("/dev/nvidia-caps/nvidia-cap{minor}")))
}
