//! Claims that the real scheduler allocated, prepared as a kubelet would.

use std::fs;

use anyhow::Context;
use numaloom_kubelet::{ClaimRef, KubeletClient, PreparedDevice};

use super::host::Host;
use super::*;

/// A node with a running agent, and a namespace of the same name for its pods.
struct Node {
    name: &'static str,
    host: Host,
}

impl Node {
    fn start(name: &'static str, settings: &str) -> Result<Self> {
        CLUSTER.plane.create_namespace(name)?;
        CLUSTER.plane.add_node(name, &[("cpu", "8")])?;
        let mut host = Host::new(&CLUSTER, name)?;
        host.write("settings.yaml", settings)?;
        host.agent.start()?;
        Ok(Self { name, host })
    }

    /// Creates a claim and a pod, both called `name`.
    fn submit(&self, name: &str, devices: Value) -> Result<()> {
        let metadata = json!({"name": name, "namespace": self.name});
        let claim = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": metadata, "spec": {"devices": devices}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {
            "nodeSelector": {"kubernetes.io/hostname": self.name},
            "resourceClaims": [{"name": "claim", "resourceClaimName": name}],
            "containers": [{"name": "main", "image": "none", "resources": {"claims": [{"name": "claim"}]}}],
        }});
        CLUSTER
            .plane
            .apply(&json!({"apiVersion": "v1", "kind": "List", "items": [claim, pod]}).to_string())
    }

    /// Submits a claim, and waits until its pod is bound.
    fn schedule(&self, name: &str, devices: Value) -> Result<ClaimRef> {
        self.submit(name, devices)?;
        wait_for("the pod to be bound", PATIENCE, || {
            let both = &CLUSTER
                .plane
                .get_json(&["-n", self.name, "pod,resourceclaim", name])?["items"];
            ensure!(
                both[0]["spec"]["nodeName"] == self.name,
                "{}",
                both[0]["status"]
            );
            Ok(ClaimRef::new(
                self.name,
                name,
                both[1]["metadata"]["uid"].as_str().context("no UID")?,
            ))
        })
    }

    async fn kubelet(&self) -> Result<KubeletClient> {
        Ok(KubeletClient::register(&self.host.agent.path("kubelet"), "numaloom.dev").await?)
    }

    async fn prepare(&self, claim: &ClaimRef) -> Result<Result<Vec<PreparedDevice>, String>> {
        Ok(self
            .kubelet()
            .await?
            .prepare(std::slice::from_ref(claim))
            .await?
            .remove(0))
    }

    /// The values of the variables in a prepared claim's CDI spec.
    fn environment(&self, claim: &ClaimRef) -> Result<String> {
        let spec: Value = serde_json::from_slice(&fs::read(
            self.host
                .agent
                .path(&format!("cdi/numaloom.dev-claim_{}.json", claim.uid)),
        )?)?;
        let variables = spec["devices"][0]["containerEdits"]["env"]
            .as_array()
            .context("no variables")?;
        let values: Vec<_> = variables
            .iter()
            .filter_map(|variable| Some(variable.as_str()?.split_once('=')?.1))
            .collect();
        Ok(values.join(" ").trim().to_owned())
    }

    /// Asserts that this many claims are in the ledger, in the state and in the CDI folder.
    #[track_caller]
    fn assert_claims(&self, count: usize) {
        let agent = &self.host.agent;
        let files = ["state/claims", "cdi"]
            .map(|folder| fs::read_dir(agent.path(folder)).map_or(0, Iterator::count));
        assert_eq!(files, [count; 2]);
        let metrics = agent.get("/metrics").unwrap();
        assert!(
            metrics.contains(&format!("numaloom_prepared_claims {count}\n")),
            "{metrics}"
        );
    }
}

fn host_request(amounts: Value) -> Value {
    json!({"name": "host", "exactly": {"deviceClassName": "numa.numaloom.dev", "capacity": {"requests": amounts}}})
}

fn asking(amounts: Value) -> Value {
    json!({"requests": [host_request(amounts)]})
}

