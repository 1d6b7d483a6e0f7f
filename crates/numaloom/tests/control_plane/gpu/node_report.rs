//! The agent's NodeGPUSlices.

use numaloom_kubelet::{ClaimRef, KubeletClient};

use super::*;

#[test]
fn it_follows_a_claim_from_allocation_to_unprepare_and_goes_with_the_node() -> Result<()> {
    const NS: &str = "report";
    plane().create_namespace(NS)?;
    create([
        node(NS, NS),
        requirements(NS, "pair", json!({"count": 2, "cpusPerGPU": 4})),
    ])?;
    let mut agent = GPU_CLUSTER.0.agent(NS)?;
    agent.flag("--machine", "gb200").start()?;
    let get = ["nodegpuslices", NS, "-n", NAMESPACE];
    let wait_for_claims = |expected: Value| {
        wait_for(&format!("the claims {expected}"), PATIENCE, || {
            let report = plane().get_json(&get)?;
            let claims = each(&report["status"]["gpus"]).map(|gpu| &gpu["claims"][0]["prepared"]);
            ensure!(json!(Vec::from_iter(claims)) == expected, "{report}");
            Ok(report)
        })
    };
    let idle = json!([null, null, null, null]);
    let report = wait_for_claims(idle.clone())?;
    assert_eq!(
        report["metadata"]["ownerReferences"][0]["uid"],
        plane().get_json(&["node", NS])?["metadata"]["uid"]
    );
    let gpu = &report["status"]["gpus"][2];
    assert_eq!(
        json!([
            gpu["product"],
            gpu["memory"],
            gpu["numaNode"],
            gpu["devices"]
        ]),
        json!(["NVIDIA GB200", "184Gi", 1, ["gpu-0018-01-00-0"]])
    );

    create([pod(NS, "worker", "pair", NS)])?;
    let report = wait_for_claims(json!([false, false, null, null]))?;
    let claim = &report["status"]["gpus"][1]["claims"][0];
    assert_eq!(
        (&report["status"]["allocated"], &claim["pods"]),
        (&json!(2), &json!(["worker"]))
    );

    let claims = [ClaimRef::new(
        NS,
        claim["name"].as_str().unwrap(),
        claim["uid"].as_str().unwrap(),
    )];
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let connect = |agent: &SimulatedAgent| {
        runtime.block_on(KubeletClient::register(
            &agent.path("kubelet"),
            "numaloom.dev",
        ))
    };
    let kubelet = connect(&agent)?;
    assert!(runtime.block_on(kubelet.prepare(&claims))?[0].is_ok());
    let prepared = json!([true, true, null, null]);
    wait_for_claims(prepared.clone())?;

    // A restart finds nothing to write. The deletion shows that it has looked, and takes two writes to mend.
    let writes = || {
        plane().count_writes(
            &format!("system:serviceaccount:{NAMESPACE}:numaloom-agent"),
            "nodegpuslices",
        )
    };
    let before = writes()?;
    agent.start()?;
    plane().kubectl(&[&["delete"], &get[..]].concat())?;
    wait_for_claims(prepared)?;
    assert_eq!(writes()?, before + 2);

    plane().kubectl(&["delete", "pod", "worker", "-n", NS, "--force"])?;
    let kubelet = connect(&agent)?;
    assert!(runtime.block_on(kubelet.unprepare(&claims))?[0].is_ok());
    wait_for_claims(idle)?;

    // The finalizer keeps the report in sight while the agent outlives its Node.
    let set_finalizers = |finalizers: Value| {
        let patch = json!({"metadata": {"finalizers": finalizers}}).to_string();
        plane().kubectl(&[&["patch", "--type=merge", "--patch", &patch], &get[..]].concat())
    };
    set_finalizers(json!(["example.com/test"]))?;
    let before = writes()?;
    plane().kubectl(&["delete", "node", NS])?;
    wait_for("the agent and the collector to notice", PATIENCE, || {
        let (slices, report) = (plane().slices(NS)?, plane().get_json(&get)?);
        ensure!(!report["metadata"]["deletionTimestamp"].is_null());
        let is_ownerless = |it: &Value| it["metadata"]["ownerReferences"].is_null();
        ensure!(slices.iter().any(is_ownerless));
        Ok(())
    })?;
    create([node(NS, NS)])?;
    let uid = plane().get_json(&["node", NS])?["metadata"]["uid"].take();
    wait_for("the new Node to own the report", PATIENCE, || {
        let report = plane().get_json(&get)?;
        ensure!(report["metadata"]["ownerReferences"][0]["uid"] == uid);
        Ok(())
    })?;
    assert_eq!(writes()?, before + 1, "it was left with no owner");

    drop(agent);
    set_finalizers(Value::Null)?;
    plane()
        .kubectl(&[&["wait", "--for=delete", "--timeout=60s"], &get[..]].concat())
        .map(drop)
}
