//! Charging a pod, taking the charge off, and the checks that it was paid.

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::emulated::{
    CHARGE_ANNOTATION, charge, check_resize, shortfall, uncharged,
};
use numaloom_accounting::{Footprint, QosClass};
use serde_json::json;

use crate::fixtures::*;

pub(crate) fn annotated(mut pod: Pod, record: &str) -> Pod {
    let annotations = pod.metadata.annotations.get_or_insert_default();
    annotations.insert(CHARGE_ANNOTATION.into(), record.into());
    pod
}

fn resized(old: &Pod, requests: &str, limits: &str) -> Pod {
    Pod {
        spec: plain(requests, limits).spec,
        ..old.clone()
    }
}

#[test]
fn requests_and_existing_limits_are_raised_and_recorded() {
    let charged = charge(
        &plain("cpu=500m", "cpu=1"),
        &[mapped("main", "cpu=12 memory=8Gi")],
    )
    .unwrap();
    let record = r#"{"main":{"added":{"cpu":"12","memory":"8Gi"},"newRequests":["memory"]}}"#;
    assert_eq!(
        charged,
        annotated(plain("cpu=12500m memory=8Gi", "cpu=13"), record)
    );
}

#[test]
fn the_first_regular_user_and_the_init_containers_pay() {
    let pod = pod(json!({
        "initContainers": [{"name": "setup"}, sidecar("proxy", "", "")],
        "containers": [{"name": "first"}, {"name": "second"}, {"name": "third"}],
    }));
    let statuses = [
        status("shared", "third second", &cost("cpu=4", "", "cpu=1")),
        status("sidecars", "proxy", &cost("cpu=1", "", "")),
        status("unnamed", "", &cost("memory=1Gi", "", "")),
    ];
    let charged = Footprint::of(&charge(&pod, &statuses).unwrap(), &[]).unwrap();
    let requests: Vec<_> = charged
        .containers
        .into_iter()
        .map(|it| it.requests)
        .collect();
    assert_eq!(
        requests,
        ["cpu=7 memory=1Gi", "", "cpu=1 memory=1Gi", "cpu=6", ""].map(amounts)
    );
}

#[test]
fn hugepages_get_a_limit_and_something_beside_them() {
    let pages = "hugepages-2Mi=8Mi";
    for (before, requests, limits) in [
        (plain("", ""), "memory=0 hugepages-2Mi=8Mi", pages),
        (plain("cpu=1", ""), "cpu=1 hugepages-2Mi=8Mi", pages),
        (
            plain("", "cpu=1 hugepages-2Mi=2Mi"),
            "hugepages-2Mi=10Mi",
            "cpu=1 hugepages-2Mi=10Mi",
        ),
    ] {
        let charged = charge(&before, &[mapped("main", pages)]).unwrap();
        assert_eq!(charged.spec, plain(requests, limits).spec);
        assert_eq!(uncharged(&charged).unwrap(), before);
    }
}

#[test]
fn a_missing_request_starts_from_the_limit() {
    let charged = charge(&plain("", "cpu=2"), &[mapped("main", "cpu=4")]).unwrap();
    assert_eq!(charged.spec, plain("cpu=6", "cpu=6").spec);
}

#[test]
fn a_claim_of_nothing_leaves_the_pod_alone() {
    let pod = plain("cpu=0.5", "");
    assert_eq!(
        charge(&pod, &[mapped("main", "cpu=0 hugepages-2Mi=0")]).unwrap(),
        pod
    );
}

#[test]
fn a_new_charge_replaces_the_old_and_other_annotations_stay() {
    let mut pod = plain("cpu=1", "");
    pod.metadata.annotations = typed(json!({"team": "a"}));
    let first = charge(&pod, &[mapped("main", "cpu=4 memory=1Gi")]).unwrap();
    let smaller = [mapped("main", "cpu=2")];
    assert_eq!(charge(&first, &smaller), charge(&pod, &smaller));
    assert_eq!(charge(&first, &[]).unwrap(), pod);
}

#[test]
fn a_second_call_keeps_the_spelling_too() {
    let claim = [mapped("main", "memory=1G")];
    let once = charge(&plain("memory=1000Ki", ""), &claim).unwrap();
    let stored = resized(&once, "memory=1001024k", "");
    assert_eq!(charge(&stored, &claim).unwrap(), stored);
}

#[test]
fn a_malformed_record_is_as_good_as_none() {
    let (pod, claim) = (plain("cpu=1", ""), [mapped("main", "cpu=4")]);
    for record in [
        "",
        "[1",
        "null",
        r#"{"main":7}"#,
        r#"{"main":{"added":{"cpu":"lots"}}}"#,
        r#"{"main":{"added":{"cpu":"-8"}}}"#,
        r#"{"main":{"added":{"cpu":"1e99"}}}"#,
        r#"{"gone":{"added":{"cpu":"1"}}}"#,
    ] {
        let forged = annotated(pod.clone(), record);
        assert_eq!(charge(&forged, &claim), charge(&pod, &claim), "{record}");
        assert_eq!(uncharged(&forged).unwrap(), pod, "{record}");
    }
}

