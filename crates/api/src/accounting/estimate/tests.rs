use serde_json::{Value, from_value, json};

use super::*;

/// One object that serves as the claim and the template `it`, and classes whose name is their selector.
struct Source(Value);

impl ClaimSource for Source {
    fn claim(&self, name: &str) -> Option<ResourceClaim> {
        (name == "it").then(|| from_value(self.0.clone()).unwrap())
    }

    fn template(&self, name: &str) -> Option<ResourceClaimSpec> {
        self.claim(name)?.spec
    }

    fn class(&self, name: &str) -> Option<DeviceClassSpec> {
        let class = json!({"selectors": [{"cel": {"expression": name}}]});
        (name != "absent").then(|| from_value(class).unwrap())
    }
}

const NUMA: &str = "numa.numaloom.dev";
const GPU: &str = "gpu.numaloom.dev";

fn run(entries: Value, claim: Value) -> Result<Estimate, EstimateError> {
    let settings = json!({"largestCpuStep": 2, "gpuOverhead": [
        {"product": "large", "perPod": {"memory": "1Gi"}},
        {"perPod": {"memory": "256Mi"}, "perContainer": {"cpu": "100m"}},
    ]});
    let container = |name, entry| json!({"name": name, "resources": {"claims": [{"name": entry}]}});
    let containers = [container("main", "a"), container("aside", "b")];
    let pod = json!({"spec": {"resourceClaims": entries, "containers": containers}});
    estimate(
        &from_value(pod).unwrap(),
        &Source(claim),
        &from_value(settings).unwrap(),
    )
}

fn of_requests(requests: Value) -> Result<Estimate, EstimateError> {
    let entry = json!([{"name": "a", "resourceClaimTemplateName": "it"}]);
    run(entry, json!({"spec": {"devices": {"requests": requests}}}))
}

fn of_request(request: Value) -> Result<Estimate, EstimateError> {
    of_requests(json!([{"name": "r", "exactly": request}]))
}

fn ask(class: &str, amounts: Value) -> Value {
    json!({"name": "choice", "deviceClassName": class, "capacity": {"requests": amounts}})
}

fn with(mut request: Value, field: &str, value: impl Into<Value>) -> Value {
    request[field] = value.into();
    request
}

/// As in `cpu=2 memory+1Gi`, where `+` is overhead for each pod and `*` for each container.
fn amounts(estimate: &Estimate) -> String {
    let mut parts = Vec::new();
    for status in &estimate.statuses {
        for mapped in status.mapping.iter().flatten() {
            parts.push(format!("{}={}", mapped.name, mapped.quantity.0));
        }
        for overhead in status.overhead.iter().flatten() {
            for (sign, amount) in [('+', &overhead.per_pod), ('*', &overhead.per_container)] {
                parts.extend(
                    amount
                        .iter()
                        .map(|it| format!("{}{sign}{}", overhead.name, it.0)),
                );
            }
        }
    }
    parts.join(" ")
}

#[test]
fn a_request_costs_its_count_of_rounded_amounts() {
    let all = json!({"cpu": "2500m", "numaloom.dev/memory": "1G", "hugepages_2Mi": "3Mi", "hugepages_1Gi": "0"});
    for (request, expected) in [
        (
            ask(NUMA, all.clone()),
            "cpu=4 hugepages-2Mi=4Mi memory=954Mi",
        ),
        (
            with(
                ask("isolated.numaloom.dev", json!({"cpu": "1"})),
                "count",
                3,
            ),
            "cpu=6",
        ),
        (ask(NUMA, json!({})), ""),
        (with(ask(NUMA, all), "adminAccess", true), ""),
        (
            with(ask(GPU, json!({"memory": "80G"})), "count", 2),
            "cpu*200m memory+2Gi",
        ),
        (
            with(ask(GPU, json!({})), "allocationMode", "All"),
            "cpu*3200m memory+32Gi",
        ),
    ] {
        assert_eq!(
            amounts(&of_request(request.clone()).unwrap()),
            expected,
            "{request}"
        );
    }
}

#[test]
fn choices_cost_the_largest_of_each_resource_and_requests_add_up() {
    let choices = [
        ask(NUMA, json!({"cpu": "8", "memory": "1Gi"})),
        ask(NUMA, json!({"cpu": "2", "memory": "4Gi"})),
    ];
    let requests = json!([
        {"name": "either", "firstAvailable": choices},
        {"name": "more", "exactly": ask(NUMA, json!({"cpu": "2"}))},
    ]);
    assert_eq!(
        amounts(&of_requests(requests).unwrap()),
        "cpu=10 memory=4Gi"
    );
}

