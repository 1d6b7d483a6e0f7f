//! `numaloom explain`, on dumps. Each cause of a pending pod has its recorded report.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::dump::*;
use crate::refusal;

const NUMA_NODE: &str = "resource.kubernetes.io/numaNode";

fn gpu_nodes(count: usize) -> Dump {
    Dump::default().nodes("dgx-h100", "gpu", count)
}

fn one_request(request: Value) -> Value {
    json!({"requests": [{"name": "main", "exactly": request}]})
}

fn cpus(count: u32) -> Value {
    one_request(json!({"deviceClassName": NUMA, "capacity": {"requests": {"cpu": count}}}))
}

fn gpus_where(count: u32, expression: &str) -> Value {
    one_request(
        json!({"deviceClassName": GPU, "count": count, "selectors": [{"cel": {"expression": expression}}]}),
    )
}

/// Why a pod `job` with a claim from `source`, which is called `job` too, is pending.
#[track_caller]
fn why(dump: Dump, source: Value) -> String {
    dump.with([source, pod("job", "job")])
        .text("explain job", 1)
}

/// On each node a pod holds two GPUs of each NUMA node.
fn half_used(nodes: usize) -> Dump {
    let middle = "device.attributes['numaloom.dev'].before in [2, 3, 4, 5]";
    let dump = gpu_nodes(nodes).with([template("middle", gpus_where(4, middle))]);
    (1..=nodes).fold(dump, |dump, it| {
        dump.running(&format!("serve-{it}"), "middle", &format!("gpu-{it}"))
    })
}

#[test]
fn free_gpus_are_on_different_numa_nodes() {
    let dump = half_used(6).nodes("two-socket", "cpu", 2);
    let spec = json!({"count": 4, "cpusPerGPU": 12, "alignment": "single-numa"});
    let report = why(dump, requirements("job", spec));
    assert_snapshot!("scattered-gpus", report);
    assert_documented(&report);
}

#[test]
fn a_written_constraint_cannot_be_met() {
    let mut devices = one_request(json!({"deviceClassName": GPU, "count": 3}));
    devices["constraints"] = json!([{"matchAttribute": NUMA_NODE}]);
    assert_snapshot!(
        "written-constraint",
        why(half_used(1), template("job", devices))
    );
}

#[test]
fn other_pods_have_the_gpus() {
    let dump = gpu_nodes(2).with([requirements("three", json!({"count": 3}))]);
    let holders = [
        ("tune-a", "gpu-1"),
        ("tune-b", "gpu-1"),
        ("tune-c", "gpu-2"),
        ("tune-d", "gpu-2"),
    ];
    let dump = holders
        .iter()
        .fold(dump, |dump, (name, node)| dump.running(name, "three", node));
    assert_snapshot!(
        "gpus-in-use",
        why(
            dump,
            requirements("job", json!({"count": 4, "cpusPerGPU": 8}))
        )
    );
}

#[test]
fn the_cpus_beside_the_gpus_are_taken() {
    let dump = gpu_nodes(1)
        .with([template("etl", cpus(80))])
        .running("etl", "etl", "gpu-1");
    let report = why(
        dump,
        requirements("job", json!({"count": 8, "cpusPerGPU": 12})),
    );
    assert_snapshot!("cpus-beside-gpus", report);
}

#[test]
fn no_numa_node_is_that_large() {
    let dump = Dump::default().nodes("two-socket", "cpu", 3);
    assert_snapshot!("too-many-cpus", why(dump, template("job", cpus(96))));
}

#[test]
fn an_80gb_gpu_has_less_than_80gi() {
    let report = why(
        gpu_nodes(2),
        requirements("job", json!({"count": 2, "memory": "80Gi"})),
    );
    assert_snapshot!("gpu-memory", report);
    assert_documented(&report);
}

#[test]
fn a_selector_matches_nothing() {
    let devices = gpus_where(1, "device.attributes['numaloom.dev'].productName == 'H100'");
    assert_snapshot!("selector", why(gpu_nodes(2), template("job", devices)));
}

#[test]
fn a_selector_fails() {
    let devices = gpus_where(1, "device.attributes['numaloom.dev'].model == 'H100'");
    assert_snapshot!(
        "failing-selector",
        why(gpu_nodes(2), template("job", devices))
    );
}

#[test]
fn ordinary_pods_have_filled_the_node() {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "120"}}});
    let web = object(
        "v1",
        "Pod",
        "web",
        json!({"nodeName": "cpu-1", "containers": [container]}),
    );
    let dump = Dump::default().nodes("two-socket", "cpu", 1).with([web]);
    assert_snapshot!("node-full", why(dump, template("job", cpus(16))));
}

#[test]
fn nodes_are_tainted_or_cordoned() {
    let taint = json!({"key": "team", "value": "research", "effect": "NoSchedule"});
    let dump = gpu_nodes(2)
        .edit("Node", "gpu-1", |it| it["spec"]["taints"] = json!([taint]))
        .edit("Node", "gpu-2", |it| {
            it["spec"]["unschedulable"] = json!(true)
        });
    assert_snapshot!(
        "node-taints",
        why(dump, requirements("job", json!({"count": 1})))
    );
}

