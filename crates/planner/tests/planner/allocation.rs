//! The allocator's rules, each on a small node.

use numaloom_planner::Cluster;
use serde_json::{Value, json};

use crate::fixtures::{
    class, cluster, node, outcome, placed, pod, request, selectors, slice, template, with,
};

fn any(name: &str, more: Value) -> Value {
    request(name, "any", more)
}

fn on(slices: &[Value], claim: Value) -> Cluster {
    cluster(
        [node("n"), class("any", "true"), template("t", claim)]
            .iter()
            .chain(slices),
    )
}

/// What each of several pods with this claim gets, up to the first that is refused.
fn in_turn(slices: &[Value], claim: Value) -> Vec<String> {
    let mut cluster = on(slices, claim);
    let mut outcomes = vec![outcome(&mut cluster, &pod("p", &["t"]))];
    while outcomes.len() < 5 && outcomes.last().unwrap().starts_with("n:") {
        outcomes.push(outcome(&mut cluster, &pod("p", &["t"])));
    }
    outcomes
}

fn plain(names: &[&str]) -> Value {
    names.iter().map(|it| json!({"name": it})).collect()
}

fn one() -> Value {
    json!({"requests": [any("r", json!({}))]})
}

#[test]
fn pools_go_by_name_and_those_that_wait_go_last() {
    let pool = |name: &str, device: Value| {
        with(
            slice("n", json!([device])),
            json!({"spec": {"pool": {"name": name}}}),
        )
    };
    let slices = [
        pool("c", json!({"name": "second"})),
        pool(
            "a",
            json!({"name": "waits", "bindingConditions": ["attached"]}),
        ),
        pool("b", json!({"name": "first"})),
        with(
            pool("b", json!({"name": "old"})),
            json!({"spec": {"pool": {"generation": 0}}}),
        ),
    ];
    assert_eq!(
        in_turn(&slices, one())[..3],
        ["n: r=first", "n: r=second", "n: r=waits"]
    );
}

#[test]
fn a_flawed_pool_is_out_of_use() {
    let half = with(
        slice("n", plain(&["a"])),
        json!({"spec": {"pool": {"resourceSliceCount": 2}}}),
    );
    assert_eq!(
        in_turn(&[half], one()),
        ["1 node: the pool gpu.test/n is out of use: it is incomplete, with 1 of 2 slices"]
    );
    assert_eq!(
        in_turn(&[slice("n", plain(&["a", "a"]))], one()),
        ["1 node: the pool gpu.test/n is out of use: it has the device a twice"]
    );
}

#[test]
fn all_takes_everything_or_nothing_and_admin_access_holds_nothing() {
    let all = |admin: bool| json!({"requests": [any("r", json!({"allocationMode": "All", "adminAccess": admin}))]});
    let slices = [slice("n", plain(&["a", "b"]))];
    assert_eq!(
        in_turn(&slices, all(false)),
        [
            "n: r=a r=b",
            "1 node: 2 any devices are needed, but 0 of 2 are free (claim t, request r)"
        ]
    );
    assert_eq!(in_turn(&slices, all(true)), ["n: r=a r=b"; 5]);
    assert_eq!(
        in_turn(&[], all(false)),
        ["1 node: no devices of the class any (claim t, request r)"]
    );
}

#[test]
fn requests_are_rounded_by_the_policy() {
    let got = |policy: Value, asked: Value| {
        let device = json!({"name": "a", "allowMultipleAllocations": true, "capacity": {"c": {"value": "20", "requestPolicy": policy}}});
        let mut cluster = on(
            &[slice("n", json!([device]))],
            json!({"requests": [any("r", json!({"capacity": {"requests": asked}}))]}),
        );
        match cluster.fits(&pod("p", &["t"])).unwrap() {
            Some(_) => json!(placed(&mut cluster, &pod("p", &["t"])).claims[0].allocation)["devices"]["results"][0]["consumedCapacity"]["c"].clone(),
            None => outcome(&mut cluster, &pod("p", &["t"])).into(),
        }
    };
    let range = json!({"default": "2", "validRange": {"min": "2", "step": "3", "max": "11"}});
    assert_eq!(got(json!(null), json!({})), "20");
    assert_eq!(got(json!(null), json!({"c": "1500m"})), "1500m");
    assert_eq!(got(range.clone(), json!({})), "2");
    assert_eq!(got(range.clone(), json!({"c": "1"})), "2");
    assert_eq!(got(range.clone(), json!({"c": "5100m"})), "8");
    assert_eq!(
        got(
            json!({"default": "4", "validValues": ["4", "16"]}),
            json!({"c": "5"})
        ),
        "16"
    );
    assert_eq!(
        got(range.clone(), json!({"c": "12"})),
        "1 node: the request is for 12 of c, but one any device allows at most 11 a request (claim t, request r)"
    );
    assert_eq!(
        got(range, json!({"d": "0"})),
        "1 node: the any devices have no capacity named d (claim t, request r)"
    );
}

