//! From what was read to what is kept back, with the reasons. No I/O.

use std::collections::BTreeSet;

use numaloom_accounting::Quantity;
use numaloom_kubelet::{
    CheckpointedPolicies, CpuManagerPolicy, KubeletSettings, MemoryManagerPolicy,
};
use numaloom_placement::{Offer, Policy};
use numaloom_topology::{Bytes, Machine, MemoryKind, NumaNode, PciAddress};

use super::node_facts::NodeFacts;
use super::nvml::NvmlState;
use super::rivals::Rival;
use super::{Inventory, gpus};
use crate::config::Settings;
use crate::status::Notice;

/// The last good reading of each source.
#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    pub(super) enforcing: bool,
    pub(super) needs_nvidia_libraries: bool,
    pub(super) machine: Machine,
    pub(super) settings: Settings,
    pub(super) kubelet: Option<KubeletSettings>,
    pub(super) checkpointed: CheckpointedPolicies,
    pub(super) node: Option<NodeFacts>,
    pub(super) nvml: NvmlState,
    /// `None` until the other drivers' slices and the pods have been read.
    pub(super) rivals: Option<BTreeSet<Rival>>,
    pub(super) seen_gpus: BTreeSet<PciAddress>,
    /// Once it is set, a GPU that is new waits by itself, and holds up nothing else.
    pub(super) gpus_were_known: bool,
}

pub(super) fn assess(facts: &Facts) -> (Inventory, Vec<Notice>) {
    let mut assessment = Assessment {
        facts,
        policy: Policy::default(),
        notices: Vec::new(),
    };
    assessment.policy.whole_cores_only = facts.settings.whole_cores_only;
    let mut machine = facts.machine.clone();
    facts.nvml.readings.describe(&mut machine);
    let gpus = gpus::judge(facts, &machine);
    assessment.policy.share_gpus = facts.settings.gpus.shared;
    assessment.policy.withheld_gpus = gpus.withheld;
    assessment.notices = gpus.notices;
    if let Some(kubelet) = &facts.kubelet {
        assessment.follow_kubelet(kubelet);
        if let Some(node) = &facts.node {
            assessment.check_cpus(kubelet, node);
            assessment.check_memory(kubelet, node);
        }
    }
    let Assessment {
        policy, notices, ..
    } = assessment;
    let inventory = Inventory {
        offer: Offer::new(&machine, &policy),
        machine,
        settings: facts.settings.clone(),
        kubelet: facts.kubelet.clone().unwrap_or_default(),
        health: gpus.health,
        taints: gpus.taints,
        node_uid: facts.node.as_ref().and_then(|node| node.uid.clone()),
        kubelet_pins_cpus: kubelet_pins_cpus(facts),
        kubelet_counts_claims: (facts.node.as_ref()).is_some_and(|node| node.kubelet_counts_claims),
        complete: facts.kubelet.is_some() && facts.node.is_some() && facts.gpus_were_known,
        policy,
    };
    (inventory, notices)
}

/// The state file tells what the running kubelet does. Its config may have been edited ahead of a restart.
fn kubelet_pins_cpus(facts: &Facts) -> Option<bool> {
    let running = (facts.checkpointed.cpu).map(|policy| policy == CpuManagerPolicy::Static);
    running.or_else(|| Some(facts.kubelet.as_ref()?.cpu_manager_is_static()))
}

struct Assessment<'a> {
    facts: &'a Facts,
    policy: Policy,
    notices: Vec<Notice>,
}

