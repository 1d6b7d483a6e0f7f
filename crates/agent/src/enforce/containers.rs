//! The runtime's live containers, and what it believes their cgroups say.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use numaloom_nri::{Container, ContainerUpdate, LinuxResources, PodSandbox};

use super::cgroups::{self, Target};
use super::limits::{Limits, Rules};

#[derive(Debug, Default)]
pub(crate) struct Containers {
    /// Both by the runtime's id.
    sandboxes: BTreeMap<String, Sandbox>,
    containers: BTreeMap<String, Tracked>,
}

#[derive(Debug)]
struct Sandbox {
    pod_uid: String,
    cgroup: Option<PathBuf>,
}

#[derive(Debug)]
struct Tracked {
    sandbox_id: String,
    pod_uid: String,
    name: String,
    cgroup: Option<PathBuf>,
    /// The runtime's record, as we last heard or set it.
    resources: LinuxResources,
}

impl Tracked {
    fn limits(&self, rules: &Rules) -> Limits {
        rules.limits(
            &rules.ledger.assignment(&self.pod_uid, &self.name),
            &self.resources,
        )
    }
}

impl Containers {
    pub(crate) fn len(&self) -> usize {
        self.containers.len()
    }

    pub(crate) fn any_of_pod(&self, pod_uid: &str) -> bool {
        self.containers
            .values()
            .any(|container| container.pod_uid == pod_uid)
    }

    pub(crate) fn pod_cgroup(&self, pod_uid: &str) -> Option<&Path> {
        self.sandboxes
            .values()
            .find(|sandbox| sandbox.pod_uid == pod_uid)?
            .cgroup
            .as_deref()
    }

    /// Records `container` with `resources` in place of its own.
    pub(super) fn track(
        &mut self,
        cgroup_root: &Path,
        pod: &PodSandbox,
        container: &Container,
        resources: LinuxResources,
    ) {
        let sandbox = Sandbox {
            pod_uid: pod.uid.clone(),
            cgroup: cgroups::locate(cgroup_root, pod.cgroup_parent()),
        };
        self.sandboxes.insert(pod.id.clone(), sandbox);
        let tracked = Tracked {
            sandbox_id: pod.id.clone(),
            pod_uid: pod.uid.clone(),
            name: container.name.clone(),
            cgroup: cgroups::locate(cgroup_root, container.cgroups_path()),
            resources,
        };
        self.containers.insert(container.id.clone(), tracked);
    }

    pub(super) fn forget(&mut self, container_id: &str) {
        self.containers.remove(container_id);
    }

    /// A creation that fails after we have answered is followed by no event, only by another try.
    pub(super) fn forget_earlier_tries(&mut self, pod: &PodSandbox, name: &str) {
        self.containers
            .retain(|_, other| other.sandbox_id != pod.id || other.name != name);
    }

    pub(super) fn forget_sandbox(&mut self, sandbox_id: &str) {
        self.sandboxes.remove(sandbox_id);
        self.containers
            .retain(|_, container| container.sandbox_id != sandbox_id);
    }

    /// The updates that bring the runtime's record up to date. They are taken as applied.
    pub(super) fn take_updates(&mut self, rules: &Rules) -> Vec<ContainerUpdate> {
        let mut updates = Vec::new();
        for (id, container) in &mut self.containers {
            let missing = container
                .limits(rules)
                .missing_from(&container.resources, rules.machine);
            if missing != Limits::default() {
                let mut update = ContainerUpdate::new(id);
                // It may be exiting right now, and must not fail another container. The sweep checks afterwards.
                update.ignore_failure = true;
                missing.write_to(update.resources_mut());
                missing.write_to(&mut container.resources);
                updates.push(update);
            }
        }
        updates
    }

    pub(super) fn targets(&self, rules: &Rules) -> Vec<Target> {
        let target = |container: &Tracked| {
            let pod_cgroup = self
                .sandboxes
                .get(&container.sandbox_id)
                .and_then(|sandbox| sandbox.cgroup.clone());
            Some(Target {
                cgroup: container.cgroup.clone()?,
                pod_cgroup,
                limits: container.limits(rules),
            })
        };
        self.containers.values().filter_map(target).collect()
    }
}