fn partitioned(parts: &[(&str, u32, &[&str])]) -> [Value; 2] {
    let part = |(name, amount, groups): &(&str, u32, &[&str])| {
        let draw = json!({"counterSet": "gpu", "counters": {"slices": {"value": amount.to_string()}}, "compatibilityGroups": groups});
        json!({"name": name, "consumesCounters": [draw]})
    };
    let sets = json!({"spec": {"sharedCounters": [{"name": "gpu", "counters": {"slices": {"value": "7"}}}]}});
    [
        slice("n", parts.iter().map(part).collect()),
        with(slice("n", json!([])), sets),
    ]
    .map(|it| with(it, json!({"spec": {"pool": {"resourceSliceCount": 2}}})))
}

#[test]
fn partitions_share_counters_and_need_a_common_group() {
    assert_eq!(
        in_turn(
            &partitioned(&[("big", 4, &[]), ("also-big", 4, &[]), ("small", 2, &[])]),
            one()
        ),
        [
            "n: r=big",
            "n: r=small",
            "1 node: one any device takes 4 of the shared counter slices, but other partitions leave 1 (claim t, request r)"
        ]
    );
    assert_eq!(
        in_turn(
            &partitioned(&[
                ("a", 1, &["mig", "x"]),
                ("none", 1, &[]),
                ("b", 1, &["mig", "y"]),
                ("c", 1, &["x", "y"])
            ]),
            one()
        ),
        [
            "n: r=a",
            "n: r=b",
            "1 node: the free any devices cannot be used beside the partitions that are in use (claim t, request r)"
        ]
    );
}

#[test]
fn a_rule_taints_the_devices_that_it_selects() {
    let rule = |selector, effect| json!({"kind": "DeviceTaintRule", "spec": {"deviceSelector": selector, "taint": {"key": "bad", "effect": effect}}});
    let objects = [
        rule(json!({"driver": "gpu.test", "device": "a"}), "NoExecute"),
        rule(json!({"pool": "other"}), "NoSchedule"),
        rule(json!({}), "None"),
        slice("n", plain(&["a", "b"])),
    ];
    assert_eq!(in_turn(&objects, one())[0], "n: r=b");
    let tolerant = any(
        "r",
        json!({"tolerations": [{"key": "bad", "operator": "Exists"}]}),
    );
    assert_eq!(
        in_turn(&objects, json!({"requests": [tolerant]}))[0],
        "n: r=a"
    );
}

#[test]
fn a_derived_attribute_can_be_matched() {
    let devices =
        ["0-x", "1-x", "1-y"].map(|it| json!({"name": it, "attributes": {"path": {"string": it}}}));
    let derived = json!([{"name": "derived/zone", "expression": "device.attributes['gpu.test'].path.split('-')[0]"}]);
    let claim = json!({
        "requests": [any("r", json!({"count": 2, "derivedAttributes": derived}))],
        "constraints": [{"matchAttribute": "derived/zone"}],
    });
    assert_eq!(
        in_turn(&[slice("n", json!(devices))], claim)[0],
        "n: r=1-x r=1-y"
    );
}

#[test]
fn a_selector_fails_only_on_a_device_that_the_scheduler_comes_to() {
    let devices = json!([{"name": "a", "attributes": {"good": {"bool": true}}}, {"name": "b"}]);
    let claim = json!({"requests": [any("r", json!({"selectors": selectors("device.attributes['gpu.test'].good")}))]});
    assert_eq!(
        in_turn(&[slice("n", devices)], claim),
        [
            "n: r=a",
            "1 node: the scheduler gives up on the claim t: for the request r, `device.attributes['gpu.test'].good` \
             fails on the device b of gpu.test: no such key: good"
        ]
    );
}

#[test]
fn the_allocation_carries_config_and_a_node_selector() {
    let opaque = |name: &str| json!({"driver": "gpu.test", "parameters": {"from": name}});
    let in_rack = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["r1"]}]}]});
    let choices = json!([{"name": "many", "deviceClassName": "any", "count": 9}, {"name": "few", "deviceClassName": "any"}]);
    let config = ["a/many", "a/few"].map(|it| json!({"requests": [it], "opaque": opaque(it)}));
    let mut cluster = cluster(&[
        node("outside"),
        with(node("n"), json!({"metadata": {"labels": {"rack": "r1"}}})),
        with(
            class("any", "true"),
            json!({"spec": {"config": [{"opaque": opaque("class")}]}}),
        ),
        with(
            slice("n", plain(&["x", "y"])),
            json!({"spec": {"nodeName": null, "nodeSelector": in_rack}}),
        ),
        template(
            "t",
            json!({"requests": [{"name": "a", "firstAvailable": choices}, any("b", json!({}))], "config": config}),
        ),
    ]);
    let placement = placed(&mut cluster, &pod("p", &["t"]));
    let result = |request, device| json!({"request": request, "driver": "gpu.test", "pool": "n", "device": device});
    let config = json!([
        {"source": "FromClass", "opaque": opaque("class")},
        {"source": "FromClaim", "opaque": opaque("a/few"), "requests": ["a/few"]},
    ]);
    assert_eq!(placement.node, "n");
    assert_eq!(
        json!(placement.claims[0].allocation),
        json!({"devices": {"results": [result("a/few", "x"), result("b", "y")], "config": config}, "nodeSelector": in_rack})
    );
}
