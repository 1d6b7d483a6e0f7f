//! A node's pool, as ResourceSlices.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{ResourcePool, ResourceSlice, ResourceSliceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use numaloom_placement::Offer;
use numaloom_topology::PciAddress;

use crate::devices::devices;
use crate::{DRIVER, padding};

const MAX_DEVICES_PER_SLICE: usize = 128;
const MAX_DEVICES_PER_TAINTED_SLICE: usize = 64;

/// Leaves room for our suffix within the 253 bytes of a name.
const MAX_NODE_NAME_IN_SLICE_NAME: usize = 220;

/// What a node's slices say besides its offer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SliceOptions {
    /// The node's name, which is the pool's too.
    pub node_name: String,
    /// The Node's UID. With it, the slices are deleted when the Node is.
    pub node_uid: Option<String>,
    /// Whether the scheduler [needs padding](crate::needs_padding).
    pub padded: bool,
    /// Whether the machine is a built-in one, and not real hardware.
    pub simulated: bool,
    /// The GPUs to taint, with their MIG instances. Each cause must be a valid label value.
    pub unhealthy_gpus: BTreeMap<PciAddress, String>,
    /// Leave those out instead, for an API server that drops taints.
    pub withdraw_unhealthy: bool,
}

/// The slices that publish `offer`, at pool generation 1. There is always one, even with no devices in it.
pub fn resource_slices(offer: &Offer, options: &SliceOptions) -> Vec<ResourceSlice> {
    let devices = devices(offer, options);
    let limit = if devices.iter().any(|device| device.taints.is_some()) {
        MAX_DEVICES_PER_TAINTED_SLICE
    } else {
        MAX_DEVICES_PER_SLICE
    };
    let room = limit
        - if options.padded {
            padding::DEVICES_PER_SLICE
        } else {
            0
        };
    let chunks: Vec<_> = if devices.is_empty() {
        vec![&[][..]]
    } else {
        devices.chunks(room).collect()
    };
    let pool = ResourcePool {
        name: options.node_name.clone(),
        generation: 1,
        resource_slice_count: i64::try_from(chunks.len()).unwrap_or(i64::MAX),
    };
    let slice = |(index, real): (usize, &&[_])| {
        let head = if options.padded {
            padding::padding(index, real)
        } else {
            Vec::new()
        };
        let spec = ResourceSliceSpec {
            driver: DRIVER.to_owned(),
            node_name: Some(options.node_name.clone()),
            pool: pool.clone(),
            devices: (!real.is_empty()).then(|| [&head, *real].concat()),
            ..ResourceSliceSpec::default()
        };
        ResourceSlice {
            metadata: metadata(options, index),
            spec,
        }
    };
    chunks.iter().enumerate().map(slice).collect()
}

