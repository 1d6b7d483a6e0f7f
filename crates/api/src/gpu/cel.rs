//! The selectors that are generated. Only numbers and escaped literals go into them.
//!
//! A selector that fails on one device stops the scheduler's whole search, so none reads a name before testing for it.

use k8s_openapi::api::resource::v1::{CELDeviceSelector, DeviceSelector};
use numaloom_accounting::Quantity;

use crate::DRIVER;

const OURS: &str = r#"device.attributes["numaloom.dev"]"#;

fn selector(expression: String) -> DeviceSelector {
    DeviceSelector {
        cel: Some(CELDeviceSelector { expression }),
    }
}

/// `text` as a string literal of printable ASCII, with no quote or backslash of its own.
fn literal(text: &str) -> String {
    let escape = |character: char| match character {
        ' '..='~' if !matches!(character, '"' | '\\') => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub(super) fn our_gpus() -> DeviceSelector {
    selector(format!(
        r#"device.driver == "{DRIVER}" && {OURS}.kind == "gpu""#
    ))
}

pub(super) fn attribute_is(name: &'static str, text: &str) -> DeviceSelector {
    selector(format!(
        "has({OURS}.{name}) && {OURS}.{name} == {}",
        literal(text)
    ))
}

/// Each driver has `memory` in its own domain.
pub(super) fn memory_at_least(bytes: Quantity) -> DeviceSelector {
    let own = "device.capacity[device.driver]";
    selector(format!(
        r#"has({own}.memory) && {own}.memory.compareTo(quantity("{bytes}")) >= 0"#
    ))
}

/// Passes another driver's GPU, of which we cannot tell.
pub(super) fn shareable() -> DeviceSelector {
    selector(format!(
        r#"device.driver != "{DRIVER}" || has({OURS}.shared) && {OURS}.shared"#
    ))
}

pub(super) fn not_shareable() -> DeviceSelector {
    selector(format!("!has({OURS}.shared) || !{OURS}.shared"))
}

/// Passes a GPU that does not count its neighbours, so a class of any driver takes the same claim.
pub(super) fn between(before: u32, after: u32) -> DeviceSelector {
    selector(format!(
        "!has({OURS}.before) || {OURS}.before >= {before} && {OURS}.after >= {after}"
    ))
}

pub(super) fn knows_numa_node(does: bool) -> DeviceSelector {
    let not = if does { "" } else { "!" };
    selector(format!(
        r#"{not}has(device.attributes["resource.kubernetes.io"].numaNode)"#
    ))
}
