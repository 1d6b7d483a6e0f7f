//! Nodes' own rules, accounting, shared claims, gangs and the figures of use.

use numaloom_accounting::{Cost, emulated};
use numaloom_planner::{Usage, Verdict, unmodelled};
use serde_json::{Value, json};

use crate::fixtures::{
    NUMA_NODE, aligned, class, cluster, dgx_cluster, gpus, host, node, outcome, placed, pod,
    pod_json, pod_with, requesting, slice, template, typed, with,
};

#[test]
fn a_node_filters_as_the_scheduler_does() {
    let taint =
        |effect| json!({"spec": {"taints": [{"key": "k", "value": "v", "effect": effect}]}});
    let labelled = json!({"metadata": {"labels": {"gen": "4"}}});
    let affinity = |terms| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
    let term = |operator, value| json!({"matchExpressions": [{"key": "gen", "operator": operator, "values": [value]}]});
    let none = json!({});
    let cases = [
        (
            &json!({"spec": {"unschedulable": true}}),
            none.clone(),
            "1 node: cordoned",
        ),
        (
            &json!({"spec": {"unschedulable": true}}),
            json!({"tolerations": [{"operator": "Exists"}]}),
            "n:",
        ),
        (
            &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
            none.clone(),
            "1 node: not ready",
        ),
        (
            &taint("NoSchedule"),
            json!({"tolerations": [{"key": "k", "value": "w"}]}),
            "1 node: the pod does not tolerate the taint k=v:NoSchedule",
        ),
        (
            &taint("NoSchedule"),
            json!({"tolerations": [{"key": "k", "value": "v"}]}),
            "n:",
        ),
        (&taint("NoSchedule"), json!({"nodeName": "n"}), "n:"),
        (&taint("PreferNoSchedule"), none.clone(), "n:"),
        (
            &labelled,
            json!({"nodeSelector": {"gen": "5"}}),
            "1 node: no label gen=5, which nodeSelector asks for",
        ),
        (
            &labelled,
            affinity(json!([term("Gt", "4"), term("NotIn", "4"), {}])),
            "1 node: outside the pod's required node affinity",
        ),
        (
            &labelled,
            affinity(json!([term("In", "3"), term("Lt", "10")])),
            "n:",
        ),
        (
            &json!({"status": {"allocatable": {"pods": "0"}}}),
            none.clone(),
            "1 node: no room for another pod: the limit is 0",
        ),
        (
            &none,
            requesting(json!({"a.io/b": "1"})),
            "1 node: the pod needs 1 of a.io/b, but the node has none",
        ),
        (
            &none,
            json!({"containers": [{"name": "c", "resources": {"limits": {"cpu": "225"}}}]}),
            "1 node: the pod needs 225 CPUs, but the node has 224 of 224 left",
        ),
        (&none, json!({"nodeName": "m"}), "the Node m does not exist"),
        (
            &none,
            json!({"schedulingGates": [{"name": "quota"}]}),
            "the pod waits for its scheduling gates: quota",
        ),
    ];
    for (more, spec, expected) in cases {
        assert_eq!(
            outcome(
                &mut cluster(&[with(node("n"), more.clone())]),
                &pod_with("p", spec)
            ),
            expected
        );
    }
}

/// A pod on `n0` with a CPU of its own and a claim on 100 more.
fn running(charged: bool) -> [Value; 2] {
    let result = json!({
        "request": "r", "driver": "numaloom.dev", "pool": "n0", "device": "numa-1", "shareID": "s", "consumedCapacity": {"cpu": "100"},
    });
    let claim = json!({"kind": "ResourceClaim", "metadata": {"name": "c"}, "status": {"allocation": {"devices": {"results": [result]}}}});
    let spec =
        json!({"nodeName": "n0", "resourceClaims": [{"name": "e", "resourceClaimName": "c"}]});
    let pod = pod_with("old", with(requesting(json!({"cpu": "1"})), spec));
    let mut cost = Cost::default();
    cost.mapping
        .insert("cpu".to_owned(), "100".parse().unwrap());
    let statuses = Vec::from_iter(cost.entry_status(&pod, "e").filter(|_| charged));
    [json!(emulated::charge(&pod, &statuses).unwrap()), claim]
}

