//! Our answers to the runtime, all from memory.
//!
//! A container is known by its pod's UID and its own name, which the kubelet gives the runtime. Nothing that a pod's
//! author writes (labels, annotations, environment) is even decoded from the runtime's messages.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use numaloom_nri::{
    Container, ContainerAdjustment, ContainerState, ContainerUpdate, Event, LinuxResources, Plugin,
    PodSandbox, RuntimeInfo,
};
use numaloom_placement::{Assignment, Ledger};
use tokio::sync::watch;

use super::cgroups::page_size_name;
use super::containers::Containers;
use super::finish::finish;
use super::limits::Rules;
use crate::accounting;
use crate::claims::refusal;
use crate::environment;
use crate::inventory::Inventory;
use crate::node::Node;
use crate::status::Need;

/// The plugin for one connection.
pub(super) struct Enforcer<'a> {
    node: &'a Node,
    /// The ledger and inventory that the runtime's record was last brought up to.
    told: RefCell<(watch::Receiver<Ledger>, watch::Receiver<Arc<Inventory>>)>,
}

impl<'a> Enforcer<'a> {
    pub(super) fn new(node: &'a Node) -> Self {
        Self {
            node,
            told: RefCell::new((node.ledger.subscribe(), node.inventory.subscribe())),
        }
    }

    /// Changes the containers without waking the sweep: the runtime has yet to act on our answer.
    fn quietly<T>(&self, change: impl FnOnce(&mut Containers, &Rules) -> T) -> T {
        let (inventory, ledger) = (self.node.inventory(), self.node.ledger.borrow());
        let rules = Rules::new(&inventory, &ledger);
        let mut result = None;
        self.node.containers.send_if_modified(|containers| {
            result = Some(change(containers, &rules));
            false
        });
        result.unwrap_or_else(|| unreachable!("the closure has run"))
    }

    /// Whether other containers may need an update. Most creations follow no change, and skip that search.
    fn catch_up(&self) -> bool {
        let (ledger, inventory) = &mut *self.told.borrow_mut();
        ledger.borrow_and_update().has_changed() | inventory.borrow_and_update().has_changed()
    }

    fn track(
        &self,
        containers: &mut Containers,
        pod: &PodSandbox,
        container: &Container,
        resources: LinuxResources,
    ) {
        containers.track(&self.node.options.cgroup_root(), pod, container, resources);
    }

    /// Turns what the kubelet asks for a charged container into what it would ask if it counted claims itself.
    /// Both `resources` and `changes` get the values that differ.
    fn finish(
        &self,
        pod: &PodSandbox,
        container: &Container,
        resources: &mut LinuxResources,
        changes: &mut LinuxResources,
    ) {
        if let Some(values) = accounting::container_values(self.node, &pod.uid, &container.name) {
            let asked = resources.clone();
            finish(&values, &asked, resources);
            finish(&values, &asked, changes);
        }
    }

    fn wake_the_sweep(&self) {
        self.node.containers.send_modify(|_| {});
    }
}

