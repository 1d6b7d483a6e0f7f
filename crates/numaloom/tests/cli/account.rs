//! `numaloom account`, on files.

use std::fmt::Display;
use std::fs;
use std::io::{Seek, Write};
use std::process::Command;

use insta::assert_snapshot;
use numaloom_accounting::{Resources, emulated};
use numaloom_testbed::{shared_data, workspace_root};
use serde_json::{Value, from_value, json};

use crate::{json, numaloom, refusal, stdout};

fn account(input: impl Display) -> Command {
    let mut file = tempfile::tempfile().unwrap();
    write!(file, "{input}").unwrap();
    file.rewind().unwrap();
    let mut command = numaloom();
    command.args(["account", "-f", "-"]).stdin(file);
    command
}

/// The report of a command that may warn, and its warnings.
#[track_caller]
fn warned(command: &mut Command) -> (Value, String) {
    let output = command.args(["-o", "json"]).output().unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    (serde_json::from_slice(&output.stdout).unwrap(), warnings)
}

/// It asks for 1 CPU and 64Mi, and has the claim `host`.
fn pod() -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {
        "resourceClaims": [{"name": "entry", "resourceClaimName": "host"}],
        "containers": [{"name": "main", "resources": {
            "limits": {"cpu": "1", "memory": "64Mi"}, "claims": [{"name": "entry"}],
        }}],
    }})
}

/// It asks for 3 CPUs and 256Mi.
fn claim() -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "host"},
        "spec": {"devices": {"requests": [{"name": "cores", "exactly": {
            "deviceClassName": "numa.numaloom.dev", "capacity": {"requests": {"cpu": "3", "memory": "256Mi"}},
        }}]}},
    })
}

/// The node has rounded its CPUs up to 4.
fn allocated_claim(driver: &str) -> Value {
    let mut claim = claim();
    claim["status"]["allocation"]["devices"]["results"] = json!([{
        "request": "cores", "driver": driver, "pool": "n1", "device": "numa-0",
        "consumedCapacity": {"cpu": "4", "memory": "256Mi"},
    }]);
    claim
}

fn slice(driver: &str) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "spec": {
        "driver": driver, "pool": {"name": "n1", "generation": 1, "resourceSliceCount": 1},
        "devices": [{
            "name": "numa-0", "attributes": {"kind": {"string": "numa"}},
            "capacity": {"cpu": {"value": "8"}, "memory": {"value": "8Gi"}},
        }],
    }})
}

fn statuses(cpus: &str) -> Value {
    json!([{"resourceClaimName": "host", "containers": ["main"], "mapping": [{"name": "cpu", "quantity": cpus}]}])
}

/// Where the first claim's figures come from, and the CPUs and memory that the pod then requests.
#[track_caller]
fn summary(input: Value) -> String {
    let report = &json(&mut account(input))[0];
    let (source, requests) = (&report["claims"][0]["source"], &report["requests"]);
    format!("{source} {} {}", requests["cpu"], requests["memory"]).replace('"', "")
}

#[test]
fn a_claim_that_the_pods_statuses_leave_out_is_still_counted() {
    let mut pod = pod();
    let nic =
        json!({"resourceClaimName": "nic", "overhead": [{"name": "memory", "perPod": "1Mi"}]});
    pod["status"] = json!({"nodeAllocatableResourceClaimStatuses": [nic]});
    assert_eq!(summary(json!([pod, claim()])), "podStatus 4 321Mi");
}

