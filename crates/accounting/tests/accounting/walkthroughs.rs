//! The amounts of KEP-5517's six enforcement walkthroughs.

use numaloom_accounting::{ClaimStatus, ErrorKind, Footprint, check_pod_level};
use serde_json::{Value, json};

use crate::fixtures::*;

/// Shares, quota and memory of the pod, then of each container.
fn cgroups(spec: Value, status: ClaimStatus) -> Vec<(u64, Option<u64>, Option<u64>)> {
    let footprint = Footprint::of(&pod(spec), &[status]).unwrap();
    let containers = footprint.containers.iter().map(|it| &it.cgroup);
    [&footprint.cgroup]
        .into_iter()
        .chain(containers)
        .map(values)
        .collect()
}

fn small_and_large() -> Value {
    json!([
        container("small", "cpu=2 memory=2Gi", "cpu=4 memory=4Gi"),
        container("large", "cpu=4 memory=4Gi", "cpu=8 memory=8Gi"),
    ])
}

#[test]
fn a_claim_beside_ordinary_resources() {
    let spec = json!({"containers": [small_and_large()[0]]});
    assert_eq!(
        cgroups(spec, mapped("small", "cpu=5 memory=5Gi")),
        [
            (7168, Some(900_000), Some(9 * GI)),
            (2048, Some(900_000), Some(9 * GI))
        ]
    );
}

#[test]
fn a_claim_and_nothing_else() {
    let spec = json!({"containers": [{"name": "main"}]});
    assert_eq!(
        cgroups(spec, mapped("main", "cpu=5")),
        [(5120, None, None), (2, None, None)]
    );
}

#[test]
fn two_containers_share_a_claim() {
    let spec = json!({"containers": small_and_large()});
    assert_eq!(
        cgroups(spec, mapped("small large", "cpu=5 memory=5Gi")),
        [
            (11_264, Some(1_700_000), Some(17 * GI)),
            (2048, Some(900_000), Some(9 * GI)),
            (4096, Some(1_300_000), Some(13 * GI)),
        ]
    );
}

#[test]
fn pod_level_values_alone() {
    let five = "cpu=5 memory=5Gi";
    let spec =
        json!({"resources": resources(five, five), "containers": [{"name": "a"}, {"name": "b"}]});
    let inherited = (2, Some(500_000), Some(5 * GI));
    assert_eq!(
        cgroups(spec, mapped("a b", five)),
        [(5120, Some(500_000), Some(5 * GI)), inherited, inherited]
    );
}

#[test]
fn pod_level_values_over_containers_and_a_sidecar() {
    let spec = json!({
        "resources": resources("cpu=8 memory=8Gi", "cpu=15 memory=15Gi"),
        "initContainers": [sidecar("proxy", "", "")],
        "containers": small_and_large(),
    });
    let claim = mapped("small large", "cpu=5 memory=5Gi");
    assert_eq!(
        cgroups(spec.clone(), claim.clone()),
        [
            (8192, Some(1_500_000), Some(15 * GI)),
            (2, Some(1_500_000), Some(15 * GI)),
            (2048, Some(900_000), Some(9 * GI)),
            (4096, Some(1_300_000), Some(13 * GI)),
        ]
    );
    // The walkthrough's pod would never be scheduled: it requests 8 CPUs and holds 11.
    let error = check_pod_level(&pod(spec), &[claim]).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::PodLevelTooSmall { .. }));
}

/// The KEP rounds 500Mi to half a GiB in its results. These are exact.
#[test]
fn two_containers_share_a_gpu_with_overhead() {
    let spec = json!({"containers": [
        container("a", "cpu=2 memory=2Gi", "cpu=2 memory=4Gi"),
        container("b", "cpu=2 memory=2Gi", "cpu=4 memory=8Gi"),
    ]});
    let gpu = cost("", "cpu=1 memory=1Gi", "cpu=500m memory=500Mi");
    assert_eq!(
        cgroups(spec, status("gpu", "a b", &gpu)),
        [
            (6144, Some(800_000), Some(13 * GI + 1000 * MI)),
            (2048, Some(350_000), Some(5 * GI + 500 * MI)),
            (2048, Some(550_000), Some(9 * GI + 500 * MI)),
        ]
    );
}
