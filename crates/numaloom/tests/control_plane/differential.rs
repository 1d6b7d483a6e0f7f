//! Random pods get the same verdicts and the same devices from the planner as from the real scheduler.
//!
//! The scheduler here is 1.34, and the planner follows 1.37. So the pods keep to what both do alike:
//!
//! - Our slices are padded, and no other slice has capacities, since 1.34 checks the wrong device's.
//! - A shareable device is asked for once a request, since 1.34 may give one request the same device twice.
//! - `distinctAttribute` covers NUMA devices alone, since 1.34 finds two values equal only on one and the same device.
//! - A class has one pool on a node, since 1.34 tries pools in no order.
//! - Nodes have CPUs and memory to spare, since 1.34 does not count claims. Other resources run out.
//!
//! Each pod selects one node, because the scheduler breaks ties between nodes at random.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use numaloom_accounting::Quantity;
use numaloom_api::{SliceOptions, resource_slices};
use numaloom_placement::{Offer, Policy};
use numaloom_planner::{Builder, Cause, Cluster, Verdict};
use numaloom_testbed::{ControlPlane, wait_for};
use numaloom_topology::Machine;
use serde_json::{Value, from_value, json};

use crate::PATIENCE;

const NODES: usize = 60;
/// In each round every node gets one pod, so the scheduler's order cannot matter.
const ROUNDS: usize = 9;
const NUMA_NODE: &str = "resource.kubernetes.io/numaNode";

/// By claim, each device with its request and what it consumes. `None` for a pod that does not fit.
type Outcome = Option<BTreeMap<String, Vec<String>>>;

#[test]
fn the_planner_agrees_with_the_scheduler() -> Result<()> {
    let seed = std::env::var("NUMALOOM_SEED").map_or(Ok(1), |it| it.parse())?;
    let rng = &mut Rng::with_seed(seed);
    let plane = ControlPlane::start()?;
    plane.kubectl(&[
        "label",
        "namespace",
        "default",
        "resource.kubernetes.io/admin-access=true",
    ])?;
    let mut planner = set_up(&plane, rng)?;

    let mut expected = BTreeMap::new();
    let mut specs = BTreeMap::new();
    for round in 0..ROUNDS {
        let (mut claims, mut pods) = (Vec::new(), Vec::new());
        for node in 0..NODES {
            let name = format!("pod-{round}-{node}");
            let own: Vec<_> = (0..[1, 1, 1, 2][rng.usize(..4)])
                .map(|_| random_claim(rng))
                .collect();
            let pod = random_pod(rng, &name, node, own.len());
            expected.insert(name.clone(), plan(&mut planner, &pod, &own)?);
            claims.extend(
                own.iter()
                    .enumerate()
                    .map(|(index, it)| object("ResourceClaim", &format!("{name}-{index}"), it)),
            );
            specs.insert(name, json!(own));
            pods.push(pod);
        }
        create(&plane, &[claims, pods].concat())?;
        // A refusal may be taken back, so it is waited out, and all earlier pods are compared again. A binding is final.
        let wrong = wait_for(
            &format!("the scheduler to agree in round {round} of seed {seed}"),
            PATIENCE,
            || {
                let actual = scheduled(&plane)?;
                ensure!(
                    actual.len() == expected.len(),
                    "it has not yet seen every pod"
                );
                let wrong: Vec<_> = expected
                    .iter()
                    .filter(|(name, outcome)| actual[*name] != **outcome)
                    .collect();
                let lines = wrong.iter().map(|(name, it)| {
                    format!(
                        "\n{name}: {}\n  planned   {it:?}\n  scheduled {:?}",
                        specs[*name], actual[*name]
                    )
                });
                let report: String = lines.collect();
                ensure!(
                    wrong.is_empty() || wrong.iter().any(|it| actual[it.0].is_some()),
                    "{report}"
                );
                Ok(report)
            },
        )?;
        ensure!(wrong.is_empty(), "in round {round} of seed {seed}: {wrong}");
    }
    let placed = expected.values().flatten().count();
    println!("{placed} of {} pods were placed", expected.len());
    ensure!(
        placed >= 150 && expected.len() - placed >= 150,
        "{placed} pods were placed: too lopsided to tell"
    );
    Ok(())
}

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn create(plane: &ControlPlane, objects: &[Value]) -> Result<()> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    plane
        .kubectl_with_input(
            &["create", "--validate=false", "-f", "-"],
            &list.to_string(),
        )
        .map(drop)
}

fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// The planner gets what the API server has stored.
fn set_up(plane: &ControlPlane, rng: &mut Rng) -> Result<Cluster> {
    let ours = |kind| {
        format!(
            "device.driver == 'numaloom.dev' && device.attributes['numaloom.dev'].kind == '{kind}'"
        )
    };
    let classes = [
        ("gpu", ours("gpu")),
        ("numa", ours("numa")),
        ("nic", "device.driver == 'nic.test'".to_owned()),
    ];
    let mut objects = classes
        .map(|(name, it)| object("DeviceClass", name, &json!({"selectors": selectors(&it)})))
        .to_vec();
    for index in 0..NODES {
        let name = format!("node-{index}");
        let resources = json!({"cpu": "9000", "memory": "90Ti", "pods": rng.u8(6..12).to_string(), "a.test/token": "4"});
        let taints = (index % 12 == 0).then(|| json!([{"key": "special", "effect": "NoSchedule"}]));
        objects.push(json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"index": index.to_string()}},
            "spec": {"taints": taints},
            "status": {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]},
        }));
        let mut policy = Policy::default();
        policy.whole_cores_only = rng.bool();
        let machine = Machine::built_in(["dgx-h100", "dgx-h100", "dgx-a100"][rng.usize(..3)])?;
        let mut options = SliceOptions::default();
        (options.node_name, options.padded) = (name.clone(), true);
        objects.extend(
            resource_slices(&Offer::new(&machine, &policy), &options)
                .iter()
                .map(|it| json!(it)),
        );

        let nics: Vec<_> = (0..6).map(|it| random_nic(rng, it)).collect();
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": "nic.test", "nodeName": name, "pool": pool, "devices": nics});
        objects.push(object("ResourceSlice", &format!("{name}-nics"), &spec));
    }
    create(plane, &objects)?;

    let mut builder = Builder::default();
    for item in items(plane, "nodes,deviceclasses,resourceslices")? {
        match item["kind"].as_str() {
            Some("Node") => builder.add_node(&from_value(item)?),
            Some("DeviceClass") => builder.add_class(&from_value(item)?),
            _ => builder.add_slice(from_value(item)?),
        }?;
    }
    Ok(builder.build())
}

fn random_nic(rng: &mut Rng, index: usize) -> Value {
    let mut attributes = json!({"speed": {"int": 100 << rng.u8(..3)}, "firmware": {"version": format!("1.{}.0", rng.u8(8..12))}});
    if rng.u8(..8) > 0 {
        attributes[NUMA_NODE] = json!({"int": rng.u8(..2)});
    }
    let taints = (rng.u8(..6) == 0).then(|| json!([{"key": "flaky", "effect": "NoSchedule"}]));
    json!({"name": format!("nic-{index}"), "attributes": attributes, "taints": taints})
}

fn random_want(rng: &mut Rng, class: &str) -> Value {
    let mut want = json!({"deviceClassName": class});
    let expressions = match class {
        "numa" => {
            let most = if rng.bool() { 20 } else { 70 };
            let amounts = json!({"cpu": rng.u32(1..most).to_string(), "memory": format!("{}G", rng.u32(1..300))});
            want["capacity"] = json!({"requests": amounts});
            [
                "device.attributes['dra.net'].numaNode % 2 == 1",
                "device.capacity['numaloom.dev'].cpu.isGreaterThan(quantity('31'))",
            ]
        }
        "gpu" => {
            want["count"] = json!([1, 1, 1, 2, 2, 3][rng.usize(..6)]);
            [
                "cel.bind(gpu, device.attributes['numaloom.dev'], gpu.before >= 2 && gpu.after >= 1)",
                "device.attributes['numaloom.dev'].productName.lowerAscii().matches('h[0-9]+')",
            ]
        }
        _ => {
            want["count"] = json!(rng.u8(1..=2));
            want["tolerations"] = json!(
                rng.bool()
                    .then(|| json!([{"key": "flaky", "operator": "Exists"}]))
            );
            [
                "device.attributes['nic.test'].speed in [200, 400]",
                "device.attributes['nic.test'].firmware.isGreaterThan(semver('1.9.0'))",
            ]
        }
    };
    want["selectors"] = json!(expressions.get(rng.usize(..7)).map(|it| selectors(it)));
    want
}