#[test]
fn kubernetes_own_cases_agree() {
    let Some(shared) = shared_data() else { return };
    let cases = fs::read(shared.join("vectors/accounting.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&cases).unwrap();
    assert_eq!(cases.len(), 65);
    let amounts = |list: &Value| from_value::<Resources>(list.clone()).unwrap();
    for case in cases {
        let (report, name) = (&warned(&mut account(&case["pod"])).0[0], &case["name"]);
        for key in ["requests", "limits"] {
            if let Some(expected) = case.get(key) {
                assert_eq!(amounts(&report[key]), amounts(expected), "{key} of {name}");
            }
        }
        for (container, expected) in case["containerClaims"].as_object().into_iter().flatten() {
            let ours = amounts(&report["containerClaims"][container]);
            assert_eq!(ours, amounts(expected), "{container} of {name}");
        }
    }
}

#[test]
fn the_json_has_the_public_names() {
    let mut pod = pod();
    pod["spec"]["nodeName"] = "n1".into();
    pod["spec"]["initContainers"] = json!([{"name": "setup"}]);
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"},
        "status": {"capacity": {"memory": "3200Mi"}}});
    let mut report = json(&mut account(json!([
        pod,
        allocated_claim("numaloom.dev"),
        node
    ])));
    assert_eq!(report[0]["notes"].take().as_array().unwrap().len(), 1);
    let expected = json!([{
        "pod": "web", "namespace": null, "kind": "Pod", "role": null, "node": "n1",
        "claimStatuses": [{"resourceClaimName": "host", "containers": ["main"], "mapping": [
            {"name": "cpu", "quantity": "4"}, {"name": "memory", "quantity": "256Mi"},
        ]}],
        "claims": [{"name": "host", "source": "allocation", "complete": true}],
        "requests": {"cpu": "5", "memory": "320Mi"},
        "limits": {"cpu": "5", "memory": "320Mi"},
        "chargedRequests": null,
        "containerClaims": {"setup": {}, "main": {"cpu": "4", "memory": "256Mi"}},
        "qosClass": "Burstable",
        "oomScores": {"setup": 999, "main": 900},
        "cgroups": {
            "pod": {"cpuShares": 5120, "cpuQuota": null, "memoryMax": null},
            "containers": {
                "setup": {"cpuShares": 2, "cpuQuota": null, "memoryMax": null},
                "main": {"cpuShares": 1024, "cpuQuota": 500_000, "memoryMax": 320 << 20},
            },
        },
        "pinnedContainers": ["main"],
        "notes": null,
    }]);
    assert_eq!(report, expected);
}

#[test]
fn the_table_of_a_pod_with_every_part() {
    let input = "
        apiVersion: v1
        kind: Pod
        metadata: {name: trainer, namespace: ml}
        spec:
          overhead: {cpu: 250m}
          resourceClaims:
          - {name: entry, resourceClaimName: host}
          - {name: nic, resourceClaimTemplateName: nic}
          initContainers:
          - {name: fetch, resources: {limits: {cpu: 2, memory: 1Gi}}}
          - {name: logs, restartPolicy: Always, resources: {limits: {cpu: 100m, memory: 32Mi}}}
          containers:
          - name: main
            resources:
              requests: {cpu: 500m}
              limits: {cpu: 1, memory: 2Gi, hugepages-2Mi: 8Mi}
              claims: [{name: entry}, {name: nic}]";
    let mut command = account(format!("{input}\n---\n{}", claim()));
    assert_snapshot!(
        "every-part",
        stdout(command.args(["--node-memory", "16Gi"]))
    );
}

#[test]
fn the_manual_shows_real_output() {
    let mut command = numaloom();
    command.current_dir(workspace_root());
    let table = stdout(command.args(["account", "-f", "examples/packet-worker.yaml"]));
    let manual = fs::read_to_string(workspace_root().join("docs/account.md")).unwrap();
    assert!(manual.contains(&table), "{table}");
}

#[test]
fn figures_come_from_the_best_source() {
    let (allocated, ours) = (allocated_claim("numaloom.dev"), slice("numaloom.dev"));
    let mut pod = pod();
    assert_eq!(summary(json!([pod, claim()])), "estimate 4 320Mi");
    assert_eq!(summary(json!([pod, allocated])), "allocation 5 320Mi");
    assert_eq!(summary(json!([ours, allocated, pod])), "allocation 5 320Mi");

    let mut annotated = statuses("6");
    annotated[0]["overhead"] = json!([{"name": "memory", "perPod": "1Mi"}]);
    pod["metadata"]["annotations"][emulated::CLAIM_STATUSES_ANNOTATION] =
        annotated.to_string().into();
    assert_eq!(summary(json!([pod])), "annotation 7 65Mi");
    assert_eq!(
        summary(json!([pod, allocated, ours])),
        "allocationAndAnnotation 5 321Mi"
    );

    pod["status"]["nodeAllocatableResourceClaimStatuses"] = statuses("8");
    assert_eq!(summary(json!([pod, allocated, ours])), "podStatus 9 64Mi");
    pod["status"]["nodeAllocatableResourceClaimStatuses"] =
        json!([{"resourceClaimName": "host", "containers": ["main"], "resources": {"cpu": 10}}]);
    assert_eq!(summary(json!([pod])), "podStatus 11 64Mi");
}

#[test]
fn the_annotation_may_name_a_templates_claim_by_its_entry() {
    let mut pod = pod();
    pod["spec"]["resourceClaims"] = json!([{"name": "entry", "resourceClaimTemplateName": "any"}]);
    pod["status"]["resourceClaimStatuses"] =
        json!([{"name": "entry", "resourceClaimName": "host"}]);
    let annotation = statuses("6").to_string().replace("host", "entry");
    pod["metadata"]["annotations"][emulated::CLAIM_STATUSES_ANNOTATION] = annotation.into();
    assert_eq!(summary(json!([pod, claim()])), "annotation 7 64Mi");
}

