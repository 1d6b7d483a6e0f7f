//! Random machines, policies, prepares and unprepares, with the checker after every step.

use std::collections::{BTreeMap, BTreeSet};

use numaloom_topology::{CoreKind, MemoryKind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::{Bench, Bytes, CpuSet, Demand, Hold, Machine, NumaId, Offer, PAGE, Policy};
use super::{cpus, machine, memory_node, relink};
use crate::{Assignment, MEMORY_STEP, Strategy as Layout, check};

prop_compose! {
    fn machines()(
        shape in (1..=3u32, 1..=3u32, 1..=4u32, select(vec![1, 2, 2, 4])),
        quirks in vec((any::<Index>(), 0..6), 0..8),
        gpu_shapes in vec(0..4u32, 6),
        far_memory in select(vec![None, Some(MemoryKind::Cxl), Some(MemoryKind::Gpu)]),
    ) -> Machine {
        let mut machine = machine(shape.0, shape.1, shape.2, shape.3);
        for (which, quirk) in quirks {
            let index = which.index(machine.cpus.len());
            let core = machine.cpus[index].core;
            let siblings = machine.cpus.iter_mut().filter(|cpu| cpu.core == core);
            match quirk {
                0 => siblings.for_each(|cpu| cpu.isolated = true),
                1 => siblings.for_each(|cpu| cpu.kind = CoreKind::Efficiency),
                2 => machine.cpus[index].isolated = true,
                3 => machine.cpus[index].numa_node = None,
                4 => siblings.for_each(|cpu| cpu.llc = None),
                _ if machine.cpus.len() > 1 => drop(machine.cpus.remove(index)),
                _ => {}
            }
        }
        // The kernel always keeps one CPU for itself.
        machine.cpus[0].isolated &= machine.cpus.iter().any(|cpu| !cpu.isolated);
        if let Some(kind) = far_memory {
            let mut node = memory_node(9);
            node.kind = kind;
            machine.numa_nodes.push(node);
        }
        for (gpu, shape) in machine.gpus.iter_mut().zip(gpu_shapes) {
            gpu.memory = (shape > 0).then_some(Bytes(Bytes::mib(3701).0 + 5));
            if shape == 3 {
                super::gpus::split(gpu, 2);
            }
        }
        relink(&mut machine);
        machine
    }
}

prop_compose! {
    fn policies()(
        reserved in vec(0..24u32, 0..4),
        reserved_cpu_count in 0..6usize,
        (all, on_first) in (0..12_000u64, 0..3_000u64),
        whole_cores_only in any::<bool>(),
        withheld in 0..12,
        share_gpus in any::<bool>(),
    ) -> Policy {
        Policy {
            reserved_cpus: reserved.into_iter().map(Into::into).collect(),
            reserved_cpu_count,
            reserved_memory: Bytes::mib(all),
            reserved_memory_by_node: [(NumaId(0), Bytes::mib(on_first))].into(),
            whole_cores_only,
            share_gpus,
            withhold_cpus: withheld == 0,
            withhold_memory: withheld == 1,
            ..Policy::default()
        }
    }
}

#[derive(Clone, Debug)]
struct Ask {
    device: Index,
    cpu_steps: usize,
    memory_steps: u64,
    pages: u64,
    layout: Layout,
}

#[derive(Clone, Debug)]
enum Step {
    Prepare(Vec<Ask>),
    Unprepare(Index),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let layouts = select(vec![Layout::Pack, Layout::Pack, Layout::Spread]);
    let amounts = (
        0..7usize,
        select(vec![0, 0, 1, 700, 3000]),
        select(vec![0, 0, 0, 8, 40]),
    );
    let ask = (any::<Index>(), amounts, layouts).prop_map(
        |(device, (cpu_steps, memory_steps, pages), layout)| Ask {
            device,
            cpu_steps,
            memory_steps,
            pages,
            layout,
        },
    );
    vec(
        prop_oneof![3 => vec(ask, 1..3).prop_map(Step::Prepare), 1 => any::<Index>().prop_map(Step::Unprepare)],
        1..50,
    )
}

fn demand(offer: &Offer, ask: &Ask) -> Demand {
    // Zones get three tickets each, since they are where the choices are.
    let ticket = ask
        .device
        .index(3 * offer.zones.len() + offer.gpu_devices().count());
    let Some(zone) = offer.zones.get(ticket / 3) else {
        let gpu = offer
            .gpu_devices()
            .nth(ticket - 3 * offer.zones.len())
            .unwrap();
        let memory = match (gpu.shared_memory, ask.memory_steps) {
            (None, _) => Bytes::ZERO,
            (Some(all), 0) => all,
            (Some(_), steps) => Bytes(steps * MEMORY_STEP.0),
        };
        return Demand {
            memory,
            ..cpus(&gpu.name, 0)
        };
    };
    Demand {
        memory: Bytes(ask.memory_steps * MEMORY_STEP.0),
        hugepages: [(PAGE, Bytes(ask.pages * PAGE.0))].into(),
        strategy: ask.layout,
        ..cpus(&zone.name, ask.cpu_steps * zone.cpu_step)
    }
}

/// All that a scheduler knows: sums against published capacities.
fn scheduler_accepts<'a>(offer: &Offer, demands: impl Iterator<Item = &'a Demand> + Clone) -> bool {
    let on = |name: &str| {
        demands
            .clone()
            .filter(|demand| demand.device == name)
            .collect::<Vec<_>>()
    };
    let zones_fit = offer.zones.iter().all(|zone| {
        let demands = on(&zone.name);
        demands.iter().map(|demand| demand.cpus).sum::<usize>() <= zone.cpus.len()
            && demands.iter().map(|demand| demand.memory).sum::<Bytes>() <= zone.memory
            && demands
                .iter()
                .map(|demand| demand.hugepages[&PAGE])
                .sum::<Bytes>()
                <= zone.hugepages.get(&PAGE).copied().unwrap_or_default()
    });
    let gpus_fit = offer.gpu_devices().all(|gpu| match gpu.shared_memory {
        Some(all) => on(&gpu.name).iter().map(|it| it.memory).sum::<Bytes>() <= all,
        None => on(&gpu.name).len() <= 1,
    });
    zones_fit && gpus_fit
}

