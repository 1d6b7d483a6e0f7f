//! An offer's zones and GPUs as DRA devices.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{
    CapacityRequestPolicy, CapacityRequestPolicyRange, Device, DeviceAttribute, DeviceCapacity,
    DeviceTaint,
};
use numaloom_accounting::Quantity;
use numaloom_placement::{GpuOffer, MEMORY_STEP, Offer, Zone};
use numaloom_topology::{Bytes, NumaId, PackageId};

use crate::SliceOptions;
use crate::capacity::Capacity;

/// The API server refuses a whole slice for one longer string.
const MAX_STRING_BYTES: usize = 64;

/// Keeps new claims off a GPU unless they tolerate it. Running pods stay.
const UNHEALTHY_TAINT: &str = "numaloom.dev/unhealthy";

pub(crate) fn devices(offer: &Offer, options: &SliceOptions) -> Vec<Device> {
    let mut devices: Vec<_> = offer.zones.iter().map(zone_device).collect();
    let fault = |gpu: &GpuOffer| options.unhealthy_gpus.get(&gpu.gpu.pci_address);
    for all in [&offer.gpus, &offer.mig_instances] {
        // Tainted GPUs count as neighbours, like those that other claims hold. Any k of the rest still have
        // enough on each side, and a fault changes no other device.
        let listed: Vec<_> = (all.iter())
            .filter(|gpu| !options.withdraw_unhealthy || fault(gpu).is_none())
            .collect();
        for (index, gpu) in listed.iter().enumerate() {
            let mut device = gpu_device(gpu, index, listed.len() - 1 - index);
            device.taints = fault(gpu).map(|cause| {
                vec![DeviceTaint {
                    key: UNHEALTHY_TAINT.to_owned(),
                    value: Some(cause.clone()),
                    effect: "NoSchedule".to_owned(),
                    time_added: None,
                }]
            });
            devices.push(device);
        }
    }
    for device in devices.iter_mut().filter(|_| options.simulated) {
        let attributes = Attributes(device.attributes.take().unwrap_or_default());
        device.attributes = Some(attributes.flag("simulated", true).0);
    }
    devices
}

/// As much of `text` as an attribute holds.
pub(crate) fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_STRING_BYTES)]
}

pub(crate) fn text_attribute<'a>(device: &'a Device, name: &str) -> Option<&'a str> {
    device.attributes.as_ref()?.get(name)?.string.as_deref()
}

/// A device's attributes. What is not known is left out, so that it matches nothing.
pub(crate) struct Attributes(pub(crate) BTreeMap<String, DeviceAttribute>);

impl Attributes {
    pub(crate) fn of_kind(kind: &str) -> Self {
        Self(BTreeMap::new()).text("kind", Some(kind))
    }

    fn text(mut self, name: &str, value: Option<&str>) -> Self {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            let string = Some(shortened(value).to_owned());
            self.0.insert(
                name.to_owned(),
                DeviceAttribute {
                    string,
                    ..DeviceAttribute::default()
                },
            );
        }
        self
    }

    fn number(mut self, name: &str, value: Option<impl TryInto<i64>>) -> Self {
        if let Some(int) = value.and_then(|value| value.try_into().ok()) {
            self.0.insert(
                name.to_owned(),
                DeviceAttribute {
                    int: Some(int),
                    ..DeviceAttribute::default()
                },
            );
        }
        self
    }

    fn flag(mut self, name: &str, value: bool) -> Self {
        let attribute = DeviceAttribute {
            bool: Some(value),
            ..DeviceAttribute::default()
        };
        self.0.insert(name.to_owned(), attribute);
        self
    }

    fn located(self, numa_node: Option<NumaId>, socket: Option<PackageId>) -> Self {
        let numa_node = numa_node.map(u32::from);
        // NIC drivers publish the second name, so a claim can match them on it.
        self.number("resource.kubernetes.io/numaNode", numa_node)
            .number("dra.net/numaNode", numa_node)
            .number("socket", socket.map(u32::from))
    }
}

