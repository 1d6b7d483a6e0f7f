//! The ledger's invariants, stated from the machine and the policy alone.
//!
//! It shares no code with the offer or the choice of CPUs, so a mistake there cannot hide itself here.

use std::collections::{BTreeMap, BTreeSet};

use numaloom_topology::{Bytes, CoreKind, CpuId, Machine, MemoryKind};

use crate::{Grant, Hold, Ledger, Policy, ZoneGrant};

/// Says, a sentence each, where `ledger` breaks an invariant. It is empty for a sound ledger.
///
/// A ledger that was sound can break them later, when the machine or the policy changes under it.
pub fn check(machine: &Machine, policy: &Policy, ledger: &Ledger) -> Vec<String> {
    let mut faults = Vec::new();
    let mut cpu_owners = BTreeMap::new();
    let mut gpu_owners = BTreeMap::new();
    for hold in ledger.holds() {
        let claim = &hold.claim;
        for grant in &hold.grants {
            if let Some(zone) = grant.zone() {
                check_cpus(machine, policy, hold, grant, zone, &mut faults);
                for cpu in zone.cpus.iter() {
                    if let Some(other) = cpu_owners.insert(cpu, claim) {
                        faults.push(format!("claims {other} and {claim} both hold CPU {cpu}"));
                    }
                }
            }
            if let Some(gpu) = grant
                .gpu()
                .filter(|gpu| !gpu.admin_access)
                .map(|gpu| gpu.pci_address)
            {
                if let Some(other) = gpu_owners.insert(gpu, claim) {
                    faults.push(format!("claims {other} and {claim} both hold GPU {gpu}"));
                }
                if !machine
                    .gpus
                    .iter()
                    .any(|present| present.pci_address == gpu)
                {
                    faults.push(format!("claim {claim} holds GPU {gpu}, which is gone"));
                }
            }
        }
        if hold.zones().count() > 0 && hold.users.len() > 1 {
            faults.push(format!(
                "claim {claim} has CPUs or memory and serves {} pods",
                hold.users.len()
            ));
        }
    }
    check_what_is_left(
        machine,
        policy,
        &cpu_owners.into_keys().collect(),
        &mut faults,
    );
    check_memory(machine, policy, ledger, &mut faults);
    faults
}

fn check_cpus(
    machine: &Machine,
    policy: &Policy,
    hold: &Hold,
    grant: &Grant,
    zone: &ZoneGrant,
    faults: &mut Vec<String>,
) {
    let mut wrong: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for id in zone.cpus.iter() {
        let cause = match machine.cpu(id) {
            None => "offline",
            Some(_) if policy.withhold_cpus => "not offered",
            Some(_) if policy.reserved_cpus.contains(id) => "reserved for the system",
            Some(cpu) if cpu.numa_node != Some(zone.numa_node) => "on another NUMA node",
            Some(cpu) if cpu.isolated != grant.device.starts_with("isolated-") => {
                "of another kind than its device"
            }
            Some(cpu)
                if (!cpu.isolated && cpu.kind == CoreKind::Efficiency)
                    != grant.device.starts_with("efficiency-") =>
            {
                "of another kind than its device"
            }
            Some(cpu)
                if policy.whole_cores_only
                    && machine
                        .cpus
                        .iter()
                        .any(|other| other.core == cpu.core && !zone.cpus.contains(other.id)) =>
            {
                "only part of a core"
            }
            Some(_) => continue,
        };
        wrong.entry(cause).or_default().push(id.to_string());
    }
    for (cause, cpus) in wrong {
        faults.push(format!(
            "claim {} holds CPUs that are {cause}: {}",
            hold.claim,
            cpus.join(",")
        ));
    }
}

fn check_what_is_left(
    machine: &Machine,
    policy: &Policy,
    held: &BTreeSet<CpuId>,
    faults: &mut Vec<String>,
) {
    let left = machine
        .cpus
        .iter()
        .filter(|cpu| !held.contains(&cpu.id))
        .count();
    if left < policy.reserved_cpu_count.min(machine.cpus.len()) {
        faults.push(format!(
            "claims leave {left} CPUs, and {} are reserved",
            policy.reserved_cpu_count
        ));
    }
    let ordinary = || machine.cpus.iter().filter(|cpu| !cpu.isolated);
    let touched: BTreeSet<_> = ordinary()
        .filter(|cpu| held.contains(&cpu.id))
        .map(|cpu| cpu.core)
        .collect();
    if !touched.is_empty() && ordinary().all(|cpu| touched.contains(&cpu.core)) {
        faults.push("no whole core is left in the shared pool".to_owned());
    }
}

fn check_memory(machine: &Machine, policy: &Policy, ledger: &Ledger, faults: &mut Vec<String>) {
    let grants = || ledger.holds().flat_map(Hold::zones);
    let mut all_ram = Bytes::ZERO;
    for id in grants()
        .map(|zone| zone.numa_node)
        .chain(machine.numa_nodes.iter().map(|node| node.id))
        .collect::<BTreeSet<_>>()
    {
        let node = machine
            .numa_node(id)
            .filter(|node| node.kind != MemoryKind::Gpu && !policy.withhold_memory);
        let pools = node.map_or(&[][..], |node| &node.hugepages);
        let ram = node
            .map_or(Bytes::ZERO, |node| node.memory)
            .saturating_sub(pools.iter().map(|pool| pool.total()).sum());
        all_ram += ram;

        let local = || grants().filter(|zone| zone.numa_node == id);
        let held: Bytes = local().map(|zone| zone.memory).sum();
        let limit = ram.saturating_sub(
            policy
                .reserved_memory_by_node
                .get(&id)
                .copied()
                .unwrap_or_default(),
        );
        if held > limit {
            faults.push(format!(
                "claims hold {held} of memory on NUMA node {id}, which has {limit} for them"
            ));
        }
        for size in local()
            .flat_map(|zone| zone.hugepages.keys())
            .collect::<BTreeSet<_>>()
        {
            let held: Bytes = local()
                .filter_map(|zone| zone.hugepages.get(size).copied())
                .sum();
            let limit: Bytes = pools
                .iter()
                .filter(|pool| pool.page_size == *size)
                .map(|pool| pool.total())
                .sum();
            if held > limit {
                faults.push(format!(
                    "claims hold {held} of {size} hugepages on NUMA node {id}, which has {limit}"
                ));
            }
        }
    }
    let held: Bytes = grants().map(|zone| zone.memory).sum();
    let limit = all_ram.saturating_sub(policy.reserved_memory);
    if held > limit {
        faults.push(format!(
            "claims hold {held} of memory, and the reservations leave {limit}"
        ));
    }
}
