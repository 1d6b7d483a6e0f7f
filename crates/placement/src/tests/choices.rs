use super::*;
use crate::Strategy;

/// NUMA node 1 of this machine has caches of CPUs 24-31, 32-39 and 40-47, and nothing kept back.
fn bench(whole_cores_only: bool) -> Bench {
    Bench::new(
        &machine(2, 3, 4, 2),
        &Policy {
            whole_cores_only,
            ..Policy::default()
        },
    )
}

fn pack(count: usize) -> Demand {
    cpus("numa-1", count)
}

fn spread(count: usize) -> Demand {
    Demand {
        strategy: Strategy::Spread,
        ..pack(count)
    }
}

#[test]
fn the_tightest_cache_that_fits_is_filled() {
    let mut bench = bench(false);
    assert_eq!(bench.take("a", pack(4)), "24-27");
    assert_eq!(bench.take("b", pack(6)), "32-37");
    assert_eq!(bench.take("c", pack(2)), "38-39");
    assert_eq!(bench.take("d", pack(8)), "40-47");
}

#[test]
fn odd_threads_fill_broken_cores_and_pairs_do_not() {
    let mut bench = bench(false);
    assert_eq!(bench.take("a", pack(1)), "24");
    assert_eq!(bench.take("b", pack(2)), "26-27");
    assert_eq!(bench.take("c", pack(3)), "25,28-29");
}

#[test]
fn a_large_claim_spans_the_fewest_caches() {
    let mut bench = bench(false);
    bench.take("a", pack(4));
    assert_eq!(bench.take("b", pack(10)), "28-29,32-39");
}

#[test]
fn whole_cores_come_before_one_cache() {
    let mut bench = bench(false);
    assert_eq!(bench.take("a", spread(9)), "24,26,28,32,34,36,40,42,44");
    assert_eq!(bench.take("b", pack(4)), "30-31,38-39");
    // Nothing but broken cores is left after this, and those still serve.
    assert_eq!(bench.take("c", pack(11)), "25,27,29,33,35,37,41,43,45-47");
}

#[test]
fn spread_keeps_cores_whole_where_the_node_says_so() {
    assert_eq!(bench(true).take("a", spread(6)), "24-25,32-33,40-41");
    assert!(matches!(
        bench(true).prepare("a", &[pack(3)]),
        Err(PlanError::PartOfACore {
            step: 2,
            count: 3,
            ..
        })
    ));
}

#[test]
fn a_refused_claim_takes_nothing() {
    let mut bench = bench(false);
    bench.prepare("a", &[gpu(1, 0)]).unwrap();
    let before = bench.ledger.clone();
    let refusal = bench.prepare("b", &[pack(2), gpu(1, 0)]).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "device gpu-0001-17-00-0 is still held by claim ns/a"
    );
    assert_eq!(
        bench.prepare("b", &[cpus("numa-9", 1)]),
        Err(PlanError::UnknownDevice("numa-9".into()))
    );
    assert_eq!(bench.ledger, before);
}

#[test]
fn admin_access_takes_nothing_from_others() {
    let mut bench = bench(false);
    let watch = |demand| Demand {
        admin_access: true,
        ..demand
    };
    bench
        .prepare("monitor", &[watch(gpu(1, 0)), watch(pack(4))])
        .unwrap();
    bench.prepare("job", &[gpu(1, 0), pack(24)]).unwrap();
    bench
        .prepare("second-monitor", &[watch(gpu(1, 0))])
        .unwrap();
    assert_eq!(bench.ledger.held_cpus(), set("24-47"));
}
