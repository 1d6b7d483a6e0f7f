//! Small machines to test on, and the tests that use them.

mod assignments;
mod checker;
mod choices;
mod gpus;
mod offers;
mod properties;

use numaloom_topology::{
    Bytes, CacheId, CoreId, Cpu, CpuId, CpuSet, Gpu, HugepagePool, Machine, NumaId, NumaNode,
    PackageId, PciAddress,
};

use crate::{ClaimId, Demand, Hold, Ledger, Offer, PlanError, Policy};

const PAGE: Bytes = Bytes::mib(2);

/// One socket a node, each with 8 GiB, 64 hugepages and two GPUs. A core's threads have neighbouring ids.
fn machine(nodes: u32, caches: u32, cores: u32, threads: u32) -> Machine {
    let mut machine = Machine::default();
    for id in 0..nodes * caches * cores * threads {
        let mut cpu = Cpu::default();
        cpu.id = CpuId(id);
        cpu.core = CoreId(id / threads);
        cpu.llc = Some(CacheId(id / threads / cores));
        cpu.package = PackageId(id / threads / cores / caches);
        cpu.numa_node = Some(NumaId(cpu.package.0));
        machine.cpus.push(cpu);
    }
    for id in 0..nodes {
        machine.numa_nodes.push(memory_node(id));
        for device in 0..2 {
            let mut gpu = Gpu::default();
            gpu.pci_address = PciAddress {
                domain: id,
                bus: 0x17,
                device,
                function: 0,
            };
            gpu.numa_node = Some(NumaId(id));
            machine.gpus.push(gpu);
        }
    }
    relink(&mut machine);
    machine
}

fn memory_node(id: u32) -> NumaNode {
    let mut node = NumaNode::default();
    node.id = NumaId(id);
    node.memory = Bytes::gib(8);
    node.hugepages = vec![
        HugepagePool::new(PAGE, 64),
        HugepagePool::new(Bytes::gib(1), 0),
    ];
    node
}

/// Brings the nodes' CPU lists up to date after the CPUs were edited.
fn relink(machine: &mut Machine) {
    for index in 0..machine.numa_nodes.len() {
        let id = machine.numa_nodes[index].id;
        machine.numa_nodes[index].cpus = machine.cpus_where(|cpu| cpu.numa_node == Some(id));
    }
}

fn set(list: &str) -> CpuSet {
    list.parse().unwrap()
}

fn claim(name: &str) -> ClaimId {
    ClaimId {
        namespace: "ns".into(),
        name: name.into(),
        uid: format!("uid-{name}"),
    }
}

fn cpus(device: &str, count: usize) -> Demand {
    Demand {
        request: device.into(),
        device: device.into(),
        cpus: count,
        ..Demand::default()
    }
}

fn gpu(node: u32, index: u8) -> Demand {
    cpus(&format!("gpu-{node:04x}-17-{index:02x}-0"), 0)
}

struct Bench {
    offer: Offer,
    ledger: Ledger,
}

impl Bench {
    fn new(machine: &Machine, policy: &Policy) -> Self {
        Self {
            offer: Offer::new(machine, policy),
            ledger: Ledger::default(),
        }
    }

    fn prepare(&mut self, name: &str, demands: &[Demand]) -> Result<Hold, PlanError> {
        let hold = self.ledger.plan(&self.offer, claim(name), demands)?;
        self.ledger.insert(hold.clone());
        Ok(hold)
    }

    /// The CPUs that a claim with one demand gets, as a list.
    fn take(&mut self, name: &str, demand: Demand) -> String {
        self.prepare(name, &[demand])
            .unwrap()
            .zones()
            .next()
            .unwrap()
            .cpus
            .to_string()
    }
}
