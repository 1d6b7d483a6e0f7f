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
        }
        if hold.zones().count() > 0 && hold.users.len() > 1 {
            faults.push(format!(
                "claim {claim} has CPUs or memory and serves {} pods",
                hold.users.len()
            ));
        }
    }
    check_gpus(machine, policy, ledger, &mut faults);
    check_what_is_left(
        machine,
        policy,
        &cpu_owners.into_keys().collect(),
        &mut faults,
    );
    check_memory(machine, policy, ledger, &mut faults);
    faults
}

fn check_gpus(machine: &Machine, policy: &Policy, ledger: &Ledger, faults: &mut Vec<String>) {
    let mut by_gpu: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for hold in ledger.holds() {
        for grant in (hold.grants.iter().filter_map(Grant::gpu)).filter(|it| !it.admin_access) {
            by_gpu
                .entry(grant.pci_address)
                .or_default()
                .push((&hold.claim, grant));
        }
    }
    for (address, grants) in by_gpu {
        let gpu = machine.gpu(address);
        for (index, (claim, grant)) in grants.iter().enumerate() {
            let clash = grants[..index].iter().find(|(_, other)| {
                let are_apart =
                    grant.mig.is_some() && other.mig.is_some() && grant.mig != other.mig;
                let are_shares =
                    policy.share_gpus && grant.memory.is_some() && other.memory.is_some();
                !are_apart && !are_shares
            });
            if let Some((other, _)) = clash {
                faults.push(format!(
                    "claims {other} and {claim} both hold GPU {address}"
                ));
            }
            let state = match (gpu, grant.mig) {
                (None, _) => "is gone",
                (Some(gpu), None) if gpu.mig_enabled => "is in MIG mode",
                (Some(gpu), Some(id)) if gpu.mig_instance(id).is_none() => {
                    "has lost its MIG instance"
                }
                _ => continue,
            };
            faults.push(format!("claim {claim} holds GPU {address}, which {state}"));
        }
        let held: Bytes = grants.iter().filter_map(|(_, grant)| grant.memory).sum();
        if let Some(memory) = gpu
            .and_then(|gpu| gpu.memory)
            .filter(|memory| held > *memory)
        {
            faults.push(format!(
                "claims hold {held} of GPU {address}, which has {memory}"
            ));
        }
    }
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