/// Names are fixed, so a write that is repeated cannot make a second slice.
fn metadata(options: &SliceOptions, index: usize) -> ObjectMeta {
    let node = &options.node_name;
    let stem = if node.len() <= MAX_NODE_NAME_IN_SLICE_NAME {
        node.clone()
    } else {
        let head = node[..node.floor_char_boundary(MAX_NODE_NAME_IN_SLICE_NAME)]
            .trim_end_matches(['.', '-']);
        format!("{head}-{:08x}", crc32fast::hash(node.as_bytes()))
    };
    let owner = |uid: &String| OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Node".to_owned(),
        name: node.clone(),
        uid: uid.clone(),
        controller: Some(true),
        block_owner_deletion: None,
    };
    ObjectMeta {
        name: Some(format!("{stem}-{DRIVER}-{index}")),
        owner_references: options.node_uid.as_ref().map(|uid| vec![owner(uid)]),
        ..ObjectMeta::default()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use numaloom_placement::Policy;
    use numaloom_topology::{Bytes, HugepagePool, Machine};
    use serde_json::{Value, json};

    use super::*;

    fn devices_of(machine: &Machine, padded: bool) -> Vec<Vec<Value>> {
        let options = SliceOptions {
            node_name: "n1".into(),
            padded,
            ..SliceOptions::default()
        };
        let slices = resource_slices(&Offer::new(machine, &Policy::default()), &options);
        let devices = |slice: ResourceSlice| {
            slice
                .spec
                .devices
                .unwrap()
                .iter()
                .map(|device| json!(device))
                .collect()
        };
        slices.into_iter().map(devices).collect()
    }

    fn dgx() -> Machine {
        Machine::built_in("dgx-h100").unwrap()
    }

    #[test]
    fn a_numa_device_carries_cpus_memory_and_its_pools() {
        let mut machine = dgx();
        machine.numa_nodes[0].hugepages = vec![
            HugepagePool::new(Bytes::mib(2), 512),
            HugepagePool::new(Bytes::gib(1), 0),
        ];
        let capacity = |value, step| json!({"value": value, "requestPolicy": {"default": "0", "validRange": {"min": "0", "step": step}}});
        let expected = json!({
            "name": "numa-0",
            "allowMultipleAllocations": true,
            "attributes": {
                "kind": {"string": "numa"},
                "memoryKind": {"string": "dram"},
                "socket": {"int": 0},
                "resource.kubernetes.io/numaNode": {"int": 0},
                "dra.net/numaNode": {"int": 0},
            },
            "capacity": {"cpu": capacity("110", "1"), "memory": capacity("1023Gi", "1Mi"), "hugepages_2Mi": capacity("1Gi", "2Mi")},
        });
        assert_eq!(devices_of(&machine, false)[0][0], expected);
    }

    #[test]
    fn gpus_count_their_neighbours_and_leave_out_an_unknown_node() {
        let mut machine = dgx();
        machine.gpus[2].numa_node = None;
        let gpu = &devices_of(&machine, false)[0][4];
        let attributes = &gpu["attributes"];
        assert_eq!(
            (&attributes["before"]["int"], &attributes["after"]["int"]),
            (&json!(2), &json!(5))
        );
        assert_eq!(gpu["capacity"], json!({"memory": {"value": "81559Mi"}}));
        for absent in [
            "resource.kubernetes.io/numaNode",
            "dra.net/numaNode",
            "socket",
        ] {
            assert_eq!(attributes[absent], Value::Null, "{absent}");
        }
    }

    #[test]
    fn a_long_product_name_is_cut_between_characters() {
        let mut machine = dgx();
        machine.gpus[0].product_name = Some(format!("{}™!", "x".repeat(63)));
        assert_eq!(
            devices_of(&machine, false)[0][2]["attributes"]["productName"]["string"],
            json!("x".repeat(63))
        );
    }

    #[test]
    fn every_slice_of_a_large_pool_begins_with_padding() {
        let mut machine = dgx();
        let model = machine.gpus[0].clone();
        machine.gpus = vec![model; 100];
        machine
            .gpus
            .iter_mut()
            .zip(0..)
            .for_each(|(gpu, bus)| gpu.pci_address.bus = bus);

        let slices = devices_of(&machine, true);
        assert_eq!(slices.iter().map(Vec::len).collect::<Vec<_>>(), [128, 38]);
        for devices in &slices {
            let kinds: Vec<_> = devices
                .iter()
                .map(|device| device["attributes"]["kind"]["string"] == "padding")
                .collect();
            assert_eq!(kinds.iter().position(|padding| !padding), Some(32));
            assert_eq!(devices[31]["capacity"]["memory"]["value"], "1Ei");
        }
        let names: BTreeSet<_> = slices
            .iter()
            .flatten()
            .map(|device| device["name"].as_str())
            .collect();
        assert_eq!(names.len(), 128 + 38);
    }

    #[test]
    fn every_set_of_healthy_gpus_has_its_neighbours_whether_the_others_are_tainted_or_withdrawn() {
        let offer = Offer::new(&dgx(), &Policy::default());
        for withdraw_unhealthy in [false, true] {
            let options = SliceOptions {
                unhealthy_gpus: [0, 3, 7]
                    .map(|it| (offer.gpus[it].gpu.pci_address, "lost".into()))
                    .into(),
                withdraw_unhealthy,
                ..SliceOptions::default()
            };
            let gpus: Vec<_> = devices(&offer, &options)[2..]
                .iter()
                .map(|it| json!(it))
                .collect();
            let healthy: Vec<_> = gpus.iter().filter(|gpu| gpu["taints"].is_null()).collect();
            assert_eq!(
                (healthy.len(), gpus.len()),
                (5, if withdraw_unhealthy { 5 } else { 8 })
            );
            for set in 0..32_u32 {
                let chosen = (0..5).filter(|index| set >> index & 1 == 1);
                for (index, place) in chosen.zip(0..) {
                    let count =
                        |name: &str| healthy[index]["attributes"][name]["int"].as_u64().unwrap();
                    assert!(
                        count("before") >= place
                            && count("after") + place + 1 >= set.count_ones().into()
                    );
                }
            }
        }
    }

    #[test]
    fn a_taint_halves_the_slices() {
        let mut machine = dgx();
        machine.gpus = vec![machine.gpus[0].clone(); 56];
        (machine.gpus.iter_mut().zip(0..)).for_each(|(gpu, bus)| gpu.pci_address.bus = bus);
        let options = SliceOptions {
            padded: true,
            unhealthy_gpus: [(machine.gpus[55].pci_address, "lost".into())].into(),
            ..SliceOptions::default()
        };
        let slices = resource_slices(&Offer::new(&machine, &Policy::default()), &options);
        let sizes: Vec<_> = slices
            .into_iter()
            .map(|slice| slice.spec.devices.unwrap().len())
            .collect();
        assert_eq!(sizes, [64, 58]);
    }

    #[test]
    fn long_node_names_give_valid_and_distinct_slice_names() {
        let name = |tail: &str| {
            let node_name = format!("{}.{}{tail}", "a".repeat(219), "b".repeat(32));
            metadata(
                &SliceOptions {
                    node_name,
                    ..SliceOptions::default()
                },
                0,
            )
            .name
            .unwrap()
        };
        assert!(name("x").len() <= 253 && !name("x").contains(".-"));
        assert_ne!(name("x"), name("y"));
    }
}
