//! What a GPU's kernel driver tells about it.

use super::{Folder, Result, mig, parse};
use crate::{Bytes, Gpu, PciAddress, vendor};

pub(super) const NVIDIA_GPUS: &str = "proc/driver/nvidia/gpus";

pub(super) fn nvidia_folder(address: PciAddress) -> String {
    format!("{NVIDIA_GPUS}/{address}")
}

/// Adds the GPU's device files, and its name, UUID and memory where the driver has them.
pub(super) fn describe(root: &Folder, function: &Folder, gpu: &mut Gpu) -> Result<()> {
    for prefix in ["card", "renderD"] {
        let minors = function.numbered::<u32>("drm", prefix)?;
        gpu.device_nodes.extend(
            minors
                .iter()
                .map(|minor| format!("/dev/dri/{prefix}{minor}")),
        );
    }
    match gpu.vendor_id {
        vendor::NVIDIA => describe_nvidia(root, gpu),
        vendor::AMD => describe_amd(root, function, gpu),
        vendor::INTEL => describe_intel(function, gpu),
        _ => Ok(()),
    }
}

/// A file whose read asks the hardware. It fails on a GPU that is sick, asleep or being reset,
/// which must not hide the rest of the machine.
fn ask(folder: &Folder, name: &str) -> Option<String> {
    folder
        .text(name)
        .ok()
        .flatten()
        .filter(|text| !text.is_empty())
}

fn describe_nvidia(root: &Folder, gpu: &mut Gpu) -> Result<()> {
    let file = format!("{}/information", nvidia_folder(gpu.pci_address));
    let Some(information) = ask(root, &file) else {
        return Ok(());
    };
    // Until it has started the GPU, the driver prints placeholders.
    let known = |key| {
        parse::field(&information, key)
            .filter(|value| !value.is_empty() && !value.contains('?') && *value != "Unknown")
    };
    gpu.product_name = known("Model").map(str::to_owned);
    gpu.uuid = known("GPU UUID").map(str::to_owned);
    let Some(minor) = known("Device Minor") else {
        return Ok(());
    };
    let minor: u32 = parse::number(minor)
        .map_err(|problem| root.invalid(&file, format!("Device Minor: {problem}")))?;
    gpu.device_nodes
        .extend([format!("/dev/nvidia{minor}"), "/dev/nvidiactl".to_owned()]);
    // Unified memory is a module of its own, and a file that does not exist would fail the container.
    if root.folder("sys/module/nvidia_uvm")?.is_some() {
        gpu.device_nodes
            .extend(["/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"].map(str::to_owned));
    }
    mig::discover(root, minor, gpu)
}

fn describe_amd(root: &Folder, function: &Folder, gpu: &mut Gpu) -> Result<()> {
    gpu.product_name = ask(function, "product_name");
    gpu.uuid = ask(function, "unique_id");
    gpu.memory = ask(function, "mem_info_vram_total")
        .and_then(|bytes| bytes.parse().ok())
        .map(Bytes);
    gpu.link_group = ask(function, "xgmi_hive_info/xgmi_hive_id")
        .filter(|hive| hive != "0")
        .map(|hive| format!("xgmi-{hive}"));
    let has_driver = !gpu.device_nodes.is_empty();
    if has_driver && root.folder("sys/class/kfd")?.is_some() {
        gpu.device_nodes.push("/dev/kfd".to_owned());
    }
    Ok(())
}

/// The `xe` driver tells each tile's memory, and Intel's data-centre build of `i915` the card's.
fn describe_intel(function: &Folder, gpu: &mut Gpu) -> Result<()> {
    let tiles = function.numbered::<u32>(".", "tile")?;
    let cards = function.numbered::<u32>("drm", "card")?;
    let files = (tiles
        .iter()
        .map(|tile| format!("tile{tile}/physical_vram_size_bytes")))
    .chain(
        cards
            .iter()
            .map(|card| format!("drm/card{card}/lmem_total_bytes")),
    );
    let bytes = |text: String| match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    let total: Bytes = files
        .filter_map(|file| bytes(ask(function, &file)?).map(Bytes))
        .sum();
    gpu.memory = Some(total).filter(|total| *total > Bytes::ZERO);
    Ok(())
}