#[tokio::test]
async fn prepare_and_unprepare_are_idempotent_and_outlive_a_kill() -> Result<()> {
    let mut node = Node::start("durable", "")?;
    let gpu = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.numaloom.dev"}});
    let requests = [
        host_request(json!({"cpu": "2", "memory": "1Gi", "hugepages_2Mi": "4Mi"})),
        gpu,
    ];
    let aligned = node.schedule("aligned", json!({"requests": requests, "constraints": [{"matchAttribute": "resource.kubernetes.io/numaNode"}]}))?;

    // The same claim twice in one call, as when a retry overtakes a slow first try.
    let answers = node
        .kubelet()
        .await?
        .prepare(&[aligned.clone(), aligned.clone()])
        .await?;
    let devices = answers[0].clone().unwrap();
    let summary: Vec<_> = devices
        .iter()
        .map(|device| {
            (
                &*device.requests[0],
                &*device.device,
                device.share_id.is_some(),
            )
        })
        .collect();
    assert_eq!(
        summary,
        [("host", "numa-1", true), ("gpu", "gpu-0000-81-00-0", false)]
    );
    assert_eq!(
        devices[1].cdi_ids,
        [format!("numaloom.dev/claim={}-1", aligned.uid)]
    );

    // As after a reboot. The next claim must keep off the first one's CPUs before that is prepared again.
    fs::remove_dir_all(node.host.agent.path("cdi"))?;
    node.host.agent.start()?;
    assert_eq!(node.environment(&aligned)?, "4-5 1 0000:81:00.0=4-5");
    let mut beside = asking(json!({"cpu": "2"}));
    beside["requests"][0]["exactly"]["selectors"] =
        json!([{"cel": {"expression": "device.attributes['dra.net'].numaNode == 1"}}]);
    let beside = node.schedule("beside", beside)?;
    node.prepare(&beside).await?.unwrap();
    assert_eq!(node.environment(&beside)?, "6-7 1");
    assert_eq!(node.prepare(&aligned).await?, Ok(devices));
    node.assert_claims(2);

    for _ in 0..2 {
        assert_eq!(
            node.kubelet()
                .await?
                .unprepare(&[aligned.clone(), beside.clone()])
                .await?,
            [Ok(()), Ok(())]
        );
        node.host.agent.start()?;
        node.assert_claims(0);
    }
    assert!(node.host.agent.terminate()?.success());
    assert_eq!(
        fs::read_dir(node.host.agent.path("kubelet/plugins_registry"))?.count(),
        0
    );
    Ok(())
}

