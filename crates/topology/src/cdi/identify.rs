//! Tells which PCI function a CDI device stands for.

use std::collections::BTreeSet;
use std::path::Path;

use super::CdiError;
use super::spec::Device;
use crate::discovery::Folder;
use crate::{Gpu, PciAddress};

/// What ties a device to its GPU, from the weakest to the strongest. A name such as `0` may stand
/// for another GPU once the spec is written again; an address or a UUID will not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    DeviceNode,
    AddressInName,
    Uuid,
    Annotation,
}

/// `None` for a device that is not one whole GPU, or that nothing identifies.
pub(super) fn identify(
    device: &Device,
    gpus: &[Gpu],
    root: Option<&Path>,
) -> Result<Option<(PciAddress, Evidence)>, CdiError> {
    if device.name == "all" || is_mig_slice(device) {
        return Ok(None);
    }
    let owners: BTreeSet<PciAddress> = device
        .nodes
        .iter()
        .filter_map(|node| owner(node, gpus, root))
        .collect();
    let by_uuid = gpus.iter().find(|gpu| {
        gpu.uuid
            .as_ref()
            .is_some_and(|uuid| device.name.eq_ignore_ascii_case(uuid))
    });
    let named = (device
        .pci_address
        .map(|address| (address, Evidence::Annotation)))
    .or(by_uuid.map(|gpu| (gpu.pci_address, Evidence::Uuid)))
    .or(address_in(&device.name).map(|address| (address, Evidence::AddressInName)));

    // Minor numbers change over a reboot. A spec from before it would hand out another pod's GPU.
    let stale = |problem| Err(device.error(format!("{problem}; generate the spec again")));
    if let Some((address, _)) = named {
        return match owners.iter().find(|owner| **owner != address) {
            Some(other) => stale(format!(
                "it stands for {address} but has a device file of {other}"
            )),
            None => Ok(named),
        };
    }
    let (Some(&address), 1) = (owners.first(), owners.len()) else {
        return Ok(None);
    };
    if device.uuid().is_none() {
        Ok(Some((address, Evidence::DeviceNode)))
    } else if gpus
        .iter()
        .any(|gpu| gpu.pci_address == address && gpu.uuid.is_some())
    {
        stale(format!(
            "its device files are those of {address}, which has another UUID"
        ))
    } else {
        Ok(Some((address, Evidence::Uuid)))
    }
}

/// NVIDIA names a slice `0:1`, `mig0:1` or `MIG-<uuid>`, and gives it capability files.
fn is_mig_slice(device: &Device) -> bool {
    let indexes = device
        .name
        .strip_prefix("mig")
        .unwrap_or(&device.name)
        .split_once(':');
    indexes.is_some_and(|(gpu, slice)| gpu.parse::<u32>().is_ok() && slice.parse::<u32>().is_ok())
        || device.name.starts_with("MIG-")
        || device
            .nodes
            .iter()
            .any(|node| node.contains("/nvidia-caps/"))
}

/// `0000:03:00.0`, or `0000-03-00-0-0x56c0` as Intel writes it.
fn address_in(name: &str) -> Option<PciAddress> {
    let parts: Vec<&str> = name.split([':', '.', '-', '_']).collect();
    parts.windows(4).find_map(|parts| match parts {
        [domain, bus, device, function]
            if domain.len() >= 4 && (bus.len(), device.len(), function.len()) == (2, 2, 1) =>
        {
            format!("{domain}:{bus}:{device}.{function}").parse().ok()
        }
        _ => None,
    })
}

/// The function to which a device file belongs. Control files belong to none.
fn owner(node: &str, gpus: &[Gpu], root: Option<&Path>) -> Option<PciAddress> {
    // A driver in a container keeps its files under a root of its own.
    let node = &node[node.rfind("/dev/")?..];
    if let Some(name) = node.strip_prefix("/dev/dri/by-path/") {
        return address_in(name);
    }
    let drm = node.strip_prefix("/dev/dri/");
    if drm.is_none() && node.strip_prefix("/dev/nvidia")?.parse::<u32>().is_err() {
        return None;
    }
    if let Some(gpu) = gpus
        .iter()
        .find(|gpu| gpu.device_nodes.iter().any(|own| own == node))
    {
        return Some(gpu.pci_address);
    }
    // The GPU of a vendor that discovery passes over.
    let name = drm.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric()))?;
    let function = Folder::open(root?)
        .ok()?
        .link(&format!("sys/class/drm/{name}/device"))
        .ok()??;
    function.rsplit('/').next()?.parse().ok()
}
