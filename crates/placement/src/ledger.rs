//! Who holds what on one machine.

use std::collections::BTreeMap;

use numaloom_topology::{Bytes, CpuSet};

use crate::choose::{Core, choose};
use crate::{Assignment, ClaimId, Demand, Grant, Hold, Offer, Share, Zone, ZoneGrant};

/// The claims that are prepared on one machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    holds: BTreeMap<String, Hold>,
}

/// Why a claim cannot be served now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// The node does not offer the device.
    #[error("this node no longer offers device {0}; delete the pod so that it is scheduled again")]
    UnknownDevice(String),
    /// Other claims hold too much of the device, or it has shrunk.
    #[error("device {device} has {free} free, and the claim needs {needed}{}", held_by(.holders))]
    Short {
        /// The device.
        device: String,
        /// What is left, with its unit.
        free: String,
        /// What was asked for, with its unit.
        needed: String,
        /// The claims that hold the rest.
        holders: Vec<String>,
    },
    /// The count was allocated before the node was set to whole cores.
    #[error(
        "device {device} hands out whole cores of {step} CPUs, and the claim was allocated {count}; delete the pod so that it is scheduled again"
    )]
    PartOfACore {
        /// The device.
        device: String,
        /// The threads of a core.
        step: usize,
        /// What was asked for.
        count: usize,
    },
    /// Another claim has the GPU.
    #[error("device {device} is still held by claim {holder}")]
    GpuHeld {
        /// The device.
        device: String,
        /// The claim that has it.
        holder: String,
    },
    /// The CPUs that the node keeps back have moved onto ones that claims hold.
    #[error(
        "the claim would take the last CPUs of the shared pool, since older claims hold the reserved ones"
    )]
    LastSharedCpus,
}

fn held_by(holders: &[String]) -> String {
    const SHOWN: usize = 5;
    match holders.len() {
        0 => String::new(),
        1..=SHOWN => format!("; the rest is held by {}", holders.join(", ")),
        all => format!(
            "; the rest is held by {} and {} more",
            holders[..SHOWN].join(", "),
            all - SHOWN
        ),
    }
}

impl Ledger {
    /// The hold of the claim with this UID.
    pub fn get(&self, uid: &str) -> Option<&Hold> {
        self.holds.get(uid)
    }

    /// Every hold, by UID.
    pub fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.holds.values()
    }

    /// Records a hold, and returns the one that it replaces.
    pub fn insert(&mut self, hold: Hold) -> Option<Hold> {
        self.holds.insert(hold.claim.uid.clone(), hold)
    }

    /// Frees what a claim holds.
    pub fn remove(&mut self, uid: &str) -> Option<Hold> {
        self.holds.remove(uid)
    }

    /// Every CPU that is some claim's own.
    pub fn held_cpus(&self) -> CpuSet {
        self.holds()
            .flat_map(Hold::zones)
            .flat_map(|zone| zone.cpus.iter())
            .collect()
    }

    /// The CPUs of all containers that have none of their own.
    pub fn shared_pool(&self, offer: &Offer) -> CpuSet {
        let pool = &offer.unclaimed_pool - &self.held_cpus();
        // Only if the kept core went offline. A crowded CPU is better than none.
        if pool.is_empty() {
            offer.unclaimed_pool.clone()
        } else {
            pool
        }
    }

    /// What one container of one pod gets, from all the claims that it names.
    pub fn assignment(&self, pod_uid: &str, container: &str) -> Assignment {
        let named = self
            .holds()
            .filter_map(|hold| Some((hold, hold.user(pod_uid)?.containers.get(container)?)));
        Assignment::of(named.flat_map(|(hold, requests)| {
            hold.grants
                .iter()
                .filter(|grant| requests.include(&grant.request))
        }))
    }

    /// Works out what `claim` would hold, and changes nothing. What it holds already counts as free.
    pub fn plan(
        &self,
        offer: &Offer,
        claim: ClaimId,
        demands: &[Demand],
    ) -> Result<Hold, PlanError> {
        let mut hold = Hold::new(claim, Vec::new());
        for demand in demands {
            let others = self
                .holds()
                .filter(|other| other.claim.uid != hold.claim.uid);
            let taken: Vec<&Hold> = others.chain([&hold]).collect();
            let share = if let Some(zone) =
                offer.zones.iter().find(|zone| zone.name == demand.device)
            {
                Share::Zone(share_of_zone(offer, zone, demand, &taken)?)
            } else if let Some(gpu) = offer.gpu_devices().find(|gpu| gpu.name == demand.device) {
                Share::Gpu(gpu.share(demand, &taken)?)
            } else {
                return Err(PlanError::UnknownDevice(demand.device.clone()));
            };
            hold.grants.push(Grant::new(
                demand.request.clone(),
                demand.device.clone(),
                demand.share_id.clone(),
                share,
            ));
        }
        Ok(hold)
    }
}

