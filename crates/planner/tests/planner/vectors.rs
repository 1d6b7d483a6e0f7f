//! The table of Kubernetes' own allocator, from `../shared`.

use numaloom_accounting::Quantity;
use numaloom_planner::{Builder, Cause, Error, Verdict};
use serde_json::{Value, json};

use crate::fixtures::{add, pod_with, shared_vectors};

/// These expect what happens with a feature gate off.
const GATE_IS_OFF: [&str; 12] = [
    "admin-006",
    "alternatives-011",
    "binding-004",
    "capacity-001",
    "capacity-002",
    "list-match-012",
    "partition-011",
    "partition-012",
    "taint-007",
    "taint-009",
    "taint-011",
    "taint-013",
];

#[test]
fn kubernetes_own_cases_agree() {
    let Some(cases) = shared_vectors("allocation.json") else {
        return;
    };
    let cases: Vec<_> = cases
        .iter()
        .filter(|it| !GATE_IS_OFF.iter().any(|name| it["name"] == *name))
        .collect();
    assert_eq!(cases.len(), 211);
    let mut wrong = Vec::new();
    for case in cases {
        let expected = match &case["expect"] {
            it if it["error"] == true => json!("error"),
            it if it["unallocatable"] == true => json!("unallocatable"),
            _ => comparable(
                case["expectAllocations"]
                    .as_array()
                    .cloned()
                    .unwrap_or_default()
                    .into(),
            ),
        };
        let (got, detail) = run(case).unwrap_or_else(|error| (json!("error"), error.to_string()));
        if got != expected {
            wrong.push(format!(
                "{} ({}): {detail}\n  got      {got}\n  expected {expected}",
                case["name"], case["about"]
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn run(case: &Value) -> Result<(Value, String), Error> {
    let list = |field: &str| case[field].as_array().cloned().unwrap_or_default();
    let mut builder = Builder::default();
    for object in [list("classes"), list("slices"), vec![case["node"].clone()]]
        .iter()
        .flatten()
    {
        add(&mut builder, object)?;
    }
    let mut entries = Vec::new();
    for (index, mut claim) in list("claims").into_iter().enumerate() {
        let name = format!("claim-{index}");
        claim["metadata"] = json!({"name": name});
        add(&mut builder, &claim)?;
        entries.push(json!({"name": name, "resourceClaimName": name}));
    }
    let mut held = [
        list("allocatedDevices"),
        list("allocatedCapacity"),
        list("allocatedShares"),
    ];
    held[1]
        .iter_mut()
        .for_each(|it| it["shareID"] = json!("earlier"));
    held.iter_mut()
        .flatten()
        .for_each(|it| it["request"] = json!("earlier"));
    let status = json!({"allocation": {"devices": {"results": held.concat()}}});
    add(
        &mut builder,
        &json!({"kind": "ResourceClaim", "metadata": {"name": "earlier"}, "status": status}),
    )?;

    Ok(
        match builder
            .build()
            .place(&pod_with("pod", json!({"resourceClaims": entries})))?
        {
            Verdict::Placed(it) => (
                comparable(it.claims.iter().map(|it| json!(it.allocation)).collect()),
                String::new(),
            ),
            Verdict::Refused(refusal) => {
                let cause = &refusal.groups[0].cause;
                let verdict = match cause {
                    Cause::Devices(_) => "unallocatable",
                    Cause::Pool { problem, .. } if problem.contains("incomplete") => {
                        "unallocatable"
                    }
                    Cause::Pool { .. } | Cause::Failed { .. } | Cause::Missing { .. } => "error",
                    _ => "something else",
                };
                (json!(verdict), cause.to_string())
            }
        },
    )
}

/// Without what may differ: empty fields, the spelling of amounts, share IDs, and the order of requirements.
fn comparable(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(comparable).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| {
                let mut value = comparable(value);
                match (key.as_str(), &mut value) {
                    ("shareID", _) => value = json!(true),
                    ("matchExpressions" | "matchFields", Value::Array(items)) => {
                        items.sort_by_key(ToString::to_string)
                    }
                    ("consumedCapacity", Value::Object(amounts)) => {
                        amounts.values_mut().for_each(|it| {
                            *it = json!(
                                it.as_str()
                                    .unwrap()
                                    .parse::<Quantity>()
                                    .unwrap()
                                    .to_millis()
                            );
                        })
                    }
                    _ => {}
                }
                (key, value)
            });
            fields
                .filter(|(_, value)| ![json!([]), json!({}), json!(null)].contains(value))
                .collect()
        }
        other => other,
    }
}
