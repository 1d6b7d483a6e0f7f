//! Which GPUs are kept back and which are unwell, with the reasons. No I/O.

use std::collections::BTreeMap;

use numaloom_topology::{Gpu, Machine, PciAddress};

use super::assess::Facts;
use super::{GpuHealth, nvml};
use crate::status::Notice;

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) withheld: Vec<PciAddress>,
    pub(super) health: BTreeMap<PciAddress, GpuHealth>,
    pub(super) taints: BTreeMap<PciAddress, String>,
    pub(super) notices: Vec<Notice>,
}

/// Whether all that decides about the GPUs has been read. An earlier offer could have one that is broken or taken.
pub(super) fn are_known(facts: &Facts) -> bool {
    let has_none = !facts.settings.gpus.enabled || facts.machine.gpus.is_empty();
    has_none || facts.machine.gpus.iter().all(|gpu| is_known(facts, gpu))
}

fn is_known(facts: &Facts, gpu: &Gpu) -> bool {
    let is_subject = nvml::subjects(&facts.machine).any(|it| it == gpu.pci_address);
    facts.rivals.is_some() && (!is_subject || facts.nvml.asked.contains(&gpu.pci_address))
}

/// `machine` is that of `facts`, with what NVML adds.
pub(super) fn judge(facts: &Facts, machine: &Machine) -> Verdict {
    let mut verdict = Verdict::default();
    if !facts.settings.gpus.enabled {
        verdict.withheld = machine.gpus.iter().map(|gpu| gpu.pci_address).collect();
        return verdict;
    }
    let mut by_cause: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for gpu in &machine.gpus {
        let cause = cause_to_withhold(facts, gpu);
        if cause.is_some() || !is_known(facts, gpu) {
            verdict.withheld.push(gpu.pci_address);
        }
        if let Some(cause) = cause {
            by_cause
                .entry(cause)
                .or_default()
                .push(gpu.pci_address.to_string());
        }
        verdict.judge_health(facts, gpu);
    }
    for (cause, gpus) in by_cause {
        let message = format!("GPUs are not offered, since {cause}: {}", gpus.join(", "));
        verdict.notices.push(Notice::new("GPUsWithheld", message));
    }
    for address in (facts.seen_gpus.iter()).filter(|it| machine.gpu(**it).is_none()) {
        verdict.unhealthy(*address, "it is gone".to_owned());
    }
    if let Some(problem) = facts.nvml.problem() {
        let has_library = (machine.nvidia_driver.as_ref()).is_some_and(|it| it.nvml.is_some());
        let advice = if has_library {
            ""
        } else {
            "; the driver's libraries were not found, so check the chart's nvidia.enabled and nvidia.driverRoot"
        };
        let message = format!("the health of NVIDIA GPUs is not known: {problem}{advice}");
        verdict
            .notices
            .push(Notice::new("NVMLUnavailable", message));
    }
    verdict
}

fn cause_to_withhold(facts: &Facts, gpu: &Gpu) -> Option<String> {
    let plugins = facts.node.iter().flat_map(|node| &node.gpu_plugins);
    let mut rivals = plugins.chain(facts.rivals.iter().flatten());
    if let Some(rival) = rivals.find(|rival| rival.covers(gpu)) {
        Some(rival.sign.clone())
    } else if facts.enforcing && !can_be_opened(gpu) {
        Some("they have no device files and no CDI spec (is their driver loaded?)".to_owned())
    } else if gpu.mig_enabled && gpu.mig_instances.is_empty() {
        Some("they are in MIG mode and have no instances".to_owned())
    } else {
        None
    }
}

fn can_be_opened(gpu: &Gpu) -> bool {
    gpu.cdi_device.is_some() || !gpu.device_nodes.is_empty()
}

impl Verdict {
    fn judge_health(&mut self, facts: &Facts, gpu: &Gpu) {
        let address = gpu.pci_address;
        if let Some((cause, reason)) = facts.nvml.fault(address) {
            self.taints.insert(address, cause);
            return self.unhealthy(address, reason);
        }
        let is_vouched_for = if gpu.has_nvidia_driver() {
            facts.nvml.readings.answers(address) && facts.nvml.problem().is_none()
        } else {
            can_be_opened(gpu) || facts.machine.simulated.is_some()
        };
        if is_vouched_for {
            self.health.insert(address, GpuHealth::Healthy);
        }
    }

    fn unhealthy(&mut self, address: PciAddress, reason: String) {
        let message = format!("GPU {address} is unhealthy: {reason}");
        self.notices.push(Notice::new("GPUUnhealthy", message));
        self.health.insert(address, GpuHealth::Unhealthy { reason });
    }
}