fn share_of_zone(
    offer: &Offer,
    zone: &Zone,
    demand: &Demand,
    taken: &[&Hold],
) -> Result<ZoneGrant, PlanError> {
    let mut grant = ZoneGrant {
        numa_node: zone.numa_node,
        ..ZoneGrant::default()
    };
    if demand.admin_access {
        return Ok(grant);
    }
    let on_device = |hold: &Hold| hold.grants.iter().any(|grant| grant.device == zone.name);
    let short = |free: String, needed: String| PlanError::Short {
        device: zone.name.clone(),
        free,
        needed,
        holders: taken
            .iter()
            .filter(|hold| on_device(hold))
            .map(|hold| hold.claim.to_string())
            .collect(),
    };
    let grants = || taken.iter().flat_map(|hold| hold.zones());
    let local = || grants().filter(|other| other.numa_node == zone.numa_node);

    let free = zone
        .memory
        .saturating_sub(local().map(|other| other.memory).sum());
    if demand.memory > free {
        return Err(short(
            format!("{free} of memory"),
            demand.memory.to_string(),
        ));
    }
    for (size, needed) in demand
        .hugepages
        .iter()
        .filter(|(_, needed)| **needed > Bytes::ZERO)
    {
        let held = local()
            .filter_map(|other| other.hugepages.get(size).copied())
            .sum();
        let free = zone
            .hugepages
            .get(size)
            .copied()
            .unwrap_or_default()
            .saturating_sub(held);
        if *needed > free {
            return Err(short(
                format!("{free} of {size} hugepages"),
                needed.to_string(),
            ));
        }
        grant.hugepages.insert(*size, *needed);
    }

    if !demand.cpus.is_multiple_of(zone.cpu_step) {
        return Err(PlanError::PartOfACore {
            device: zone.name.clone(),
            step: zone.cpu_step,
            count: demand.cpus,
        });
    }
    let held: CpuSet = grants().flat_map(|other| other.cpus.iter()).collect();
    let mut cores: Vec<Core> = zone
        .cores
        .iter()
        .map(|core| Core {
            free: &core.free - &held,
            ..*core
        })
        .collect();
    cores.retain(|core| core.is_whole() || !zone.whole_cores_only);
    grant.cpus = choose(&cores, demand.cpus, zone.cpu_step, demand.strategy).ok_or_else(|| {
        let free: usize = cores.iter().map(|core| core.free.len()).sum();
        short(format!("{free} of its CPUs"), demand.cpus.to_string())
    })?;
    if !grant.cpus.is_disjoint(&offer.unclaimed_pool)
        && offer.unclaimed_pool.is_subset(&(&held | &grant.cpus))
    {
        return Err(PlanError::LastSharedCpus);
    }
    Ok(ZoneGrant {
        memory: demand.memory,
        shared_pool: demand.shared_pool,
        ..grant
    })
}
