//! What holds for any pod and any claims.

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::emulated::{charge, check_resize, shortfall, uncharged};
use numaloom_accounting::{
    ClaimStatus, Cost, ErrorKind, Footprint, QosClass, Quantity, Resources, check_pod_level,
    with_defaults,
};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::emulated::annotated;
use crate::fixtures::{MI, pod};

const RESOURCES: &[&str] = &["cpu", "memory", "hugepages-2Mi"];
const NAMES: &[&str] = &["i0", "i1", "i2", "c0", "c1", "c2"];

/// Each resource keeps to one unit, so that equal amounts are spelled alike.
fn quantity(resource: &str, steps: u64) -> Quantity {
    match resource {
        "cpu" => Quantity::from_millis(steps * 250),
        _ => Quantity::from_bytes(steps * 2 * MI),
    }
}

fn amounts(most: u64) -> impl Strategy<Value = Resources> {
    btree_map(select(RESOURCES), 0..most, 0..=3).prop_map(|steps| {
        let each = steps.into_iter();
        each.map(|(name, steps)| (name.to_owned(), quantity(name, steps)))
            .collect()
    })
}

fn both(requests: &Resources, limits: &Resources) -> Value {
    let unless_empty = |list: &Resources| (!list.is_empty()).then(|| json!(list));
    json!({"requests": unless_empty(requests), "limits": unless_empty(limits)})
}

/// What an API server would accept, before it fills in the requests.
fn requirements(guaranteed: bool) -> impl Strategy<Value = Value> {
    (amounts(12), amounts(4), any::<bool>()).prop_map(
        move |(mut requests, mut limits, limits_only)| {
            for (name, limit) in &mut limits {
                *limit = limit
                    .checked_add(requests.get(name).copied().unwrap_or_default())
                    .unwrap();
            }
            for name in ["cpu", "memory"] {
                if guaranteed {
                    let request = requests.entry(name.into()).or_default();
                    *request = quantity(name, 1).max(*request);
                }
            }
            if guaranteed {
                limits = requests.clone();
            }
            if let Some(&pages) = requests
                .get("hugepages-2Mi")
                .or(limits.get("hugepages-2Mi"))
            {
                requests.insert("hugepages-2Mi".into(), pages);
                limits.insert("hugepages-2Mi".into(), pages);
                requests.entry("memory".into()).or_default();
            }
            if limits_only {
                requests.retain(|name, _| !limits.contains_key(name));
            }
            both(&requests, &limits)
        },
    )
}

fn pods() -> impl Strategy<Value = Pod> {
    prop::bool::weighted(0.25).prop_flat_map(|guaranteed| {
        let inits = vec((requirements(guaranteed), any::<bool>()), 0..=3);
        let regular = vec(requirements(guaranteed), 1..=3);
        let pod_level = prop::option::weighted(0.25, amounts(120));
        (inits, regular, pod_level, amounts(3)).prop_map(|(inits, regular, pod_level, overhead)| {
            let inits = inits.iter().zip(NAMES).map(|((resources, sidecar), name)| {
                let policy = sidecar.then_some("Always");
                json!({"name": name, "resources": resources, "restartPolicy": policy})
            });
            let regular = regular.iter().zip(&NAMES[3..]);
            let regular = regular.map(|(it, name)| json!({"name": name, "resources": it}));
            pod(json!({
                "initContainers": Value::from_iter(inits),
                "containers": Value::from_iter(regular),
                "resources": pod_level.map(|it| both(&it, &it)),
                "overhead": overhead,
            }))
        })
    })
}

fn statuses() -> impl Strategy<Value = Vec<ClaimStatus>> {
    let one = (
        amounts(16),
        amounts(3),
        amounts(3),
        subsequence(NAMES, 0..=3),
    );
    let one = one.prop_map(|(mapping, per_pod, per_container, users)| {
        let mut cost = Cost::default();
        (cost.mapping, cost.per_pod, cost.per_container) = (mapping, per_pod, per_container);
        cost.status("claim", users.into_iter().map(str::to_owned).collect())
    });
    vec(one, 0..=3).prop_map(|all| all.into_iter().flatten().collect())
}

