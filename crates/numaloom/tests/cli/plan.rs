//! `numaloom plan`, without a cluster.

use insta::assert_snapshot;
use numaloom_testbed::{shared_machines, workspace_root};
use serde_json::{Value, json};

use crate::dump::*;
use crate::{numaloom, refusal, stdout};

/// Two of these fill a `dgx-h100`.
fn half() -> Dump {
    let spec = json!({"count": 4, "memory": "80G", "cpusPerGPU": 12, "hostMemoryPerGPU": "100Gi"});
    Dump::default().with([requirements("half", spec)])
}

fn replicated(api_version: &str, kind: &str, mut spec: Value) -> Value {
    spec["template"] = pod_template("half");
    object(api_version, kind, "w", spec)
}

fn deployment(replicas: u64) -> Value {
    replicated("apps/v1", "Deployment", json!({"replicas": replicas}))
}

fn pytorch_job(workers: u32) -> Value {
    let template = pod_template("half");
    let specs = json!({"Worker": {"replicas": workers, "template": template}, "Master": {"template": template}});
    object(
        "kubeflow.org/v1",
        "PyTorchJob",
        "w",
        json!({"pytorchReplicaSpecs": specs}),
    )
}

fn named(name: &str, mut object: Value) -> Value {
    object["metadata"]["name"] = json!(name);
    object
}

/// Each pod with the number of its node, as in `w-0@1`, on two machines that hold four.
#[track_caller]
fn placed(workload: Value) -> String {
    let (status, report) = half().with([workload]).json("plan --machine dgx-h100:2");
    let pods = report["pods"].as_array().unwrap();
    let line = |pod: &Value| {
        assert_eq!(pod["node"].is_null(), pod["reasons"] != json!([]), "{pod}");
        let node = pod["node"]
            .as_str()
            .map_or("-", |it| it.trim_start_matches("dgx-h100-"));
        format!("{}@{node}", pod["name"].as_str().unwrap())
    };
    assert_eq!(
        status,
        i32::from(pods.iter().any(|it| it["node"].is_null()))
    );
    Vec::from_iter(pods.iter().map(line)).join(" ")
}

#[test]
fn every_example_fits_a_built_in_machine() {
    for (file, machine) in [
        ("training", "dgx-h100"),
        ("spread-cpus", "two-socket"),
        ("packet-worker", "two-socket"),
    ] {
        let mut plan = numaloom();
        plan.current_dir(workspace_root());
        let report = stdout(plan.args([
            "plan",
            "--machine",
            machine,
            "-f",
            &format!("examples/{file}.yaml"),
        ]));
        assert!(
            report.contains("(simulated)") && report.contains('✓'),
            "{report}"
        );
    }
}

#[test]
fn the_result_is_drawn_with_what_would_fit() {
    let report = half()
        .with([named("train", deployment(3))])
        .text("plan --machine dgx-h100", 1);
    assert_snapshot!("too-many-replicas", report);
    assert_documented(&report);
}

#[test]
fn a_large_result_is_abridged_unless_it_is_wide() {
    let ordinary = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "500m"}}}]}});
    let web = object(
        "apps/v1",
        "Deployment",
        "web",
        json!({"replicas": 12, "template": ordinary}),
    );
    let dump = half().with([deployment(11), web]);
    assert_snapshot!("abridged", dump.text("plan --machine dgx-h100:8", 0));
    let wide = dump.text("plan --machine dgx-h100:8 -o wide", 0);
    assert!(
        ["dgx-h100-5", "web-11", "gpu-0000-1b-00-0"]
            .iter()
            .all(|it| wide.contains(it)),
        "{wide}"
    );
}

#[test]
fn replicas_are_placed_one_by_one() {
    assert_eq!(placed(deployment(5)), "w-0@0 w-1@0 w-2@1 w-3@1 w-4@-");
    assert_eq!(placed(deployment(0)), "");
    let set = json!({"replicas": 2, "ordinals": {"start": 7}});
    assert_eq!(
        placed(replicated("apps/v1", "StatefulSet", set)),
        "w-7@0 w-8@0"
    );
    for (job, pods) in [
        (json!({"completions": 9}), "w-0@0"),
        (json!({"parallelism": 2}), "w-0@0 w-1@0"),
        (json!({"parallelism": 9, "completions": 2}), "w-0@0 w-1@0"),
    ] {
        assert_eq!(placed(replicated("batch/v1", "Job", job)), pods);
    }
}

