//! The planner's causes, reworded where they would quote a claim that was generated.

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::Quantity;
use numaloom_crds::{Alignment, GpuRequirementsSpec};
use numaloom_planner::{Cause, Group, Holder, Lack, Shortage};

use crate::model::Model;
use crate::text::{bytes, count};

pub(super) fn reason(model: &Model, pod: &Pod, group: &Group) -> String {
    let text = group.to_string();
    let Cause::Devices(shortage) = &group.cause else {
        return text;
    };
    let Some(requirements) = model.requirements(pod, &shortage.claim) else {
        return text;
    };
    let spec = &requirements.spec;
    let whole = shortage.to_string();
    let nodes = text.strip_suffix(&whole).unwrap_or_default();
    let lack = of_selector(spec, &shortage.lack).or_else(|| of_host(spec, shortage));
    let lack = lack.unwrap_or_else(|| {
        let (lack, _requests) = whole.rsplit_once(" (claim ").unwrap_or((&whole, ""));
        lack.to_owned()
    });
    let name = requirements.metadata.name.as_deref().unwrap_or_default();
    format!("{nodes}{lack} (GPURequirements {name})")
}

/// A GPU's own NUMA node is short of what goes with the GPU.
fn of_host(spec: &GpuRequirementsSpec, shortage: &Shortage) -> Option<String> {
    let Lack::Capacity {
        capacity,
        needed,
        free,
        others_lack: None,
        ..
    } = &shortage.lack
    else {
        return None;
    };
    if spec.alignment.unwrap_or_default() != Alignment::Numa
        || shortage.aligned_on.is_none()
        || free >= needed
    {
        return None;
    }
    let (needed, free) = (amount(capacity, *needed), amount(capacity, *free));
    let others = match shortage.after_others && spec.count > 1 {
        true => " once the pod's other GPUs have theirs",
        false => "",
    };
    Some(format!(
        "each GPU needs {needed} from its own NUMA node, which has at most {free} left{others}"
    ))
}

/// Each generated selector is known by the attribute that it reads.
fn of_selector(spec: &GpuRequirementsSpec, lack: &Lack) -> Option<String> {
    let Lack::Selector {
        expression,
        matching,
        present,
        ..
    } = lack
    else {
        return None;
    };
    let which = match matching {
        0 => "no GPU has",
        _ => "too few GPUs have",
    };
    if expression.contains(".before") {
        Some(format!(
            "{} GPUs are needed, but the node has only {present}",
            spec.count
        ))
    } else if expression.contains(".memory") {
        Some(format!("{which} {} of memory", spec.memory.as_ref()?.0))
    } else {
        (expression.contains(".shared")).then(|| format!("{which} sharing turned on"))
    }
}

/// How much a holder has of what `cause` misses.
pub(super) fn held(cause: &Cause, holder: &Holder) -> String {
    let noun = match cause {
        Cause::Devices(it) if it.class.starts_with("gpu.") => "GPU",
        _ => "device",
    };
    match holder.amount {
        Some(held) => amount(resource(cause).unwrap_or_default(), held),
        None => count(holder.devices.len(), noun),
    }
}

fn amount(resource: &str, amount: Quantity) -> String {
    match (resource, amount.to_units()) {
        ("cpu", _) if amount == Quantity::from_units(1) => "1 CPU".to_owned(),
        ("cpu", _) => format!("{amount} CPUs"),
        ("memory", Some(units)) => format!("{} of memory", bytes(units)),
        ("", _) => amount.to_string(),
        _ => format!("{amount} of {resource}"),
    }
}

fn resource(cause: &Cause) -> Option<&str> {
    match cause {
        Cause::Resource { resource, .. } => Some(resource),
        Cause::Devices(shortage) => match &shortage.lack {
            Lack::Capacity { capacity, .. } => Some(capacity),
            Lack::Counter { counter, .. } => Some(counter),
            _ => None,
        },
        _ => None,
    }
}

/// What has run out, in a word or two. `None` where the cause is no shortage.
pub(crate) fn run_out(cause: &Cause) -> Option<String> {
    let what = match (resource(cause), cause) {
        (Some("cpu"), _) => "CPUs".to_owned(),
        (Some("pods"), _) => "room for pods".to_owned(),
        (Some(name), Cause::Devices(it)) if it.class.starts_with("gpu.") => format!("GPU {name}"),
        (Some(name), _) => name.to_owned(),
        (None, Cause::Devices(it)) if it.class.starts_with("gpu.") => "GPUs".to_owned(),
        (None, Cause::Devices(it)) => format!("devices of {}", it.class),
        _ => return None,
    };
    Some(what)
}
