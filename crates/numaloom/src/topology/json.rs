//! The JSON form of a machine. Scripts rely on these names: add to them, never change them.

use std::collections::BTreeMap;

use numaloom_topology::{self as model, Bytes, CacheId, CoreId, CpuId, Machine, NumaId, PackageId};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    simulated: bool,
    machine: Option<&'a str>,
    cpus: Vec<Cpu>,
    caches: Vec<Cache>,
    numa_nodes: Vec<NumaNode<'a>>,
    gpus: Vec<Gpu<'a>>,
    nics: Vec<Nic<'a>>,
    nvidia_driver_version: Option<&'a str>,
}

impl<'a> Report<'a> {
    pub(super) fn new(machine: &'a Machine) -> Self {
        Self {
            simulated: machine.simulated.is_some(),
            machine: machine.simulated.as_deref(),
            cpus: machine.cpus.iter().map(Cpu::new).collect(),
            caches: machine.caches.iter().map(Cache::new).collect(),
            numa_nodes: machine.numa_nodes.iter().map(NumaNode::new).collect(),
            gpus: machine.gpus.iter().map(Gpu::new).collect(),
            nics: machine.nics.iter().map(Nic::new).collect(),
            nvidia_driver_version: machine.nvidia_driver.as_ref().map(|it| it.version.as_str()),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cpu {
    id: CpuId,
    core: CoreId,
    package: PackageId,
    llc: Option<CacheId>,
    numa_node: Option<NumaId>,
    kind: &'static str,
    isolated: bool,
}

impl Cpu {
    fn new(cpu: &model::Cpu) -> Self {
        Self {
            id: cpu.id,
            core: cpu.core,
            package: cpu.package,
            llc: cpu.llc,
            numa_node: cpu.numa_node,
            kind: cpu.kind.name(),
            isolated: cpu.isolated,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cache {
    id: CacheId,
    level: Option<u32>,
    size_bytes: Option<Bytes>,
}

impl Cache {
    fn new(cache: &model::Cache) -> Self {
        Self {
            id: cache.id,
            level: cache.level,
            size_bytes: cache.size,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NumaNode<'a> {
    id: NumaId,
    cpus: Vec<CpuId>,
    memory_bytes: Bytes,
    memory_kind: &'static str,
    hugepages: Vec<Hugepages>,
    distances: &'a BTreeMap<NumaId, u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Hugepages {
    page_size_bytes: Bytes,
    pages: u64,
}

impl<'a> NumaNode<'a> {
    fn new(node: &'a model::NumaNode) -> Self {
        let pool = |pool: &model::HugepagePool| Hugepages {
            page_size_bytes: pool.page_size,
            pages: pool.pages,
        };
        Self {
            id: node.id,
            cpus: node.cpus.iter().collect(),
            memory_bytes: node.memory,
            memory_kind: node.kind.name(),
            hugepages: node.hugepages.iter().map(pool).collect(),
            distances: &node.distances,
        }
    }
}

/// What GPUs and NICs have in common.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Function<'a> {
    pci_address: String,
    vendor: String,
    vendor_name: String,
    /// As the kernel reports it.
    numa_node: Option<NumaId>,
    /// As claims see it: on a machine with one node, that node.
    effective_numa_node: Option<NumaId>,
    pcie_root: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Gpu<'a> {
    #[serde(flatten)]
    function: Function<'a>,
    device: String,
    product_name: Option<&'a str>,
    uuid: Option<&'a str>,
    memory_bytes: Option<Bytes>,
    memory_nodes: Vec<NumaId>,
    link_group: Option<&'a str>,
    cdi_device: Option<&'a str>,
    device_nodes: &'a [String],
    mig_enabled: bool,
    mig_instances: Vec<MigInstance<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MigInstance<'a> {
    gpu_instance: u32,
    compute_instance: u32,
    profile: Option<&'a str>,
    uuid: Option<&'a str>,
    memory_bytes: Option<Bytes>,
    cdi_device: Option<&'a str>,
    device_nodes: &'a [String],
}

impl<'a> MigInstance<'a> {
    fn new(instance: &'a model::MigInstance) -> Self {
        Self {
            gpu_instance: instance.id.gpu_instance,
            compute_instance: instance.id.compute_instance,
            profile: instance.profile.as_deref(),
            uuid: instance.uuid.as_deref(),
            memory_bytes: instance.memory,
            cdi_device: instance.cdi_device.as_deref(),
            device_nodes: &instance.device_nodes,
        }
    }
}

impl<'a> Gpu<'a> {
    fn new(gpu: &'a model::Gpu) -> Self {
        Self {
            function: Function {
                pci_address: gpu.pci_address.to_string(),
                vendor: format!("{:04x}", gpu.vendor_id),
                vendor_name: gpu.vendor_name(),
                numa_node: gpu.numa_node.filter(|_| !gpu.numa_node_inferred),
                effective_numa_node: gpu.numa_node,
                pcie_root: gpu.pcie_root.as_deref(),
            },
            device: format!("{:04x}", gpu.device_id),
            product_name: gpu.product_name.as_deref(),
            uuid: gpu.uuid.as_deref(),
            memory_bytes: gpu.memory,
            memory_nodes: gpu.memory_nodes.iter().collect(),
            link_group: gpu.link_group.as_deref(),
            cdi_device: gpu.cdi_device.as_deref(),
            device_nodes: &gpu.device_nodes,
            mig_enabled: gpu.mig_enabled,
            mig_instances: gpu.mig_instances.iter().map(MigInstance::new).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Nic<'a> {
    #[serde(flatten)]
    function: Function<'a>,
    interfaces: &'a [String],
    rdma_devices: &'a [String],
    physical_function: Option<String>,
}

impl<'a> Nic<'a> {
    fn new(nic: &'a model::Nic) -> Self {
        Self {
            function: Function {
                pci_address: nic.pci_address.to_string(),
                vendor: format!("{:04x}", nic.vendor_id),
                vendor_name: nic.vendor_name(),
                numa_node: nic.numa_node.filter(|_| !nic.numa_node_inferred),
                effective_numa_node: nic.numa_node,
                pcie_root: nic.pcie_root.as_deref(),
            },
            interfaces: &nic.interfaces,
            rdma_devices: &nic.rdma_devices,
            physical_function: nic.physical_function.map(|address| address.to_string()),
        }
    }
}
