//! Kubernetes' own test tables, from `../shared`.

use std::collections::BTreeMap;
use std::path::Path;

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::{Footprint, Resources, reported_statuses, with_defaults};
use serde::Deserialize;
use serde_json::Value;

use crate::fixtures::typed;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Case {
    name: String,
    pod: Value,
    requests: Option<Resources>,
    limits: Option<Resources>,
    container_claims: Option<BTreeMap<String, Resources>>,
}

#[test]
fn kubernetes_own_cases_agree() {
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/vectors/accounting.json");
    if !path.is_file() {
        assert_ne!(
            std::env::var("CI").as_deref(),
            Ok("true"),
            "{path:?} is missing"
        );
        eprintln!("skipped: {path:?} is missing");
        return;
    }
    let cases: Vec<Case> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(cases.len(), 65);
    for case in cases {
        let name = &case.name;
        let statuses = reported_statuses(&case.pod).unwrap().unwrap_or_default();
        let written: Pod = typed(case.pod);
        // No case turns on a default, so a tool may fill them in and still agree.
        for pod in [with_defaults(&written).unwrap(), written] {
            let footprint = Footprint::of(&pod, &statuses).unwrap();
            if let Some(requests) = &case.requests {
                assert_eq!(&footprint.requests, requests, "{name}");
            }
            if let Some(limits) = &case.limits {
                assert_eq!(&footprint.limits, limits, "{name}");
            }
            for (container, claims) in case.container_claims.iter().flatten() {
                assert_eq!(
                    &footprint.container(container).unwrap().claims,
                    claims,
                    "{name}"
                );
            }
        }
    }
}
