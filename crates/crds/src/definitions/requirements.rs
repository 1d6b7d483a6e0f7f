//! The definition of `GPURequirements`.

use serde_json::{Value, json};

use super::schema::{
    amount, bytes, choice, class_name, count, object, reconcile_status, typed, with,
};
use super::{Definition, column, condition_column, wide};
use crate::condition::{READY, SATISFIABLE};
use crate::{DEFAULT_CLASS, GpuRequirements};

pub(super) fn definition() -> Value {
    let spec = object("What one pod needs, all on one node.", &["count"], fields());
    Definition {
        scope: "Namespaced",
        short_name: "gpureq",
        description: "Asks for GPUs, and CPUs, memory and a NIC near each. \
                      A pod names it as its resourceClaimTemplateName.",
        spec: with(spec, json!({"x-kubernetes-validations": rules()})),
        status: reconcile_status(
            "Ready says that the ResourceClaimTemplate is up to date, \
             and Satisfiable that some node could serve it if nothing else ran there.",
        ),
        columns: vec![
            column("GPUs", "integer", ".spec.count"),
            column("Alignment", "string", ".spec.alignment"),
            wide(column("Class", "string", ".spec.className")),
            condition_column("Ready", READY, "status"),
            condition_column("Satisfiable", SATISFIABLE, "status"),
            condition_column("Reason", SATISFIABLE, "reason"),
            wide(condition_column("Message", SATISFIABLE, "message")),
        ],
    }
    .of::<GpuRequirements>()
}

fn fields() -> Value {
    let hugepages = json!({
        "maxProperties": 8,
        "additionalProperties": bytes("Rounded up to whole pages."),
        "x-kubernetes-validations": [{
            "rule": "self.all(pageSize, pageSize.matches('^[1-9][0-9]{0,3}[KMG]i$'))",
            "message": "the keys must be page sizes, such as 2Mi or 1Gi",
        }],
    });
    let nics = json!({
        "className": class_name("Their DeviceClass."),
        "alignment": choice("What each has in common with its GPU.", &["pcie-root", "numa"]),
    });
    json!({
        "count": with(count("How many GPUs."), json!({"minimum": 1, "maximum": 32})),
        "className": with(class_name("Their DeviceClass, which may be another driver's."), json!({"default": DEFAULT_CLASS})),
        "memory": bytes(
            "The least memory of each GPU. One that is sold as 80GB has less than 80Gi. \
             With shared, how much of each is taken.",
        ),
        "cpusPerGPU": amount("Exclusive CPUs for each GPU.", "^[0-9]{1,9}$", "must be a whole number of CPUs"),
        "hostMemoryPerGPU": bytes("The host's memory for each GPU."),
        "hugepagesPerGPU": with(typed("object", "Bytes of hugepages for each GPU, by page size."), hugepages),
        "linked": typed("boolean", "Whether all the GPUs must have a fast link, such as NVLink, between them."),
        "shared": typed("boolean", "Whether to take only the amount in memory of each GPU, on a node that shares its GPUs."),
        "alignment": choice(
            "Where a GPU's CPUs, memory and hugepages lie. numa is on its NUMA node, socket is on its socket, \
             single-numa puts all GPUs and the rest on one NUMA node, preferred is numa where there is room, \
             and none is anywhere.",
            &["numa", "single-numa", "socket", "preferred", "none"],
        ),
        "nics": object("A NIC for each GPU, from another driver.", &["className"], nics),
    })
}

fn rules() -> Value {
    // As the builder counts them: an amount of 0 asks for nothing.
    let is_set = |amount: &str| {
        format!("(type({amount}) == int ? {amount} > 0 : {amount}.matches('^[0.]*[1-9]'))")
    };
    let has = |field: &str| format!("has(self.{field}) && {}", is_set(&format!("self.{field}")));
    let has_host = format!(
        "{} || {} || has(self.hugepagesPerGPU) && self.hugepagesPerGPU.exists(pageSize, {})",
        has("cpusPerGPU"),
        has("hostMemoryPerGPU"),
        is_set("self.hugepagesPerGPU[pageSize]"),
    );
    json!([
        {
            "rule": format!(
                "self.count * (has(self.nics) ? 2 : 1) + \
                 (({has_host}) ? (self.alignment == 'single-numa' ? 1 : self.count) : 0) <= 32"
            ),
            "fieldPath": ".count",
            "message": "a claim holds at most 32 devices, and each GPU takes one, \
                        one more for its CPUs and memory, and one more for a NIC",
        },
        {
            "rule": format!("!(has(self.shared) && self.shared) || {}", has("memory")),
            "fieldPath": ".memory",
            "reason": "FieldValueRequired",
            "message": "with shared, it says how much of each GPU to take",
        },
    ])
}
