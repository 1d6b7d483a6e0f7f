//! The kinds that every exporter starts with.

mod cpus;
mod devices;
mod memory;

use crate::ResourceKind;

pub(crate) const CPU: &str = "cpu";

pub(crate) fn built_in() -> Vec<Box<dyn ResourceKind>> {
    vec![
        Box::<cpus::Cpus>::default(),
        Box::<memory::Memory>::default(),
        Box::<devices::Devices>::default(),
    ]
}
