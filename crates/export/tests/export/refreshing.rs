//! Registering kinds, and what a failed refresh leaves.

use numaloom_export::{KindError, PodAllocation, ResourceInfo, ResourceKind, Units};

use super::*;

/// Four queues, of which the pod `uid` has the first. It fails on a machine with no GPU.
struct Queues;

impl ResourceKind for Queues {
    fn name(&self) -> &str {
        "example.com/queue"
    }

    fn refresh(&mut self, facts: &Facts) -> Result<(), KindError> {
        facts.machine.gpus.first().map(drop).ok_or("no GPU".into())
    }

    fn resource_info(&self) -> ResourceInfo {
        let (mut info, mut pod) = (ResourceInfo::default(), PodAllocation::default());
        let free = "1-3".parse().unwrap();
        info.units = Some(Units { capacity: 4, free });
        pod.uid = Some("uid".into());
        pod.containers.insert("main".into(), "0".parse().unwrap());
        info.pods.push(pod);
        info
    }
}

#[test]
fn a_registered_kind_is_published_beside_the_cpus_and_its_failure_keeps_the_last_topology() {
    let mut facts = facts(json!({"cpuManagerPolicy": "static"}));
    facts.checkpoint = checkpoint("0-222", json!({"uid": {"main": "223"}}));
    let mut exporter = exporter();
    exporter.refresh_from(&facts).unwrap();
    exporter.register(Queues);
    assert!(exporter.refresh_from(&facts).unwrap());
    let good = exporter.topology().unwrap().clone();
    let spec = &good.object(Format::Numatopology)["spec"];
    assert_eq!(
        spec["numares"]["example.com/queue"],
        json!({"allocatable": "1-3", "capacity": 4})
    );
    let container =
        json!({"name": "main", "allocations": {"cpu": "223", "example.com/queue": "1"}});
    assert_eq!(
        spec["podAllocations"],
        json!([{"uid": "uid", "containerAllocations": [container]}])
    );

    facts.checkpoint = checkpoint("0-223", json!({}));
    facts.machine.gpus.clear();
    let error = exporter.refresh_from(&facts).unwrap_err().to_string();
    assert!(error.contains("example.com/queue"), "{error}");
    assert_eq!(exporter.topology(), Some(&good));
}

#[test]
fn a_static_policy_needs_one_source_of_the_pinned_cpus() {
    let error = exporter().refresh_from(&facts(json!({"cpuManagerPolicy": "static"})));
    assert!(error.unwrap_err().to_string().contains("cpu_manager_state"));
}

#[test]
fn a_name_that_no_node_can_have_is_refused() {
    for name in ["", "Upper", "a,b", "a/b", "a..b", "-a", &"a".repeat(254)] {
        assert!(Exporter::new(name, Sources::default()).is_err(), "{name}");
    }
}

#[test]
fn a_config_that_is_cut_short_is_caught_while_the_api_answers() {
    let mut whole =
        facts(json!({"cpuManagerPolicy": "static", "topologyManagerPolicy": "restricted"}));
    whole.checkpoint = checkpoint("0-223", json!({}));
    whole.pod_resources = answer(cpus("1-223"), &[]);
    let mut cut = whole.clone();
    cut.settings = KubeletSettings::default();

    let mut exporter = exporter();
    exporter.refresh_from(&whole).unwrap();
    for _ in 0..2 {
        let error = exporter.refresh_from(&cut).unwrap_err().to_string();
        assert!(error.contains("no longer sets the static"), "{error}");
    }
    assert!(!exporter.refresh_from(&whole).unwrap());

    // The policy is really changed.
    cut.checkpoint = Some(CpuCheckpoint::default());
    cut.pod_resources = answer(cpus(""), &[]);
    assert!(exporter.refresh_from(&cut).unwrap());
}