#[test]
fn another_drivers_devices_cost_what_their_slice_says_and_keep_their_quota() {
    let (claim, mut slice) = (allocated_claim("example.com"), slice("example.com"));
    assert_eq!(summary(json!([pod(), claim, slice])), "allocation 1 64Mi");
    slice["spec"]["devices"][0]["nodeAllocatableResources"] =
        json!({"cpu": {"mapping": {"capacityKey": "cpu", "capacityMultiplier": 2}}});
    let report = &json(&mut account(json!([pod(), claim, slice])))[0];
    assert_eq!(report["requests"]["cpu"], "9");
    assert_eq!(
        (&report["pinnedContainers"], &report["notes"]),
        (&json!([]), &json!([]))
    );
}

#[test]
fn only_the_containers_that_take_the_cpus_are_pinned() {
    let mut pod = pod();
    let container = |name, request| json!({"name": name, "resources": {"claims": [{"name": "entry", "request": request}]}});
    pod["spec"]["containers"] =
        json!([container("a", "gpu"), container("b", "cores"), {"name": "c"}]);
    for claim in [claim(), allocated_claim("numaloom.dev")] {
        let report = json(&mut account(json!([pod, claim])));
        assert_eq!(report[0]["pinnedContainers"], json!(["b"]));
    }
}

#[test]
fn a_claim_is_never_counted_as_nothing_in_silence() {
    let asking = |field: &str, value: &str| {
        let mut claim = claim();
        claim["spec"]["devices"]["requests"][0]["exactly"][field] = value.into();
        json!([pod(), claim])
    };
    let mut elsewhere = slice("numaloom.dev");
    elsewhere["spec"]["devices"][0]["name"] = "numa-1".into();
    for (input, reason) in [
        (pod(), "ResourceClaim was not found"),
        (
            asking("deviceClassName", "nic.example.com"),
            "class nic.example.com",
        ),
        (asking("allocationMode", "All"), "depends on the node"),
        (
            json!([pod(), allocated_claim("example.com")]),
            "without their ResourceSlices",
        ),
        (
            json!([pod(), allocated_claim("numaloom.dev"), elsewhere]),
            "numaloom.dev/n1/numa-0",
        ),
    ] {
        let (report, warnings) = warned(&mut account(&input));
        let expected = json!([{"name": "host", "source": "unknown", "complete": false}]);
        assert_eq!(report[0]["claims"], expected, "{reason}");
        assert!(warnings.contains(reason), "{warnings}");
        assert!(stdout(&mut account(&input)).contains("The claim host is not counted"));
    }
}

#[test]
fn a_claim_belongs_to_its_namespace() {
    let (mut pod, mut theirs) = (pod(), allocated_claim("numaloom.dev"));
    pod["metadata"]["namespace"] = "ours".into();
    theirs["metadata"]["namespace"] = "theirs".into();
    let input = json!([pod, claim(), theirs]);
    assert_eq!(summary(input.clone()), "estimate 4 320Mi");
    let (report, _) = warned(account(input).args(["-n", "theirs"]));
    assert_eq!(report[0]["claims"][0]["source"], "unknown");
}

#[test]
fn an_emulated_charge_counts_once() {
    let charged = |pod, cpus| {
        let (pod, statuses): (_, Vec<_>) = (
            from_value(pod).unwrap(),
            from_value(statuses(cpus)).unwrap(),
        );
        serde_json::to_value(emulated::charge(&pod, &statuses).unwrap()).unwrap()
    };
    let mut claim = allocated_claim("numaloom.dev");
    claim["status"]["allocation"]["devices"]["results"][0]["consumedCapacity"] =
        json!({"cpu": "4"});
    let native = &json(&mut account(json!([pod(), claim])))[0];
    let emulated = &json(&mut account(json!([charged(pod(), "4"), claim])))[0];
    for key in ["requests", "limits", "containerClaims", "cgroups"] {
        assert_eq!(emulated[key], native[key], "{key}");
    }

    // Without its claim, the charge is all that is known.
    let (report, _) = warned(&mut account(charged(pod(), "4")));
    assert_eq!(report[0]["requests"]["cpu"], "5");

    // The kubelet goes by the stored pod, which is no longer BestEffort and was charged too much.
    let mut bare = pod();
    bare["spec"]["containers"][0]["resources"]["limits"] = Value::Null;
    let report = &json(&mut account(json!([charged(bare, "6"), claim])))[0];
    assert_eq!(
        (
            &report["requests"]["cpu"],
            &report["chargedRequests"]["cpu"]
        ),
        (&json!("4"), &json!("6"))
    );
    assert_eq!(report["qosClass"], "Burstable");
    assert_eq!(report["cgroups"]["pod"]["cpuShares"], 6 * 1024);
    assert!(report["notes"].to_string().contains("differ: cpu 6"));
}

