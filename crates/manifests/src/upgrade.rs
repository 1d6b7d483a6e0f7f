//! Rewrites older shapes of the DRA API as those of Kubernetes 1.37.

use crate::tree::{Node, Value};

const DRA_V1: &str = "resource.k8s.io/v1";
const DRA_V1ALPHA3: &str = "resource.k8s.io/v1alpha3";
const DRA_V1BETA1: &str = "resource.k8s.io/v1beta1";
const DRA_V1BETA2: &str = "resource.k8s.io/v1beta2";

pub(crate) fn upgrade(object: &mut Node) {
    let text = |key| (object.get(key).and_then(Node::text)).map(smol_str::SmolStr::new);
    let (Some(version), Some(kind)) = (text("apiVersion"), text("kind")) else {
        return;
    };
    if version == DRA_V1BETA1 {
        from_v1beta1(object, &kind);
    }
    let is_alpha_rule = version == DRA_V1ALPHA3 && kind == "DeviceTaintRule";
    if version == DRA_V1BETA1 || version == DRA_V1BETA2 || is_alpha_rule {
        object.set_text("apiVersion", DRA_V1);
    }
    match (version.as_str(), kind.as_str()) {
        ("v1", "Pod") => (object.items_mut(&["status", "nodeAllocatableResourceClaimStatuses"]))
            .iter_mut()
            .for_each(claim_status_from_1_36),
        (DRA_V1 | DRA_V1BETA1 | DRA_V1BETA2, "ResourceSlice") => {
            (object.items_mut(&["spec", "devices"]).iter_mut()).for_each(costs_from_1_36);
        }
        _ => {}
    }
}

fn from_v1beta1(object: &mut Node, kind: &str) {
    let (path, rewrite): (&[&str], fn(&mut Node)) = match kind {
        "ResourceSlice" => (&["spec", "devices"], flatten_basic),
        "ResourceClaim" => (&["spec", "devices", "requests"], nest_exactly),
        "ResourceClaimTemplate" => (&["spec", "spec", "devices", "requests"], nest_exactly),
        _ => return,
    };
    object.items_mut(path).iter_mut().for_each(rewrite);
}

fn flatten_basic(device: &mut Node) {
    if let Some(mut basic) = device.remove("basic")
        && let (Some(fields), Some(more)) = (device.entries_mut(), basic.entries_mut())
    {
        fields.append(more);
    }
}

fn nest_exactly(request: &mut Node) {
    let has_choices = request.get("firstAvailable").is_some();
    let line = request.line;
    if let Some(fields) = request.entries_mut()
        && !has_choices
    {
        let exactly = fields.extract_if(.., |(key, _)| key != "name").collect();
        fields.push(("exactly".into(), Node::new(line, Value::Map(exactly))));
    }
}

/// 1.36 has `resources: {name: quantity}` where 1.37 has `mapping: [{name, quantity}]`.
fn claim_status_from_1_36(status: &mut Node) {
    let Some(mut resources) = status.remove("resources") else {
        return;
    };
    if let Some(amounts) = resources.entries_mut() {
        let mapped = amounts.drain(..).map(|(name, quantity)| {
            let mut item = wrap("quantity", quantity);
            item.set_text("name", &name);
            item
        });
        resources.value = Value::List(mapped.collect());
    }
    if status.get("mapping").is_none() {
        status.set("mapping", resources);
    }
}

/// 1.36 has one multiplier, 1 by default, which applies to the capacity if one is named and else to the device count.
fn costs_from_1_36(device: &mut Node) {
    let Some(mut costs) = device.remove("nodeAllocatableResourceMappings") else {
        return;
    };
    for (_, cost) in costs.entries_mut().into_iter().flatten() {
        let one = Node::new(cost.line, Value::Bare("1".into()));
        let multiplier = cost.remove("allocationMultiplier").unwrap_or(one);
        match cost.get("capacityKey") {
            Some(_) => cost.set("capacityMultiplier", multiplier),
            None => cost.set("deviceMultiplier", multiplier),
        }
        *cost = wrap("mapping", cost.clone());
    }
    if device.get("nodeAllocatableResources").is_none() {
        device.set("nodeAllocatableResources", costs);
    }
}

fn wrap(key: &str, value: Node) -> Node {
    Node::new(value.line, Value::Map(vec![(key.into(), value)]))
}