#[test]
fn a_claim_counts_once_whether_or_not_the_pod_was_charged() {
    for charged in [false, true] {
        let ended = with(
            json!(pod_with("done", requesting(json!({"cpu": "9"})))),
            json!({"spec": {"nodeName": "n0"}, "status": {"phase": "Succeeded"}}),
        );
        let more = [
            ended,
            template("t", json!({"requests": [host("r", json!({"cpu": "100"}))]})),
        ];
        let mut cluster = dgx_cluster(1, &[&running(charged)[..], &more].concat());
        assert_eq!(cluster.usage()[0].requested["cpu"].to_string(), "101");
        let asking = |cpu: &str| {
            typed(&with(
                pod_json("p", &["t"]),
                json!({"spec": requesting(json!({"cpu": cpu}))}),
            ))
        };
        assert_eq!(
            outcome(&mut cluster, &asking("24")),
            "1 node: the pod needs 124 CPUs (100 through claims), but the node has 123 of 224 left"
        );
        assert_eq!(
            placed(&mut cluster, &asking("23")).requests["cpu"].to_string(),
            "123"
        );
    }
}

#[test]
fn requests_that_cover_a_claim_pay_for_it_unless_kubernetes_counts_claims() {
    let [pod, claim] = running(false);
    let pod = with(pod, json!({"spec": requesting(json!({"cpu": "101"}))}));
    let costs = json!({"cpu": {"mapping": {"deviceMultiplier": "1"}}});
    let device = json!({"name": "d", "nodeAllocatableResources": costs});
    let objects = [pod, claim, slice("n0", json!([device]))];
    let requested = |objects| dgx_cluster(1, objects).usage()[0].requested["cpu"].to_string();
    assert_eq!(requested(&objects[..2]), "101");
    assert_eq!(requested(&objects), "201");
}

#[test]
fn pod_level_values_must_hold_the_claims_and_replace_the_sum() {
    let mut cluster = dgx_cluster(
        1,
        &[template(
            "t",
            json!({"requests": [host("r", json!({"cpu": "8"}))]}),
        )],
    );
    let asking = |cpu: &str| {
        typed(&with(
            pod_json("p", &["t"]),
            json!({"spec": {"resources": {"requests": {"cpu": cpu}}}}),
        ))
    };
    assert!(
        outcome(&mut cluster, &asking("4"))
            .contains("4 is too small: with the claims, 8 is needed")
    );
    assert_eq!(
        placed(&mut cluster, &asking("10")).requests["cpu"].to_string(),
        "10"
    );
}