fn assert_exact(machine: &Machine, hold: &Hold, demands: &[Demand]) {
    assert!(hold.answers(demands));
    for (zone, demand) in hold
        .grants
        .iter()
        .zip(demands)
        .filter_map(|(grant, demand)| Some((grant.zone()?, demand)))
    {
        assert_eq!((zone.cpus.len(), zone.memory), (demand.cpus, demand.memory));
        assert_eq!(
            zone.hugepages.get(&PAGE).copied().unwrap_or_default(),
            demand.hugepages[&PAGE]
        );
    }
    let assignment = Assignment::of(&hold.grants);
    let mut seen = CpuSet::new();
    for cpus in assignment.cpus_by_gpu(machine).values() {
        assert!(cpus.is_subset(&assignment.cpus) && cpus.is_disjoint(&seen));
        seen |= cpus;
    }
}

fn seeded() -> Config {
    Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(0x6e75_6d61),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn prepare_serves_exactly_what_a_scheduler_would_allocate(machine in machines(), policy in policies(), steps in steps()) {
        let mut bench = Bench::new(&machine, &policy);
        let mut allocated: BTreeMap<String, Vec<Demand>> = BTreeMap::new();
        for (number, step) in steps.iter().enumerate() {
            match step {
                Step::Prepare(asks) => {
                    let demands: Vec<_> = asks.iter().map(|ask| demand(&bench.offer, ask)).collect();
                    let fits = scheduler_accepts(&bench.offer, allocated.values().flatten().chain(&demands));
                    let served = bench.prepare(&number.to_string(), &demands);
                    prop_assert_eq!(served.is_ok(), fits, "{:?}", served);
                    if let Ok(hold) = served {
                        assert_exact(&machine, &hold, &demands);
                        allocated.insert(hold.claim.uid, demands);
                    }
                }
                Step::Unprepare(_) if allocated.is_empty() => {}
                Step::Unprepare(which) => {
                    let uid = allocated.keys().nth(which.index(allocated.len())).unwrap().clone();
                    allocated.remove(&uid);
                    prop_assert!(bench.ledger.remove(&uid).is_some());
                }
            }
            prop_assert_eq!(check(&machine, &policy, &bench.ledger), Vec::<String>::new());
            let held = bench.ledger.held_cpus();
            prop_assert_eq!(held.len(), allocated.values().flatten().map(|demand| demand.cpus).sum::<usize>());
            prop_assert_eq!(bench.ledger.shared_pool(&bench.offer), machine.cpus_where(|cpu| !cpu.isolated && !held.contains(cpu.id)));
        }
    }

    #[test]
    fn pack_takes_whole_cores_of_one_cache_whenever_it_can(earlier in vec((1..6usize, any::<bool>()), 0..6), cores in 1..5usize) {
        let machine = machine(2, 3, 4, 2);
        let mut bench = Bench::new(&machine, &Policy::default());
        for (number, (count, spread)) in earlier.into_iter().enumerate() {
            let strategy = if spread { Layout::Spread } else { Layout::Pack };
            // A claim that no longer fits just leaves more room.
            let _ = bench.prepare(&number.to_string(), &[Demand { strategy, ..cpus("numa-1", count) }]);
        }
        let held = bench.ledger.held_cpus();
        let idle_cores = |cache: u32| (cache * 4..cache * 4 + 4).filter(|core| !held.contains((core * 2).into()) && !held.contains((core * 2 + 1).into())).count();
        let idle: Vec<usize> = (3..6).map(idle_cores).collect();
        prop_assume!(idle.iter().sum::<usize>() >= cores);

        let hold = bench.prepare("last", &[cpus("numa-1", cores * 2)]).unwrap();
        let chosen: Vec<_> = Assignment::of(&hold.grants).cpus.iter().map(|id| machine.cpu(id).unwrap()).collect();
        prop_assert_eq!(chosen.iter().map(|cpu| cpu.core).collect::<BTreeSet<_>>().len(), cores);
        let caches = chosen.iter().map(|cpu| cpu.llc).collect::<BTreeSet<_>>().len();
        prop_assert_eq!(caches == 1, idle.iter().any(|idle| *idle >= cores));
    }
}
