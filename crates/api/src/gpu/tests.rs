use numaloom_placement::{Offer, Policy};
use numaloom_topology::Machine;
use serde_json::{Value, from_value, json};

use super::*;
use crate::{SliceOptions, resource_slices};

fn claim(spec: Value) -> Result<Value, SpecError> {
    let template = claim_template(&from_value(json!({"spec": spec})).unwrap())?;
    Ok(json!(template)["spec"]["spec"]["devices"].take())
}

fn order(spec: Value) -> String {
    let claim = claim(spec).unwrap();
    let names = claim["requests"].as_array().unwrap().iter();
    Vec::from_iter(names.map(|it| it["name"].as_str().unwrap())).join(" ")
}

#[test]
fn one_gpu_alone_is_one_bare_request() {
    let expected = json!({"requests": [{"name": "gpu-0", "exactly": {"deviceClassName": "gpu.numaloom.dev"}}]});
    assert_eq!(claim(json!({"count": 1})), Ok(expected.clone()));
    let idle = json!({"count": 1, "linked": true, "alignment": "preferred", "cpusPerGPU": 0, "memory": "0"});
    assert_eq!(claim(idle), Ok(expected));
}

#[test]
fn requests_with_many_answers_come_after_all_gpus() {
    let order = |alignment| {
        order(
            json!({"count": 2, "cpusPerGPU": 1, "alignment": alignment, "nics": {"className": "n"}}),
        )
    };
    assert_eq!(order("numa"), "gpu-0 host-0 gpu-1 host-1 nic-0 nic-1");
    assert_eq!(order("single-numa"), "host-0 gpu-0 gpu-1 nic-0 nic-1");
    for loose in ["socket", "preferred", "none"] {
        assert_eq!(order(loose), "gpu-0 gpu-1 nic-0 nic-1 host-0 host-1");
    }
}

#[test]
fn each_gpu_has_its_place_in_the_row() {
    let claim = claim(json!({"count": 8})).unwrap();
    let selector = claim["requests"][2]["exactly"]["selectors"][0]["cel"]["expression"]
        .as_str()
        .unwrap();
    assert!(
        selector.contains(".before >= 2 ") && selector.ends_with(".after >= 5"),
        "{selector}"
    );
}

#[test]
fn a_file_is_checked_like_an_applied_object() {
    for (spec, said) in [
        (json!({"count": 0}), "spec.count: it is 0"),
        (json!({"count": u32::MAX}), "spec.count: it is 4294967295"),
        (
            json!({"count": 17, "cpusPerGPU": 1}),
            "spec.count: with what goes with them, 17 GPUs take 34 devices",
        ),
        (json!({"count": 1, "memory": "80GB"}), "spec.memory: "),
        (
            json!({"count": 1, "memory": -1}),
            "spec.memory: -1 is negative",
        ),
        (
            json!({"count": 2, "hostMemoryPerGPU": "7Ei", "alignment": "single-numa"}),
            "spec.hostMemoryPerGPU: 7Ei is more than",
        ),
        (
            json!({"count": 1, "shared": true}),
            "spec.memory: it is required",
        ),
        (json!({"count": 1, "className": ""}), "spec.className: "),
        (
            json!({"count": 1, "nics": {"className": "a b"}}),
            "spec.nics.className: ",
        ),
        (
            json!({"count": 1, "hugepagesPerGPU": {"2M": 1}}),
            "spec.hugepagesPerGPU[\"2M\"]: the key is not",
        ),
        (
            json!({"count": 1, "hugepagesPerGPU": {"2048Ki": 1, "2Mi": 1}}),
            "spec.hugepagesPerGPU[\"2Mi\"]: another key",
        ),
    ] {
        let error = claim(spec).unwrap_err().to_string();
        assert!(error.starts_with(said), "{error}");
    }
}

#[test]
fn a_product_is_cut_as_devices_cut_it_and_cannot_leave_its_literal() {
    let literal = |product: &str| {
        let class = json!(
            device_class(&from_value(json!({"spec": {"product": product}})).unwrap()).unwrap()
        );
        let expression = class["spec"]["selectors"][1]["cel"]["expression"]
            .as_str()
            .unwrap();
        expression.split_once(" == ").unwrap().1.to_owned()
    };
    assert_eq!(
        literal("a\"\\\né"),
        r#""a\U00000022\U0000005c\U0000000a\U000000e9""#
    );
    assert_eq!(
        literal(&format!("{}™", "x".repeat(63))),
        format!("\"{}\"", "x".repeat(63))
    );
}

