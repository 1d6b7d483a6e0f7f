//! Keeps the inventory up to date. A source that cannot be read keeps its last good value.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node as NodeObject;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use numaloom_daemon::cluster;
use numaloom_daemon::describe;
use numaloom_kubelet::{KubeletSettings, RegistrationStatus};
use numaloom_topology::{DiscoveryError, Machine};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::assess::{Facts, assess};
use super::kubelet::{self, KubeletFiles};
use super::node_facts::NodeFacts;
use super::nvml::{self, NvmlState, Target};
use super::{Inventory, gpus, rivals};
use crate::Options;
use crate::config::{Config, KubeletSource};
use crate::error::Failure;
use crate::node::{Node, blocking, replace_if_different};
use crate::status::{Need, Notice};

#[derive(Clone)]
pub(crate) struct Surveyor {
    options: Options,
    config: Config,
    files: KubeletFiles,
    facts: Facts,
    /// What the last reading could not read.
    problems: Vec<Notice>,
}

impl Surveyor {
    /// Reads all that needs no API server, which is enough to keep running containers pinned.
    pub(crate) fn start(options: &Options, config: Config) -> Result<Self, Failure> {
        let settings = config.for_node(&[].into()).1.clone();
        let facts = Facts {
            enforcing: options.enforce,
            needs_nvidia_libraries: options.require_nvidia_libraries,
            settings,
            ..Facts::default()
        };
        let mut surveyor = Self {
            options: options.clone(),
            config,
            files: KubeletFiles::default(),
            facts,
            problems: Vec::new(),
        };
        match &options.machine {
            Some(name) => {
                surveyor.facts.machine = Machine::built_in(name).map_err(Failure::UnknownMachine)?
            }
            None => surveyor.discover().map_err(Failure::Discovery)?,
        }
        surveyor.read_kubelet_files();
        Ok(surveyor)
    }

    pub(crate) fn inventory(&self) -> Inventory {
        assess(&self.facts).0
    }

    pub(crate) async fn run(
        &mut self,
        node: &Node,
        client: &Client,
        mut registration: watch::Receiver<RegistrationStatus>,
    ) {
        let object = watch::Sender::new(None);
        let mut changes = object.subscribe();
        let target = watch::Sender::new(Target::default());
        let (nvml_state, rivals) = (
            watch::Sender::new(NvmlState::default()),
            watch::Sender::new(None),
        );
        let (mut nvml_changes, mut rival_changes) = (nvml_state.subscribe(), rivals.subscribe());
        let survey = async {
            let mut group = None;
            let mut last_read = Instant::now();
            loop {
                self.facts
                    .nvml
                    .clone_from(&nvml_changes.borrow_and_update());
                self.facts
                    .rivals
                    .clone_from(&rival_changes.borrow_and_update());
                self.facts.gpus_were_known |=
                    self.facts.node.is_some() && gpus::are_known(&self.facts);
                replace_if_different(&target, Target::of(&self.facts));
                self.report(node);
                // A kubelet that registers us has just started, perhaps with other settings.
                tokio::select! {
                    _ = changes.changed() => {}
                    Ok(()) = registration.changed() => {}
                    () = sleep_until(last_read + self.facts.settings.rescan_period()) => {}
                    _ = nvml_changes.changed() => continue,
                    _ = rival_changes.changed() => continue,
                }
                self.facts.node.clone_from(&changes.borrow_and_update());
                if let Some(object) = &self.facts.node {
                    let (name, settings) = self.config.for_node(&object.labels);
                    if group.as_deref() != name {
                        tracing::info!(group = name, "the node's group of settings is chosen");
                        group = name.map(str::to_owned);
                    }
                    self.facts.settings = settings.clone();
                }
                // A read of a sick GPU's files may be slow, and a driver upgrade must not wait for it.
                replace_if_different(&target, Target::of(&self.facts));
                self.read_again(client).await;
                last_read = Instant::now();
            }
        };
        tokio::join!(
            watch_node(node, client, &object),
            nvml::run(node, &target, &nvml_state),
            rivals::run(node, client, &rivals),
            survey
        );
    }

    async fn read_again(&mut self, client: &Client) {
        let mut next = self.clone();
        *self = blocking(move || {
            next.problems.clear();
            if next.options.machine.is_none()
                && let Err(error) = next.discover()
            {
                next.problems
                    .push(Notice::new("MachineUnreadable", describe(&error)));
            }
            next.read_kubelet_files();
            next
        })
        .await;
        if self.facts.settings.kubelet.source == KubeletSource::Configz {
            let settings = kubelet::configz(client, &self.options.node_name).await;
            self.take_kubelet(settings);
        }
    }

