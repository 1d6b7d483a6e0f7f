//! The free set, where the kubelet's settings, checkpoint and API do not all agree.

use super::*;

fn spec(facts: &Facts) -> Value {
    object(facts, Format::Numatopology)["spec"].take()
}

fn free(facts: &Facts) -> Value {
    spec(facts)["numares"]["cpu"]["allocatable"].take()
}

fn static_facts() -> Facts {
    facts(json!({"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "1"}}))
}

#[test]
fn a_count_stays_a_count_and_a_core_is_named_by_its_lowest_cpu() {
    let reserved = json!({"cpu": "750m", "memory": "1Gi"});
    let mut facts = facts(
        json!({"cpuManagerPolicy": "static", "kubeReserved": reserved, "systemReserved": reserved}),
    );
    facts.pod_resources = answer(cpus("1-111,113-223"), &[]);
    let spec = spec(&facts);
    assert_eq!(
        spec["resReserved"],
        json!({"cpu": "1500m", "memory": "2Gi"})
    );
    assert_eq!(
        spec["numares"],
        json!({"cpu": {"allocatable": "0-223", "capacity": 224}})
    );
    assert_eq!(
        spec["cpuDetail"]["170"],
        json!({"numa": 1, "socket": 1, "core": 58})
    );
}

#[test]
fn the_running_kubelet_shows_a_policy_and_a_reservation_that_are_only_in_flags() {
    let mut facts = facts(json!({"kubeReserved": {"cpu": "2"}}));
    facts.pod_resources = answer(cpus("0-9,12-223"), &[("web", cpus("4-5"))]);
    let spec = spec(&facts);
    assert_eq!(spec["policies"]["CPUManagerPolicy"], "static");
    assert_eq!(spec["resReserved"]["cpu"], "0");
    assert_eq!(spec["numares"]["cpu"]["allocatable"], "0-3,6-9,12-223");
    let containers = json!([{"name": "main", "allocations": {"cpu": "4-5"}}]);
    assert_eq!(
        spec["podAllocations"],
        json!([{"namespace": "ns", "name": "web", "containerAllocations": containers}])
    );
}

#[test]
fn a_static_policy_that_awaits_a_restart_is_not_published() {
    let mut facts = static_facts();
    facts.checkpoint = Some(CpuCheckpoint::default());
    assert_eq!(free(&facts), "0-223");
    facts.pod_resources = answer(cpus(""), &[]);
    assert_eq!(spec(&facts)["policies"]["CPUManagerPolicy"], "none");
}

#[test]
fn an_init_containers_cpus_stay_taken_though_the_api_omits_them() {
    let mut facts = static_facts();
    facts.checkpoint = checkpoint("0-1,6-223", json!({"uid": {"init": "2-5", "main": "2-3"}}));
    facts.pod_resources = answer(cpus("1-223"), &[("web", cpus("2-3"))]);
    assert_eq!(free(&facts), "0-1,6-223");
    let pods = &spec(&facts)["podAllocations"];
    assert_eq!(
        (&pods[0]["uid"], &pods[0]["name"], pods.get(1)),
        (&json!("uid"), &json!("web"), None)
    );
}

#[test]
fn an_unlisted_pod_has_ended_only_if_its_folder_is_gone() {
    let mut facts = static_facts();
    facts.checkpoint = checkpoint("0-1,4-223", json!({"old": {"main": "2-3"}}));
    facts.pod_resources = answer(cpus("1-223"), &[("new", cpus("3-4"))]);
    assert_eq!(free(&facts), "0-2,5-223");
    facts.pods_on_disk.insert("old".into());
    assert_eq!(free(&facts), "0-1,5-223");
}

#[test]
fn a_kubelet_that_is_away_changes_nothing() {
    let mut facts = static_facts();
    facts.checkpoint = checkpoint("0-1,4-223", json!({"uid": {"main": "2-3"}}));
    facts.pod_resources = answer(cpus("1-223"), &[("web", cpus("2-3"))]);
    let mut exporter = exporter();
    assert!(exporter.refresh_from(&facts).unwrap());
    facts.pod_resources_stale = true;
    assert!(!exporter.refresh_from(&facts).unwrap());

    facts.checkpoint = checkpoint("0-223", json!({}));
    assert!(exporter.refresh_from(&facts).unwrap());
    assert_eq!(free(&facts), "0-223");
}

#[test]
fn a_cpu_of_no_known_node_is_not_offered_as_one_of_node_0() {
    let mut facts = static_facts();
    facts.machine.cpus[223].numa_node = None;
    facts.checkpoint = checkpoint("0-223", json!({}));
    assert_eq!(free(&facts), "0-222");
    assert_eq!(spec(&facts)["cpuDetail"]["223"].get("numa"), None);
}
