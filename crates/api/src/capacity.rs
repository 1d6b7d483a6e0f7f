//! The names of our devices' capacities.

use numaloom_accounting::Quantity;
use numaloom_topology::Bytes;

use crate::DRIVER;

/// One capacity of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Capacity {
    Cpu,
    Memory,
    /// Hugepages of this size.
    Hugepages(Bytes),
}

impl Capacity {
    /// Capacity names are C identifiers, so the core API's `hugepages-2Mi` is `hugepages_2Mi` here.
    pub(crate) fn name(self) -> String {
        match self {
            Self::Cpu => "cpu".to_owned(),
            Self::Memory => "memory".to_owned(),
            Self::Hugepages(size) => format!("hugepages_{}", Quantity::from_bytes(size.0)),
        }
    }

    /// Its name in a pod's resources.
    pub(crate) fn resource_name(self) -> String {
        self.name().replace('_', "-")
    }

    /// Reads a name, with or without our domain before it.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        match name
            .strip_prefix(DRIVER)
            .and_then(|rest| rest.strip_prefix('/'))
            .unwrap_or(name)
        {
            "cpu" => Some(Self::Cpu),
            "memory" => Some(Self::Memory),
            other => {
                let size: Quantity = other.strip_prefix("hugepages_")?.parse().ok()?;
                Some(Self::Hugepages(Bytes(size.to_units()?)))
            }
        }
    }
}