#[test]
fn pod_level_values_that_are_too_small_are_noted() {
    let mut pod = pod();
    pod["spec"]["resources"] = json!({"requests": {"cpu": "2"}});
    let report = &json(&mut account(json!([pod, claim()])))[0];
    assert_eq!(report["requests"]["cpu"], "2");
    assert!(
        report["notes"][0]
            .to_string()
            .contains("raise it to at least 4")
    );
}

#[test]
fn a_misspelt_resource_is_noted_and_an_empty_one_gets_no_column() {
    let mut pod = pod();
    let resources = json!({"limits": {"CPU": "1", "example.com/fpga": "1", "hugepages-1Gi": "0"}});
    pod["spec"] = json!({"containers": [{"name": "main", "resources": resources}]});
    let table = stdout(&mut account(pod));
    assert_eq!(table.matches("misspelt").count(), 1, "{table}");
    assert!(
        table.contains("no resource \"CPU\"") && !table.contains("hugepages"),
        "{table}"
    );
}

#[test]
fn workloads_are_counted_by_their_templates_or_said_to_be_skipped() {
    let mut spec = pod()["spec"].take();
    spec["resourceClaims"] = json!([{"name": "entry", "resourceClaimTemplateName": "host"}]);
    let job = json!({"spec": {"template": {"spec": spec}}});
    let object = |version, kind, spec: &Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "host"}, "spec": spec});
    let (report, warnings) = warned(&mut account(json!([
        object("apps/v1", "Deployment", &job["spec"]),
        object("batch/v1", "CronJob", &json!({"jobTemplate": job})),
        object("example.com/v1", "Herd", &json!({"jobs": [job]})),
        object("v1", "Service", &json!({"ports": []})),
        object(
            "resource.k8s.io/v1beta2",
            "ResourceClaimTemplate",
            &json!({"spec": claim()["spec"]})
        ),
    ])));
    let lines = report
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["kind"], it["containerClaims"]["main"]["cpu"]]));
    assert_eq!(
        Value::from_iter(lines),
        json!([["Deployment", "3"], ["CronJob", "3"]])
    );
    assert_eq!(
        warnings,
        "numaloom: warning: <stdin>:1: Herd \"host\": skipped, since pods of this kind are not read\n"
    );
}

#[test]
fn bad_amounts_name_their_object_and_field() {
    let input = |pod: &Value, claim: &Value| refusal(&mut account(format!("{pod}\n{claim}")));
    for (amount, problem) in [
        ("4GB", "not a quantity"),
        ("-1Gi", "negative"),
        ("8Ei", "overflows"),
    ] {
        let mut bad_pod = pod();
        bad_pod["spec"]["containers"][0]["resources"]["limits"]["memory"] = amount.into();
        let mut bad_claim = claim();
        bad_claim["spec"]["devices"]["requests"][0]["exactly"]["capacity"]["requests"]["memory"] =
            amount.into();
        for (message, expected) in [
            (
                input(&bad_pod, &claim()),
                [
                    "<stdin>:1: Pod",
                    "web",
                    "spec.containers[0].resources.limits",
                ],
            ),
            (
                input(&pod(), &bad_claim),
                [
                    "<stdin>:2: ResourceClaim",
                    "host",
                    "spec.devices.requests[0].exactly",
                ],
            ),
        ] {
            let mut parts = expected.into_iter().chain([problem]);
            assert!(parts.all(|part| message.contains(part)), "{message}");
        }
    }
}

#[test]
fn input_without_a_whole_pod_is_refused() {
    assert!(refusal(&mut account("")).contains("found no Pod"));
    assert!(refusal(&mut account(claim())).contains("only {\"ResourceClaim\"}"));
    let cut = "apiVersion: v1\nkind: Pod\nspec:\n  containers:";
    assert!(refusal(&mut account(cut)).contains("spec.containers is missing"));
    assert!(refusal(numaloom().arg("account")).contains("required"));
    assert!(refusal(numaloom().args(["account", "/"])).contains("use -f"));
}

#[test]
fn names_cannot_steer_the_terminal() {
    let mut input = json!([pod(), claim()]).to_string();
    for name in ["web", "host", "main"] {
        input = input.replace(name, &format!("{name}\\u001b[2J\\r"));
    }
    let table = stdout(account(input).env("CLICOLOR_FORCE", "1"));
    assert!(table.contains("\x1b[1m") && table.contains("main\\u{1b}[2J\\r"));
    assert!(
        !table.contains("\x1b[2J") && !table.contains('\r'),
        "{table:?}"
    );
}
