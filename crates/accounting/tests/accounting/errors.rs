//! Bad amounts name their object and field.

use numaloom_accounting::emulated::{charge, shortfall, uncharged};
use numaloom_accounting::{Error, ErrorKind, Footprint, claim_statuses, reported_statuses};
use serde_json::json;

use crate::fixtures::*;
use crate::statuses::{claim, claimant, result, slice};

const STATUSES: &str = "status.nodeAllocatableResourceClaimStatuses";

fn place(error: &Error) -> String {
    format!("{}: {}", error.object(), error.field())
}

#[test]
fn every_entry_point_says_the_same_of_a_negative_amount() {
    let pod = plain("", "memory=-1Gi");
    for error in [
        Footprint::of(&pod, &[]).unwrap_err(),
        charge(&pod, &[]).unwrap_err(),
        uncharged(&pod).unwrap_err(),
        shortfall(&pod, &[]).unwrap_err(),
    ] {
        assert_eq!(
            error.to_string(),
            "pod ns/x: spec.containers[0].resources.limits[memory]: -1Gi is negative; \
             write an amount of 0 or more"
        );
    }
}

#[test]
fn bad_amounts_in_a_pod() {
    let bad = "cpu=2cores";
    for (spec, field) in [
        (
            json!({"containers": [], "overhead": list(bad)}),
            "spec.overhead[cpu]",
        ),
        (
            json!({"containers": [], "resources": resources("", bad)}),
            "spec.resources.limits[cpu]",
        ),
        (
            json!({"containers": [], "initContainers": [{"name": "a"}, sidecar("b", bad, "")]}),
            "spec.initContainers[1].resources.requests[cpu]",
        ),
        (
            json!({"containers": [container("b", bad, "")], "initContainers": [{"name": "a"}]}),
            "spec.containers[0].resources.requests[cpu]",
        ),
    ] {
        let error = Footprint::of(&pod(spec), &[]).unwrap_err();
        assert_eq!(error.field(), field);
        assert!(matches!(error.kind(), ErrorKind::BadQuantity(_)));
    }
}

#[test]
fn a_pod_at_admission_goes_by_its_prefix() {
    let mut pod = plain("cpu=-1", "");
    pod.metadata = typed(json!({"generateName": "job-"}));
    assert_eq!(uncharged(&pod).unwrap_err().object(), "pod job-");
}

#[test]
fn overflows_are_never_capped() {
    let half = "memory=4Ei";
    let two = pod(json!({"containers": [container("a", half, ""), container("b", half, "")]}));
    let each = status("claim", "a b", &cost("", "", half));
    let main = "spec.containers[0].resources";
    for (pod, statuses, field) in [
        (
            plain("memory=8Ei", ""),
            vec![],
            format!("{main}.requests[memory]"),
        ),
        (
            plain("cpu=10P", ""),
            vec![],
            format!("{main}.requests[cpu]"),
        ),
        (plain("", "cpu=100T"), vec![], format!("{main}.limits[cpu]")),
        (
            two,
            vec![],
            "spec.containers[1].resources.requests[memory]".into(),
        ),
        (
            plain(half, ""),
            vec![mapped("", half)],
            format!("{STATUSES}[memory]"),
        ),
        (
            plain("", ""),
            vec![each],
            format!("{STATUSES}[claim].overhead[memory]"),
        ),
    ] {
        let error = Footprint::of(&pod, &statuses).unwrap_err();
        assert_eq!(
            (error.field(), error.kind()),
            (&*field, &ErrorKind::Overflow)
        );
    }
    let error = charge(&plain(half, ""), &[mapped("", half)]).unwrap_err();
    assert_eq!(error.field(), format!("{main}.requests[memory]"));
}

#[test]
fn bad_amounts_in_claims_and_slices() {
    let consumed = "ResourceClaim ns/c: status.allocation.devices.results[0].consumedCapacity[ram]";
    let multiplier =
        "ResourceSlice s: devices[d].nodeAllocatableResources[memory].mapping.capacityMultiplier";
    for (used, factor, expected) in [
        ("ram=-1", "1", consumed),
        ("ram=1", "x", multiplier),
        ("ram=1Ei", "1Ei", multiplier),
    ] {
        let slice = slice(
            1,
            json!([{"name": "d", "nodeAllocatableResources": {
                "memory": {"mapping": {"capacityKey": "ram", "capacityMultiplier": factor}},
            }}]),
        );
        let error = claim_statuses(&claimant(), &[claim("c", &[result("d", used)])], &[slice]);
        assert_eq!(place(&error.unwrap_err()), expected);
    }
}

#[test]
fn bad_statuses() {
    for (statuses, field) in [
        (json!("none"), ""),
        (json!([{"containers": []}]), "[0]"),
        (
            json!([{"resourceClaimName": "c", "resources": {"cpu": -1}}]),
            "[c].resources[cpu]",
        ),
        (
            json!([{"resourceClaimName": "c", "overhead": [{"name": "cpu", "perPod": true}]}]),
            "[c].overhead[cpu].perPod",
        ),
    ] {
        let status = json!({"nodeAllocatableResourceClaimStatuses": statuses});
        let pod = json!({"metadata": {"name": "x"}, "status": status});
        assert_eq!(
            place(&reported_statuses(&pod).unwrap_err()),
            format!("pod x: {STATUSES}{field}")
        );
    }
    let error = Footprint::of(&plain("", ""), &[mapped("", "cpu=-1")]).unwrap_err();
    assert_eq!(
        error.field(),
        format!("{STATUSES}[claim].mapping[cpu].quantity")
    );
}
