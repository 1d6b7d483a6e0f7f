//! One empty node against one requirement.

use std::collections::BTreeMap;

use numaloom_crds::{Alignment, NicAlignment};

use super::facts::Device;
use super::obstacle::Obstacle;
use crate::DRIVER;
use crate::gpu::needs::Needs;
use crate::gpu::{LINK_GROUP, NIC_NUMA_NODE, NUMA_NODE, PCIE_ROOT, SOCKET};

/// A node's devices, each with its driver.
pub(super) struct Node<'a> {
    pub(super) gpus: Vec<(&'a str, &'a Device)>,
    pub(super) nics: Vec<(&'a str, &'a Device)>,
    pub(super) zones: Vec<(&'a str, &'a Device)>,
}

/// The part of a node within which a GPU must find something.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place<'a> {
    Anywhere,
    Number(Option<i64>),
    Root(Option<&'a str>),
}

/// How many GPUs each place can supply.
type Supply<'a> = BTreeMap<Place<'a>, u64>;

impl<'a> Node<'a> {
    /// Adds the requirement's parts one by one, and names the first that leaves too few GPUs.
    pub(super) fn serve(&self, needs: &Needs) -> Result<(), Obstacle> {
        let enough = |found: usize, obstacle: &dyn Fn(usize) -> Obstacle| match found {
            _ if found >= needs.count as usize => Ok(()),
            _ => Err(obstacle(found)),
        };
        let mut gpus = self.gpus.clone();
        let largest = gpus
            .iter()
            .map(|(_, gpu)| gpu.capacity("memory"))
            .max()
            .ok_or(Obstacle::NoGpus)?;
        gpus.retain(|(_, gpu)| {
            needs
                .memory
                .is_none_or(|least| Some(gpu.capacity("memory")) >= least.to_units())
        });
        if gpus.is_empty() {
            return Err(Obstacle::Memory { largest });
        }
        gpus.retain(|(driver, gpu)| !needs.shared || gpu.is_shareable || *driver != DRIVER);
        if gpus.is_empty() {
            return Err(Obstacle::NotShared);
        }
        enough(gpus.len(), &Obstacle::Count)?;
        for (attribute, is_there) in attributes(needs) {
            gpus.retain(|(_, gpu)| is_there(gpu));
            enough(gpus.len(), &|found| Obstacle::Attribute(found, attribute))?;
        }

        let most = |by_numa_node: bool, serves: &dyn Fn(&[&'a Device]) -> usize| {
            let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (_, gpu) in &gpus {
                let key = (
                    gpu.link_group.filter(|_| needs.linked),
                    gpu.numa_node.filter(|_| by_numa_node),
                );
                groups.entry(key).or_default().push(*gpu);
            }
            groups
                .values()
                .map(|group| serves(group))
                .max()
                .unwrap_or(0)
        };
        let is_single = needs.alignment == Alignment::SingleNuma;
        enough(most(false, &<[_]>::len), &Obstacle::Links)?;
        enough(most(is_single, &<[_]>::len), &Obstacle::NumaNodes)?;
        let hosts_only = |group: &[&'a Device]| self.supplied(group, needs, None);
        enough(most(is_single, &hosts_only), &Obstacle::Hosts)?;
        let nics = needs.nics.map(|(_, alignment)| alignment);
        enough(
            most(is_single, &|group| self.supplied(group, needs, nics)),
            &Obstacle::Nics,
        )
    }

    /// How many of `gpus` can each have their host's share and their NIC.
    ///
    /// Taking them as they come finds the most, because roots, NUMA nodes and sockets nest.
    fn supplied(&self, gpus: &[&'a Device], needs: &Needs, nics: Option<NicAlignment>) -> usize {
        let host_place = |device: &Device| match needs.alignment {
            Alignment::Numa | Alignment::SingleNuma => Place::Number(device.numa_node),
            Alignment::Socket => Place::Number(device.socket),
            _ => Place::Anywhere,
        };
        let nic_place = |device: &'a Device, numa_node| match nics {
            Some(NicAlignment::Numa) => Place::Number(numa_node),
            _ => Place::Root(device.pcie_root.as_deref()),
        };
        let hosts = self.zones.iter().map(|(_, zone)| {
            let portions = needs
                .host
                .iter()
                .map(|(name, amount)| zone.portions(name, *amount));
            let portions = portions.min().unwrap_or(0);
            // Its one request is for all the GPUs.
            let each = if needs.alignment == Alignment::SingleNuma {
                needs.count.into()
            } else {
                1
            };
            (host_place(zone), portions.saturating_mul(each))
        });
        let ports = (self.nics.iter()).map(|(_, nic)| {
            (
                nic_place(nic, nic.nic_numa_node),
                if nic.is_shareable { u64::MAX } else { 1 },
            )
        });
        let (mut hosts, mut ports) = (supply(hosts), supply(ports));

        let mut take = |gpu: &'a Device| {
            let numa_node = if needs.nics_follow_host() {
                gpu.numa_node
            } else {
                gpu.nic_numa_node
            };
            let host = (needs.hosts() > 0).then(|| hosts.entry(host_place(gpu)).or_default());
            let port = nics.map(|_| ports.entry(nic_place(gpu, numa_node)).or_default());
            let wanted: Vec<_> = host.into_iter().chain(port).collect();
            let is_there = wanted.iter().all(|left| **left > 0);
            wanted
                .into_iter()
                .for_each(|left| *left -= u64::from(is_there));
            is_there
        };
        gpus.iter().filter(|gpu| take(gpu)).count()
    }
}

fn supply<'a>(amounts: impl Iterator<Item = (Place<'a>, u64)>) -> Supply<'a> {
    let mut supply = Supply::new();
    for (place, amount) in amounts {
        let total = supply.entry(place).or_default();
        *total = total.saturating_add(amount);
    }
    supply
}

type Test = fn(&Device) -> bool;

/// The attributes that the claim's constraints need each GPU to have.
fn attributes(needs: &Needs) -> impl Iterator<Item = (&'static str, Test)> {
    let nics = needs.nics.map(|(_, alignment)| alignment);
    let all: [(bool, _, Test); 5] = [
        (needs.linked, LINK_GROUP, |gpu| gpu.link_group.is_some()),
        (
            matches!(needs.alignment, Alignment::Numa | Alignment::SingleNuma),
            NUMA_NODE,
            |gpu| gpu.numa_node.is_some(),
        ),
        (needs.alignment == Alignment::Socket, SOCKET, |gpu| {
            gpu.socket.is_some()
        }),
        (nics == Some(NicAlignment::PcieRoot), PCIE_ROOT, |gpu| {
            gpu.pcie_root.is_some()
        }),
        (
            nics == Some(NicAlignment::Numa) && !needs.nics_follow_host(),
            NIC_NUMA_NODE,
            |gpu| gpu.nic_numa_node.is_some(),
        ),
    ];
    all.into_iter()
        .filter_map(|(is_needed, name, test)| is_needed.then_some((name, test)))
}
