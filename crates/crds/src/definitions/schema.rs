//! The parts that the schemas are made of.

use serde_json::{Value, json};

/// No `m`, since `100m` of memory is a slip for `100M`. The exponent is short, so that no amount is slow to parse.
const BYTES: &str = "^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$";
const DNS_SUBDOMAIN: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

pub(super) fn typed(of_type: &str, description: &str) -> Value {
    json!({"type": of_type, "description": description})
}

pub(super) fn object(description: &str, required: &[&str], properties: Value) -> Value {
    let mut schema = with(
        typed("object", description),
        json!({"properties": properties}),
    );
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

pub(super) fn list(description: &str, items: Value) -> Value {
    with(typed("array", description), json!({"items": items}))
}

/// The first value is the default.
pub(super) fn choice(description: &str, values: &[&str]) -> Value {
    with(
        typed("string", description),
        json!({"enum": values, "default": values[0]}),
    )
}

/// Also fits the unsigned 32 bits that clients read it into.
pub(super) fn count(description: &str) -> Value {
    with(
        typed("integer", description),
        json!({"format": "int32", "minimum": 0, "maximum": i32::MAX}),
    )
}

pub(super) fn class_name(description: &str) -> Value {
    with(
        typed("string", description),
        json!({"maxLength": 253, "pattern": DNS_SUBDOMAIN}),
    )
}

/// A bare number, or a string that matches `pattern`.
pub(super) fn amount(description: &str, pattern: &str, message: &str) -> Value {
    let check = format!("type(self) == int ? self >= 0 : self.matches('{pattern}')");
    json!({
        "description": description,
        "x-kubernetes-int-or-string": true,
        "maxLength": 32,
        "x-kubernetes-validations": [{"rule": check, "message": message}],
    })
}

pub(super) fn bytes(description: &str) -> Value {
    amount(
        description,
        BYTES,
        "must be an amount of bytes, such as 80G or 512Mi",
    )
}

pub(super) fn conditions(description: &str) -> Value {
    let text = |description, longest: u32| {
        with(typed("string", description), json!({"maxLength": longest}))
    };
    let condition = object(
        "One aspect of the object's state.",
        &["type", "status", "reason", "message", "lastTransitionTime"],
        json!({
            "type": text("The aspect.", 316),
            "status": with(typed("string", "Whether it holds."), json!({"enum": ["True", "False", "Unknown"]})),
            "reason": text("Why, as one word.", 1024),
            "message": text("Why, for people.", 32768),
            "observedGeneration": generation(),
            "lastTransitionTime": with(typed("string", "When the status last changed."), json!({"format": "date-time"})),
        }),
    );
    let keyed = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]});
    with(list(description, condition), keyed)
}

pub(super) fn reconcile_status(about_conditions: &str) -> Value {
    let properties =
        json!({"observedGeneration": generation(), "conditions": conditions(about_conditions)});
    object("What the controller has made of it.", &[], properties)
}

fn generation() -> Value {
    let about = "The generation of the spec that this is about.";
    with(
        typed("integer", about),
        json!({"format": "int64", "minimum": 0}),
    )
}

/// `schema` with the fields of `more`.
pub(super) fn with(mut schema: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut schema, more) {
        fields.extend(more);
    }
    schema
}
