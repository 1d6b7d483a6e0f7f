//! The definition of `GPUClassParameters`.

use serde_json::{Value, json};

use super::schema::{bytes, object, reconcile_status, typed, with};
use super::{Definition, column, condition_column, wide};
use crate::GpuClassParameters;
use crate::condition::{READY, SATISFIABLE};

pub(super) fn definition() -> Value {
    let vendor = json!({
        "maxLength": 64,
        "x-kubernetes-validations": [{
            "rule": "self.matches('^[a-z0-9]+$')",
            "message": "must be one lower-case word, such as nvidia, amd or intel",
        }],
    });
    let fields = json!({
        "vendor": with(typed("string", "nvidia, amd, intel, or another vendor's PCI id in four hex digits."), vendor),
        "product": with(
            typed("string", "The whole product name, as NodeGPUSlices shows it."),
            json!({"minLength": 1, "maxLength": 256}),
        ),
        "minMemory": bytes("The least memory. A GPU that is sold as 80GB has less than 80Gi."),
        "allowSharing": with(
            typed("boolean", "False leaves out the GPUs that their nodes offer for sharing."),
            json!({"default": true}),
        ),
    });
    let spec = object(
        "A GPU is in the class if it meets all that is set.",
        &[],
        fields,
    );
    Definition {
        scope: "Cluster",
        short_name: "gpuclass",
        description: "Says which of numaloom's GPUs make up the DeviceClass of the same name.",
        spec: with(spec, json!({"default": {}})),
        status: reconcile_status(
            "Ready says that the DeviceClass is up to date, and Satisfiable that it has a GPU.",
        ),
        columns: vec![
            column("Vendor", "string", ".spec.vendor"),
            column("Product", "string", ".spec.product"),
            column("Min-Memory", "string", ".spec.minMemory"),
            column("Sharing", "boolean", ".spec.allowSharing"),
            condition_column("Ready", READY, "status"),
            condition_column("Satisfiable", SATISFIABLE, "status"),
            wide(condition_column("Message", SATISFIABLE, "message")),
        ],
    }
    .of::<GpuClassParameters>()
}
