//! The CustomResourceDefinitions. `numaloom crds` prints them, and the chart's copy is tested against that.

mod class;
mod node;
mod requirements;
mod schema;

use k8s_openapi::Resource;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

/// The definitions of the three kinds.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    [
        class::definition(),
        requirements::definition(),
        node::definition(),
    ]
    .into_iter()
    .map(|value| serde_json::from_value(value).expect("the definitions are constants"))
    .collect()
}

struct Definition {
    scope: &'static str,
    short_name: &'static str,
    description: &'static str,
    spec: Value,
    status: Value,
    columns: Vec<Value>,
}

impl Definition {
    fn of<K: Resource>(mut self) -> Value {
        self.columns
            .push(column("Age", "date", ".metadata.creationTimestamp"));
        let mut root = json!({
            "type": "object",
            "description": self.description,
            "properties": {"spec": self.spec, "status": self.status},
        });
        if self.spec["default"].is_null() {
            root["required"] = json!(["spec"]);
        }
        json!({
            "metadata": {"name": format!("{}.{}", K::URL_PATH_SEGMENT, K::GROUP)},
            "spec": {
                "group": K::GROUP,
                "scope": self.scope,
                "names": {
                    "kind": K::KIND,
                    "listKind": format!("{}List", K::KIND),
                    "plural": K::URL_PATH_SEGMENT,
                    "singular": K::URL_PATH_SEGMENT.trim_end_matches('s'),
                    "shortNames": [self.short_name],
                    "categories": ["numaloom"],
                },
                "versions": [{
                    "name": K::VERSION,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": self.columns,
                    "schema": {"openAPIV3Schema": root},
                }],
            },
        })
    }
}

fn column(name: &str, of_type: &str, path: &str) -> Value {
    json!({"name": name, "type": of_type, "jsonPath": path})
}

fn condition_column(name: &str, condition: &str, field: &str) -> Value {
    let path = format!(".status.conditions[?(@.type=='{condition}')].{field}");
    column(name, "string", &path)
}

/// Shown by `-o wide` only.
fn wide(mut column: Value) -> Value {
    column["priority"] = 1.into();
    column
}
