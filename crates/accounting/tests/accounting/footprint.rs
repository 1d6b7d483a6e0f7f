//! Totals, cgroup values, classes and OOM scores.

use std::num::NonZeroU64;

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::{ClaimStatus, Footprint, QosClass, check_pod_level, with_defaults};
use serde_json::json;

use crate::fixtures::*;

fn of(pod: &Pod, statuses: &[ClaimStatus]) -> Footprint {
    Footprint::of(pod, statuses).unwrap()
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it_only() {
    let pod = pod(json!({
        "initContainers": [
            sidecar("early", "cpu=1 memory=1Gi", ""),
            container("setup", "cpu=9 memory=1Gi", ""),
            sidecar("late", "cpu=2 memory=2Gi", ""),
        ],
        "containers": [container("main", "cpu=3 memory=4Gi", "")],
    }));
    assert_eq!(of(&pod, &[]).requests, amounts("cpu=10 memory=7Gi"));
    // A claim is held for the pod's whole life, whoever names it.
    for users in ["setup", "late", "main setup", ""] {
        let footprint = of(&pod, &[mapped(users, "cpu=4 memory=1Gi")]);
        assert_eq!(footprint.requests, amounts("cpu=14 memory=8Gi"), "{users}");
    }
}

#[test]
fn overhead_counts_for_each_user_and_containers_get_their_own() {
    let pod = pod(json!({"containers": [{"name": "a"}, {"name": "b"}, {"name": "c"}]}));
    let gpu = cost("memory=8Gi", "memory=2Gi", "memory=1Gi");
    let statuses = [
        status("shared", "a b", &gpu),
        status("unnamed", "", &gpu),
        mapped("a", "cpu=2 memory=1Gi"),
    ];
    let footprint = of(&pod, &statuses);
    assert_eq!(footprint.claims[0].total, amounts("memory=12Gi"));
    assert_eq!(footprint.claims[1].total, amounts("memory=10Gi"));
    assert_eq!(footprint.claimed, amounts("cpu=2 memory=23Gi"));
    let own: Vec<_> = footprint
        .containers
        .into_iter()
        .map(|it| it.claims)
        .collect();
    assert_eq!(own, ["cpu=2 memory=12Gi", "memory=11Gi", ""].map(amounts));
}

#[test]
fn the_runtimes_overhead_raises_requests_and_the_limits_that_are_set() {
    let pod = pod(json!({
        "overhead": list("cpu=250m memory=100Mi"),
        "containers": [container("main", "cpu=1", "cpu=2")],
    }));
    let footprint = of(&pod, &[mapped("main", "cpu=1 memory=1Gi")]);
    assert_eq!(footprint.requests, amounts("cpu=2250m memory=1124Mi"));
    assert_eq!(footprint.limits, amounts("cpu=3250m"));
    assert_eq!(values(&footprint.cgroup), (2304, Some(325_000), None));
    assert_eq!(
        values(&footprint.containers[0].cgroup),
        (1024, Some(300_000), None)
    );
}

#[test]
fn a_best_effort_pod_gets_no_weight_from_overhead() {
    let pod = pod(json!({"overhead": list("cpu=1"), "containers": [{"name": "main"}]}));
    assert_eq!(values(&of(&pod, &[]).cgroup), (2, None, None));
}

#[test]
fn one_unlimited_init_container_leaves_the_pod_unlimited() {
    let pod = pod(json!({
        "initContainers": [container("setup", "", "cpu=1")],
        "containers": [container("main", "", "cpu=1 memory=64Mi")],
    }));
    let footprint = of(&pod, &[mapped("main", "memory=256Mi")]);
    assert_eq!(footprint.limits, amounts("cpu=1 memory=320Mi"));
    assert_eq!(values(&footprint.cgroup), (2, Some(100_000), None));
    assert_eq!(footprint.containers[1].cgroup.memory_max, Some(320 * MI));
}

#[test]
fn a_limit_of_zero_is_no_limit() {
    let footprint = of(
        &plain("cpu=0", "cpu=0 memory=0"),
        &[mapped("main", "memory=1Gi")],
    );
    assert_eq!(footprint.qos, QosClass::BestEffort);
    assert_eq!(footprint.limits, amounts("cpu=0 memory=1Gi"));
    assert_eq!(values(&footprint.cgroup), (2, None, None));
    assert_eq!(values(&footprint.containers[0].cgroup), (2, None, None));
}

#[test]
fn shares_and_quota_stay_in_the_kernels_range() {
    for (cpu, shares, quota) in [
        ("1m", 2, 1000),
        ("11m", 11, 1100),
        ("300", 262_144, 30_000_000),
    ] {
        let both = format!("cpu={cpu}");
        assert_eq!(
            values(&of(&plain(&both, &both), &[]).cgroup),
            (shares, Some(quota), None)
        );
    }
}

#[test]
fn a_container_without_a_request_is_weighed_by_its_limit_before_claims() {
    let footprint = of(&plain("", "cpu=2"), &[mapped("main", "cpu=8")]);
    assert_eq!(
        values(&footprint.containers[0].cgroup),
        (2048, Some(1_000_000), None)
    );
}

#[test]
fn hugepage_limits_appear_grow_or_are_inherited() {
    let own = "memory=1Gi hugepages-2Mi=4Mi hugepages-1Gi=1Gi";
    let pod = pod(json!({
        "resources": resources("hugepages-1Gi=8Gi", "hugepages-1Gi=8Gi"),
        "containers": [container("own", own, own), {"name": "bare"}, {"name": "other"}],
    }));
    let footprint = of(
        &pod,
        &[mapped("own bare", "hugepages-2Mi=10Mi hugepages-1Gi=2Gi")],
    );
    let sizes = |index: usize| {
        Vec::from_iter(
            footprint.containers[index]
                .cgroup
                .hugepages
                .clone()
                .into_values(),
        )
    };
    assert_eq!(sizes(0), [3 * GI, 14 * MI]);
    assert_eq!(sizes(1), [8 * GI, 10 * MI]);
    assert_eq!(sizes(2), [8 * GI]);
    assert_eq!(
        Vec::from_iter(footprint.cgroup.hugepages.into_values()),
        [8 * GI, 14 * MI]
    );
}

#[test]
fn pod_level_values_replace_only_what_they_may_and_do_name() {
    let pod = pod(json!({
        "resources": resources("cpu=16 ephemeral-storage=9Gi", "cpu=20"),
        "overhead": list("cpu=1"),
        "containers": [container("main", "cpu=1 memory=1Gi ephemeral-storage=1Gi", "memory=2Gi")],
    }));
    let footprint = of(&pod, &[mapped("main", "cpu=4 memory=4Gi")]);
    assert_eq!(
        footprint.requests,
        amounts("cpu=17 memory=5Gi ephemeral-storage=1Gi")
    );
    assert_eq!(footprint.limits, amounts("cpu=21 memory=6Gi"));
}

#[test]
fn pod_level_values_must_hold_the_claims() {
    let claim = [mapped("main", "cpu=4 hugepages-2Mi=8Mi")];
    for (requests, limits, fault) in [
        ("cpu=5", "cpu=6 hugepages-2Mi=8Mi", None),
        ("memory=1Mi", "", None),
        ("cpu=4999m", "", Some("spec.resources.requests[cpu]")),
        ("cpu=5", "cpu=5999m", Some("spec.resources.limits[cpu]")),
        (
            "",
            "hugepages-2Mi=6Mi",
            Some("spec.resources.limits[hugepages-2Mi]"),
        ),
    ] {
        let pod = pod(json!({
            "resources": resources(requests, limits),
            "containers": [container("main", "cpu=1", "cpu=2")],
        }));
        let error = check_pod_level(&pod, &claim).err();
        assert_eq!(
            error.as_ref().map(|it| it.field()),
            fault,
            "{requests}; {limits}"
        );
    }
}

#[test]
fn a_resize_in_progress_is_not_counted() {
    let mut pod = plain("cpu=1", "");
    pod.status = typed(json!({"containerStatuses": [{
        "name": "main", "allocatedResources": list("cpu=4"), "resources": resources("cpu=4", ""),
    }]}));
    assert_eq!(of(&pod, &[]).requests, amounts("cpu=1"));
}

#[test]
fn the_class_comes_from_the_spec_alone() {
    let both = "cpu=1 memory=1Gi";
    let full = container("main", both, both);
    for (spec, class) in [
        (json!({"containers": [full]}), "Guaranteed"),
        (
            json!({"containers": [full], "initContainers": [{"name": "i"}]}),
            "Burstable",
        ),
        (
            json!({"containers": [container("main", "cpu=1", "cpu=1")]}),
            "Burstable",
        ),
        (
            json!({"containers": [container("main", both, "cpu=2 memory=1Gi")]}),
            "Burstable",
        ),
        (
            json!({"containers": [container("main", "ephemeral-storage=1Gi", "")]}),
            "BestEffort",
        ),
        (
            json!({"containers": [{"name": "main"}], "resources": resources(both, both)}),
            "Guaranteed",
        ),
        (
            json!({"containers": [full], "resources": resources("cpu=9", "")}),
            "Burstable",
        ),
    ] {
        let footprint = of(&pod(spec.clone()), &[mapped("main", "cpu=2 memory=1Gi")]);
        assert_eq!(footprint.qos.to_string(), class, "{spec}");
    }
}

/// On a node of 1000Gi, so that each GiB is one point.
fn scores(pod: &Pod, statuses: &[ClaimStatus]) -> Vec<i32> {
    let scores = of(pod, statuses).oom_scores(NonZeroU64::new(1000 * GI).unwrap());
    scores.into_values().collect()
}

#[test]
fn oom_scores_have_fixed_ends() {
    let claim = [mapped("main", "memory=100Gi")];
    let both = "cpu=1 memory=1Gi";
    assert_eq!(scores(&plain(both, both), &claim), [-997]);
    assert_eq!(scores(&plain("", ""), &claim), [1000]);
    assert_eq!(scores(&plain("cpu=1", ""), &[]), [999]);
    assert_eq!(scores(&plain("memory=7Ei", ""), &claim), [3]);
    let critical =
        json!({"priorityClassName": "system-node-critical", "containers": [{"name": "a"}]});
    assert_eq!(scores(&pod(critical), &[]), [-997]);
}

#[test]
fn oom_scores_share_out_claims_and_spare_pod_level_memory() {
    let mut spec = json!({
        "containers": [container("a", "memory=10Gi", ""), container("b", "memory=30Gi", "")],
        "initContainers": [container("c", "memory=1Gi", ""), sidecar("d", "memory=2Gi", "")],
    });
    let claim = [status(
        "claim",
        "a b",
        &cost("memory=100Gi", "memory=20Gi", "memory=5Gi"),
    )];
    // The sidecar is as safe as the least safe regular container.
    assert_eq!(scores(&pod(spec.clone()), &claim), [925, 905, 999, 925]);
    // Containers and claim take 172Gi, which leaves 10Gi for each of the four.
    spec["resources"] = resources("memory=212Gi", "");
    assert_eq!(scores(&pod(spec.clone()), &claim), [915, 895, 989, 915]);
    spec["resources"] = resources("memory=50Gi", "");
    assert_eq!(scores(&pod(spec), &claim), [925, 905, 999, 925]);
}

#[test]
fn requests_default_to_limits_only_when_asked() {
    let pod = plain("cpu=0.5", "cpu=1 memory=1Gi");
    assert_eq!(of(&pod, &[]).requests, amounts("cpu=500m"));
    assert_eq!(
        with_defaults(&pod).unwrap(),
        plain("cpu=0.5 memory=1Gi", "cpu=1 memory=1Gi")
    );
}

#[test]
fn pod_level_defaults_come_from_the_containers_first() {
    let own = "cpu=1 hugepages-2Mi=4Mi";
    let written = pod(json!({
        "resources": resources("", "cpu=8 memory=8Gi"),
        "containers": [container("main", "", own)],
    }));
    let stored = pod(json!({
        "resources": resources(
            "cpu=1 memory=8Gi hugepages-2Mi=4Mi",
            "cpu=8 memory=8Gi hugepages-2Mi=4Mi",
        ),
        "containers": [container("main", own, own)],
    }));
    assert_eq!(with_defaults(&written).unwrap(), stored);
    assert_eq!(with_defaults(&stored).unwrap(), stored);
}
