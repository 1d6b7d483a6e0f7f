//! Makes a regular machine from a few numbers.

use crate::{
    Bytes, Cache, CacheId, CoreId, Cpu, CpuId, Gpu, HugepagePool, Machine, Nic, NumaId, NumaNode,
    PackageId, PciAddress, vendor,
};

/// The CPUs and memory of a machine whose NUMA nodes are all alike.
pub(super) struct Host {
    pub(super) sockets: u32,
    pub(super) nodes_per_socket: u32,
    pub(super) cores_per_node: u32,
    pub(super) threads_per_core: u32,
    pub(super) cores_per_cache: u32,
    pub(super) cache_size: Bytes,
    pub(super) memory_per_node: Bytes,
    pub(super) hugepages: Vec<HugepagePool>,
    /// To another node of the same socket, and to one of another socket.
    pub(super) distances: (u32, u32),
}

impl Host {
    /// CPUs are numbered as Linux does on x86: every core's first thread, then every second one.
    pub(super) fn build(self) -> Machine {
        let nodes = self.sockets * self.nodes_per_socket;
        let cores = nodes * self.cores_per_node;
        let cpu = |id| {
            let core = id % cores;
            let node = core / self.cores_per_node;
            Cpu {
                id: CpuId(id),
                core: CoreId(core),
                package: PackageId(node / self.nodes_per_socket),
                llc: Some(CacheId(core / self.cores_per_cache)),
                numa_node: Some(NumaId(node)),
                ..Cpu::default()
            }
        };
        let cache = |id| Cache {
            id: CacheId(id),
            level: Some(3),
            size: Some(self.cache_size),
        };
        let mut machine = Machine {
            cpus: (0..cores * self.threads_per_core).map(cpu).collect(),
            caches: (0..cores / self.cores_per_cache).map(cache).collect(),
            ..Machine::default()
        };
        let node = |id| NumaNode {
            id: NumaId(id),
            cpus: machine.cpus_where(|cpu| cpu.numa_node == Some(NumaId(id))),
            memory: self.memory_per_node,
            distances: (0..nodes)
                .map(|to| (NumaId(to), self.distance(id, to)))
                .collect(),
            hugepages: self.hugepages.clone(),
            ..NumaNode::default()
        };
        machine.numa_nodes = (0..nodes).map(node).collect();
        machine
    }

    fn distance(&self, from: u32, to: u32) -> u32 {
        if from == to {
            10
        } else if from / self.nodes_per_socket == to / self.nodes_per_socket {
            self.distances.0
        } else {
            self.distances.1
        }
    }
}

/// A model of NVIDIA GPU.
pub(super) struct Product {
    pub(super) name: &'static str,
    pub(super) device_id: u16,
    pub(super) memory: Bytes,
}

/// A PCIe root complex, to which devices are added.
pub(super) struct Root<'a> {
    machine: &'a mut Machine,
    node: NumaId,
    domain: u32,
    name: String,
}

impl<'a> Root<'a> {
    pub(super) fn new(machine: &'a mut Machine, node: u32, domain: u32, bus: u8) -> Self {
        Self {
            machine,
            node: NumaId(node),
            domain,
            name: format!("pci{domain:04x}:{bus:02x}"),
        }
    }

    /// Adds a GPU, which has NVLink to all the others.
    pub(super) fn gpu(&mut self, product: &Product, bus: u8, device: u8) {
        self.machine.gpus.push(Gpu {
            pci_address: PciAddress {
                domain: self.domain,
                bus,
                device,
                function: 0,
            },
            vendor_id: vendor::NVIDIA,
            device_id: product.device_id,
            numa_node: Some(self.node),
            pcie_root: Some(self.name.clone()),
            product_name: Some(product.name.to_owned()),
            memory: Some(product.memory),
            link_group: Some("nvlink-0".to_owned()),
            ..Gpu::default()
        });
        self.machine.gpus.sort_by_key(|gpu| gpu.pci_address);
    }

    pub(super) fn nic(&mut self, vendor_id: u16, bus: u8, device: u8) {
        self.machine.nics.push(Nic {
            pci_address: PciAddress {
                domain: self.domain,
                bus,
                device,
                function: 0,
            },
            vendor_id,
            numa_node: Some(self.node),
            pcie_root: Some(self.name.clone()),
            ..Nic::default()
        });
        self.machine.nics.sort_by_key(|nic| nic.pci_address);
    }
}