#[test]
fn a_pytorch_job_is_placed_whole_or_leaves_its_room_to_others() {
    assert_eq!(
        placed(pytorch_job(2)),
        "w-master-0@0 w-worker-0@0 w-worker-1@1"
    );
    let dump = half().with([pytorch_job(2), pod("after", "half")]);
    assert_snapshot!("gang", dump.text("plan --machine dgx-h100", 1));

    let mut elastic = pytorch_job(4);
    elastic["spec"]["runPolicy"] = json!({"schedulingPolicy": {"minAvailable": 2}});
    assert_eq!(
        placed(elastic),
        "w-master-0@0 w-worker-0@0 w-worker-1@1 w-worker-2@1 w-worker-3@-"
    );
}

#[test]
fn a_job_set_is_one_gang() {
    let job_set = |jobs: u32| {
        let job = json!({"spec": {"parallelism": 2, "template": pod_template("half")}});
        let jobs = json!([{"name": "a", "replicas": jobs, "template": job}]);
        object(
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            "w",
            json!({"replicatedJobs": jobs}),
        )
    };
    assert_eq!(
        placed(job_set(2)),
        "w-a-0-0@0 w-a-0-1@0 w-a-1-0@1 w-a-1-1@1"
    );
    assert_eq!(placed(job_set(3)).matches("@-").count(), 6);
}

#[test]
fn each_group_of_a_leader_worker_set_is_a_gang() {
    let spec = json!({"replicas": 2, "leaderWorkerTemplate": {"size": 3, "workerTemplate": pod_template("half")}});
    let mut set = object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "w", spec);
    assert_eq!(
        placed(set.clone()),
        "w-0@0 w-0-1@0 w-0-2@1 w-1@- w-1-1@- w-1-2@-"
    );
    set["spec"]["leaderWorkerTemplate"]["leaderTemplate"] =
        json!({"spec": {"containers": [{"name": "router"}]}});
    assert_eq!(placed(set), "w-0@0 w-0-1@0 w-0-2@0 w-1@0 w-1-1@1 w-1-2@1");
}

#[test]
fn a_volcano_job_needs_its_minimum() {
    let job = |least: Value, least_of_a: Value| {
        let template = pod_template("half");
        let tasks = json!([
            {"name": "a", "replicas": 4, "minAvailable": least_of_a, "template": template},
            {"name": "b", "replicas": 1, "template": template},
        ]);
        placed(object(
            "batch.volcano.sh/v1alpha1",
            "Job",
            "w",
            json!({"minAvailable": least, "tasks": tasks}),
        ))
    };
    assert_eq!(
        job(Value::Null, Value::Null),
        "w-a-0@- w-a-1@- w-a-2@- w-a-3@- w-b-0@-"
    );
    assert_eq!(
        job(json!(3), Value::Null),
        "w-a-0@0 w-a-1@0 w-a-2@1 w-a-3@1 w-b-0@-"
    );
    assert_eq!(
        job(Value::Null, json!(1)),
        "w-a-0@0 w-b-0@0 w-a-1@1 w-a-2@1 w-a-3@-"
    );
}

#[test]
fn fill_counts_copies_and_names_what_runs_out() {
    let hungry = requirements("hungry", json!({"count": 1, "cpusPerGPU": 32}));
    let dump = half().with([
        hungry,
        pod("render", "hungry"),
        named("bert", pytorch_job(2)),
    ]);
    let fill = &dump.json("plan --fill --machine dgx-h100:4").1["fill"];
    let figures = |it: &Value| json!([it["copies"], it["podsPerCopy"], it["runsOut"]]);
    assert_eq!(
        [figures(&fill[0]), figures(&fill[1])],
        [json!([24, 1, "CPUs"]), json!([2, 3, "GPUs"])]
    );
    let report = dump.text("plan --fill --machine dgx-h100:4", 0);
    assert_snapshot!("fill", report);
    assert_documented(&report[report.find("Pod render: room").unwrap()..]);
}

#[test]
fn a_class_comes_from_its_parameters_and_machines_mix() {
    let class = object(
        "gpu.numaloom.dev/v1alpha1",
        "GPUClassParameters",
        "big",
        json!({"minMemory": "100Gi"}),
    );
    let dump = Dump::default().with([
        pod("p", "r"),
        requirements("r", json!({"count": 1, "className": "big"})),
        class,
    ]);
    let (_, report) = dump.json("plan --machine dgx-h100:2 --machine gb200");
    assert_eq!(report["pods"][0]["node"], "gb200-0");
    assert_eq!(
        report["pods"][0]["claims"]["work"]["devices"]["results"][0]["device"],
        "gpu-0008-01-00-0"
    );
}