#[test]
fn a_users_class_is_charged_only_where_it_names_our_driver() {
    let ours = "device.driver == 'numaloom.dev'";
    let narrowed = |class, expression: &str| {
        let selectors = json!([{"cel": {"expression": expression}}]);
        with(ask(class, json!({"memory": "2Gi"})), "selectors", selectors)
    };
    let not_gpu = "!(device.attributes['numaloom.dev'].kind in ['gpu', 'mig'])";
    for (request, expected, warnings) in [
        (ask(ours, json!({"cpu": "2"})), "cpu=2", 0),
        (
            ask(ours, json!({"memory": "2Gi"})),
            "memory=2Gi cpu*100m memory+1Gi",
            0,
        ),
        (narrowed("true", not_gpu), "memory=2Gi", 0),
        (ask("true", json!({"numaloom.dev/cpu": "2"})), "cpu=2", 0),
        (ask("true", json!({"cpu": "2"})), "", 1),
        (ask("true", json!({})), "", 0),
        (
            ask("true", json!({"memory": "2Gi", "bandwidth": "1G"})),
            "",
            0,
        ),
        (
            narrowed("device.driver == 'gpu.nvidia.com'", not_gpu),
            "",
            0,
        ),
        (
            with(
                ask("device.driver != 'numaloom.dev'", json!({"cpu": "-1"})),
                "allocationMode",
                "All",
            ),
            "",
            0,
        ),
    ] {
        let found = of_request(request.clone()).unwrap();
        assert_eq!(
            (amounts(&found).as_str(), found.warnings.len()),
            (expected, warnings),
            "{request}"
        );
    }
}

#[test]
fn an_allocated_claim_costs_what_it_got_and_only_once() {
    let result = |driver, device, cpus| json!({"driver": driver, "pool": "n", "device": device, "request": "r", "consumedCapacity": {"cpu": cpus}});
    let results = [
        result(DRIVER, "numa-0", "3"),
        result("cpu.example.com", "numa-0", "16"),
        with(result(DRIVER, "numa-1", "16"), "adminAccess", true),
    ];
    let claim = json!({
        "spec": {"devices": {"requests": [{"name": "r", "exactly": ask(NUMA, json!({"cpu": "64"}))}]}},
        "status": {"allocation": {"devices": {"results": results}}},
    });
    let entries = ["a", "b"].map(|name| json!({"name": name, "resourceClaimName": "it"}));
    let found = run(json!(entries), claim).unwrap();
    assert_eq!(amounts(&found), "cpu=3");
    assert_eq!(
        json!(found.statuses[0].containers),
        json!(["main", "aside"])
    );
}

#[test]
fn what_is_missing_is_listed_once() {
    let entries = json!([
        {"name": "a", "resourceClaimName": "x"},
        {"name": "b", "resourceClaimTemplateName": "y"},
        {"name": "c", "resourceClaimTemplateName": "y"},
        {"name": "d", "resourceClaimTemplateName": "it"},
    ]);
    let request = json!({"name": "r", "exactly": ask("absent", json!({}))});
    let found = run(
        entries,
        json!({"spec": {"devices": {"requests": [request]}}}),
    )
    .unwrap();
    assert_eq!(
        found.missing,
        [
            Missing::Claim("x".into()),
            Missing::Template("y".into()),
            Missing::Class("absent".into())
        ]
    );
}

#[test]
fn a_request_with_no_bound_is_an_error_that_names_its_field() {
    let cpus = |amount| ask(NUMA, json!({"cpu": amount}));
    for (request, expected) in [
        (
            with(cpus("1"), "allocationMode", "All"),
            "allocationMode: All takes",
        ),
        (cpus("-1"), "capacity.requests[cpu]: -1 is negative"),
        (cpus("many"), "capacity.requests[cpu]: "),
        (
            cpus("18446744073709551615"),
            "capacity.requests[cpu]: the amount overflows",
        ),
        (cpus("10P"), "capacity.requests[cpu]: the amount overflows"),
        (
            ask(NUMA, json!({"memory": "8Ei"})),
            "capacity.requests[memory]: the amount overflows",
        ),
        (with(cpus("1"), "count", -1), "count: it is negative"),
        (
            with(cpus("1"), "count", i64::MAX),
            "count: the amount overflows",
        ),
    ] {
        let error = of_request(request).unwrap_err().to_string();
        let start =
            format!("ResourceClaimTemplate it: spec.spec.devices.requests[0].exactly.{expected}");
        assert!(error.starts_with(&start), "{error}");
    }
}
