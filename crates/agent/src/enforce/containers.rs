//! The runtime's live containers, and what it believes their cgroups say.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use numaloom_nri::{Container, ContainerState, ContainerUpdate, LinuxResources, PodSandbox};
use numaloom_placement::Assignment;
use numaloom_topology::CpuSet;
use tokio::time::Instant;

use super::cgroups::{self, Target};
use super::limits::{Limits, PodQuota, Rules};
use crate::claims::Pods;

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
    /// Its cgroup had other values than `resources`, so an update may have failed.
    in_doubt: bool,
    /// When it was first known to run, and so to have a cgroup.
    running_since: Option<Instant>,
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

    pub(super) fn track_sandbox(&mut self, cgroup_root: &Path, pod: &PodSandbox) {
        let sandbox = Sandbox {
            pod_uid: pod.uid.clone(),
            cgroup: cgroups::locate(cgroup_root, pod.cgroup_parent()),
        };
        self.sandboxes.insert(pod.id.clone(), sandbox);
    }

    /// Records `container` with `resources` in place of its own.
    pub(super) fn track(
        &mut self,
        cgroup_root: &Path,
        pod: &PodSandbox,
        container: &Container,
        resources: LinuxResources,
    ) {
        self.track_sandbox(cgroup_root, pod);
        let tracked = Tracked {
            sandbox_id: pod.id.clone(),
            pod_uid: pod.uid.clone(),
            name: container.name.clone(),
            cgroup: cgroups::locate(cgroup_root, container.cgroups_path()),
            resources,
            in_doubt: false,
            running_since: (container.state() == ContainerState::Running).then(Instant::now),
        };
        self.containers.insert(container.id.clone(), tracked);
    }

    pub(super) fn started(&mut self, container_id: &str) {
        if let Some(container) = self.containers.get_mut(container_id) {
            container.running_since = Some(Instant::now());
        }
    }

    /// Has the container's values sent to the runtime again, with the next creation.
    pub(super) fn doubt(&mut self, container_id: &str) {
        if let Some(container) = self.containers.get_mut(container_id) {
            container.in_doubt = true;
        }
    }

    pub(super) fn any_in_doubt(&self) -> bool {
        self.containers.values().any(|container| container.in_doubt)
    }

    /// The container's name and its pod's UID, if it has run for at least `time`.
    pub(super) fn has_run_for(&self, container_id: &str, time: Duration) -> Option<(&str, &str)> {
        let container = self.containers.get(container_id)?;
        (container.running_since?.elapsed() >= time)
            .then_some((&container.name, &container.pod_uid))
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
            let mut missing = container.limits(rules);
            if !std::mem::take(&mut container.in_doubt) {
                missing = missing.missing_from(&container.resources, rules.machine);
            }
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

    pub(super) fn targets(&self, rules: &Rules, pods: &Pods) -> Vec<Target> {
        let target = |(id, container): (&String, &Tracked)| Target {
            container_id: id.clone(),
            cgroup: container.cgroup.clone(),
            limits: container.limits(rules),
            pod: self.pod_target(rules, pods, container),
        };
        self.containers.iter().map(target).collect()
    }

    fn pod_target(
        &self,
        rules: &Rules,
        pods: &Pods,
        container: &Tracked,
    ) -> Option<(PathBuf, PodQuota)> {
        let uid = &container.pod_uid;
        let pod = pods.billable(uid)?;
        let pinned: CpuSet = (self.containers.values())
            .filter(|other| other.pod_uid == *uid)
            .map(|other| rules.ledger.assignment(uid, &other.name))
            .filter(Assignment::is_pinned)
            .fold(CpuSet::default(), |all, own| &all | &own.cpus);
        let cgroup = self.sandboxes.get(&container.sandbox_id)?.cgroup.clone()?;
        Some((cgroup, PodQuota::of(pod, pinned.len())?))
    }
}
