//! Containers of pods that the webhook has charged, or has not.

use numaloom_accounting::{Cost, Footprint, emulated, reported_statuses};

use super::*;

const MIB: i64 = 1 << 20;

/// As its author wrote it. `main` and `viewer` name the claim, and `setup` does not.
fn written() -> Value {
    let container = |name: &str, claims: &Value| {
        let amounts = json!({"cpu": "500m", "memory": "64Mi"});
        json!({"name": name, "resources": {"claims": claims, "requests": amounts, "limits": amounts}})
    };
    let mut pod = api_pod();
    let claim = json!([{"name": "claim"}]);
    pod["spec"]["initContainers"] = json!([container("setup", &json!([]))]);
    pod["spec"]["containers"] = json!([container("main", &claim), container("viewer", &claim)]);
    pod
}

fn claim_cost() -> Cost {
    let mut cost = Cost::default();
    let amounts = json!({"cpu": "2", "memory": "256Mi", "hugepages-2Mi": "16Mi"});
    cost.mapping = serde_json::from_value(amounts).unwrap();
    cost
}

fn charged() -> Value {
    let pod = serde_json::from_value(written()).unwrap();
    let status = claim_cost().entry_status(&pod, "claim").unwrap();
    json!(emulated::charge(&pod, &[status]).unwrap())
}

/// A container of `pod` as the kubelet asks for it, which counts only the claims in the pod's status.
fn from_kubelet(pod: &Value, name: &str) -> Container {
    let native = reported_statuses(pod).unwrap().unwrap_or_default();
    let footprint = Footprint::of(&serde_json::from_value(pod.clone()).unwrap(), &native).unwrap();
    let cgroup = &footprint.container(name).unwrap().cgroup;
    let mut container = container("a", name);
    container
        .set_cpu_quota(cgroup.cpu_quota.unwrap().cast_signed())
        .set_memory_limit(cgroup.memory_max.unwrap().cast_signed())
        .set_hugepage_limit(
            "2MB",
            cgroup.hugepages.get("hugepages-2Mi").copied().unwrap_or(0),
        );
    container.resources_mut().cpu.get_or_insert_default().shares = Some(cgroup.cpu_shares);
    container
}

/// The adjusted shares, quota, MiB of memory and MiB of hugepages.
fn adjusted(node: &Node, api_pod: &Value, name: &str) -> Result<Value, String> {
    watched(node, api_pod.clone());
    let (changes, _) =
        Enforcer::new(node).create_container(&pod("a"), &from_kubelet(api_pod, name))?;
    Ok(json!([
        changes.resources().and_then(|it| it.cpu.as_ref()?.shares),
        changes.cpu_quota(),
        changes.memory_limit().map(|bytes| bytes / MIB),
        changes.hugepage_limit("2MB").map(|bytes| bytes >> 20),
    ]))
}

fn node_with_claim() -> (tempfile::TempDir, Node) {
    let (root, node) = fixture::node();
    let mut hold = fixture::hold("a", 1);
    hold.users[0].containers.remove("init");
    node.ledger.send_modify(|ledger| drop(ledger.insert(hold)));
    (root, node)
}

#[test]
fn the_charge_moves_to_the_containers_that_name_the_claim() {
    let (_root, node) = node_with_claim();
    let adjusted = |name| adjusted(&node, &charged(), name).unwrap();
    assert_eq!(adjusted("main"), json!([512, -1, null, null]));
    assert_eq!(adjusted("viewer"), json!([null, 250_000, 320, 16]));
    assert_eq!(adjusted("setup"), json!([512, 50_000, 64, 0]));
}

#[test]
fn a_resize_is_finished_by_the_kubelets_figures_even_before_the_watch_has_it() {
    let (_root, node) = node_with_claim();
    watched(&node, charged());
    let viewer = from_kubelet(&charged(), "viewer");
    let mut resized = viewer.resources().unwrap().clone();
    resized.set_memory_limit(100 * MIB);
    let updates = Enforcer::new(&node)
        .update_container(&pod("a"), &viewer, &resized)
        .unwrap();
    assert_eq!(updates[0].memory_limit(), Some(356 * MIB));
}

#[test]
fn an_undercharged_pod_is_refused_whatever_its_annotation_says() {
    let (_root, node) = node_with_claim();
    let mut forged = written();
    forged["metadata"] = charged()["metadata"].clone();
    for pod in [written(), forged] {
        let refusal = adjusted(&node, &pod, "setup").unwrap_err();
        assert!(
            refusal.contains("requests less than its claims take (cpu: 1 of 2, "),
            "{refusal}"
        );
    }
}

#[test]
fn a_pod_that_kubernetes_has_counted_is_neither_refused_nor_given_its_claim_twice() {
    let (_root, node) = node_with_claim();
    let mut pod = written();
    let status = claim_cost().status("a", vec!["main".into(), "viewer".into()]);
    pod["status"] = json!({"nodeAllocatableResourceClaimStatuses": [status]});
    assert_eq!(
        adjusted(&node, &pod, "viewer"),
        Ok(json!([null, null, null, null]))
    );
}

#[test]
fn a_status_for_another_drivers_device_in_the_claim_does_not_count_ours() {
    let (_root, node) = node_with_claim();
    let nic = json!({"resourceClaimName": "a", "containers": [], "overhead": [{"name": "memory", "perPod": "1Mi"}]});
    let [mut unpaid, mut paid] = [written(), charged()];
    unpaid["status"] = json!({"nodeAllocatableResourceClaimStatuses": [nic]});
    paid["status"] = unpaid["status"].clone();
    assert!(adjusted(&node, &unpaid, "viewer").is_err());
    assert_eq!(adjusted(&node, &paid, "viewer").unwrap()[2], 320);
}

#[test]
fn gpu_overhead_is_asked_of_a_newcomer_and_added_to_its_containers() {
    let (_root, node) = node_with_claim();
    let overhead = json!({"gpuOverhead": [{"perPod": {"memory": "100Mi"}, "perContainer": {"memory": "50Mi"}}]});
    node.inventory.send_modify(|inventory| {
        Arc::make_mut(inventory).settings.accounting = serde_json::from_value(overhead).unwrap();
    });
    assert_eq!(
        adjusted(&node, &charged(), "viewer").unwrap()[2],
        64 + 256 + 150
    );

    let hold = node.ledger.borrow().get("uid-a").unwrap().clone();
    let refusal = crate::accounting::check_newcomer(&node, &hold, &hold.users[0]).unwrap_err();
    assert!(
        refusal.to_string().contains("(memory: 384Mi of 456Mi)"),
        "{refusal}"
    );
}
