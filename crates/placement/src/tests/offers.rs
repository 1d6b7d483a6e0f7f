use numaloom_topology::{CoreKind, MemoryKind};

use super::*;

fn zones(machine: &Machine, policy: &Policy) -> Vec<String> {
    let offer = Offer::new(machine, policy);
    offer
        .zones
        .iter()
        .map(|zone| format!("{} [{}] {}", zone.name, zone.cpus, zone.memory.0 >> 20))
        .collect()
}

#[test]
fn claims_that_ask_for_every_cpu_leave_one_core() {
    let mut bench = Bench::new(&machine(2, 1, 2, 2), &Policy::default());
    assert_eq!(bench.take("a", cpus("numa-0", 2)), "2-3");
    assert_eq!(bench.take("b", cpus("numa-1", 4)), "4-7");
    let refusal = bench
        .prepare("c", &[cpus("numa-0", 1)])
        .unwrap_err()
        .to_string();
    assert!(
        refusal.starts_with(
            "device numa-0 has 0 of its CPUs free, and the claim needs 1; the rest is held by ns/a"
        ),
        "{refusal}"
    );
    assert_eq!(bench.ledger.shared_pool(&bench.offer), set("0-1"));
}

#[test]
fn reserved_and_offline_cpus_are_never_handed_out() {
    let mut machine = machine(1, 1, 6, 2);
    machine
        .cpus
        .retain(|cpu| cpu.id != CpuId(1) && cpu.id != CpuId(9));
    relink(&mut machine);
    let mut policy = Policy {
        reserved_cpu_count: 4,
        ..Policy::default()
    };
    assert_eq!(
        Bench::new(&machine, &policy).take("all", cpus("numa-0", 6)),
        "5-8,10-11"
    );

    policy.whole_cores_only = true;
    let zone = &Offer::new(&machine, &policy).zones[0];
    assert_eq!(
        (zone.cpus.to_string().as_str(), zone.cpu_step),
        ("6-7,10-11", 2)
    );
}

#[test]
fn the_kept_core_is_one_that_the_reservation_touches() {
    let policy = Policy {
        reserved_cpus: set("5"),
        ..Policy::default()
    };
    assert_eq!(
        zones(&machine(2, 1, 2, 2), &policy),
        ["numa-0 [0-3] 8064", "numa-1 [6-7] 8064"]
    );
}

#[test]
fn isolated_and_efficiency_cpus_are_devices_of_their_own() {
    let mut machine = machine(1, 1, 4, 2);
    machine.cpus[..2]
        .iter_mut()
        .for_each(|cpu| cpu.isolated = true);
    machine.cpus[6..]
        .iter_mut()
        .for_each(|cpu| cpu.kind = CoreKind::Efficiency);
    let policy = Policy::default();
    assert_eq!(
        zones(&machine, &policy),
        [
            "numa-0 [4-5] 8064",
            "isolated-0 [0-1] 0",
            "efficiency-0 [6-7] 0"
        ]
    );
    assert_eq!(
        Ledger::default().shared_pool(&Offer::new(&machine, &policy)),
        set("2-7")
    );
}

#[test]
fn reserved_memory_comes_from_the_named_nodes_and_then_from_those_with_cpus() {
    let mut machine = machine(2, 1, 2, 2);
    machine.numa_nodes.push(memory_node(4));
    let mut policy = Policy {
        reserved_memory: Bytes::mib(1000),
        ..Policy::default()
    };
    assert_eq!(
        zones(&machine, &policy),
        ["numa-0 [2-3] 7564", "numa-1 [4-7] 7564", "numa-4 [] 8064"]
    );

    policy
        .reserved_memory_by_node
        .insert(NumaId(0), Bytes::mib(1000));
    assert_eq!(
        zones(&machine, &policy),
        ["numa-0 [2-3] 7064", "numa-1 [4-7] 8064", "numa-4 [] 8064"]
    );
}

#[test]
fn a_gpus_memory_is_not_offered_and_a_node_without_memory_offers_cpus() {
    let mut machine = machine(2, 1, 2, 2);
    machine.numa_nodes[1].memory = Bytes::ZERO;
    machine.numa_nodes[1].hugepages.clear();
    machine.numa_nodes.push(memory_node(2));
    machine.numa_nodes[2].kind = MemoryKind::Gpu;
    assert_eq!(
        zones(&machine, &Policy::default()),
        ["numa-0 [2-3] 8064", "numa-1 [4-7] 0"]
    );
}

#[test]
fn withholding_one_resource_leaves_the_others() {
    let machine = machine(1, 1, 2, 2);
    assert_eq!(
        zones(
            &machine,
            &Policy {
                withhold_cpus: true,
                ..Policy::default()
            }
        ),
        ["numa-0 [] 8064"]
    );
    assert_eq!(
        zones(
            &machine,
            &Policy {
                withhold_memory: true,
                ..Policy::default()
            }
        ),
        ["numa-0 [2-3] 0"]
    );
    let neither = Offer::new(
        &machine,
        &Policy {
            withhold_cpus: true,
            withhold_memory: true,
            ..Policy::default()
        },
    );
    assert_eq!((neither.zones.len(), neither.gpus.len()), (0, 2));
}

#[test]
fn a_node_that_spans_sockets_names_none() {
    let mut machine = machine(1, 2, 2, 1);
    assert_eq!(
        Offer::new(&machine, &Policy::default()).zones[0].socket,
        Some(PackageId(0))
    );
    machine.cpus[3].package = PackageId(1);
    assert_eq!(
        Offer::new(&machine, &Policy::default()).zones[0].socket,
        None
    );
}

#[test]
fn a_moved_reservation_cannot_empty_the_shared_pool() {
    let machine = machine(1, 1, 2, 2);
    let mut bench = Bench::new(&machine, &Policy::default());
    bench.take("old", cpus("numa-0", 2));
    bench.offer = Offer::new(
        &machine,
        &Policy {
            reserved_cpus: set("2-3"),
            ..Policy::default()
        },
    );
    assert_eq!(
        bench.prepare("new", &[cpus("numa-0", 2)]),
        Err(PlanError::LastSharedCpus)
    );
}