#[test]
fn the_files_nodes_count_with_what_runs_on_them() {
    let dump = half()
        .nodes("dgx-h100", "gpu", 1)
        .running("old", "half", "gpu-1")
        .with([deployment(2)]);
    let nodes = |dump: &Dump| {
        Value::from_iter(
            dump.json("plan").1["pods"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["node"].clone()),
        )
    };
    assert_eq!(nodes(&dump), json!(["gpu-1", null]));

    let mut slices_only = dump.clone();
    slices_only.0.retain(|it| it["kind"] != "Node");
    assert_eq!(nodes(&slices_only), json!(["gpu-1", null]));
}

#[test]
fn a_sysfs_root_is_a_node() {
    let request = json!({"deviceClassName": NUMA, "capacity": {"requests": {"cpu": 2}}});
    let dump = Dump::default().with([
        template(
            "t",
            json!({"requests": [{"name": "host", "exactly": request}]}),
        ),
        pod("p", "t"),
    ]);
    if let Some(machine) = shared_machines()
        .iter()
        .find(|it| it.name == "intel-2s-icelake-openshift")
    {
        let report = stdout(dump.command("plan").arg("--root").arg(&machine.root));
        assert!(
            report.starts_with("root-0\n") && report.contains("NUMA node 1"),
            "{report}"
        );
    }
}