    fn discover(&mut self) -> Result<(), DiscoveryError> {
        let options = &self.options;
        let mut machine = Machine::discover(&options.root)?;
        let errors = machine.add_cdi_gpus(
            &options.root,
            &[
                options.on_host(&options.static_cdi_dir),
                options.cdi_dir.clone(),
            ],
        );
        self.problems.extend(
            errors
                .iter()
                .map(|error| Notice::new("CDISpecUnreadable", describe(error))),
        );
        machine.add_nvidia_driver(&options.root, options.nvidia_driver_root.as_deref());
        (self.facts.seen_gpus).extend(machine.gpus.iter().map(|gpu| gpu.pci_address));
        self.facts.machine = machine;
        Ok(())
    }

    fn read_kubelet_files(&mut self) {
        match kubelet::checkpoints(&self.options) {
            Ok(policies) => self.facts.checkpointed = policies,
            Err(problem) => self
                .problems
                .push(Notice::new("KubeletStateUnreadable", problem)),
        }
        if self.facts.settings.kubelet.source == KubeletSource::Files {
            let settings = self.files.settings(&self.options);
            self.take_kubelet(settings);
        }
    }

    fn take_kubelet(&mut self, settings: Result<KubeletSettings, String>) {
        match settings {
            Ok(settings) => {
                if self.facts.kubelet.as_ref() != Some(&settings) {
                    let sources: Vec<_> =
                        settings.sources().iter().map(ToString::to_string).collect();
                    tracing::info!(
                        ?sources,
                        cpu_manager = %settings.cpu_manager_policy(),
                        memory_manager = %settings.memory_manager_policy(),
                        reserved_millicpus = settings.reserved_millicpus(),
                        "read the kubelet's settings"
                    );
                }
                self.facts.kubelet = Some(settings);
            }
            Err(problem) => self.problems.push(Notice::new(KUBELET_UNREADABLE, problem)),
        }
    }

    fn report(&self, node: &Node) {
        let (inventory, mut notices) = assess(&self.facts);
        if inventory.complete {
            let conflicts = numaloom_placement::check(
                &inventory.machine,
                &inventory.policy,
                &node.ledger.borrow(),
            );
            notices.extend(conflicts.into_iter().map(|fault| {
                Notice::new(
                    "ClaimConflict",
                    format!("{fault}; running pods keep what they have"),
                )
            }));
        }
        // Until the Node's labels are known, so is neither its group nor where its kubelet's settings are.
        if self.facts.node.is_some() {
            notices.extend(self.problems.iter().cloned());
            node.notices.set("survey", notices);
        }
        match self
            .problems
            .iter()
            .find(|problem| problem.reason == KUBELET_UNREADABLE)
        {
            _ if self.facts.kubelet.is_some() => node.readiness.have(Need::KubeletSettings),
            Some(problem) => node
                .readiness
                .wait_for(Need::KubeletSettings, problem.message.clone()),
            None => {}
        }
        if self.facts.gpus_were_known {
            node.readiness.have(Need::Gpus);
        }
        replace_if_different(&node.inventory, Arc::new(inventory));
    }
}

const KUBELET_UNREADABLE: &str = "KubeletSettingsUnreadable";

async fn watch_node(node: &Node, client: &Client, facts: &watch::Sender<Option<NodeFacts>>) {
    let name = &node.options.node_name;
    let mut listed = None;
    cluster::watch(
        Api::<NodeObject>::all(client.clone()),
        &format!("metadata.name={name}"),
        |event| {
            let present = match event {
                Ok(Event::Init) => return listed = None,
                Ok(Event::InitApply(object)) => return listed = Some(NodeFacts::from(object)),
                Ok(Event::InitDone) => listed.take(),
                Ok(Event::Apply(object)) => Some(object.into()),
                Ok(Event::Delete(_)) => None,
                Err(problem) if facts.borrow().is_none() => {
                    return node.readiness.wait_for(Need::Node, problem);
                }
                Err(_) => return,
            };
            // A simulated node may have no Node at all. A real one waits, or its slices would outlive it.
            let present = present.or_else(|| (!node.options.enforce).then(NodeFacts::default));
            match present {
                Some(_) => node.readiness.have(Need::Node),
                None => node
                    .readiness
                    .wait_for(Need::Node, format!("there is no Node named {name}")),
            }
            replace_if_different(facts, present);
        },
    )
    .await;
}