fn zone_device(zone: &Zone) -> Device {
    let count = |count: usize| Quantity::from_units(count as u64);
    let mut amounts = vec![
        (Capacity::Cpu, count(zone.cpus.len()), count(zone.cpu_step)),
        (Capacity::Memory, bytes(zone.memory), bytes(MEMORY_STEP)),
    ];
    amounts.extend(
        zone.hugepages
            .iter()
            .map(|(size, pool)| (Capacity::Hugepages(*size), bytes(*pool), bytes(*size))),
    );
    // The API server refuses the slice if a capacity is below one step.
    amounts.retain(|(_, value, step)| value >= step);

    let has_memory = amounts
        .iter()
        .any(|(capacity, ..)| *capacity != Capacity::Cpu);
    let attributes = Attributes::of_kind(zone.kind.name())
        .located(Some(zone.numa_node), zone.socket)
        .text("memoryKind", has_memory.then_some(zone.memory_kind.name()));
    Device {
        name: zone.name.clone(),
        allow_multiple_allocations: Some(true),
        attributes: Some(attributes.0),
        capacity: Some(
            amounts
                .into_iter()
                // Without a default of 0, a request that does not name the capacity would take all of it.
                .map(|(capacity, value, step)| {
                    (
                        capacity.name(),
                        consumable(value, Quantity::ZERO, step, Quantity::ZERO),
                    )
                })
                .collect(),
        ),
        ..Device::default()
    }
}

fn consumable(value: Quantity, min: Quantity, step: Quantity, default: Quantity) -> DeviceCapacity {
    let range = CapacityRequestPolicyRange {
        min: min.into(),
        step: Some(step.into()),
        max: None,
    };
    let policy = CapacityRequestPolicy {
        default: Some(default.into()),
        valid_range: Some(range),
        valid_values: None,
    };
    DeviceCapacity {
        value: value.into(),
        request_policy: Some(policy),
    }
}

fn gpu_device(offer: &GpuOffer, before: usize, after: usize) -> Device {
    let gpu = &offer.gpu;
    let (kind, uuid, memory, link_group) = match &offer.mig {
        Some(instance) => ("mig", &instance.uuid, instance.memory, None),
        None => ("gpu", &gpu.uuid, gpu.memory, gpu.link_group.as_deref()),
    };
    let attributes = Attributes::of_kind(kind)
        .located(gpu.numa_node, offer.socket)
        .text("resource.kubernetes.io/pcieRoot", gpu.pcie_root.as_deref())
        .text(
            "resource.kubernetes.io/pciBusID",
            Some(&gpu.pci_address.to_string()),
        )
        .text("vendor", Some(&gpu.vendor_name()))
        .text("productName", gpu.product_name.as_deref())
        .text("uuid", uuid.as_deref())
        .text(
            "profile",
            offer.mig.as_ref().and_then(|it| it.profile.as_deref()),
        )
        .flag("shared", offer.shared_memory.is_some())
        .text("linkGroup", link_group)
        .number("before", Some(before))
        .number("after", Some(after));
    let memory = match offer.shared_memory {
        Some(all) => Some(consumable(
            bytes(all),
            bytes(MEMORY_STEP),
            bytes(MEMORY_STEP),
            bytes(all),
        )),
        None => memory.map(|memory| DeviceCapacity {
            value: bytes(memory).into(),
            request_policy: None,
        }),
    };
    Device {
        name: offer.name.clone(),
        allow_multiple_allocations: offer.shared_memory.map(|_| true),
        attributes: Some(attributes.0),
        capacity: memory.map(|memory| [(Capacity::Memory.name(), memory)].into()),
        ..Device::default()
    }
}

fn bytes(amount: Bytes) -> Quantity {
    Quantity::from_bytes(amount.0)
}