fn random_claim(rng: &mut Rng) -> Value {
    if rng.u8(..12) == 0 {
        let mut all = random_want(rng, "nic");
        (all["count"], all["allocationMode"], all["adminAccess"]) =
            (Value::Null, json!("All"), json!(rng.bool()));
        return json!({"devices": {"requests": [{"name": "all", "exactly": all}]}});
    }
    let (mut requests, mut matched, mut hosts) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..rng.usize(1..=3) {
        let (name, class) = (
            format!("r{index}"),
            ["gpu", "gpu", "numa", "numa", "nic"][rng.usize(..5)],
        );
        if rng.u8(..5) == 0 {
            let choices = ["near", "any"].map(|choice| {
                let mut want = random_want(rng, class);
                want["name"] = json!(choice);
                want
            });
            requests.push(json!({"name": name, "firstAvailable": choices}));
            matched.push(format!("{name}/near"));
        } else {
            let want = random_want(rng, class);
            hosts.extend((class == "numa").then(|| name.clone()));
            requests.push(json!({"name": name, "exactly": want}));
            matched.push(name);
        }
    }
    let constraints = match rng.u8(..6) {
        0..3 if hosts.len() > 1 => json!([{"distinctAttribute": NUMA_NODE, "requests": hosts}]),
        0..4 => json!([{"matchAttribute": NUMA_NODE, "requests": matched}]),
        _ => json!([]),
    };
    json!({"devices": {"requests": requests, "constraints": constraints}})
}

fn random_pod(rng: &mut Rng, name: &str, node: usize, claims: usize) -> Value {
    let entries = (0..claims)
        .map(|it| json!({"name": format!("c{it}"), "resourceClaimName": format!("{name}-{it}")}));
    let limits = json!({"a.test/token": ([0, 0, 0, 1, 2][rng.usize(..5)]).to_string()});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
        "containers": [{"name": "main", "image": "none", "resources": {"limits": limits}}],
        "nodeSelector": {"index": node.to_string()},
        "tolerations": rng.bool().then(|| json!([{"key": "special", "operator": "Exists"}])),
        "resourceClaims": entries.collect::<Vec<_>>(),
    }})
}

/// A cluster takes no more claims once it is built, so the planner gets each as a template.
fn plan(planner: &mut Cluster, pod: &Value, claims: &[Value]) -> Result<Outcome> {
    let mut pod = pod.clone();
    for (index, claim) in claims.iter().enumerate() {
        let name = format!("c{index}");
        planner.add_template(&from_value(object(
            "ResourceClaimTemplate",
            &name,
            &json!({"spec": claim}),
        ))?)?;
        pod["spec"]["resourceClaims"][index] =
            json!({"name": name, "resourceClaimTemplateName": name});
    }
    match planner.place(&from_value(pod)?)? {
        Verdict::Placed(it) => Ok(Some(
            it.claims
                .iter()
                .map(|it| (it.entry.clone(), devices(&json!(it.allocation))))
                .collect(),
        )),
        Verdict::Refused(it) => {
            ensure!(
                !it.is_undecided() && !matches!(it.groups[0].cause, Cause::Failed { .. }),
                "{it:?}"
            );
            Ok(None)
        }
    }
}

fn devices(allocation: &Value) -> Vec<String> {
    let device = |result: &Value| {
        let amounts = result["consumedCapacity"].as_object().into_iter().flatten();
        let amounts = amounts.map(|(name, it)| {
            format!(
                " {name}={:?}",
                from_value::<Quantity>(it.clone()).unwrap().to_units()
            )
        });
        let [request, pool, device] =
            ["request", "pool", "device"].map(|it| result[it].as_str().unwrap());
        format!("{request}={pool}/{device}{}", amounts.collect::<String>())
    };
    allocation["devices"]["results"]
        .as_array()
        .into_iter()
        .flatten()
        .map(device)
        .collect()
}

fn items(plane: &ControlPlane, kinds: &str) -> Result<Vec<Value>> {
    Ok(from_value(plane.get_json(&[kinds])?["items"].take())?)
}

/// For the pods on which the scheduler has spoken.
fn scheduled(plane: &ControlPlane) -> Result<BTreeMap<String, Outcome>> {
    let list = |path: &str| -> Result<Value> {
        Ok(serde_json::from_str(
            &plane.kubectl(&["get", "--raw", path])?,
        )?)
    };
    let (pods, claims) = (
        list("/api/v1/pods")?,
        list("/apis/resource.k8s.io/v1/resourceclaims")?,
    );
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let claims = claims["items"].as_array().into_iter().flatten();
    let allocations: BTreeMap<_, _> = claims
        .map(|it| (text(&it["metadata"]["name"]), &it["status"]["allocation"]))
        .collect();
    let outcomes = pods["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|pod| {
            let outcome = if pod["spec"]["nodeName"].is_string() {
                let entries = pod["spec"]["resourceClaims"].as_array()?.iter();
                Some(
                    entries
                        .map(|it| {
                            (
                                text(&it["name"]),
                                devices(allocations[&text(&it["resourceClaimName"])]),
                            )
                        })
                        .collect(),
                )
            } else if pod["status"]["conditions"][0]["reason"] == "Unschedulable" {
                None
            } else {
                return None;
            };
            Some((text(&pod["metadata"]["name"]), outcome))
        });
    Ok(outcomes.collect())
}
