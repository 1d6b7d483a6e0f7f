//! PCI vendor ids.

pub(crate) const AMAZON: u16 = 0x1d0f;
pub(crate) const AMD: u16 = 0x1002;
pub(crate) const INTEL: u16 = 0x8086;
pub(crate) const MELLANOX: u16 = 0x15b3;
pub(crate) const NVIDIA: u16 = 0x10de;
pub(crate) const VIRTIO: u16 = 0x1af4;

/// The vendor's lower-case name, or else its id in four hex digits.
pub(crate) fn name(id: u16) -> String {
    let name = match id {
        AMAZON => "amazon",
        AMD => "amd",
        INTEL => "intel",
        MELLANOX => "mellanox",
        NVIDIA => "nvidia",
        0x10ec => "realtek",
        0x14e4 => "broadcom",
        VIRTIO => "virtio",
        other => return format!("{other:04x}"),
    };
    name.to_owned()
}
