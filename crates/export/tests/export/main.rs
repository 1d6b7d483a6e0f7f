//! The crate's public API, on facts and files. `crates/numaloom/tests` has the API server and the kubelet.
#![cfg(test)]

mod cpus;
mod refreshing;
mod zones;

use numaloom_export::{Exporter, Facts, Format, KubeletSettings, Sources};
use numaloom_kubelet::{CpuCheckpoint, ListedPod, ManagedResources, PodResources};
use numaloom_topology::Machine;
use serde_json::{Value, json};

/// A `dgx-h100`: node 0 has CPUs 0-55 and their siblings 112-167, and node 1 the rest.
fn facts(settings: Value) -> Facts {
    let mut facts = Facts::default();
    facts.machine = Machine::built_in("dgx-h100").unwrap();
    let configz = json!({"kubeletconfig": settings}).to_string();
    facts.settings = KubeletSettings::from_configz(configz.as_bytes()).unwrap();
    facts
}

fn checkpoint(shared: &str, entries: Value) -> Option<CpuCheckpoint> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let state = json!({"policyName": "static", "defaultCpuSet": shared, "entries": entries});
    std::fs::write(&file, state.to_string()).unwrap();
    CpuCheckpoint::read(file.path()).unwrap()
}

fn cpus(list: &str) -> ManagedResources {
    let mut has = ManagedResources::default();
    has.cpus = list.parse().unwrap();
    has
}

/// The API's answer, in which each named pod has a container `main`.
fn answer(
    allocatable: ManagedResources,
    pods: &[(&str, ManagedResources)],
) -> Option<PodResources> {
    let mut answer = PodResources::default();
    answer.allocatable = Some(allocatable);
    for (name, has) in pods {
        let mut pod = ListedPod::default();
        (pod.namespace, pod.name) = ("ns".into(), name.to_string());
        pod.containers.insert("main".into(), has.clone());
        answer.pods.push(pod);
    }
    Some(answer)
}

fn exporter() -> Exporter {
    Exporter::new("node", Sources::default()).unwrap()
}

fn object(facts: &Facts, format: Format) -> Value {
    let mut exporter = exporter();
    exporter.refresh_from(facts).unwrap();
    exporter.topology().unwrap().object(format)
}
