//! What is used, free and stranded on each NUMA node.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::DeviceRequestAllocationResult;
use numaloom_accounting::{Quantity, Resources};
use numaloom_api::DRIVER;

use super::Cluster;
use crate::devices::{Hold, Inventory, Scalar, Values};
use crate::util::{minus, plus};
use crate::{NodeUsage, NumaUsage, Usage};

impl Cluster {
    /// For every node, in order.
    ///
    /// CPUs and memory are those of any device that maps them to the node's own. GPUs are ours, and those of drivers
    /// whose name starts with `gpu.`.
    pub fn usage(&self) -> Vec<NodeUsage> {
        let usage = |(index, node): (usize, &super::node::Node)| NodeUsage {
            node: node.name(),
            allocatable: node
                .stocks
                .iter()
                .map(|it| (it.resource.to_string(), it.allocatable))
                .collect(),
            requested: node
                .stocks
                .iter()
                .map(|it| (it.resource.to_string(), it.requested))
                .collect(),
            numa_nodes: self.numa_usage(index),
        };
        self.nodes.iter().enumerate().map(usage).collect()
    }

    /// The NUMA node of an allocated device, if its slice says.
    pub fn numa_node(&self, device: &DeviceRequestAllocationResult) -> Option<i64> {
        let inventory = &self.allocator.inventory;
        numa_node(
            inventory,
            inventory
                .find(&device.driver, &device.pool, &device.device)
                .next()?,
        )
    }

    fn numa_usage(&self, node: usize) -> Vec<NumaUsage> {
        let inventory = &self.allocator.inventory;
        // By NUMA node: all and used, of CPUs, memory and GPUs.
        let mut sums: BTreeMap<Option<i64>, [[Quantity; 2]; 3]> = BTreeMap::new();
        for &device in &inventory.views[node].devices {
            let (all, used) = mapped(inventory, device);
            let amounts = |resource: &str| {
                [&all, &used].map(|it| it.get(resource).copied().unwrap_or_default())
            };
            let gpu = is_gpu(inventory, device);
            let gpus =
                [gpu, gpu && is_busy(inventory, device)].map(|it| Quantity::from_units(it.into()));
            let amounts = [amounts("cpu"), amounts("memory"), gpus];
            if amounts.iter().any(|it| it[0] > Quantity::ZERO) {
                let sum = sums.entry(numa_node(inventory, device)).or_default();
                sum.as_flattened_mut()
                    .iter_mut()
                    .zip(amounts.as_flattened())
                    .for_each(|(sum, it)| *sum = plus(*sum, *it));
            }
        }
        let mut numa_nodes: Vec<_> = (sums.into_iter())
            .map(|(id, sums)| {
                let [cpus, memory, gpus] = sums.map(|[all, used]| {
                    let (total, used) = (whole(all), used.to_units().unwrap_or_default());
                    Usage {
                        total,
                        used,
                        free: total.saturating_sub(used),
                        stranded: 0,
                    }
                });
                NumaUsage {
                    id,
                    cpus,
                    memory,
                    gpus,
                }
            })
            .collect();
        let left = ["cpu", "memory"].map(|it| whole(self.nodes[node].free(it)));
        strand(&mut numa_nodes, left);
        numa_nodes
    }
}

/// `left` is the CPUs and memory that the node itself can still give, which ordinary pods take too.
fn strand(numa_nodes: &mut [NumaUsage], mut left: [u64; 2]) {
    let on_node = left;
    for numa in numa_nodes {
        let is_out = |it: &Usage, left: u64| it.total > 0 && it.free.min(left) == 0;
        let dead = is_out(&numa.cpus, on_node[0])
            || is_out(&numa.memory, on_node[1])
            || is_out(&numa.gpus, 1);
        numa.gpus.stranded = if dead { numa.gpus.free } else { 0 };
        for (usage, left) in [&mut numa.cpus, &mut numa.memory]
            .into_iter()
            .zip(&mut left)
        {
            let usable = if dead { 0 } else { usage.free.min(*left) };
            *left -= usable;
            usage.stranded = usage.free - usable;
        }
    }
}

/// Rounded down.
fn whole(amount: Quantity) -> u64 {
    let up = amount.to_units().unwrap_or_default();
    up - u64::from(Quantity::from_units(up) > amount && up > 0)
}

/// What all of the device, and what is taken of it, stand for on the node.
fn mapped(inventory: &Inventory, device: usize) -> (Resources, Resources) {
    let (found, shape) = (&inventory.devices[device], inventory.shape(device));
    if shape.cost.is_none() {
        return Default::default();
    }
    let mapping = |share| {
        inventory
            .cost(&[Hold {
                device,
                share: Some(share),
            }])
            .unwrap_or_default()
            .mapping
    };
    let all = mapping(shape.capacities.iter().map(|it| it.size).collect());
    let used = match &found.taken {
        None => Resources::new(),
        Some(_) if found.is_held() => all.clone(),
        Some(_) => mapping(
            (0..shape.capacities.len())
                .map(|it| found.used(it))
                .collect(),
        ),
    };
    (all, used)
}

fn numa_node(inventory: &Inventory, device: usize) -> Option<i64> {
    let own = inventory.shape(device).driver.as_str();
    let names = [
        ("resource.kubernetes.io", "numaNode"),
        ("dra.net", "numaNode"),
        (own, "numaNode"),
        (own, "numaNodeID"),
    ];
    // In a list, the device's own NUMA node comes first.
    names.into_iter().find_map(|(domain, id)| {
        match inventory.attribute(device, domain, id)?.items() {
            &[Scalar::Int(id), ..] if id >= 0 => Some(id),
            _ => None,
        }
    })
}

/// A partition is not counted, but makes its whole GPU busy.
fn is_gpu(inventory: &Inventory, device: usize) -> bool {
    let driver = &inventory.shape(device).driver;
    let is = |id| {
        inventory
            .attribute(device, driver, id)
            .map(|it| matches!(it, Values::One(Scalar::Text(it)) if it == "gpu"))
    };
    if driver == DRIVER {
        is("kind") == Some(true)
    } else {
        driver.starts_with("gpu.") && is("type") != Some(false)
    }
}

fn is_busy(inventory: &Inventory, device: usize) -> bool {
    let sets = &inventory.pools[inventory.devices[device].pool].sets;
    inventory.devices[device].taken.is_some()
        || inventory.shape(device).draws.iter().any(|draw| {
            let mut counters = sets
                .iter()
                .filter(|it| it.name == draw.set)
                .flat_map(|it| &it.counters);
            counters.any(|counter| {
                draw.amounts
                    .iter()
                    .any(|it| it.0 == counter.name && it.1 > minus(counter.size, counter.used))
            })
        })
}