#[tokio::test]
async fn claims_for_every_cpu_leave_a_core_in_the_shared_pool() -> Result<()> {
    let node = Node::start("greedy", "")?;
    let claims =
        ["a", "b", "c"].map(|name| node.schedule(name, asking(json!({"cpu": "2"}))).unwrap());
    node.submit("one-too-many", asking(json!({"cpu": "1"})))?;
    CLUSTER
        .plane
        .wait_for_event("one-too-many", "cannot allocate all claims")?;

    assert!(
        node.kubelet()
            .await?
            .prepare(&claims)
            .await?
            .iter()
            .all(Result::is_ok)
    );
    let mut got = claims.map(|claim| node.environment(&claim).unwrap());
    got.sort();
    assert_eq!(got, ["2-3 0", "4-5 1", "6-7 1"]);
    let metrics = node
        .host
        .agent
        .wait_for_page("/metrics", "numaloom_shared_pool_cpus 2\n")?;
    assert!(
        metrics.contains(r#"numaloom_device_held{device="numa-1",resource="cpu"} 4"#),
        "{metrics}"
    );
    Ok(())
}

#[tokio::test]
async fn on_a_whole_cores_node_the_scheduler_rounds_up() -> Result<()> {
    let node = Node::start("whole", "wholeCoresOnly: true")?;
    let claim = node.schedule("three", asking(json!({"cpu": "3"})))?;
    node.prepare(&claim).await?.unwrap();
    assert_eq!(node.environment(&claim)?, "4-7 1");
    Ok(())
}

#[tokio::test]
async fn a_bad_claim_fails_alone_and_leaks_nothing() -> Result<()> {
    let node = Node::start("mixed", "")?;
    let mut misspelt = asking(json!({"cpu": "2"}));
    misspelt["config"] =
        json!([{"opaque": {"driver": "numaloom.dev", "parameters": {"sharedpool": true}}}]);
    let (misspelt, good) = (
        node.schedule("misspelt", misspelt)?,
        node.schedule("good", asking(json!({"cpu": "2"})))?,
    );
    let claims = [
        misspelt,
        ClaimRef::new("mixed", "good", "an-earlier-uid"),
        ClaimRef::new("mixed", "good", "../../escape"),
        good,
    ];

    let answers = node.kubelet().await?.prepare(&claims).await?;
    let expected = [
        "wrong at parameters.sharedpool: unknown field",
        "no claim of that name and UID exists",
        "is not a claim's UID",
    ];
    for (answer, text) in answers.iter().zip(expected) {
        assert!(
            answer
                .as_ref()
                .is_err_and(|error| error.starts_with("cannot prepare claim mixed/")
                    && error.contains(text)),
            "{answer:?}"
        );
    }
    assert!(answers[3].is_ok(), "{answers:?}");
    assert!(
        node.kubelet()
            .await?
            .unprepare(&claims[..3])
            .await?
            .iter()
            .all(Result::is_ok)
    );
    node.assert_claims(1);
    Ok(())
}

#[tokio::test]
async fn a_prepare_that_cannot_write_or_finds_its_hugepages_gone_can_be_retried() -> Result<()> {
    let node = Node::start("retried", "")?;
    let claim = node.schedule(
        "pages",
        asking(json!({"cpu": "2", "hugepages_2Mi": "16Mi"})),
    )?;
    let free_pages = "sys/devices/system/node/node0/hugepages/hugepages-2048kB/free_hugepages";
    node.host.write(free_pages, "7")?;
    assert!(
        node.prepare(&claim)
            .await?
            .unwrap_err()
            .contains("NUMA node 0 has 14 MiB of 2 MiB hugepages free")
    );
    node.assert_claims(0);
    node.host.write(free_pages, "8")?;

    for folder in ["cdi", "state/claims"].map(|folder| node.host.agent.path(folder)) {
        let aside = node.host.agent.path("aside");
        fs::rename(&folder, &aside)?;
        fs::write(&folder, "a file, where the folder was")?;
        let error = node.prepare(&claim).await?.unwrap_err();
        assert!(error.contains(folder.to_str().unwrap()), "{error}");
        fs::remove_file(&folder)?;
        fs::rename(&aside, &folder)?;
        node.assert_claims(0);
    }
    node.prepare(&claim).await?.unwrap();
    assert_eq!(node.environment(&claim)?, "2-3 0");

    // As after a reboot, when ordinary pods have started first.
    node.host.write(free_pages, "0")?;
    assert!(
        node.prepare(&claim)
            .await?
            .unwrap_err()
            .contains("hugepages free")
    );
    node.assert_claims(1);
    Ok(())
}

#[tokio::test]
async fn a_reservation_that_now_overlaps_a_claim_is_reported_and_the_claim_stays() -> Result<()> {
    let mut node = Node::start("overlapped", "")?;
    let claim = node.schedule("older", asking(json!({"cpu": "2"})))?;
    node.prepare(&claim).await?.unwrap();
    node.host.run_kubelet(&["--reserved-cpus=0-2"])?;
    node.host.agent.start()?;
    CLUSTER.plane.wait_for_event(
        "overlapped",
        "claim overlapped/older holds CPUs that are reserved for the system: 2",
    )?;
    node.prepare(&claim).await?.unwrap();
    assert_eq!(node.environment(&claim)?, "2-3 0");
    Ok(())
}

#[tokio::test]
async fn a_claim_that_is_allocated_another_gpu_before_its_unprepare_keeps_the_first() -> Result<()>
{
    let mut node = Node::start("moved", "")?;
    node.host.add_gpu("0000:82:00.0")?;
    node.host.agent.start()?;
    let gpu =
        json!({"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.numaloom.dev"}}]});
    let standing = node.schedule("standing", gpu.clone())?;
    node.prepare(&standing).await?.unwrap();

    let kubectl = |args: &[&str]| CLUSTER.plane.kubectl(&[&["-n", "moved"], args].concat());
    kubectl(&["delete", "pod", "standing", "--force"])?;
    wait_for("the claim to be deallocated", PATIENCE, || {
        let allocation = kubectl(&[
            "get",
            "resourceclaim",
            "standing",
            "-o=jsonpath={.status.allocation}",
        ])?;
        ensure!(allocation.is_empty(), "{allocation}");
        Ok(())
    })?;
    let rival = node.schedule("rival", gpu.clone())?;
    node.schedule("standing", gpu)?;
    wait_for("the agent to notice", PATIENCE, || {
        let log = node.host.agent.log();
        ensure!(log.contains("it was allocated other devices"), "{log}");
        Ok(())
    })?;

    // The kubelet would still give the first GPU to a container of `standing`.
    let refusal = node.prepare(&rival).await?.unwrap_err();
    assert!(
        refusal.ends_with("gpu-0000-81-00-0 is still held by claim moved/standing"),
        "{refusal}"
    );
    assert_eq!(
        node.prepare(&standing).await?.unwrap()[0].device,
        "gpu-0000-82-00-0"
    );
    node.prepare(&rival).await?.unwrap();
    node.assert_claims(2);
    Ok(())
}
