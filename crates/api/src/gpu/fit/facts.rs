//! The little of a ResourceSlice that decides what its node could serve.

use k8s_openapi::api::resource::v1::{Device as ApiDevice, DeviceAttribute, ResourceSlice};
use numaloom_accounting::Quantity;

use crate::DRIVER;
use crate::gpu::{LINK_GROUP, NIC_NUMA_NODE, NUMA_NODE, PCIE_ROOT, SOCKET};

/// The attributes that classes commonly select by. Serial numbers and addresses are not among them, so that nodes
/// which are alike have equal facts.
const TRAITS: [&str; 10] = [
    "kind",
    "type",
    "vendor",
    "productName",
    "brand",
    "architecture",
    "profile",
    "resourceName",
    "rdma",
    "shared",
];

/// What [`Fleet`](super::Fleet) needs of one ResourceSlice, of any driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SliceFacts {
    pub(super) node: Option<String>,
    pub(super) pool: String,
    pub(super) generation: i64,
    pub(super) devices: Devices,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Devices {
    pub(super) driver: String,
    pub(super) all: Box<[Device]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Device {
    pub(super) numa_node: Option<i64>,
    pub(super) nic_numa_node: Option<i64>,
    pub(super) socket: Option<i64>,
    pub(super) pcie_root: Option<Box<str>>,
    /// Counted from 0 within the slice, since the names differ from node to node.
    pub(super) link_group: Option<usize>,
    pub(super) is_shareable: bool,
    traits: Box<[(&'static str, Box<str>)]>,
    /// Each with its value and its step.
    capacities: Box<[(Box<str>, u64, u64)]>,
}

impl SliceFacts {
    /// Keeps what matters of `slice`.
    pub fn of(slice: &ResourceSlice) -> Self {
        let (spec, mut link_groups) = (&slice.spec, Vec::new());
        let devices = spec.devices.iter().flatten();
        let devices = devices.map(|device| Device::of(&spec.driver, device, &mut link_groups));
        let all = devices
            .filter(|device| spec.driver != DRIVER || device.text("kind") != Some("padding"));
        Self {
            node: spec.node_name.clone(),
            pool: spec.pool.name.clone(),
            generation: spec.pool.generation,
            devices: Devices {
                driver: spec.driver.clone(),
                all: all.collect(),
            },
        }
    }
}

impl Device {
    fn of<'a>(driver: &str, device: &'a ApiDevice, link_groups: &mut Vec<&'a str>) -> Self {
        // A name in the driver's own domain may be written without that.
        let short = |name: &'a str| {
            name.strip_prefix(driver)
                .and_then(|it| it.strip_prefix('/'))
                .unwrap_or(name)
        };
        let find = |wanted: &'a str| -> Option<&'a DeviceAttribute> {
            let mut attributes = device.attributes.iter().flatten();
            attributes
                .find(|(name, _)| short(name) == short(wanted))
                .map(|(_, value)| value)
        };
        let link_group = find(LINK_GROUP)
            .and_then(|it| it.string.as_deref())
            .map(|name| {
                link_groups
                    .iter()
                    .position(|known| *known == name)
                    .unwrap_or_else(|| {
                        link_groups.push(name);
                        link_groups.len() - 1
                    })
            });
        let traits = TRAITS.into_iter().filter_map(|name| {
            let value = find(name)?;
            let text = value
                .string
                .clone()
                .or(value.bool.map(|it| it.to_string()))?;
            Some((name, text.into()))
        });
        let units = |amount| Quantity::try_from(amount).ok()?.to_units();
        let capacities = device
            .capacity
            .iter()
            .flatten()
            .filter_map(|(name, capacity)| {
                let range = capacity
                    .request_policy
                    .as_ref()
                    .and_then(|it| it.valid_range.as_ref());
                let step = range.and_then(|range| units(range.step.as_ref()?));
                Some((
                    short(name).into(),
                    units(&capacity.value)?,
                    step.unwrap_or(1).max(1),
                ))
            });
        Self {
            numa_node: find(NUMA_NODE).and_then(|it| it.int),
            nic_numa_node: find(NIC_NUMA_NODE).and_then(|it| it.int),
            socket: find(SOCKET).and_then(|it| it.int),
            pcie_root: find(PCIE_ROOT)
                .and_then(|it| it.string.as_deref())
                .map(Into::into),
            link_group,
            is_shareable: device.allow_multiple_allocations == Some(true),
            traits: traits.collect(),
            capacities: capacities.collect(),
        }
    }

    /// One of the [`TRAITS`]. A bool is its word.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.traits
            .iter()
            .find(|(it, _)| *it == name)
            .map(|(_, text)| &**text)
    }

    /// How many requests for `amount` its capacity `name` serves, each rounded up to its step.
    pub(super) fn portions(&self, name: &str, amount: Quantity) -> u64 {
        let portions = || {
            let (_, value, step) = self.capacities.iter().find(|(it, ..)| &**it == name)?;
            value.checked_div(amount.to_units()?.checked_next_multiple_of(*step)?)
        };
        portions().unwrap_or(0)
    }

    pub(super) fn capacity(&self, name: &str) -> u64 {
        self.capacities
            .iter()
            .find(|(it, ..)| &**it == name)
            .map_or(0, |(_, value, _)| *value)
    }
}