#[test]
fn a_gpu_is_tainted() {
    let spec = json!({
        "deviceSelector": {"driver": "numaloom.dev", "device": "gpu-0000-1b-00-0"},
        "taint": {"key": "example.com/ecc-errors", "effect": "NoSchedule"},
    });
    let rule = object("resource.k8s.io/v1alpha3", "DeviceTaintRule", "ecc", spec);
    let devices = one_request(json!({"deviceClassName": GPU, "count": 8}));
    assert_snapshot!(
        "device-taint",
        why(gpu_nodes(1).with([rule]), template("job", devices))
    );
}

#[test]
fn the_template_is_in_another_namespace() {
    let mut elsewhere = template("job", cpus(2));
    elsewhere["metadata"]["namespace"] = json!("staging");
    let report = why(gpu_nodes(1), elsewhere);
    assert_snapshot!("missing-template", report);
    assert_documented(&report);
}

#[test]
fn the_claim_is_missing() {
    let mut job = pod("job", "");
    job["spec"]["resourceClaims"] = json!([{"name": "work", "resourceClaimName": "scratch"}]);
    assert_snapshot!(
        "missing-claim",
        gpu_nodes(1).with([job]).text("explain job", 1)
    );
}

#[test]
fn the_class_is_missing() {
    let devices = one_request(json!({"deviceClassName": "gpu.nvidia.com"}));
    assert_snapshot!("missing-class", why(gpu_nodes(1), template("job", devices)));
}

#[test]
fn the_controller_has_not_made_the_template() {
    let mut stored = requirements("job", json!({"count": 1}));
    stored["metadata"]["uid"] = json!("1234");
    assert_snapshot!("no-controller", why(gpu_nodes(1), stored));
}

#[test]
fn the_pod_is_gated() {
    let mut job = pod("job", "job");
    job["spec"]["schedulingGates"] = json!([{"name": "kueue.x-k8s.io/admission"}]);
    let dump = gpu_nodes(1).with([template("job", cpus(2)), job]);
    assert_snapshot!("gated", dump.text("explain job", 1));
}

fn running() -> Dump {
    let spec = json!({"count": 6, "cpusPerGPU": 12, "hostMemoryPerGPU": "100Gi"});
    gpu_nodes(1)
        .with([requirements("job", spec)])
        .running("job", "job", "gpu-1")
}

#[test]
fn a_running_pod_shows_what_it_got() {
    let report = running().text("explain pod/job", 0);
    assert_snapshot!("running", report);
    let pod = &running().json("explain job").1["pods"][0];
    assert_eq!(
        (&pod["state"], &pod["node"]),
        (&json!("placed"), &json!("gpu-1"))
    );
    assert_eq!(pod["numaNodes"][1]["cpus"], 24);
    assert_eq!(
        pod["claims"]["job-work"]["devices"]["results"]
            .as_array()
            .unwrap()
            .len(),
        12
    );
}

fn not_started(pod: &mut Value) {
    pod["status"]["phase"] = json!("Pending");
    pod["status"]["containerStatuses"] =
        json!([{"name": "main", "ready": false, "restartCount": 0, "image": "", "imageID": ""}]);
}

#[test]
fn the_node_refuses_an_undercharged_pod() {
    let dump = running().edit("Pod", "job", |pod| {
        not_started(pod);
        pod["spec"]["containers"][0]["resources"]["requests"] = json!({});
        pod["metadata"]["annotations"] = json!({});
    });
    assert_snapshot!("undercharged", dump.text("explain job", 1));
}

#[test]
fn a_pod_that_does_not_start_has_its_own_latest_warning() {
    let event = |uid: &str, time: &str, message: &str| {
        json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": message}, "type": "Warning",
            "involvedObject": {"kind": "Pod", "name": "job", "uid": uid},
            "reason": "FailedPrepareDynamicResources", "message": message, "lastTimestamp": format!("2026-01-01T{time}Z"),
        })
    };
    let dump = running().edit("Pod", "job", not_started);
    assert_eq!(dump.json("explain job").0, 0);
    let events = [
        event("job", "10:05:00", "new"),
        event("job", "10:00:00", "old"),
        event("namesake", "11:00:00", "other"),
    ];
    let (status, report) = dump.with(events).json("explain job");
    assert_eq!(
        (status, &report["pods"][0]["reasons"]),
        (1, &json!(["FailedPrepareDynamicResources: new"]))
    );
}

#[test]
fn a_pod_that_fits_names_the_scheduler_that_it_waits_for() {
    let mut job = pod("job", "job");
    job["spec"]["schedulerName"] = json!("volcano");
    let dump = half_used(1)
        .nodes("dgx-h100", "spare", 1)
        .with([requirements("job", json!({"count": 8})), job]);
    assert_snapshot!("fits", dump.text("explain job", 0));
}

