//! Input for `plan`, `explain` and `top`: what kubectl would print of a small cluster.

use std::io::{Seek, Write};
use std::process::Command;

use k8s_openapi::api::resource::v1::ResourceSlice;
use numaloom_accounting::{claim_statuses, emulated};
use numaloom_api::{SliceOptions, declare_costs, resource_slices};
use numaloom_placement::{Offer, Policy};
use numaloom_topology::Machine;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use crate::numaloom;

pub(crate) const GPU: &str = "gpu.numaloom.dev";
pub(crate) const NUMA: &str = "numa.numaloom.dev";

/// `numaloom` with `words`, and `input` as `-f -`.
pub(crate) fn command(words: &str, input: impl AsRef<[u8]>) -> Command {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).unwrap();
    file.rewind().unwrap();
    let mut command = numaloom();
    command.args(words.split(' ')).args(["-f", "-"]).stdin(file);
    command
}

/// The exit status, the report and the warnings.
pub(crate) fn outcome(mut command: Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

pub(crate) fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(crate) fn requirements(name: &str, spec: Value) -> Value {
    object("gpu.numaloom.dev/v1alpha1", "GPURequirements", name, spec)
}

pub(crate) fn template(name: &str, devices: Value) -> Value {
    object(
        "resource.k8s.io/v1",
        "ResourceClaimTemplate",
        name,
        json!({"spec": {"devices": devices}}),
    )
}

/// The template of a pod whose claim `work` is made from the template `claim`.
pub(crate) fn pod_template(claim: &str) -> Value {
    json!({"spec": {
        "resourceClaims": [{"name": "work", "resourceClaimTemplateName": claim}],
        "containers": [{"name": "main", "resources": {"claims": [{"name": "work"}]}}],
    }})
}

pub(crate) fn pod(name: &str, claim: &str) -> Value {
    object("v1", "Pod", name, pod_template(claim)["spec"].take())
}

#[derive(Clone, Default)]
pub(crate) struct Dump(pub(crate) Vec<Value>);

impl Dump {
    /// Adds nodes named `stem-1` and so on.
    pub(crate) fn nodes(mut self, machine: &str, stem: &str, count: usize) -> Self {
        let machine = Machine::built_in(machine).unwrap();
        let memory: u64 = machine.numa_nodes.iter().map(|it| it.memory.0).sum();
        let amounts = json!({"cpu": machine.cpus.len(), "memory": format!("{}Gi", memory >> 30), "pods": 110});
        for number in 1..=count {
            let mut options = SliceOptions::default();
            options.node_name = format!("{stem}-{number}");
            let mut node = object("v1", "Node", &options.node_name, json!({}));
            node["metadata"]["labels"] = json!({"kubernetes.io/hostname": options.node_name});
            node["status"] = json!({"allocatable": amounts});
            self.0.push(node);
            let slices = resource_slices(&Offer::new(&machine, &Policy::default()), &options);
            self.0.extend(slices.iter().map(|it| json!(it)));
        }
        self
    }

    pub(crate) fn with(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.0.extend(objects);
        self
    }

    /// Adds a pod that runs on `node` with a claim from `template`, and has been charged for it.
    pub(crate) fn running(self, name: &str, template: &str, node: &str) -> Self {
        let mut pod = pod(name, template);
        pod["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node});
        let (status, plan, _) = outcome(self.clone().with([pod.clone()]).command("plan -o json"));
        assert_eq!(status, 0, "{plan}");
        let allocation =
            &serde_json::from_str::<Value>(&plan).unwrap()["pods"][0]["claims"]["work"];

        let claim_name = format!("{name}-work");
        let mut claim = object(
            "resource.k8s.io/v1",
            "ResourceClaim",
            &claim_name,
            json!({}),
        );
        claim["status"] = json!({"allocation": allocation, "reservedFor": [{"resource": "pods", "name": name, "uid": name}]});
        pod["metadata"]["uid"] = json!(name);
        pod["spec"]["nodeName"] = json!(node);
        pod["status"] = json!({"phase": "Running", "resourceClaimStatuses": [{"name": "work", "resourceClaimName": claim_name}]});

        let mut slices: Vec<ResourceSlice> = self.typed("ResourceSlice");
        slices.iter_mut().for_each(|it| declare_costs(it, &[]));
        let (pod, claims) = (
            from_value(pod).unwrap(),
            [from_value(claim.clone()).unwrap()],
        );
        let statuses = claim_statuses(&pod, &claims, &slices).unwrap().statuses;
        self.with([json!(emulated::charge(&pod, &statuses).unwrap()), claim])
    }

    fn typed<K: DeserializeOwned>(&self, kind: &str) -> Vec<K> {
        let objects = self.0.iter().filter(|it| it["kind"] == kind);
        objects.map(|it| from_value(it.clone()).unwrap()).collect()
    }

    pub(crate) fn edit(mut self, kind: &str, name: &str, change: impl FnOnce(&mut Value)) -> Self {
        let mut objects = self.0.iter_mut();
        change(
            objects
                .find(|it| it["kind"] == kind && it["metadata"]["name"] == name)
                .unwrap(),
        );
        self
    }

    pub(crate) fn command(&self, words: &str) -> Command {
        command(
            words,
            format!(
                "{:#}",
                json!({"apiVersion": "v1", "kind": "List", "items": self.0})
            ),
        )
    }

    /// The exit status and the JSON report, of a command that gives no warning.
    #[track_caller]
    pub(crate) fn json(&self, words: &str) -> (i32, Value) {
        let (status, report, warnings) = outcome(self.command(&format!("{words} -o json")));
        assert_eq!(warnings, "");
        (status, serde_json::from_str(&report).unwrap())
    }

    /// The report of a command that ends with `status`, and gives no warning.
    #[track_caller]
    pub(crate) fn text(&self, words: &str, status: i32) -> String {
        let (found, report, warnings) = outcome(self.command(words));
        assert_eq!((found, warnings.as_str()), (status, ""), "{report}");
        report
    }
}

/// Fails unless docs/planner.md shows `report`.
#[track_caller]
pub(crate) fn assert_documented(report: &str) {
    let manual = include_str!("../../../../docs/planner.md");
    assert!(
        manual.contains(report),
        "docs/planner.md should show:\n{report}"
    );
}
