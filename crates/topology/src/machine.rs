//! The model of one machine. It holds what exists, never who uses it.

use std::collections::BTreeMap;

use crate::vendor;
use crate::{
    Bytes, CacheId, CoreId, CpuId, CpuSet, NumaId, NumaSet, NvidiaDriver, PackageId, PciAddress,
};

/// One machine's hardware.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machine {
    /// The online CPUs, by rising id.
    pub cpus: Vec<Cpu>,
    /// The last-level caches, by rising id.
    pub caches: Vec<Cache>,
    /// The online NUMA nodes, by rising id. A kernel without NUMA has node 0.
    pub numa_nodes: Vec<NumaNode>,
    /// The GPUs, in PCI order.
    pub gpus: Vec<Gpu>,
    /// The network controllers, in PCI order.
    pub nics: Vec<Nic>,
    /// NVIDIA's driver, where it is loaded and [has been looked for](Self::add_nvidia_driver).
    pub nvidia_driver: Option<NvidiaDriver>,
    /// The name of the built-in machine, where this is one and not real hardware.
    pub simulated: Option<String>,
}

impl Machine {
    /// The CPUs that `keep` accepts.
    pub fn cpus_where(&self, keep: impl Fn(&Cpu) -> bool) -> CpuSet {
        self.cpus
            .iter()
            .filter(|cpu| keep(cpu))
            .map(|cpu| cpu.id)
            .collect()
    }

    /// The online CPU with this id.
    pub fn cpu(&self, id: CpuId) -> Option<&Cpu> {
        let index = self.cpus.binary_search_by_key(&id, |cpu| cpu.id).ok()?;
        self.cpus.get(index)
    }

    /// The GPU at this address.
    pub fn gpu(&self, address: PciAddress) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.pci_address == address)
    }

    /// The online NUMA node with this id.
    pub fn numa_node(&self, id: NumaId) -> Option<&NumaNode> {
        self.numa_nodes.iter().find(|node| node.id == id)
    }
}

/// One online hardware thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cpu {
    /// The kernel's id.
    pub id: CpuId,
    /// Its physical core.
    pub core: CoreId,
    /// Its socket.
    pub package: PackageId,
    /// Its last-level cache, where the kernel describes caches.
    pub llc: Option<CacheId>,
    /// Its NUMA node, where that is known.
    pub numa_node: Option<NumaId>,
    /// The kind of its core.
    pub kind: CoreKind,
    /// Whether `isolcpus` keeps the kernel's scheduler off it.
    pub isolated: bool,
}

/// One last-level cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cache {
    /// What [`Cpu::llc`] calls it.
    pub id: CacheId,
    /// 3 for an L3 cache, where the kernel tells.
    pub level: Option<u32>,
    /// Its size, where the kernel tells.
    pub size: Option<Bytes>,
}

/// The kinds of core in a hybrid CPU. Where all cores are alike, they are `Performance`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum CoreKind {
    /// A full-speed core.
    #[default]
    Performance,
    /// A slower core that saves power.
    Efficiency,
}

impl CoreKind {
    /// The lower-case name, as it is published.
    pub fn name(self) -> &'static str {
        match self {
            Self::Performance => "performance",
            Self::Efficiency => "efficiency",
        }
    }
}

/// One NUMA node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NumaNode {
    /// The kernel's id.
    pub id: NumaId,
    /// Its online CPUs.
    pub cpus: CpuSet,
    /// All of its memory, the hugepage pools included.
    pub memory: Bytes,
    /// What that memory is.
    pub kind: MemoryKind,
    /// The firmware's distance to each online node.
    pub distances: BTreeMap<NumaId, u32>,
    /// One pool for each page size that the kernel supports, by rising size.
    pub hugepages: Vec<HugepagePool>,
}

/// What a NUMA node's memory is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Ordinary RAM.
    #[default]
    Dram,
    /// High-bandwidth memory on the CPU's package.
    Hbm,
    /// Memory behind a CXL link.
    Cxl,
    /// Persistent memory in use as RAM.
    Pmem,
    /// A GPU's own memory. It is not RAM, and no claim may have it as such.
    Gpu,
    /// Memory without CPUs, whose kind the kernel does not tell.
    Unknown,
}

impl MemoryKind {
    /// The lower-case name, as it is published.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dram => "dram",
            Self::Hbm => "hbm",
            Self::Cxl => "cxl",
            Self::Pmem => "pmem",
            Self::Gpu => "gpu",
            Self::Unknown => "unknown",
        }
    }
}

