//! Objects in a few words.

use std::path::Path;

use k8s_openapi::api::core::v1::Pod;
use numaloom_api::{SliceOptions, resource_slices};
use numaloom_placement::{Offer, Policy};
use numaloom_planner::{Builder, Cluster, Error, Placement, Verdict};
use numaloom_topology::Machine;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) const NUMA_NODE: &str = "resource.kubernetes.io/numaNode";

pub(crate) fn typed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

/// `None`, with a message, where the shared data is absent.
pub(crate) fn shared_vectors(file: &str) -> Option<Vec<Value>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../../shared/vectors")
        .join(file);
    if !path.is_file() {
        assert_ne!(
            std::env::var("CI").as_deref(),
            Ok("true"),
            "{} is missing",
            path.display()
        );
        eprintln!("skipped: {} is missing", path.display());
        return None;
    }
    Some(serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
}

pub(crate) fn add(builder: &mut Builder, object: &Value) -> Result<(), Error> {
    match object["kind"].as_str().unwrap() {
        "Node" => builder.add_node(&typed(object)),
        "ResourceSlice" => builder.add_slice(typed(object)),
        "DeviceClass" => builder.add_class(&typed(object)),
        "ResourceClaim" => builder.add_claim(&typed(object)),
        "ResourceClaimTemplate" => builder.add_template(&typed(object)),
        "DeviceTaintRule" => {
            builder.add_taint_rule(&typed(object));
            Ok(())
        }
        _ => builder.add_pod(&typed(object)),
    }
}

pub(crate) fn builder<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Builder {
    let mut builder = Builder::default();
    objects
        .into_iter()
        .for_each(|it| add(&mut builder, it).unwrap());
    builder
}

pub(crate) fn cluster<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Cluster {
    builder(objects).build()
}

/// `base` with `more` laid over it.
pub(crate) fn with(mut base: Value, more: Value) -> Value {
    let (Some(fields), Value::Object(more)) = (base.as_object_mut(), &more) else {
        return more;
    };
    for (key, value) in more {
        let old = fields.remove(key).unwrap_or_default();
        fields.insert(key.clone(), with(old, value.clone()));
    }
    base
}

pub(crate) fn node(name: &str) -> Value {
    json!({"kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"cpu": "224", "memory": "2Ti"}}})
}

/// The pool `node` of the driver `gpu.test`.
pub(crate) fn slice(node: &str, devices: Value) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    json!({"kind": "ResourceSlice", "metadata": {"name": node},
        "spec": {"driver": "gpu.test", "nodeName": node, "pool": pool, "devices": devices}})
}

pub(crate) fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

pub(crate) fn class(name: &str, expression: &str) -> Value {
    json!({"kind": "DeviceClass", "metadata": {"name": name}, "spec": {"selectors": selectors(expression)}})
}

pub(crate) fn template(name: &str, devices: Value) -> Value {
    json!({"kind": "ResourceClaimTemplate", "metadata": {"name": name}, "spec": {"spec": {"devices": devices}}})
}

pub(crate) fn request(name: &str, class: &str, more: Value) -> Value {
    json!({"name": name, "exactly": with(json!({"deviceClassName": class}), more)})
}

pub(crate) fn gpus(name: &str, count: usize) -> Value {
    request(name, "gpu.numaloom.dev", json!({"count": count}))
}

pub(crate) fn host(name: &str, amounts: Value) -> Value {
    request(
        name,
        "numa.numaloom.dev",
        json!({"capacity": {"requests": amounts}}),
    )
}

pub(crate) fn aligned(requests: &[Value]) -> Value {
    json!({"requests": requests, "constraints": [{"matchAttribute": NUMA_NODE}]})
}

/// So many groups of one GPU and some CPUs, each on one NUMA node.
pub(crate) fn plain_groups(count: usize, cpus: u32) -> Value {
    let names = |it| [format!("gpu-{it}"), format!("host-{it}")];
    let requests = (0..count)
        .map(names)
        .flat_map(|[gpu, cpu]| [gpus(&gpu, 1), host(&cpu, json!({"cpu": cpus.to_string()}))]);
    let constraints =
        (0..count).map(|it| json!({"matchAttribute": NUMA_NODE, "requests": names(it)}));
    json!({"requests": requests.collect::<Vec<_>>(), "constraints": constraints.collect::<Vec<_>>()})
}

/// With a claim from each template, under the template's name.
pub(crate) fn pod_json(name: &str, templates: &[&str]) -> Value {
    let entries: Vec<_> = templates
        .iter()
        .map(|it| json!({"name": it, "resourceClaimTemplateName": it}))
        .collect();
    json!({"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{"name": "main"}], "resourceClaims": entries}})
}

pub(crate) fn pod(name: &str, templates: &[&str]) -> Pod {
    typed(&pod_json(name, templates))
}

pub(crate) fn pod_with(name: &str, spec: Value) -> Pod {
    typed(&with(pod_json(name, &[]), json!({"spec": spec})))
}

pub(crate) fn requesting(requests: Value) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": requests}}]})
}

/// Our classes, and nodes `n0`, `n1`... with the slices that the agent publishes for a DGX H100.
pub(crate) fn dgx_cluster(nodes: usize, more: &[Value]) -> Cluster {
    let ours = |kind| {
        class(
            &format!("{kind}.numaloom.dev"),
            &format!(
                r#"device.driver == "numaloom.dev" && device.attributes["numaloom.dev"].kind == "{kind}""#
            ),
        )
    };
    let mut builder = builder(&[ours("gpu"), ours("numa")]);
    let offer = Offer::new(&Machine::built_in("dgx-h100").unwrap(), &Policy::default());
    for index in 0..nodes {
        let mut options = SliceOptions::default();
        (options.node_name, options.padded) = (format!("n{index}"), true);
        add(&mut builder, &node(&options.node_name)).unwrap();
        for mut slice in resource_slices(&offer, &options) {
            for device in slice
                .spec
                .devices
                .iter_mut()
                .flatten()
                .filter(|it| it.name.starts_with("gpu"))
            {
                let uuid = typed(&json!({"string": format!("GPU-{index}-{}", device.name)}));
                device
                    .attributes
                    .get_or_insert_default()
                    .insert("uuid".to_owned(), uuid);
            }
            builder.add_slice(slice).unwrap();
        }
    }
    more.iter().for_each(|it| add(&mut builder, it).unwrap());
    builder.build()
}

#[track_caller]
pub(crate) fn placed(cluster: &mut Cluster, pod: &Pod) -> Placement {
    match cluster.place(pod).unwrap() {
        Verdict::Placed(placement) => placement,
        Verdict::Refused(refusal) => panic!("{refusal:?}"),
    }
}

/// The node and each device, as `n0: request=device ...`, or else the reasons.
pub(crate) fn outcome(cluster: &mut Cluster, pod: &Pod) -> String {
    match cluster.place(pod).unwrap() {
        Verdict::Placed(placement) => {
            let results = placement
                .claims
                .iter()
                .flat_map(|it| &it.allocation.devices)
                .flat_map(|it| &it.results)
                .flatten();
            format!(
                "{}:{}",
                placement.node,
                results
                    .map(|it| format!(" {}={}", it.request, it.device))
                    .collect::<String>()
            )
        }
        Verdict::Refused(refusal) => refusal
            .groups
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("\n"),
    }
}
