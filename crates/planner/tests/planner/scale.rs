//! Hard claims and large clusters. Work is bounded by steps here, never by time.

use numaloom_planner::{Cause, Verdict};
use serde_json::{Value, json};

use crate::fixtures::{
    builder, class, dgx_cluster, host, node, outcome, plain_groups, pod, pod_json, request,
    selectors, slice, template, typed, with,
};

/// One node whose NUMA nodes each have so many free GPUs and CPUs.
fn verdict(numa_nodes: &[(usize, u32)], claim: Value, budget: u64) -> Verdict {
    let devices = numa_nodes.iter().enumerate().flat_map(|(id, &(gpus, cpus))| {
        let attributes = json!({"resource.kubernetes.io/numaNode": {"int": id}});
        let numa = json!({"name": format!("numa-{id}"), "attributes": attributes, "allowMultipleAllocations": true, "capacity": {"cpu": {"value": cpus.to_string()}}});
        (0..gpus).map(move |it| json!({"name": format!("gpu-{id}-{it}"), "attributes": attributes})).chain([numa])
    });
    let mut builder = builder(&[
        node("n"),
        slice("n", devices.collect()),
        class("gpu.numaloom.dev", "!device.allowMultipleAllocations"),
        class("numa.numaloom.dev", "device.allowMultipleAllocations"),
        template("t", claim),
    ]);
    builder.set_step_budget(budget);
    builder.build().place(&pod("p", &["t"])).unwrap()
}

fn is_a_firm_no(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Refused(it) if matches!(it.groups[0].cause, Cause::Devices(_)))
}

#[test]
fn claims_that_take_the_scheduler_millions_of_steps_take_few() {
    assert!(is_a_firm_no(&verdict(
        &[(3, 100), (4, 100)],
        plain_groups(8, 4),
        100
    )));
    // Enough of everything in sum, but not side by side.
    assert!(is_a_firm_no(&verdict(
        &[(4, 15), (4, 100)],
        plain_groups(8, 4),
        2_000
    )));
    assert!(is_a_firm_no(&verdict(
        &[(4, 15), (4, 99), (4, 99), (4, 99)],
        plain_groups(16, 4),
        300_000
    )));
    assert!(matches!(
        verdict(
            &[(5, 15), (5, 99), (4, 99), (4, 99)],
            plain_groups(16, 4),
            2_000
        ),
        Verdict::Placed(_)
    ));
}

#[test]
fn a_search_that_is_cut_short_is_undecided_and_never_a_no() {
    let needs_backtracking = json!({"requests": [
        host("a", json!({"cpu": "4"})), host("b", json!({"cpu": "3"})), host("c", json!({"cpu": "7"})), host("d", json!({"cpu": "6"})),
    ]});
    let verdicts: Vec<_> = (0..120)
        .map(|budget| verdict(&[(0, 10), (0, 10)], needs_backtracking.clone(), budget))
        .collect();
    let undecided = verdicts
        .iter()
        .take_while(|it| matches!(it, Verdict::Refused(it) if it.is_undecided()))
        .count();
    assert!((4..119).contains(&undecided), "{undecided}");
    assert!(
        verdicts[undecided..]
            .iter()
            .all(|it| matches!(it, Verdict::Placed(_)))
    );
}

#[test]
fn nodes_that_differ_only_in_their_uuids_are_still_told_apart() {
    let by_uuid = |test: &str| {
        let selectors = selectors(&format!("device.attributes['numaloom.dev'].uuid.{test}"));
        json!({"requests": [request("g", "gpu.numaloom.dev", json!({"selectors": selectors}))]})
    };
    let unique = json!({
        "requests": [request("g", "gpu.numaloom.dev", json!({"count": 8}))],
        "constraints": [{"distinctAttribute": "numaloom.dev/uuid"}],
    });
    let mut cluster = dgx_cluster(
        40,
        &[
            template("t", by_uuid("startsWith('GPU-37-')")),
            template("unique", unique),
        ],
    );
    assert_eq!(cluster.explain(&pod("p", &["t"])).unwrap().fits, ["n37"]);
    assert!(outcome(&mut cluster, &pod("p", &["t"])).starts_with("n37: "));
    assert_eq!(
        cluster.explain(&pod("p", &["unique"])).unwrap().fits.len(),
        39
    );
}

#[test]
fn a_large_cluster_fills_exactly() {
    let mut cluster = dgx_cluster(100, &[template("t", plain_groups(1, 12))]);
    let pod = typed(&with(
        pod_json("p", &["t"]),
        json!({"spec": {"overhead": {"cpu": "1"}}}),
    ));
    let fill = cluster.fill(&[pod], usize::MAX).unwrap();
    assert_eq!(fill.copies, 800);
    assert_eq!(
        fill.refusal.unwrap().groups[0].to_string(),
        "100 nodes: 1 GPU is needed, but 0 of 8 are free (claim t, request gpu-0)"
    );
}