#[test]
fn every_suggestion_for_requirements_fits_and_a_little_more_does_not() {
    let spec = json!({"count": 8, "cpusPerGPU": 12});
    let dump = gpu_nodes(1)
        .with([template("etl", cpus(80))])
        .running("etl", "etl", "gpu-1");
    let with = |spec: &Value| {
        dump.clone()
            .with([requirements("job", spec.clone()), pod("job", "job")])
    };
    let (_, report) = with(&spec).json("explain job");
    let suggestions = report["pods"][0]["suggestions"].as_array().unwrap();
    assert_eq!(suggestions.len(), 3, "{report:#}");
    for suggestion in suggestions {
        let words = Vec::from_iter(suggestion["text"].as_str().unwrap().split([' ', ':']));
        let (field, value, mut changed) = (words[1], words[3], spec.clone());
        changed[field] = value.parse::<u32>().map_or(json!(value), |it| json!(it));
        assert_eq!(with(&changed).json("plan").0, 0, "{suggestion}");
        if let Some(number) = changed[field].as_u64() {
            changed[field] = json!(number + 1);
            assert_eq!(with(&changed).json("plan").0, 1, "{suggestion}");
        }
    }
}

#[test]
fn without_a_name_all_waiting_pods_of_the_namespace_are_explained() {
    let pods = [("a", "default"), ("b", "default"), ("other", "ml")].map(|(name, namespace)| {
        let mut pod = pod(name, "job");
        pod["metadata"]["namespace"] = json!(namespace);
        pod
    });
    let dump = half_used(1).with([template("job", cpus(500))]).with(pods);
    let names = |words| {
        Value::from_iter(
            dump.json(words).1["pods"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].clone()),
        )
    };
    assert_eq!(names("explain -n ml"), json!(["other"]));
    assert_eq!(names("explain -n ml -A"), json!(["a", "b", "other"]));
    assert_eq!(
        dump.text("explain -n empty", 0),
        "No pod in empty waits for a node.\n"
    );
    let report = dump.text("explain", 1);
    assert!(report.contains("The same goes for default/b."), "{report}");
}

#[test]
fn an_absent_pod_or_a_dump_without_nodes_is_bad_input() {
    let dump = Dump::default().with([template("job", cpus(1)), pod("job", "job")]);
    let error = refusal(&mut dump.command("explain jbo"));
    assert!(
        error.contains("found no pod \"jbo\"") && error.contains("default/job"),
        "{error}"
    );
    assert!(refusal(&mut dump.command("explain job")).contains("found no Node or ResourceSlice"));
}

#[test]
fn names_cannot_steer_the_terminal() {
    let dump = Dump::default()
        .nodes("dgx-h100", "n\x1b[2J", 1)
        .with([template("one", cpus(100))]);
    let dump = dump
        .running("p\x1b[2J", "one", "n\x1b[2J-1")
        .running("q", "one", "n\x1b[2J-1");
    let dump = dump.with([
        pod("j\x1b[2J", "one"),
        template("two", cpus(1)),
        pod("k\x1b[2J", "two"),
    ]);
    for words in ["explain", "plan --fill", "top -A"] {
        let mut command = dump.command(words);
        command.env("CLICOLOR_FORCE", "1");
        let (_, report, _) = outcome(command);
        assert!(
            report.contains("\\u{1b}[2J") && !report.contains("\x1b[2J"),
            "{words}: {report}"
        );
    }
}

#[test]
fn a_bad_literal_that_a_cluster_has_stored_is_a_cause() {
    let expression = "device.capacity['numaloom.dev'].memory.isLessThan(quantity('80GB'))";
    let mut stored = template("job", gpus_where(1, expression));
    stored["metadata"]["uid"] = json!("1");
    let report = why(gpu_nodes(1), stored);
    assert!(report.contains("\"80GB\""), "{report}");
}

/// A pod that requests 150 of a node's 224 CPUs, and claims more.
fn uncharged(source: Value, phase: Option<&str>) -> (i32, Value) {
    let mut job = pod("job", "job");
    job["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": 150, "memory": "8Gi"});
    job["status"] = json!({"phase": phase});
    gpu_nodes(1).with([source, job]).json("explain job")
}

#[test]
fn a_pod_that_missed_the_webhook_counts_as_its_requests_if_they_cover_its_claims() {
    assert_eq!(uncharged(template("job", cpus(100)), Some("Pending")).0, 0);
    // This one has yet to be charged.
    assert_eq!(uncharged(template("job", cpus(100)), None).0, 1);
}

#[test]
fn suggestions_charge_a_pod_that_missed_the_webhook() {
    for source in [
        template("job", cpus(120)),
        requirements("job", json!({"count": 1, "cpusPerGPU": 120})),
    ] {
        let (status, report) = uncharged(source, Some("Pending"));
        let suggestions = report["pods"][0]["suggestions"].to_string();
        assert!(
            status == 1 && suggestions.contains("74 instead of 120"),
            "{suggestions}"
        );
    }
}
