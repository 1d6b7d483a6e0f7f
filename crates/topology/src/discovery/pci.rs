//! Finds the GPUs and NICs among the PCI functions. Of any other function only `class` is read.

use super::{Folder, Result, gpus, parse};
use crate::{Gpu, Machine, Nic, NumaId, PciAddress, vendor};

const FOLDER: &str = "sys/bus/pci/devices";

/// Other vendors' display controllers are consoles: a server's BMC, a guest's virtual VGA.
const GPU_VENDORS: [u16; 3] = [vendor::NVIDIA, vendor::AMD, vendor::INTEL];

/// Fills in `gpus` and `nics`. The NUMA nodes must be known.
pub(super) fn discover(root: &Folder, machine: &mut Machine) -> Result<()> {
    let Some(bus) = root.folder(FOLDER)? else {
        return Ok(());
    };
    for name in bus.list(".")? {
        // A function with no class was removed just now, as virtual functions often are.
        let Some(class) = bus.parse(&format!("{name}/class"), parse::hex::<u32>)? else {
            continue;
        };
        match class >> 8 {
            0x0300..=0x03ff => {
                let function = Function::new(&bus, &name)?;
                if GPU_VENDORS.contains(&function.vendor_id(root)?) {
                    machine.gpus.push(function.gpu(root, machine)?);
                }
            }
            // AMD's Instinct MI300 and later call themselves accelerators. So does much that is no GPU.
            0x1200 => {
                let function = Function::new(&bus, &name)?;
                if function.vendor_id(root)? == vendor::AMD {
                    machine.gpus.push(function.gpu(root, machine)?);
                }
            }
            // Older InfiniBand adapters call themselves serial bus controllers.
            0x0200..=0x02ff | 0x0c06 => {
                machine
                    .nics
                    .push(Function::new(&bus, &name)?.nic(root, machine)?);
            }
            _ => {}
        }
    }
    machine.gpus.sort_by_key(|gpu| gpu.pci_address);
    machine.nics.sort_by_key(|nic| nic.pci_address);
    Ok(())
}

/// The function at `address` as a GPU, whatever its class, if it exists.
pub(crate) fn gpu_at(root: &Folder, machine: &Machine, address: PciAddress) -> Result<Option<Gpu>> {
    let name = address.to_string();
    match root.folder(FOLDER)? {
        Some(bus) if bus.folder(&name)?.is_some() => {
            Function::new(&bus, &name)?.gpu(root, machine).map(Some)
        }
        _ => Ok(None),
    }
}

struct Function<'a> {
    bus: &'a Folder,
    name: &'a str,
    address: PciAddress,
}

impl<'a> Function<'a> {
    fn new(bus: &'a Folder, name: &'a str) -> Result<Self> {
        let address = name.parse().map_err(|problem| bus.invalid(name, problem))?;
        Ok(Self { bus, name, address })
    }

    fn gpu(&self, root: &Folder, machine: &Machine) -> Result<Gpu> {
        let (numa_node, numa_node_inferred) = self.numa_node(machine)?;
        let mut gpu = Gpu {
            pci_address: self.address,
            vendor_id: self.vendor_id(root)?,
            device_id: self
                .bus
                .parse(&self.file("device"), parse::hex)?
                .unwrap_or(0),
            numa_node,
            numa_node_inferred,
            pcie_root: self.pcie_root()?,
            ..Gpu::default()
        };
        if let Some(function) = self.bus.folder(self.name)? {
            gpus::describe(root, &function, &mut gpu)?;
        }
        Ok(gpu)
    }

    fn nic(&self, root: &Folder, machine: &Machine) -> Result<Nic> {
        let (numa_node, numa_node_inferred) = self.numa_node(machine)?;
        let vendor_id = self.vendor_id(root)?;
        let parent = self.bus.link(&self.file("physfn"))?;
        Ok(Nic {
            pci_address: self.address,
            vendor_id,
            numa_node,
            numa_node_inferred,
            pcie_root: self.pcie_root()?,
            interfaces: self.interfaces(vendor_id)?,
            rdma_devices: self.bus.list(&self.file("infiniband"))?,
            physical_function: parent.and_then(|link| link.rsplit('/').next()?.parse().ok()),
        })
    }

    /// 0 where it is unknown. In a partial snapshot, NVIDIA's driver may still vouch for a function.
    fn vendor_id(&self, root: &Folder) -> Result<u16> {
        Ok(match self.bus.parse(&self.file("vendor"), parse::hex)? {
            Some(id) => id,
            None if root.folder(&gpus::nvidia_folder(self.address))?.is_some() => vendor::NVIDIA,
            None => 0,
        })
    }

    /// The node, and whether it is only inferred. -1 and a node that is not online tell nothing.
    fn numa_node(&self, machine: &Machine) -> Result<(Option<NumaId>, bool)> {
        let named = match self
            .bus
            .parse(&self.file("numa_node"), parse::number::<i64>)?
        {
            Some(id) => u32::try_from(id)
                .ok()
                .and_then(|id| machine.numa_node(NumaId(id))),
            None => {
                let local = self.bus.cpus(self.name, &["local_cpulist", "local_cpus"])?;
                let local = &local.unwrap_or_default() & &machine.cpus_where(|_| true);
                machine
                    .numa_nodes
                    .iter()
                    .find(|node| !local.is_empty() && node.cpus == local)
            }
        };
        Ok(match (named, machine.numa_nodes.as_slice()) {
            (Some(node), _) => (Some(node.id), false),
            // CPUs outside the only online node show that the machine has another.
            (None, [only]) if only.cpus.len() == machine.cpus.len() => (Some(only.id), true),
            (None, _) => (None, false),
        })
    }

    /// The outermost root in the function's path: behind Intel's VMD there is a second one.
    fn pcie_root(&self) -> Result<Option<String>> {
        let is_root = |part: &&str| {
            let bus = part.strip_prefix("pci");
            bus.is_some_and(|bus| format!("{bus}:00.0").parse::<PciAddress>().is_ok())
        };
        let path = self.bus.link(self.name)?.unwrap_or_default();
        Ok(path.split('/').find(is_root).map(str::to_owned))
    }

    /// A virtio NIC's interface lies one folder deeper.
    fn interfaces(&self, vendor_id: u16) -> Result<Vec<String>> {
        let mut interfaces = self.bus.list(&self.file("net"))?;
        if vendor_id == vendor::VIRTIO {
            for index in self.bus.numbered::<u32>(self.name, "virtio")?.iter() {
                interfaces.extend(self.bus.list(&self.file(&format!("virtio{index}/net")))?);
            }
        }
        Ok(interfaces)
    }

    fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }
}
