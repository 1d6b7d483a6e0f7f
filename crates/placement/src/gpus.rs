//! GPUs and their MIG instances as devices, and who may have them together.

use numaloom_topology::{Bytes, Gpu, Machine, MigId, MigInstance, PackageId, PciAddress};

use crate::{Demand, GpuGrant, Grant, Hold, MEMORY_STEP, PlanError, Policy};

/// The name of a GPU's device, or of one of its MIG instances'.
///
/// It comes from the PCI address, so it outlasts a reboot, a new minor number and the loss of another GPU.
pub fn gpu_name(address: PciAddress, mig: Option<MigId>) -> String {
    let name = format!("gpu-{address}").replace([':', '.'], "-");
    match mig {
        Some(id) => format!("{name}-mig-{}-{}", id.gpu_instance, id.compute_instance),
        None => name,
    }
}

/// A GPU, or a MIG instance, that a claim may have.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuOffer {
    /// The device's name, such as `gpu-0000-17-00-0`.
    pub name: String,
    /// The socket of its NUMA node, where that is one socket.
    pub socket: Option<PackageId>,
    /// The hardware.
    pub gpu: Gpu,
    /// The part of it that this is, unless it is the whole.
    pub mig: Option<MigInstance>,
    /// The memory that claims divide among them, if they may share it.
    pub shared_memory: Option<Bytes>,
}

impl GpuOffer {
    pub(crate) fn all_of(gpu: &Gpu, socket: Option<PackageId>, policy: &Policy) -> Vec<Self> {
        let device = |mig: Option<&MigInstance>| Self {
            name: gpu_name(gpu.pci_address, mig.map(|instance| instance.id)),
            socket,
            gpu: gpu.clone(),
            mig: mig.cloned(),
            shared_memory: (gpu.memory)
                .map(|memory| Bytes(memory.0 - memory.0 % MEMORY_STEP.0))
                .filter(|memory| policy.share_gpus && mig.is_none() && *memory > MEMORY_STEP),
        };
        if gpu.mig_enabled {
            gpu.mig_instances.iter().map(Some).map(device).collect()
        } else {
            vec![device(None)]
        }
    }

    pub(crate) fn share(&self, demand: &Demand, taken: &[&Hold]) -> Result<GpuGrant, PlanError> {
        let gpu = &self.gpu;
        let (cdi_device, device_nodes) = match &self.mig {
            Some(instance) => (&instance.cdi_device, &instance.device_nodes),
            None => (&gpu.cdi_device, &gpu.device_nodes),
        };
        let grant = GpuGrant {
            pci_address: gpu.pci_address,
            mig: self.mig.as_ref().map(|instance| instance.id),
            // A claim that was allocated before sharing was turned on has no amount, and gets all.
            memory: Some(demand.memory)
                .filter(|it| self.shared_memory.is_some() && *it > Bytes::ZERO),
            numa_node: gpu.numa_node,
            memory_nodes: gpu.memory_nodes.clone(),
            cdi_device: cdi_device.clone(),
            device_nodes: device_nodes.clone(),
            admin_access: demand.admin_access,
        };
        if demand.admin_access {
            return Ok(grant);
        }

        let mut free = self.shared_memory.unwrap_or_default();
        let mut holders = Vec::new();
        for hold in taken {
            let gpus = hold.grants.iter().filter_map(Grant::gpu);
            for other in gpus.filter(|other| !other.admin_access && other.overlaps(&grant)) {
                let holder = hold.claim.to_string();
                let Some(held) = grant.memory.and(other.memory) else {
                    return Err(PlanError::GpuHeld {
                        device: self.name.clone(),
                        holder,
                    });
                };
                free = free.saturating_sub(held);
                holders.push(holder);
            }
        }
        match grant.memory {
            Some(needed) if needed > free => Err(PlanError::Short {
                device: self.name.clone(),
                free: format!("{free} of memory"),
                needed: needed.to_string(),
                holders,
            }),
            _ => Ok(grant),
        }
    }
}

impl GpuGrant {
    fn overlaps(&self, other: &Self) -> bool {
        self.pci_address == other.pci_address && self.mig.zip(other.mig).is_none_or(|(a, b)| a == b)
    }

    /// The device files that it has now, or why a container cannot be given it.
    ///
    /// Minor numbers change when the driver is loaded again, so what was recorded may be another GPU's by now.
    pub fn present_files<'a>(&self, machine: &'a Machine) -> Result<&'a [String], &'static str> {
        let gpu = machine.gpu(self.pci_address).ok_or("it is gone")?;
        let (cdi_device, files) = match self.mig {
            Some(id) => {
                let instance = gpu.mig_instance(id).ok_or("its MIG instance is gone")?;
                (&instance.cdi_device, &instance.device_nodes)
            }
            None if gpu.mig_enabled => return Err("it has been put in MIG mode"),
            None => (&gpu.cdi_device, &gpu.device_nodes),
        };
        let is_alias = |name: &String| gpu.cdi_aliases.contains(&(self.mig, name.clone()));
        let had_nvidia_driver = self
            .device_nodes
            .iter()
            .any(|node| node == "/dev/nvidiactl");
        match &self.cdi_device {
            Some(name) if self.cdi_device == *cdi_device || is_alias(name) => Ok(files),
            Some(_) => {
                Err("the vendor's CDI device that it was prepared with no longer stands for it")
            }
            None if (files.is_empty() && !self.device_nodes.is_empty())
                || (had_nvidia_driver && !gpu.has_nvidia_driver()) =>
            {
                Err("its driver is not loaded")
            }
            None => Ok(files),
        }
    }
}