impl Assessment<'_> {
    fn note(&mut self, reason: &'static str, message: String) {
        self.notices.push(Notice::new(reason, message));
    }

    fn follow_kubelet(&mut self, kubelet: &KubeletSettings) {
        self.policy.reserved_cpus = kubelet.reserved_cpus().clone();
        self.policy.reserved_cpu_count = whole_cpus(kubelet.reserved_millicpus());
        self.policy.reserved_memory = kubelet.reserved_memory(total_memory(&self.facts.machine));
        self.policy.reserved_memory_by_node = kubelet
            .reserved_memory_by_node()
            .iter()
            .map(|(id, part)| (*id, part.memory))
            .collect();

        // Nothing new is handed out that the kubelet pins now, or will after its next restart.
        let checkpointed = self.facts.checkpointed;
        self.policy.withhold_cpus =
            kubelet.cpu_manager_is_static() || checkpointed.cpu == Some(CpuManagerPolicy::Static);
        self.policy.withhold_memory = kubelet.memory_manager_is_static()
            || checkpointed.memory == Some(MemoryManagerPolicy::Static);
        if self.policy.withhold_cpus {
            let why = "CPUs are not offered, since the kubelet's static CPU manager would overwrite their pinning; \
                       to offer them, drain the node, set cpuManagerPolicy to none and delete cpu_manager_state";
            self.note("CPUsWithheld", why.to_owned());
        }
        if self.policy.withhold_memory {
            let why = "memory and hugepages are not offered, since the kubelet's Static memory manager would overwrite their pinning; \
                       to offer them, drain the node, set memoryManagerPolicy to None and delete memory_manager_state";
            self.note("MemoryWithheld", why.to_owned());
        }
    }

    fn check_cpus(&mut self, kubelet: &KubeletSettings, node: &NodeFacts) {
        let Some(amounts) = node.millicpus else {
            return;
        };
        let online = self.facts.machine.cpus.len() as u64 * 1000;
        let cpus = Quantity::from_millis;
        let (reserved, configured) = (
            amounts.capacity.saturating_sub(amounts.allocatable),
            kubelet.reserved_millicpus(),
        );
        if amounts.capacity != online {
            self.differs(format!(
                "the Node has {} CPUs, and the machine has {} online",
                cpus(amounts.capacity),
                cpus(online)
            ));
        } else if reserved != configured {
            self.differs(format!(
                "the Node keeps back {} of CPU, and the kubelet's settings reserve {}",
                cpus(reserved),
                cpus(configured)
            ));
        }
        if self.facts.enforcing {
            let beyond_allocatable = whole_cpus(online.saturating_sub(amounts.allocatable));
            self.policy.reserved_cpu_count = self.policy.reserved_cpu_count.max(beyond_allocatable);
        }
    }

    fn check_memory(&mut self, kubelet: &KubeletSettings, node: &NodeFacts) {
        let Some(amounts) = node.memory else { return };
        let machine = &self.facts.machine;
        let total = total_memory(machine);
        let pools: Bytes = machine.numa_nodes.iter().map(pools_of).sum();
        let reserved = amounts
            .capacity
            .saturating_sub(amounts.allocatable + node.hugepages);
        let configured = kubelet.reserved_memory(amounts.capacity);
        // The kernel's totals move by some MiB from boot to boot.
        if amounts.capacity.0.abs_diff(total.0) > total.0 / 100 {
            self.differs(format!(
                "the Node has {} of memory, and the machine has {total}",
                amounts.capacity
            ));
        } else if node.hugepages != pools {
            self.differs(format!(
                "the Node has {} of hugepages, and the machine has {pools}",
                node.hugepages
            ));
        } else if reserved.0.abs_diff(configured.0) > Bytes::mib(1).0 {
            self.differs(format!("the Node keeps back {reserved} of memory, and the kubelet's settings reserve {configured}"));
        }
        if self.facts.enforcing {
            let nodes = machine
                .numa_nodes
                .iter()
                .filter(|node| node.kind != MemoryKind::Gpu);
            let ram: Bytes = nodes
                .map(|node| node.memory.saturating_sub(pools_of(node)))
                .sum();
            self.policy.reserved_memory = self
                .policy
                .reserved_memory
                .max(ram.saturating_sub(amounts.allocatable));
        }
    }

    fn differs(&mut self, difference: String) {
        let outcome = if self.facts.enforcing {
            "CPUs and memory are offered by the lower figure, and a restart of the kubelet should mend it"
        } else {
            "devices follow the machine and the settings"
        };
        self.note("NodeDiffers", format!("{difference}; {outcome}"));
    }
}

fn whole_cpus(millicpus: u64) -> usize {
    millicpus.div_ceil(1000).try_into().unwrap_or(usize::MAX)
}

fn total_memory(machine: &Machine) -> Bytes {
    machine.numa_nodes.iter().map(|node| node.memory).sum()
}