#[test]
fn a_named_claim_is_allocated_once_and_shared_unless_it_holds_cpus() {
    let claim = |name, request| json!({"kind": "ResourceClaim", "metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}});
    let mut cluster = dgx_cluster(
        2,
        &[
            claim("gpu", gpus("r", 1)),
            claim("cpus", host("r", json!({"cpu": "2"}))),
        ],
    );
    let naming = |claim, cpu| {
        pod_with(
            "p",
            with(
                requesting(json!({"cpu": cpu})),
                json!({"resourceClaims": [{"name": "e", "resourceClaimName": claim}]}),
            ),
        )
    };
    let [first, second] =
        [(); 2].map(|()| placed(&mut cluster, &naming("gpu", "100")).claims.remove(0));
    assert_eq!(
        (first.shared, second.shared, first.allocation),
        (false, true, second.allocation)
    );
    assert!(
        outcome(&mut cluster, &naming("gpu", "100"))
            .ends_with("1 node: the ResourceClaim gpu is allocated on another node")
    );

    assert_eq!(outcome(&mut cluster, &naming("cpus", "0")), "n0: r=numa-0");
    let refusal = cluster.explain(&naming("cpus", "0")).unwrap().refusal;
    assert_eq!(
        refusal.groups[0].to_string(),
        "the ResourceClaim cpus holds CPUs or memory for another pod, and cannot be shared"
    );
    assert_eq!(refusal.groups[0].holders[0].pods, ["default/p"]);
    assert_eq!(
        outcome(&mut cluster, &naming("other", "0")),
        "the ResourceClaim other does not exist"
    );
}

#[test]
fn a_class_serves_an_extended_resource_where_the_node_has_none() {
    let mut cluster = cluster(&[
        with(
            node("plugin"),
            json!({"status": {"allocatable": {"a.io/gpu": "2"}}}),
        ),
        node("dra"),
        slice("dra", json!([{"name": "x"}, {"name": "y"}, {"name": "z"}])),
        with(
            class("gpu.test", "true"),
            json!({"spec": {"extendedResourceName": "a.io/gpu"}}),
        ),
    ]);
    let pod = pod_with("p", requesting(json!({"a.io/gpu": "2"})));
    assert_eq!(outcome(&mut cluster, &pod), "plugin:");
    assert_eq!(outcome(&mut cluster, &pod), "dra: extended=x extended=y");
    assert!(
        outcome(&mut cluster, &pod)
            .starts_with("1 node: 2 GPUs are needed, but 1 of 3 is free (claim a.io/gpu")
    );
}

#[test]
fn a_node_that_serves_the_first_choice_is_preferred() {
    let choice = |name| json!({"name": name, "deviceClassName": "gpu.numaloom.dev", "count": 3});
    let claim = json!({
        "requests": [{"name": "g", "firstAvailable": [choice("near"), choice("any")]}],
        "constraints": [{"matchAttribute": NUMA_NODE, "requests": ["g/near"]}],
    });
    let mut cluster = dgx_cluster(
        2,
        &[
            template("t", claim),
            template("two", json!({"requests": [gpus("g", 2)]})),
        ],
    );
    placed(&mut cluster, &pod("p", &["two"]));
    let outcomes = [(); 4].map(|()| {
        outcome(&mut cluster, &pod("p", &["t"]))
            .split('=')
            .next()
            .unwrap()
            .to_owned()
    });
    assert_eq!(
        outcomes,
        ["n0: g/near", "n1: g/near", "n1: g/near", "n0: g/any"]
    );
}

#[test]
fn a_gang_is_placed_whole_or_leaves_no_trace() {
    let mut cluster = dgx_cluster(
        2,
        &[template(
            "t",
            aligned(&[gpus("g", 3), host("h", json!({"cpu": "8"}))]),
        )],
    );
    let (before, worker) = (cluster.usage(), pod("p", &["t"]));
    let Verdict::Refused(refusal) = cluster.place_gang(&vec![worker.clone(); 5]).unwrap() else {
        panic!()
    };
    assert_eq!((refusal.member, cluster.usage()), (4, before.clone()));

    let fill = cluster.fill(&vec![worker.clone(); 3], 100).unwrap();
    assert_eq!(
        (fill.copies, fill.nodes),
        (1, vec![("n0".to_owned(), 2), ("n1".to_owned(), 1)])
    );
    assert_eq!(
        fill.refusal.unwrap().groups[0].to_string(),
        "2 nodes: 3 GPUs are needed, but 2 of 8 are free (claim t, request g)"
    );
    let capped = cluster.fill(std::slice::from_ref(&worker), 2).unwrap();
    assert_eq!(
        (capped.copies, capped.refusal, cluster.usage()),
        (2, None, before)
    );

    let Verdict::Placed(placements) = cluster.place_gang(&vec![worker.clone(); 4]).unwrap() else {
        panic!()
    };
    assert_eq!(
        placements
            .iter()
            .map(|it| it.node.as_str())
            .collect::<Vec<_>>(),
        ["n0", "n0", "n1", "n1"]
    );
    let Verdict::Refused(refusal) = cluster.place_gang(&vec![worker; 5]).unwrap() else {
        panic!()
    };
    assert_eq!(refusal.member, 0);
}

#[test]
fn what_is_free_beside_something_exhausted_is_stranded() {
    let figures = |it: Usage| [it.total, it.used, it.free, it.stranded];
    let templates = [
        template("gpus", aligned(&[gpus("g", 4)])),
        template("cpus", aligned(&[host("h", json!({"cpu": "112"}))])),
    ];
    let mut cluster = dgx_cluster(2, &templates);
    let placement = placed(&mut cluster, &pod("p", &["gpus", "cpus"]));
    let last = |claim: usize| {
        placement.claims[claim]
            .allocation
            .devices
            .as_ref()
            .unwrap()
            .results
            .as_ref()
            .unwrap()
            .last()
            .unwrap()
    };
    assert_eq!(
        [0, 1].map(|it| cluster.numa_node(last(it))),
        [Some(0), Some(1)]
    );
    placed(
        &mut cluster,
        &pod_with("ordinary", requesting(json!({"cpu": "200"}))),
    );

    let usage = cluster.usage();
    let rows = usage
        .iter()
        .flat_map(|it| &it.numa_nodes)
        .map(|it| (it.id.unwrap(), figures(it.cpus), figures(it.gpus)));
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            (0, [110, 0, 110, 110], [4, 4, 0, 0]),
            (1, [112, 112, 0, 0], [4, 0, 4, 4]),
            (0, [110, 0, 110, 86], [4, 0, 4, 0]),
            (1, [112, 0, 112, 112], [4, 0, 4, 0]),
        ]
    );
}

#[test]
fn what_is_not_modelled_is_listed() {
    let spread = |when| json!([{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": when}]);
    assert_eq!(
        unmodelled(&pod_with(
            "p",
            json!({"topologySpreadConstraints": spread("ScheduleAnyway"), "priority": 0})
        )),
        []
    );
    let spec = json!({
        "topologySpreadConstraints": spread("DoNotSchedule"),
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    });
    let fields: Vec<_> = unmodelled(&pod_with("p", spec))
        .iter()
        .map(|it| it.field)
        .collect();
    assert_eq!(
        fields,
        [
            "spec.affinity.podAntiAffinity",
            "spec.topologySpreadConstraints",
            "spec.volumes"
        ]
    );
}