impl Plugin for Enforcer<'_> {
    fn configure(&self, runtime: &RuntimeInfo) {
        tracing::info!(
            runtime = runtime.name,
            version = runtime.version,
            "connected to the runtime"
        );
    }

    fn synchronize(
        &self,
        pods: Vec<PodSandbox>,
        all: Vec<Container>,
    ) -> Result<Vec<ContainerUpdate>, String> {
        let pods: HashMap<&str, &PodSandbox> =
            pods.iter().map(|pod| (pod.id.as_str(), pod)).collect();
        self.catch_up();
        let updates = self.quietly(|containers, rules| {
            *containers = Containers::default();
            for pod in pods.values() {
                containers.track_sandbox(&self.node.options.cgroup_root(), pod);
            }
            for container in all
                .iter()
                .filter(|container| container.state() != ContainerState::Stopped)
            {
                if let Some(pod) = pods.get(container.pod_sandbox_id.as_str()) {
                    self.track(
                        containers,
                        pod,
                        container,
                        container.resources().cloned().unwrap_or_default(),
                    );
                }
            }
            containers.take_updates(rules)
        });
        tracing::info!(
            containers = self.node.containers.borrow().len(),
            updated = updates.len(),
            "in step with the runtime"
        );
        self.node.metrics.runtime_connections.inc();
        self.node
            .metrics
            .container_updates
            .inc_by(updates.len() as u64);
        self.node.runtime_connected.send_replace(true);
        self.node.readiness.have(Need::Runtime);
        self.wake_the_sweep();
        Ok(updates)
    }

    fn create_container(
        &self,
        pod: &PodSandbox,
        container: &Container,
    ) -> Result<(ContainerAdjustment, Vec<ContainerUpdate>), String> {
        let metrics = &self.node.metrics;
        if let Some(refusal) = refusal(self.node, &pod.uid) {
            tracing::warn!(
                pod = pod.name,
                container = container.name,
                "refused: {refusal}"
            );
            metrics.container_created("refused");
            return Err(refusal);
        }
        let behind = self.catch_up();
        let mut resources = container.resources().cloned().unwrap_or_default();
        let mut adjustment = ContainerAdjustment::default();
        self.finish(pod, container, &mut resources, adjustment.resources_mut());
        Ok(self.quietly(|containers, rules| {
            containers.forget_earlier_tries(pod, &container.name);
            // The others leave this container's CPUs before it starts.
            let updates = if behind || containers.any_in_doubt() {
                containers.take_updates(rules)
            } else {
                Vec::new()
            };
            metrics.container_updates.inc_by(updates.len() as u64);

            let assignment = rules.ledger.assignment(&pod.uid, &container.name);
            let limits = rules.limits(&assignment, &resources);
            limits.write_to(adjustment.resources_mut());
            give_pages_and_variables(rules, &assignment, &resources, &mut adjustment);
            limits.write_to(&mut resources);
            self.track(containers, pod, container, resources);
            metrics.container_created(if assignment.cpus.is_empty() {
                "shared"
            } else {
                "pinned"
            });
            (adjustment, updates)
        }))
    }

    fn update_container(
        &self,
        pod: &PodSandbox,
        container: &Container,
        requested: &LinuxResources,
    ) -> Result<Vec<ContainerUpdate>, String> {
        let mut resources = requested.clone();
        let mut update = ContainerUpdate::new(&container.id);
        self.finish(pod, container, &mut resources, update.resources_mut());
        // A runtime takes hugepage limits only at creation.
        update.resources_mut().hugepage_limits.clear();
        Ok(self.quietly(|containers, rules| {
            // A resize brings the kubelet's quota back, so ours is given again whatever the container has now.
            let limits = rules.limits(
                &rules.ledger.assignment(&pod.uid, &container.name),
                &resources,
            );
            limits.write_to(&mut resources);
            limits.write_to(update.resources_mut());
            self.track(containers, pod, container, resources);
            if *update.resources_mut() == LinuxResources::default() {
                Vec::new()
            } else {
                vec![update]
            }
        }))
    }

    fn stop_container(
        &self,
        _: &PodSandbox,
        container: &Container,
    ) -> Result<Vec<ContainerUpdate>, String> {
        // Its CPUs stay with the claim, for a restart or the pod's next container.
        self.quietly(|containers, _| containers.forget(&container.id));
        Ok(Vec::new())
    }

    fn event(&self, event: Event, pod: &PodSandbox, container: Option<&Container>) {
        match (event, container) {
            // Its cgroup exists only now, and the pool may have changed since it was created.
            (Event::PostStartContainer, Some(container)) => {
                (self.node.containers).send_modify(|containers| containers.started(&container.id))
            }
            (Event::RemoveContainer, Some(container)) => {
                self.quietly(|containers, _| containers.forget(&container.id))
            }
            (Event::StopPodSandbox | Event::RemovePodSandbox, _) => {
                self.quietly(|containers, _| containers.forget_sandbox(&pod.id))
            }
            _ => {}
        }
    }
}

fn give_pages_and_variables(
    rules: &Rules,
    assignment: &Assignment,
    resources: &LinuxResources,
    adjustment: &mut ContainerAdjustment,
) {
    for (size, amount) in &assignment.hugepages {
        let size = page_size_name(*size);
        // Accounting has added the claim already, unless the pod is unknown while the API server is away.
        if resources.hugepage_limit(&size).unwrap_or(0) < amount.0 {
            adjustment.set_hugepage_limit(size, amount.0);
        }
    }
    if *assignment != Assignment::default() {
        for (name, value) in environment::variables(rules.machine, assignment) {
            adjustment.add_env(name, value);
        }
    }
}