fn pools_of(node: &NumaNode) -> Bytes {
    node.hugepages.iter().map(|pool| pool.total()).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture;

    /// The kubelet reserves `settings`; the Node has the fixture's capacity and this much allocatable.
    fn facts(mut settings: Value, cpu: &str, memory: &str) -> Facts {
        settings["evictionHard"] = json!({});
        let node = json!({"metadata": {}, "status": {
            "capacity": {"cpu": "8", "memory": "16Gi", "hugepages-2Mi": "256Mi"},
            "allocatable": {"cpu": cpu, "memory": memory},
        }});
        Facts {
            enforcing: true,
            machine: fixture::machine(),
            rivals: Some([].into()),
            kubelet: Some(
                KubeletSettings::from_configz(
                    json!({"kubeletconfig": settings}).to_string().as_bytes(),
                )
                .unwrap(),
            ),
            node: Some(
                serde_json::from_value::<k8s_openapi::api::core::v1::Node>(node)
                    .unwrap()
                    .into(),
            ),
            ..Facts::default()
        }
    }

    /// Each zone's CPUs and MiB, the number of GPUs, and the notices' reasons.
    fn outcome(facts: &Facts) -> (String, usize, Vec<&'static str>) {
        let (inventory, notices) = assess(facts);
        let zones: Vec<_> = inventory
            .offer
            .zones
            .iter()
            .map(|zone| format!("[{}] {}", zone.cpus, zone.memory.0 >> 20))
            .collect();
        (
            zones.join(", "),
            inventory.offer.gpus.len(),
            notices.iter().map(|notice| notice.reason).collect(),
        )
    }

    #[test]
    fn reservations_that_agree_with_the_node_are_taken_out() {
        let settings = json!({"kubeReserved": {"cpu": "2", "memory": "600Mi"}, "systemReserved": {"cpu": "500m", "memory": "400Mi"}});
        assert_eq!(
            outcome(&facts(settings, "5500m", "15128Mi")),
            ("[3] 7564, [4-7] 7564".into(), 2, vec![])
        );
    }

    #[test]
    fn a_node_that_keeps_back_more_wins_only_when_enforcing() {
        let mut facts = facts(json!({}), "5", "15128Mi");
        assert_eq!(
            outcome(&facts),
            ("[3] 7564, [4-7] 7564".into(), 2, vec!["NodeDiffers"; 2])
        );
        facts.enforcing = false;
        assert_eq!(
            outcome(&facts),
            ("[2-3] 8064, [4-7] 8064".into(), 2, vec!["NodeDiffers"; 2])
        );
    }

    #[test]
    fn a_static_manager_withholds_its_resource_and_gpus_go_on() {
        let cpus = facts(json!({"cpuManagerPolicy": "static"}), "8", "16128Mi");
        assert_eq!(
            outcome(&cpus),
            ("[] 8064, [] 8064".into(), 2, vec!["CPUsWithheld"])
        );
        let memory = facts(json!({"memoryManagerPolicy": "Static"}), "8", "16128Mi");
        assert_eq!(
            outcome(&memory),
            ("[2-3] 0, [4-7] 0".into(), 2, vec!["MemoryWithheld"])
        );
    }

    #[test]
    fn a_kubelet_that_still_runs_the_static_policy_is_believed_over_its_config() {
        let mut facts = facts(json!({}), "8", "16128Mi");
        facts.checkpointed.cpu = Some(CpuManagerPolicy::Static);
        assert_eq!(assess(&facts).0.kubelet_pins_cpus, Some(true));
    }

    #[test]
    fn a_config_edited_to_static_stops_the_offer_but_not_the_pinning() {
        let mut facts = facts(json!({"cpuManagerPolicy": "static"}), "8", "16128Mi");
        facts.checkpointed.cpu = Some(CpuManagerPolicy::None);
        let inventory = assess(&facts).0;
        assert_eq!(
            (inventory.policy.withhold_cpus, inventory.kubelet_pins_cpus),
            (true, Some(false))
        );
    }

    #[test]
    fn a_gpu_that_no_container_could_open_is_withheld() {
        let mut facts = facts(json!({}), "8", "16128Mi");
        facts.machine.gpus[0].device_nodes.clear();
        assert_eq!(
            outcome(&facts),
            ("[2-3] 8064, [4-7] 8064".into(), 1, vec!["GPUsWithheld"])
        );
        facts.settings.gpus.enabled = false;
        assert_eq!(
            outcome(&facts),
            ("[2-3] 8064, [4-7] 8064".into(), 0, vec![])
        );
    }
}