fn records() -> impl Strategy<Value = String> {
    let entries = || subsequence(RESOURCES, 0..=3);
    let one = (amounts(40), entries(), entries()).prop_map(|(added, requests, limits)| {
        json!({"added": added, "newRequests": requests, "newLimits": limits})
    });
    btree_map(select(NAMES), one, 0..=6).prop_map(|it| json!(it).to_string())
}

/// `None` where the pod-level values refuse it, which is the only refusal that may happen.
fn admitted(pod: &Pod, statuses: &[ClaimStatus]) -> Option<Pod> {
    let refused = |error: &numaloom_accounting::Error| {
        assert!(
            matches!(error.kind(), ErrorKind::PodLevelTooSmall { .. }),
            "{error}"
        );
    };
    charge(pod, statuses).inspect_err(refused).ok()
}

fn without_zeros(mut list: Resources) -> Resources {
    list.retain(|_, it| *it != Quantity::ZERO);
    list
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5517),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn both_modes_count_the_same(pod in pods(), statuses in statuses()) {
        let pod = with_defaults(&pod)?;
        let charged = admitted(&pod, &statuses);
        prop_assert!(charged.is_none() || check_pod_level(&pod, &statuses).is_ok());
        prop_assume!(charged.is_some());
        let native = Footprint::of(&pod, &statuses)?;
        let emulated = Footprint::of(&charged.unwrap(), &[])?;
        prop_assert_eq!(without_zeros(emulated.requests), without_zeros(native.requests));
        if native.qos != QosClass::BestEffort {
            prop_assert_eq!(emulated.qos, native.qos);
        }
        prop_assert!(emulated.cgroup.cpu_shares >= native.cgroup.cpu_shares);
        if native.cgroup.memory_max.is_some() {
            prop_assert_eq!(emulated.cgroup.memory_max, native.cgroup.memory_max);
        }
        if native.cgroup.cpu_quota.is_some() {
            prop_assert_eq!(emulated.cgroup.cpu_quota, native.cgroup.cpu_quota);
        }
    }

    #[test]
    fn a_charge_is_made_once_and_comes_off_whole(pod in pods(), statuses in statuses()) {
        let charged = admitted(&pod, &statuses);
        prop_assume!(charged.is_some());
        let charged = charged.unwrap();
        prop_assert_eq!(&charge(&charged, &statuses)?, &charged);
        prop_assert_eq!(uncharged(&charged)?, pod);
        prop_assert_eq!(shortfall(&charged, &statuses)?, None);
        prop_assert_eq!(check_resize(&charged, &charged), Ok(()));
    }

    #[test]
    fn a_charged_pod_is_still_valid(pod in pods(), statuses in statuses()) {
        let charged = admitted(&pod, &statuses);
        prop_assume!(charged.is_some());
        for container in Footprint::of(&with_defaults(&charged.unwrap())?, &[])?.containers {
            let (requests, limits) = (container.requests, container.limits);
            prop_assert!(limits.iter().all(|(name, limit)| requests[name] <= *limit));
            prop_assert_eq!(requests.get("hugepages-2Mi"), limits.get("hugepages-2Mi"));
            prop_assert_ne!(Vec::from_iter(requests.keys()), ["hugepages-2Mi"]);
        }
    }

    #[test]
    fn forging_never_dodges_the_charge(pod in pods(), statuses in statuses(), record in records()) {
        let forged = admitted(&annotated(pod.clone(), &record), &statuses);
        prop_assert!(forged.is_some() || admitted(&pod, &statuses).is_none());
        prop_assume!(forged.is_some());
        let forged = forged.unwrap();
        let requests = Footprint::of(&forged, &[])?.requests;
        for (name, claimed) in without_zeros(Footprint::of(&pod, &statuses)?.claimed) {
            prop_assert!(requests[&name] >= claimed);
        }
        prop_assert_eq!(shortfall(&forged, &statuses)?, None);
        prop_assert_eq!(&charge(&forged, &statuses)?, &forged);
    }
}