#[test]
fn whatever_is_left_out_gets_a_warning() {
    let mut made = pod("w-5d4f-abcde", "half");
    made["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "w-5d4f", "uid": "1"}]);
    made["spec"]["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}});
    let others = [
        replicated("ray.io/v1", "RayJob", json!({})),
        replicated("apps/v1", "DaemonSet", json!({})),
    ];
    let dump = half().with(others).with([deployment(1), made]);
    let (status, report, warnings) = outcome(dump.command("plan --machine dgx-h100"));
    assert_eq!((status, report.matches('✓').count()), (0, 1));
    let expected = [
        "RayJob \"w\": skipped",
        "DaemonSet \"w\": skipped",
        "Deployment \"w\": skipped",
        "podAntiAffinity",
    ];
    assert_eq!(warnings.lines().count(), expected.len(), "{warnings}");
    assert!(
        warnings
            .lines()
            .zip(expected)
            .all(|(line, it)| line.contains(it)),
        "{warnings}"
    );
}

#[test]
fn absurd_counts_and_missing_nodes_are_refused() {
    for (workload, words, message) in [
        (
            deployment(2_000_000_000),
            "plan --machine gb200",
            "a plan holds at most 250000",
        ),
        (
            pytorch_job(u32::MAX),
            "plan --machine gb200",
            "a plan holds at most 250000",
        ),
        (
            replicated("apps/v1", "Deployment", json!({"replicas": -1})),
            "plan --machine gb200",
            "spec.replicas: expected a whole",
        ),
        (deployment(1), "plan --machine gb200:0", "from 1 to 20000"),
        (
            deployment(1),
            "plan --machine gb200:20000 --machine gb200",
            "the limit is 20000",
        ),
        (deployment(1), "plan --machine dgx", "choose one of"),
        (deployment(1), "plan", "there are no nodes to plan on"),
        (
            template("t", json!({})),
            "plan --machine gb200",
            "found no Pod or workload",
        ),
    ] {
        let error = refusal(&mut half().with([workload]).command(words));
        assert!(error.contains(message), "{error}");
    }
}

const CLEAN: &str = "apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: t}
spec:
  spec:
    devices:
      requests:
      - name: host
        exactly:
          deviceClassName: numa.numaloom.dev
          capacity: {requests: {memory: 4Gi}}
          selectors:
          - cel:
              expression: device.driver != ''
---
apiVersion: gpu.numaloom.dev/v1alpha1
kind: GPURequirements
metadata: {name: r}
spec:
  count: 1
  cpusPerGPU: 2
---
apiVersion: batch/v1
kind: Job
metadata: {name: j, namespace: ml}
spec:
  template:
    spec:
      containers: [{name: main}]
      resourceClaims: [{name: host, resourceClaimTemplateName: t}]
";

#[test]
fn a_bad_expression_or_amount_has_its_line() {
    stdout(&mut command("plan --machine gb200", CLEAN));
    for (good, bad, start) in [
        (
            "!= ''",
            "!= ",
            "<stdin>:14: ResourceClaimTemplate \"t\": spec.spec.devices.requests[0].exactly.selectors[0].cel.expression: ",
        ),
        (
            "device.driver != ''",
            "device.capacity['numaloom.dev'].memory.isLessThan(quantity('80GB'))",
            "<stdin>:14: ResourceClaimTemplate \"t\": spec.spec.devices.requests[0].exactly.selectors[0].cel.expression: \"80GB\" is not a quantity",
        ),
        (
            "device.driver != ''",
            "semver('560', true).major() > 0 && semver('560').major() > 0",
            "<stdin>:14: ResourceClaimTemplate \"t\": spec.spec.devices.requests[0].exactly.selectors[0].cel.expression: \"560\" is not a semantic",
        ),
        ("4Gi", "4GB", "<stdin>:11: ResourceClaimTemplate \"t\""),
        (
            "cpusPerGPU: 2",
            "cpusPerGPU: 1.5",
            "<stdin>:21: GPURequirements \"r\": spec.cpusPerGPU: ",
        ),
        (
            "count: 1",
            "count: 99",
            "<stdin>:20: GPURequirements \"r\": spec.count: ",
        ),
    ] {
        for words in ["plan --machine gb200", "explain", "top"] {
            let error = refusal(&mut command(words, CLEAN.replace(good, bad)));
            assert!(
                error.starts_with(&format!("numaloom: {start}")),
                "{words}: {error}"
            );
        }
    }
}

#[test]
fn every_class_of_the_chart_is_implied() {
    let chart = include_str!("../../../../deploy/helm/numaloom/templates/deviceclasses.yaml");
    let kinds = chart
        .lines()
        .find(|line| line.contains("range list"))
        .unwrap();
    for kind in kinds.split('"').skip(1).step_by(2) {
        let request =
            json!({"name": "main", "exactly": {"deviceClassName": format!("{kind}.numaloom.dev")}});
        let dump =
            Dump::default().with([template("t", json!({"requests": [request]})), pod("p", "t")]);
        let report = dump.json("plan --machine gb200").1.to_string();
        assert!(!report.contains("does not exist"), "{report}");
    }
}

#[test]
fn a_misspelt_requirement_gets_a_warning() {
    let input = CLEAN.replace("cpusPerGPU", "cpusPerGpu");
    let (_, _, warning) = outcome(command("plan --machine gb200", input));
    let expected =
        "<stdin>:21: GPURequirements \"r\": spec.cpusPerGpu: ignored, since there is no such field";
    assert_eq!(warning, format!("numaloom: warning: {expected}\n"));
}

/// The first reason of the last pod, where `replicas` pods with that GPURequirements meet one machine.
fn last_reason(machine: &str, replicas: u64, spec: Value) -> Value {
    let dump = Dump::default().with([requirements("half", spec), deployment(replicas)]);
    let (_, report) = dump.json(&format!("plan --machine {machine}"));
    report["pods"].as_array().unwrap().last().unwrap()["reasons"][0].clone()
}

#[test]
fn a_preferred_alignment_is_refused_for_the_same_reasons_as_any_other() {
    for (machine, replicas, count, memory, reason) in [
        ("dgx-h100", 9, 1, "80G", "1 GPU is needed, but 0 of 8"),
        ("dgx-h100", 3, 4, "80G", "4 GPUs are needed, but 0 of 8"),
        ("dgx-h100", 3, 3, "80G", "3 GPUs are needed, but 2 of 8"),
        ("dgx-h100", 1, 4, "80Gi", "no GPU has 80Gi of memory"),
        ("gb200", 1, 8, "80G", "but the node has only 4"),
    ] {
        let spec =
            json!({"count": count, "memory": memory, "cpusPerGPU": 2, "alignment": "preferred"});
        let found = last_reason(machine, replicas, spec);
        assert!(found.as_str().unwrap().contains(reason), "{found}");
    }
}

#[test]
fn a_pod_that_asks_a_device_plugin_is_told_of_claims_where_there_are_gpus() {
    let container = json!({"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}});
    let dump = Dump::default().with([object("v1", "Pod", "p", json!({"containers": [container]}))]);
    for (machine, is_told) in [("dgx-h100", true), ("two-socket", false)] {
        let report = dump.text(&format!("plan --machine {machine}"), 1);
        assert_eq!(report.contains("GPURequirements"), is_told, "{report}");
    }
}

#[test]
fn only_a_missing_attribute_is_met_with_has() {
    let request = json!({"name": "r", "exactly": {"deviceClassName": NUMA, "count": 33}});
    let dump = Dump::default().with([template("t", json!({"requests": [request]})), pod("p", "t")]);
    let report = dump.text("plan --machine dgx-h100", 1);
    assert!(
        report.contains("33 devices") && !report.contains("has()"),
        "{report}"
    );
}

#[test]
fn a_finished_job_a_repeated_name_and_a_stateful_sets_volumes_get_warnings() {
    let mut job = replicated("batch/v1", "Job", json!({}));
    job["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    let volumes = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    let set = replicated("apps/v1", "StatefulSet", volumes);
    let dump = half().with([job, set.clone(), set]);
    let (status, _, warnings) = outcome(dump.command("plan --machine dgx-h100"));
    assert_eq!((status, warnings.lines().count()), (0, 3), "{warnings}");
    for expected in ["it has finished", "planned again", "volumeClaimTemplates"] {
        assert!(warnings.contains(expected), "{warnings}");
    }
}

#[test]
fn a_name_cannot_turn_its_line_around() {
    let dump = half().with([pod("a\u{202e}b", "half")]);
    let report = dump.text("plan --machine dgx-h100", 0);
    assert!(report.contains(r"Pod a\u{202e}b fits"), "{report}");
}

#[test]
fn what_only_looks_like_input_gets_one_warning() {
    let respelt = |field: &str, text: &str, mut object: Value| {
        object[field] = json!(text);
        object
    };
    let versioned = |it| respelt("apiVersion", it, requirements("r", json!({"count": 1})));
    let train = json!({"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 2}});
    let mut slices = Dump::default().nodes("dgx-h100", "lost", 2).0;
    slices.retain(|it| it["kind"] != "Node");
    for (objects, expected) in [
        (
            vec![object(
                "trainer.kubeflow.org/v1alpha1",
                "TrainJob",
                "t",
                train,
            )],
            "TrainJob \"t\": skipped",
        ),
        (
            vec![respelt("kind", "pod", pod("q", "half"))],
            "kind: skipped, since the kind is spelt Pod",
        ),
        (
            vec![respelt("kind", "deployment", deployment(1))],
            "is spelt Deployment",
        ),
        (
            vec![versioned("gpu.numaloom.dev/v9")],
            "is unknown; read as gpu.numaloom.dev/v1alpha1",
        ),
        (vec![versioned("gpu.numaloom.dev")], "is unknown; skipped"),
        (
            slices,
            "there is no Node \"lost-1\"; so are the slices of 1 node more",
        ),
    ] {
        let dump = half().nodes("dgx-h100", "gpu", 1).with([pod("p", "half")]);
        let (status, _, warnings) = outcome(dump.with(objects).command("plan"));
        assert_eq!((status, warnings.lines().count()), (0, 1), "{warnings}");
        assert!(warnings.contains(expected), "{warnings}");
    }
}

#[test]
fn gpus_that_are_never_together_are_blamed_before_what_goes_with_them() {
    for (count, cpus, memory, reason) in [
        (8, 16, "1Gi", "at most 4 on one NUMA node"),
        (8, 2, "200Gi", "at most 4 on one NUMA node"),
        (4, 32, "1Gi", "128 CPUs"),
    ] {
        let spec = json!({"count": count, "cpusPerGPU": cpus, "hostMemoryPerGPU": memory, "alignment": "single-numa"});
        let found = last_reason("dgx-h100", 1, spec);
        assert!(found.as_str().unwrap().contains(reason), "{found}");
    }
}

#[test]
fn slices_need_no_count() {
    let mut dump = half().nodes("dgx-h100", "gpu", 1).with([deployment(2)]);
    for slice in dump.0.iter_mut().filter(|it| it["kind"] == "ResourceSlice") {
        slice["spec"]["pool"] = json!({"name": slice["spec"]["pool"]["name"]});
    }
    dump.text("plan", 0);
}

#[test]
fn copies_of_a_pod_that_missed_the_webhook_are_charged() {
    let mut job = pod("p", "r");
    job["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": 50});
    job["status"] = json!({"phase": "Pending"});
    let spec = json!({"count": 1, "cpusPerGPU": 50});
    let dump = Dump::default().nodes("dgx-h100", "gpu", 1);
    let (_, report) = dump
        .with([requirements("r", spec), job])
        .json("plan --fill");
    assert_eq!(report["fill"][0]["copies"], 2);
}