fn published(node: &str, machine: &Machine, generation: i64) -> SliceFacts {
    let options = SliceOptions {
        node_name: node.into(),
        padded: true,
        ..SliceOptions::default()
    };
    let mut slice = resource_slices(&Offer::new(machine, &Policy::default()), &options).remove(0);
    slice.spec.pool.generation = generation;
    SliceFacts::of(&slice)
}

fn verdict(slices: &[SliceFacts], selector: &str, spec: Value) -> String {
    let class = |_: &str| {
        Some(Class::Selectors(
            from_value(json!([{"cel": {"expression": selector}}])).ok()?,
        ))
    };
    let fit = Fleet::new(slices)
        .fit(&from_value(spec).unwrap(), class)
        .unwrap();
    format!("{:?} {}: {}", fit.possible, fit.reason, fit.message)
}

const GPUS: &str = "device.attributes['numaloom.dev'].kind == 'gpu'";

#[test]
fn a_no_is_about_the_node_that_comes_closest() {
    let fleet = ["dgx-a100", "dgx-h100", "gb200"]
        .map(|name| published(name, &Machine::built_in(name).unwrap(), 1));
    for (spec, expected) in [
        (json!({"count": 8, "memory": "80Gi"}), "Some(true) Fits"),
        (
            json!({"count": 1, "memory": "1Ti"}),
            "the largest, on gb200, has 184Gi",
        ),
        (
            json!({"count": 9}),
            "TooFewGPUs: no node can serve 9 GPUs; the closest, dgx-a100, has 8 of the class gpu.numaloom.dev",
        ),
        (
            json!({"count": 5, "memory": "100Gi"}),
            "gb200, has 4 of the class gpu.numaloom.dev with 100Gi",
        ),
        (
            json!({"count": 5, "alignment": "single-numa"}),
            "dgx-h100, has 4 on one NUMA node",
        ),
        (
            json!({"count": 8, "cpusPerGPU": 28}),
            "dgx-h100, can give 7 of them cpu=28 from their own NUMA node",
        ),
        (
            json!({"count": 8, "cpusPerGPU": 28, "alignment": "socket"}),
            "Some(true) Fits",
        ),
        (
            json!({"count": 4, "cpusPerGPU": 29, "alignment": "single-numa"}),
            "dgx-h100, does not offer cpu=116",
        ),
        (
            json!({"count": 1, "shared": true, "memory": 1}),
            "NotShared",
        ),
    ] {
        let said = verdict(&fleet, GPUS, spec);
        assert!(said.contains(expected), "{said}");
    }
    assert!(verdict(&[], GPUS, json!({"count": 1})).contains("NoGPUs"));
}

#[test]
fn a_selector_that_is_not_followed_leaves_a_yes_open_and_a_no_standing() {
    let fleet = [published("n", &Machine::built_in("gb200").unwrap(), 1)];
    let opaque = format!("{GPUS} && device.attributes['numaloom.dev'].uuid.startsWith('GPU')");
    assert!(verdict(&fleet, &opaque, json!({"count": 4})).starts_with("None "));
    assert!(verdict(&fleet, &opaque, json!({"count": 5})).starts_with("Some(false) TooFewGPUs"));
    for (test, expected) in [
        ("shared", "Some(false) NoGPUs"),
        ("shared == false", "Some(true)"),
    ] {
        let selector = format!("{GPUS} && device.attributes['numaloom.dev'].{test}");
        assert!(
            verdict(&fleet, &selector, json!({"count": 1})).starts_with(expected),
            "{test}"
        );
    }
}

#[test]
fn an_old_generation_does_not_count_and_an_unknown_numa_node_is_named() {
    let mut machine = Machine::built_in("gb200").unwrap();
    let old = published("n", &machine, 1);
    machine.gpus[0].numa_node = None;
    let said = verdict(
        &[old, published("n", &machine, 2)],
        GPUS,
        json!({"count": 4, "cpusPerGPU": 1}),
    );
    assert!(said.ends_with("has 3 that publish resource.kubernetes.io/numaNode; use the alignment preferred or none"), "{said}");
}
