//! The checker must be able to fail: each invariant is broken here by hand.

use super::*;
use crate::{GpuGrant, Grant, Share, User, ZoneGrant, check};

fn zone(node: u32, list: &str) -> ZoneGrant {
    ZoneGrant {
        numa_node: NumaId(node),
        cpus: set(list),
        ..ZoneGrant::default()
    }
}

fn faults(policy: &Policy, shares: Vec<Share>) -> String {
    let mut ledger = Ledger::default();
    for (share, name) in shares.into_iter().zip(["a", "b"]) {
        ledger.insert(Hold::new(
            claim(name),
            vec![Grant::new("r".into(), "numa-0".into(), None, share)],
        ));
    }
    let mut machine = machine(2, 1, 2, 2);
    machine.cpus[7].isolated = true;
    check(&machine, policy, &ledger).join("; ")
}

#[test]
fn wrong_cpus_are_found() {
    let plain = Policy::default();
    let of = |policy: &Policy, zones: &[ZoneGrant]| {
        faults(policy, zones.iter().cloned().map(Share::Zone).collect())
    };
    assert_eq!(of(&plain, &[zone(0, "2"), zone(0, "3")]), "");
    assert_eq!(
        of(&plain, &[zone(0, "2"), zone(0, "2-3")]),
        "claims ns/a and ns/b both hold CPU 2"
    );
    assert_eq!(
        of(&plain, &[zone(0, "4,9")]),
        "claim ns/a holds CPUs that are offline: 9; claim ns/a holds CPUs that are on another NUMA node: 4"
    );
    assert!(of(&plain, &[zone(1, "7")]).contains("of another kind"));
    assert_eq!(
        of(&plain, &[zone(0, "0,2"), zone(1, "4,6")]),
        "no whole core is left in the shared pool"
    );
    assert!(
        of(
            &Policy {
                reserved_cpus: set("2"),
                ..plain.clone()
            },
            &[zone(0, "2")]
        )
        .contains("reserved for the system: 2")
    );
    assert!(
        of(
            &Policy {
                reserved_cpu_count: 7,
                ..plain.clone()
            },
            &[zone(0, "2-3")]
        )
        .contains("leave 6 CPUs")
    );
    assert!(
        of(
            &Policy {
                whole_cores_only: true,
                ..plain.clone()
            },
            &[zone(0, "2")]
        )
        .contains("part of a core")
    );
    assert!(
        of(
            &Policy {
                withhold_cpus: true,
                ..plain
            },
            &[zone(0, "2")]
        )
        .contains("not offered")
    );
}

#[test]
fn too_much_memory_is_found() {
    let memory = |gib| {
        Share::Zone(ZoneGrant {
            memory: Bytes::gib(gib),
            ..zone(0, "")
        })
    };
    assert!(
        faults(&Policy::default(), vec![memory(4), memory(4)])
            .contains("8 GiB of memory on NUMA node 0")
    );
    let policy = Policy {
        reserved_memory: Bytes::gib(12),
        ..Policy::default()
    };
    assert!(faults(&policy, vec![memory(4)]).contains("the reservations leave 3.7 GiB"));
    let pages = Share::Zone(ZoneGrant {
        hugepages: [(PAGE, Bytes::mib(130))].into(),
        ..zone(0, "")
    });
    assert!(faults(&Policy::default(), vec![pages]).contains("130 MiB of 2 MiB hugepages"));
}

#[test]
fn a_doubled_or_vanished_gpu_and_a_second_pod_are_found() {
    let gpu = Share::Gpu(GpuGrant::default());
    let found = faults(&Policy::default(), vec![gpu.clone(), gpu]);
    assert!(
        found.contains("both hold GPU 0000:00:00.0") && found.contains("which is gone"),
        "{found}"
    );

    let machine = machine(1, 1, 2, 2);
    let mut bench = Bench::new(&machine, &Policy::default());
    let hold = bench.prepare("a", &[cpus("numa-0", 2)]).unwrap();
    bench.ledger.insert(Hold {
        users: vec![User::default(); 2],
        ..hold
    });
    assert_eq!(
        check(&machine, &Policy::default(), &bench.ledger),
        ["claim ns/a has CPUs or memory and serves 2 pods"]
    );
}
