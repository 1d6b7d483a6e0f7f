//! What helps to act on a cause, besides the changes that can be planned.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::Quantity;
use numaloom_api::DRIVER;
use numaloom_crds::{GpuRequirements, condition};
use numaloom_planner::{Cause, Group, Lack, Shortage};
use serde_json::{Value, json};

use crate::input::workloads::pod_namespace;
use crate::model::Model;
use crate::text::abridge;

const FEW_NAMES: usize = 6;

pub(super) fn remedy(model: &Model, pod: &Pod, group: &Group) -> Option<String> {
    let remedy = match &group.cause {
        Cause::Devices(shortage) => return values(model, group.nodes.first()?, shortage),
        Cause::Missing { object, name } => return Some(missing(model, pod, object, name)),
        Cause::Gated { .. } => {
            "No scheduler looks at the pod until whoever added a gate, such as a queue, removes it."
        }
        Cause::ClaimInUse { .. } => {
            "Give each pod a claim of its own, with a ResourceClaimTemplate."
        }
        Cause::ClaimDeleted { .. } => "Create the claim again once it is gone.",
        Cause::Resource {
            resource,
            allocatable,
            ..
        } if resource.ends_with("/gpu") && *allocatable == Quantity::ZERO => {
            return by_claim(model, group.nodes.first()?, resource);
        }
        Cause::Failed { problem, .. } if problem.contains("no such key") => {
            "A selector that fails on one device keeps the pod off every node. \
             Test for an attribute with has() before you read it."
        }
        Cause::Pool { .. } => {
            "Its driver has to publish it again; see that driver's log on the node."
        }
        _ => return None,
    };
    Some(remedy.to_owned())
}

/// Most workloads' own examples ask a device plugin for GPUs, and would be told that a GPU node has none.
fn by_claim(model: &Model, node: &str, resource: &str) -> Option<String> {
    let slices = model.slices_of(node);
    let ours = slices.iter().filter(|it| it.spec.driver == DRIVER);
    let mut devices = ours.flat_map(|it| it.spec.devices.iter().flatten());
    let has_gpus = devices.any(|it| json!(it)["attributes"]["kind"]["string"] == "gpu");
    has_gpus.then(|| {
        format!(
            "The GPUs of {node} are given out through claims. Name a GPURequirements in the pod's \
             resourceClaims, or give their DeviceClass extendedResourceName: {resource}."
        )
    })
}

/// What a node's devices have for the attributes and capacities that a selector reads in vain.
fn values(model: &Model, node: &str, shortage: &Shortage) -> Option<String> {
    let Lack::Selector { expression, .. } = &shortage.lack else {
        return None;
    };
    let words =
        BTreeSet::from_iter(expression.split(|it: char| !it.is_alphanumeric() && it != '_'));
    // Our classes are named for their devices' kind. Of another class only its selectors tell.
    let kind = shortage
        .class
        .strip_suffix(DRIVER)
        .map(|it| it.trim_end_matches('.'));
    let mut values: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for device in model
        .slices_of(node)
        .iter()
        .flat_map(|it| it.spec.devices.iter().flatten())
    {
        let device = json!(device);
        let its_kind = device["attributes"]["kind"]["string"].as_str();
        if its_kind == Some("padding") || kind.is_some() && kind != its_kind {
            continue;
        }
        let fields = ["attributes", "capacity"]
            .into_iter()
            .filter(|it| words.contains(it));
        for (name, value) in fields.filter_map(|it| device[it].as_object()).flatten() {
            let name = name.rsplit('/').next().unwrap_or(name);
            let value = value
                .get("value")
                .or_else(|| value.as_object()?.values().next());
            if words.contains(name) && !["before", "after"].contains(&name) {
                values
                    .entry(name.to_owned())
                    .or_default()
                    .extend(value.map(Value::to_string));
            }
        }
    }
    let line = |(name, values): (&String, &BTreeSet<String>)| {
        format!(
            "{name} is {}",
            abridge(&Vec::from_iter(values), values.len(), FEW_NAMES)
        )
    };
    let lines = Vec::from_iter(values.iter().map(line));
    (!lines.is_empty()).then(|| format!("On {node}, their {}.", lines.join("; ")))
}

fn missing(model: &Model, pod: &Pod, kind: &str, name: &str) -> String {
    let (name, namespace) = (name.rsplit('/').next().unwrap_or(name), pod_namespace(pod));
    let is_template = kind == "ResourceClaimTemplate";
    let is_namespaced = kind.starts_with("ResourceClaim");
    let (mut here, mut elsewhere) = (BTreeSet::new(), BTreeSet::new());
    for object in model.objects() {
        let is_requirements = is_template && object.is::<GpuRequirements>();
        if object.kind() != kind && !is_requirements {
            continue;
        }
        let its_namespace = model.namespace_of(object);
        if is_namespaced && its_namespace != namespace {
            elsewhere.extend((object.name() == name).then_some(its_namespace));
        } else if is_requirements && object.name() == name {
            return not_made(name, model.parse(object).ok());
        } else if !object.has("metadata.ownerReferences") || kind != "ResourceClaim" {
            here.insert(object.name());
        }
    }
    let list = |names: BTreeSet<&str>| abridge(&Vec::from_iter(&names), names.len(), FEW_NAMES);
    let create = match kind {
        "Node" => "Correct spec.nodeName, or leave it out.".to_owned(),
        "DeviceClass" if name.ends_with(DRIVER) && here.iter().all(|it| !it.ends_with(DRIVER)) => {
            "Install numaloom's chart, which makes it.".to_owned()
        }
        "DeviceClass" => "Install the driver that makes it, or correct the name.".to_owned(),
        _ if is_template => format!("Create it or a GPURequirements of that name in {namespace}."),
        _ => format!("Create it in {namespace}."),
    };
    match (elsewhere.is_empty(), here.is_empty()) {
        (false, _) => format!(
            "{create} There is one in {}, but a pod sees only its own namespace.",
            list(elsewhere)
        ),
        (_, false) => format!("{create} These exist: {}.", list(here)),
        _ => create,
    }
}

fn not_made(name: &str, requirements: Option<GpuRequirements>) -> String {
    let status = requirements.and_then(|it| it.status).unwrap_or_default();
    let mut conditions = status.conditions.iter();
    match conditions.find(|it| it.type_ == condition::READY && it.status != "True") {
        Some(ready) => format!("The GPURequirements {name} is not ready: {}", ready.message),
        None => format!(
            "numaloom's controller should have made it from the GPURequirements {name}. See that it runs."
        ),
    }
}
