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
    if machine.gpus.iter().any(lacks_unified_memory) {
        let message = "CUDA cannot start in containers, since the kernel module nvidia_uvm is not loaded; load it at boot";
        (verdict.notices).push(Notice::new("GPUDriverIncomplete", message.to_owned()));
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
    let is_nvidias = gpu.vendor_name() == "nvidia";
    if let Some(rival) = rivals.find(|rival| rival.covers(gpu)) {
        Some(rival.sign.clone())
    } else if let Some(label) = nvml::pause_label(facts).filter(|_| is_nvidias) {
        // A new pod would hold the driver open.
        Some(format!("the node has the label {label}"))
    } else if is_nvidias && facts.needs_nvidia_libraries && !has_libraries(facts, gpu) {
        // The GPU Operator loads the kernel module some time before its libraries appear.
        Some("NVIDIA's driver is not loaded for them, or its libraries were not found".to_owned())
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

fn has_libraries(facts: &Facts, gpu: &Gpu) -> bool {
    let found = (facts.machine.nvidia_driver.as_ref()).is_some_and(|it| !it.files.is_empty());
    gpu.cdi_device.is_some() || (gpu.has_nvidia_driver() && found)
}

/// NVIDIA's own programs load the module on first use, which they cannot do from a container.
fn lacks_unified_memory(gpu: &Gpu) -> bool {
    let has_it = gpu.device_nodes.iter().any(|it| it == "/dev/nvidia-uvm");
    gpu.has_nvidia_driver() && gpu.cdi_device.is_none() && !has_it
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
            let has_wrong_driver = gpu.vendor_name() == "nvidia" && gpu.cdi_device.is_none();
            (can_be_opened(gpu) && !has_wrong_driver) || facts.machine.simulated.is_some()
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

#[cfg(test)]
mod tests {
    use numaloom_topology::NvidiaDriver;

    use super::*;
    use crate::fixture;

    /// Only the first GPU is NVIDIA's. It has these device files, and no vendor's spec.
    fn with_files(files: &[&str]) -> Facts {
        let mut machine = fixture::machine();
        machine.gpus[0].vendor_id = 0x10de;
        machine.gpus[0].device_nodes = files.iter().map(ToString::to_string).collect();
        machine.nvidia_driver = Some(NvidiaDriver::default());
        Facts {
            machine,
            needs_nvidia_libraries: true,
            ..Facts::default()
        }
    }

    fn is_withheld(facts: &Facts) -> Vec<bool> {
        let gpus = facts.machine.gpus.iter();
        gpus.map(|gpu| cause_to_withhold(facts, gpu).is_some())
            .collect()
    }

    #[test]
    fn a_gpu_waits_for_its_libraries() {
        let mut facts = with_files(&["/dev/nvidia0", "/dev/nvidiactl"]);
        assert_eq!(is_withheld(&facts), [true, false]);
        let driver = facts.machine.nvidia_driver.as_mut().unwrap();
        driver
            .files
            .insert("/usr/lib/libcuda.so.1".into(), "/lib/libcuda.so.570".into());
        assert_eq!(is_withheld(&facts), [false, false]);
    }

    #[test]
    fn a_gpu_under_nouveau_is_not_called_healthy() {
        let facts = with_files(&["/dev/dri/card0"]);
        let health = judge(&facts, &facts.machine).health;
        assert_eq!(
            Vec::from_iter(health.keys()),
            [&facts.machine.gpus[1].pci_address]
        );
    }

    #[test]
    fn a_missing_unified_memory_module_is_reported() {
        for (files, expected) in [
            (&["/dev/nvidiactl"][..], true),
            (&["/dev/nvidiactl", "/dev/nvidia-uvm"], false),
        ] {
            let facts = with_files(files);
            let notices = judge(&facts, &facts.machine).notices;
            assert_eq!(
                notices.iter().any(|it| it.reason == "GPUDriverIncomplete"),
                expected
            );
        }
    }
}