/// A NUMA node's hugepages of one size. How many are free is left out, since that changes all the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HugepagePool {
    /// The size of one page.
    pub page_size: Bytes,
    /// How many pages the pool has.
    pub pages: u64,
}

impl HugepagePool {
    /// A pool of `pages` pages of `page_size` each.
    pub fn new(page_size: Bytes, pages: u64) -> Self {
        Self { page_size, pages }
    }

    /// The size of the whole pool.
    pub fn total(self) -> Bytes {
        Bytes(self.page_size.0.saturating_mul(self.pages))
    }
}

/// One GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gpu {
    /// Its PCI function.
    pub pci_address: PciAddress,
    /// The PCI vendor id.
    pub vendor_id: u16,
    /// The PCI device id.
    pub device_id: u16,
    /// Its NUMA node, where that is known.
    pub numa_node: Option<NumaId>,
    /// Whether the kernel named no node, and `numa_node` is simply the machine's only one.
    pub numa_node_inferred: bool,
    /// The root complex above it, such as `pci0000:16`.
    pub pcie_root: Option<String>,
    /// The product's name.
    pub product_name: Option<String>,
    /// The vendor's UUID for it.
    pub uuid: Option<String>,
    /// Its own memory.
    pub memory: Option<Bytes>,
    /// The NUMA nodes as which its own memory appears.
    pub memory_nodes: NumaSet,
    /// GPUs with the same value have a fast link, such as NVLink, between them.
    pub link_group: Option<String>,
    /// The full name of the CDI device that gives a container this GPU.
    pub cdi_device: Option<String>,
    /// The device files that a container needs for it, as the host names them.
    pub device_nodes: Vec<String>,
    /// The other CDI devices that stand for it, or for one of its MIG instances.
    pub cdi_aliases: Vec<(Option<MigId>, String)>,
    /// Whether it is in MIG mode, in which only its instances can be used.
    pub mig_enabled: bool,
    /// Its MIG instances, by rising id.
    pub mig_instances: Vec<MigInstance>,
}

/// Names a MIG instance within its GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MigId {
    /// The GPU instance, which has the memory.
    pub gpu_instance: u32,
    /// The compute instance within it.
    pub compute_instance: u32,
}

/// A part of an NVIDIA GPU that works as a GPU of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MigInstance {
    /// Its place in its GPU.
    pub id: MigId,
    /// Its size, such as `1g.10gb`.
    pub profile: Option<String>,
    /// NVIDIA's UUID for it.
    pub uuid: Option<String>,
    /// The memory of its GPU instance.
    pub memory: Option<Bytes>,
    /// The full name of the CDI device that gives a container this instance.
    pub cdi_device: Option<String>,
    /// The device files that a container needs for it. Its compute instance's comes last.
    pub device_nodes: Vec<String>,
}

impl Gpu {
    /// Whether NVIDIA's own kernel driver has it.
    pub fn has_nvidia_driver(&self) -> bool {
        self.device_nodes
            .iter()
            .any(|node| node == "/dev/nvidiactl")
    }

    /// Its MIG instance with this id.
    pub fn mig_instance(&self, id: MigId) -> Option<&MigInstance> {
        self.mig_instances.iter().find(|instance| instance.id == id)
    }

    /// `nvidia`, `amd` or `intel`; for another vendor, its PCI id in four hex digits.
    pub fn vendor_name(&self) -> String {
        vendor::name(self.vendor_id)
    }
}

/// One network controller: Ethernet, InfiniBand, or a virtual function of either.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Nic {
    /// Its PCI function.
    pub pci_address: PciAddress,
    /// The PCI vendor id.
    pub vendor_id: u16,
    /// Its NUMA node, where that is known.
    pub numa_node: Option<NumaId>,
    /// Whether the kernel named no node, and `numa_node` is simply the machine's only one.
    pub numa_node_inferred: bool,
    /// The root complex above it, such as `pci0000:16`.
    pub pcie_root: Option<String>,
    /// The names of its network interfaces.
    pub interfaces: Vec<String>,
    /// The names of its RDMA devices, such as `mlx5_0`.
    pub rdma_devices: Vec<String>,
    /// For an SR-IOV virtual function, the function that it belongs to.
    pub physical_function: Option<PciAddress>,
}

impl Nic {
    /// The vendor's lower-case name; for a rare vendor, its PCI id in four hex digits.
    pub fn vendor_name(&self) -> String {
        vendor::name(self.vendor_id)
    }
}
