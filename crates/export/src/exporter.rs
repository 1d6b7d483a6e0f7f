//! From facts and kinds to a topology.

use numaloom_accounting::Quantity;
use numaloom_kubelet::{CpuManagerPolicy, MemoryManagerPolicy};

use crate::sources::Reader;
use crate::{
    Error, Facts, Policies, Problem, Reservations, ResourceKind, Sources, Topology, kinds,
};

/// Keeps one node's [`Topology`]. It starts with the kinds `cpu`, `memory` (with hugepages) and `devices`.
pub struct Exporter {
    pub(crate) node_name: String,
    pub(crate) reader: Reader,
    kinds: Vec<Box<dyn ResourceKind>>,
    topology: Option<Topology>,
    /// Whether the settings of the last good refresh had the static CPU policy.
    configured_static: bool,
    policy_remark: Option<Problem>,
}

impl Exporter {
    /// An exporter that has read nothing yet.
    pub fn new(node_name: impl Into<String>, sources: Sources) -> Result<Self, Error> {
        // The name goes into a field selector and a URL as it is.
        let node_name: String = node_name.into();
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_label = |label: &str| {
            label.starts_with(plain)
                && label.ends_with(plain)
                && label.chars().all(|c| plain(c) || c == '-')
        };
        if node_name.len() > 253 || !node_name.split('.').all(is_label) {
            return Err(Error::NodeName(node_name));
        }
        Ok(Self {
            node_name,
            reader: Reader::new(sources),
            kinds: kinds::built_in(),
            topology: None,
            configured_static: false,
            policy_remark: None,
        })
    }

    /// Adds a kind from the next refresh on, in place of any that has its name.
    pub fn register(&mut self, kind: impl ResourceKind + 'static) {
        self.kinds.retain(|known| known.name() != kind.name());
        self.kinds.push(Box::new(kind));
    }

    /// Reads every source, and says whether the topology changed. On an error the last good topology stays.
    pub async fn refresh(&mut self) -> Result<bool, Error> {
        let facts = self.reader.read(true).await?;
        self.refresh_from(&facts)
    }

    /// Like [`refresh`](Self::refresh), from facts that the caller has gathered.
    pub fn refresh_from(&mut self, facts: &Facts) -> Result<bool, Error> {
        self.check_policy(facts)?;
        let nodes = facts.machine.numa_nodes.iter();
        let mut topology = Topology {
            node_name: self.node_name.clone(),
            policies: policies(facts),
            reservations: self.reader.sources.reservations.or(reservations(facts)),
            distances: nodes
                .map(|node| (node.id, node.distances.clone()))
                .collect(),
            ..Topology::default()
        };
        for kind in &mut self.kinds {
            let name = kind.name().to_owned();
            (kind.refresh(facts)).map_err(|error| Error::Kind(name.clone(), error))?;
            topology.kinds.insert(name, kind.resource_info());
            topology.cpu_detail.extend(kind.cpu_detail());
        }
        self.configured_static = facts.settings.cpu_manager_is_static();
        Ok(self.topology.replace(topology) != self.topology)
    }

    /// As of the last good refresh.
    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_ref()
    }

    /// What the last refresh had to do without, or found odd.
    pub fn remarks(&self) -> impl Iterator<Item = &Problem> {
        self.reader.remarks.iter().chain(&self.policy_remark)
    }

    fn check_policy(&mut self, facts: &Facts) -> Result<(), Error> {
        use CpuManagerPolicy::{None as Unpinned, Static};

        self.policy_remark = None;
        let checkpoint = || self.reader.sources.cpu_manager_state.clone();
        let published = (self.topology.as_ref()).map(|topology| topology.policies.cpu_manager);
        let recorded = facts.checkpoint.as_ref().map(|state| state.policy);
        // Where the API answers, the policy stays static whatever the settings have lost.
        let lost = (self.configured_static && !facts.settings.cpu_manager_is_static())
            || (published == Some(Static) && facts.cpu_policy() == Unpinned);
        match (facts.cpu_policy(), recorded) {
            (Static, None) if facts.fresh_pod_resources().is_none() => {
                return Err(Error::NoCpuState(checkpoint()));
            }
            // A YAML file that is cut short can be valid. A real change of policy needs the checkpoint removed.
            (_, Some(Static)) if lost => {
                let sources = facts.settings.sources().iter().map(ToString::to_string);
                let settings = sources.reduce(|all, next| format!("{all} with {next}"));
                return Err(Error::PolicyLost {
                    settings: settings.unwrap_or_else(|| "the kubelet's config".to_owned()),
                    checkpoint: checkpoint(),
                });
            }
            (policy, Some(recorded)) if policy != recorded => {
                let message = format!(
                    "the CPU policy is published as {policy}, but {:?} says {recorded}; \
                     the kubelet awaits a restart, or has a flag or drop-in that was not read",
                    checkpoint()
                );
                self.policy_remark = Some(Problem::remark("CPUPolicyDiffers", message));
            }
            _ => {}
        }
        Ok(())
    }
}

fn policies(facts: &Facts) -> Policies {
    let mut policies = Policies::of(&facts.settings);
    policies.cpu_manager = facts.cpu_policy();
    let managed = (facts.pod_resources.as_ref()).and_then(|answer| answer.allocatable.as_ref());
    if managed.is_some_and(|managed| !managed.memory.is_empty()) {
        policies.memory_manager = MemoryManagerPolicy::Static;
    }
    policies
}

fn reservations(facts: &Facts) -> Reservations {
    let mut reservations = Reservations::of(&facts.settings);
    // They have left the free set, and Volcano would take a count from it a second time.
    if !facts.named_reserved_cpus().is_empty() {
        reservations.cpu = Some(Quantity::ZERO);
    }
    reservations
}