#[test]
fn a_forged_record_loses_only_its_authors_own_amounts() {
    let both = "cpu=1 memory=1Gi";
    let record = r#"{"main":{"added":{"cpu":"99","memory":"15Ei"},"newLimits":["cpu","memory"]}}"#;
    let claim = "cpu=4 memory=2Gi";
    let charged = charge(
        &annotated(plain(both, both), record),
        &[mapped("main", claim)],
    )
    .unwrap();
    assert_eq!(charged.spec, plain(claim, claim).spec);
    assert_eq!(
        Footprint::of(&charged, &[]).unwrap().qos,
        QosClass::Guaranteed
    );
}

#[test]
fn pod_level_values_are_never_raised() {
    let with = |requests, limits| {
        pod(json!({
            "resources": resources(requests, limits),
            "containers": [container("main", "cpu=1", "cpu=2")],
        }))
    };
    let claim = [mapped("main", "cpu=4")];
    let roomy = with("cpu=5", "cpu=6");
    let charged = charge(&roomy, &claim).unwrap();
    assert_eq!(
        charged.spec.unwrap().resources,
        roomy.spec.unwrap().resources
    );
    assert_eq!(
        charge(&with("cpu=4", "cpu=8"), &claim)
            .unwrap_err()
            .to_string(),
        "pod ns/x: spec.resources.requests[cpu]: 4 is too small: with the claims, 5 is needed; \
         raise it to at least 5, or remove spec.resources"
    );
    let error = charge(&with("cpu=5", "cpu=5"), &claim).unwrap_err();
    assert_eq!(error.field(), "spec.resources.limits[cpu]");
}

#[test]
fn a_pod_without_containers_cannot_be_charged() {
    let error = charge(&pod(json!({"containers": []})), &[mapped("", "cpu=1")]).unwrap_err();
    assert_eq!(error.field(), "spec.containers");
}

#[test]
fn a_shortfall_trusts_no_annotation_and_says_how_to_mend_it() {
    let pod = pod(json!({
        "overhead": list("cpu=20"),
        "containers": [container("main", "cpu=1 memory=8Gi", "")],
    }));
    let pod = annotated(pod, r#"{"main":{"added":{"cpu":"12"}}}"#);
    let claims = [
        mapped("main", "cpu=12 memory=8Gi hugepages-1Gi=0"),
        mapped("", "hugepages-2Mi=4Mi"),
    ];
    assert_eq!(
        shortfall(&pod, &claims).unwrap().unwrap().to_string(),
        "pod ns/x requests less than its claims take (cpu: 1 of 12, hugepages-2Mi: 0 of 4Mi); \
         create it again once its claims exist and the admission webhook is up, \
         or with requests of at least cpu: 12, hugepages-2Mi: 4Mi"
    );
}

#[test]
fn pod_level_requests_cover_claims() {
    let pod = pod(json!({"resources": resources("cpu=4", ""), "containers": [{"name": "main"}]}));
    assert_eq!(shortfall(&pod, &[mapped("main", "cpu=4")]), Ok(None));
    let short = shortfall(&pod, &[mapped("main", "cpu=5")])
        .unwrap()
        .unwrap();
    assert!(
        short
            .to_string()
            .ends_with("with spec.resources.requests of at least cpu: 5")
    );
}

#[test]
fn a_resize_may_change_all_but_the_charge() {
    let old = charge(&plain("cpu=2", ""), &[mapped("main", "cpu=4 memory=1Gi")]).unwrap();
    assert_eq!(
        check_resize(&old, &resized(&old, "cpu=4 memory=1Gi", "")),
        Ok(())
    );
    let grown = resized(&old, "cpu=9 memory=3Gi", "");
    assert_eq!(check_resize(&old, &grown), Ok(()));
    assert_eq!(uncharged(&grown).unwrap(), plain("cpu=5 memory=2Gi", ""));

    // The new pod has no record: it is the old one's that counts.
    for (requests, resource) in [("cpu=3999m memory=1Gi", "cpu"), ("cpu=6", "memory")] {
        let error = check_resize(&old, &plain(requests, "")).unwrap_err();
        assert_eq!(
            error.field(),
            format!("spec.containers[0].resources.requests[{resource}]")
        );
    }
}

#[test]
fn an_inflated_record_does_not_forbid_growing() {
    let old = annotated(plain("cpu=2", ""), r#"{"main":{"added":{"cpu":"99"}}}"#);
    assert_eq!(check_resize(&old, &plain("cpu=3", "")), Ok(()));
    assert!(check_resize(&old, &plain("cpu=1", "")).is_err());
}
