//! `gpu.numaloom.dev`, with one controller under the chart's service account. Each test has a namespace of its own.

mod client;
mod definitions;
mod node_report;
mod reconciling;
mod scheduling;

use anyhow::Context;
use numaloom_api::{SliceOptions, resource_slices};
use numaloom_placement::{Offer, Policy};
use numaloom_testbed::LocalController;
use numaloom_topology::Machine;

use super::*;

const API_VERSION: &str = "gpu.numaloom.dev/v1alpha1";

/// Apart from [`CLUSTER`], whose pods must not meet a webhook or these nodes.
static GPU_CLUSTER: LazyLock<(Cluster, LocalController)> = LazyLock::new(|| {
    let cluster = Cluster::on(ControlPlane::start().unwrap()).unwrap();
    let controller = LocalController::serving(binary(), &cluster.plane).unwrap();
    (cluster, controller)
});

fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_numaloom"))
}

fn plane() -> &'static ControlPlane {
    &GPU_CLUSTER.0.plane
}

fn create(objects: impl IntoIterator<Item = Value>) -> Result<()> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
    plane()
        .kubectl_with_input(
            &["create", "--validate=false", "-f", "-"],
            &list.to_string(),
        )
        .map(drop)
}

fn requirements(namespace: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "GPURequirements", "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

fn parameters(name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "GPUClassParameters", "metadata": {"name": name}, "spec": spec})
}

/// A node with room for any charge, which pods select by its `group`.
fn node(name: &str, group: &str) -> Value {
    let room = json!({"pods": "110", "cpu": "1000", "memory": "100Ti", "hugepages-2Mi": "1Ti"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"group": group}},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn machine(name: &str) -> Machine {
    Machine::built_in(name).unwrap()
}

/// What an agent would publish, without the process.
fn slices(node: &str, machine: &Machine, policy: &Policy) -> Vec<Value> {
    let mut options = SliceOptions::default();
    (options.node_name, options.padded) = (node.to_owned(), true);
    resource_slices(&Offer::new(machine, policy), &options)
        .iter()
        .map(|slice| json!(slice))
        .collect()
}

fn pod(namespace: &str, name: &str, template: &str, group: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name}, "spec": {
        "nodeSelector": {"group": group},
        "resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": template}],
        "containers": [{"name": "main", "image": "none", "resources": {"claims": [{"name": "gpus"}]}}],
    }})
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn condition<'a>(object: &'a Value, aspect: &str) -> &'a Value {
    each(&object["status"]["conditions"])
        .find(|it| it["type"] == aspect)
        .unwrap_or(&Value::Null)
}

/// Waits until a condition has `reason` for the present spec, and returns its message.
fn wait_for_reason(
    plane: &ControlPlane,
    get: &[&str],
    aspect: &str,
    reason: &str,
) -> Result<String> {
    wait_for(
        &format!("{get:?} to be {aspect}: {reason}"),
        PATIENCE,
        || {
            let object = plane.get_json(get)?;
            let found = condition(&object, aspect);
            ensure!(
                found["reason"] == reason
                    && found["observedGeneration"] == object["metadata"]["generation"],
                "{found}"
            );
            Ok(found["message"].as_str().context("no message")?.to_owned())
        },
    )
}
