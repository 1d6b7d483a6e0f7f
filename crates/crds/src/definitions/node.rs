//! The definition of `NodeGPUSlices`.

use serde_json::{Value, json};

use super::schema::{bytes, choice, conditions, count, list, object, typed, with};
use super::{Definition, column, condition_column, wide};
use crate::NodeGpuSlices;
use crate::condition::HEALTHY;

pub(super) fn definition() -> Value {
    let fixed = json!({
        "minLength": 1,
        "maxLength": 253,
        "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "cannot be changed"}],
    });
    let spec = json!({"nodeName": with(text("The node's name."), fixed)});
    let status = json!({
        "total": count("How many GPUs there are."),
        "offered": count("How many of them are published to the scheduler."),
        "allocated": count("How many of them have a claim."),
        "gpus": list("The GPUs, in PCI order.", gpu()),
        "conditions": conditions("Healthy says that all of the GPUs are."),
    });
    Definition {
        scope: "Namespaced",
        short_name: "nodegpus",
        description: "One node's GPUs, their health and their claims. Its agent writes it, and it decides nothing.",
        spec: object("Which node the report is about.", &["nodeName"], spec),
        status: object("What the node's agent sees.", &[], status),
        columns: vec![
            column("GPUs", "integer", ".status.total"),
            column("Offered", "integer", ".status.offered"),
            column("Allocated", "integer", ".status.allocated"),
            condition_column("Healthy", HEALTHY, "status"),
            column("Product", "string", ".status.gpus[0].product"),
            wide(condition_column("Message", HEALTHY, "message")),
        ],
    }
    .of::<NodeGpuSlices>()
}

fn gpu() -> Value {
    let name = json!({"type": "string"});
    let claim = json!({
        "namespace": text("The claim's namespace."),
        "name": text("The claim's name."),
        "uid": text("The claim's UID."),
        "device": text("Which of the GPU's devices it has."),
        "prepared": typed("boolean", "Whether the node has prepared it. Until then it is only allocated."),
        "pods": list("The node's pods that name it.", name.clone()),
    });
    let fields = json!({
        "pciAddress": text("Its PCI function."),
        "uuid": text("The vendor's UUID for it."),
        "vendor": text("As a class's vendor names it."),
        "product": text("As a class's product names it."),
        "memory": with(bytes("Its own memory."), json!({"x-kubernetes-validations": null})),
        "numaNode": count("Its NUMA node."),
        "linkGroup": text("GPUs with the same value have a fast link between them."),
        "devices": list("The devices as which it is published: itself, or its MIG instances.", name),
        "health": choice("Whether it can be used.", &["Unknown", "Healthy", "Unhealthy"]),
        "healthMessage": text("Why it cannot."),
        "claims": list(
            "The claims that are allocated on it.",
            object("A ResourceClaim's use of a GPU.", &["namespace", "name"], claim),
        ),
    });
    object(
        "One GPU. What is not known is left out.",
        &["pciAddress"],
        fields,
    )
}

fn text(description: &str) -> Value {
    typed("string", description)
}
