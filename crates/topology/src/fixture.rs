//! Small sysfs trees for tests, and the checks that every machine must pass.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use crate::{Cpu, CpuSet, Machine, MemoryKind};

pub(crate) const CPU: &str = "sys/devices/system/cpu";
pub(crate) const NODE: &str = "sys/devices/system/node";

pub(crate) struct Tree(TempDir);

impl Tree {
    pub(crate) fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Two sockets of two cores of two threads, each with a cache and a node of 4 GiB.
    pub(crate) fn two_sockets() -> Self {
        let tree = Self::empty();
        tree.file(format!("{CPU}/online"), "0-7");
        tree.groups(
            "topology/thread_siblings_list",
            &["0,4", "1,5", "2,6", "3,7"],
        );
        tree.groups("topology/core_siblings_list", &["0-1,4-5", "2-3,6-7"]);
        tree.groups("cache/index3/shared_cpu_list", &["0-1,4-5", "2-3,6-7"]);
        tree.node(0, "0-1,4-5", 4).node(1, "2-3,6-7", 4);
        tree
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    /// The path of a new file, whose folder exists.
    pub(crate) fn place(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.root().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn file(&self, name: impl AsRef<Path>, line: impl Display) -> &Self {
        fs::write(self.place(name), format!("{line}\n")).unwrap();
        self
    }

    pub(crate) fn link(&self, name: impl AsRef<Path>, target: impl AsRef<Path>) -> &Self {
        symlink(target, self.place(name)).unwrap();
        self
    }

    pub(crate) fn remove(&self, name: impl AsRef<Path>) -> &Self {
        let path = self.root().join(name);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .unwrap();
        self
    }

    /// Writes `value` to a file of each of the `cpus`.
    pub(crate) fn each(&self, cpus: &str, file: &str, value: impl Display) -> &Self {
        for cpu in cpus.parse::<CpuSet>().unwrap().iter() {
            self.file(format!("{CPU}/cpu{cpu}/{file}"), &value);
        }
        self
    }

    /// Writes each list to a file of each CPU in it.
    pub(crate) fn groups(&self, file: &str, lists: &[&str]) -> &Self {
        for list in lists {
            self.each(list, file, list);
        }
        self
    }

    pub(crate) fn node(&self, id: u32, cpus: &str, gib: u64) -> &Self {
        let meminfo = format!(
            "\nNode {id} MemTotal:  {} kB\nNode {id} MemFree:  0 kB",
            gib << 20
        );
        self.file(format!("{NODE}/node{id}/cpulist"), cpus)
            .file(format!("{NODE}/node{id}/meminfo"), meminfo)
    }

    /// A function behind a bridge, under the root complex of its own bus.
    pub(crate) fn pci(&self, address: &str, class: u32, vendor: u16, node: i32) -> &Self {
        let bus = address.rsplit_once(':').unwrap().0;
        let path = format!("devices/pci{bus}/{bus}:1f.0/{address}");
        self.file(format!("sys/{path}/class"), format!("{class:#08x}"))
            .file(format!("sys/{path}/vendor"), format!("{vendor:#06x}"))
            .file(format!("sys/{path}/numa_node"), node)
            .link(
                function(address, "").trim_end_matches('/'),
                format!("../../../{path}"),
            )
    }

    /// An NVIDIA GPU whose driver is loaded.
    pub(crate) fn nvidia(&self, address: &str, node: i32, minor: u32) -> &Self {
        let information = format!(
            "Model: \t\t NVIDIA L4\nIRQ:   \t\t 16\nGPU UUID: \t {}\nBus Location: \t {address}\nDevice Minor: \t {minor}",
            uuid(minor)
        );
        self.pci(address, 0x03_0200, 0x10de, node).file(
            format!("proc/driver/nvidia/gpus/{address}/information"),
            information,
        )
    }

    pub(crate) fn discover(&self) -> Machine {
        let machine = Machine::discover(self.root()).unwrap();
        assert_consistent(&machine);
        machine
    }
}

pub(crate) fn function(address: &str, file: &str) -> String {
    format!("sys/bus/pci/devices/{address}/{file}")
}

pub(crate) fn uuid(number: u32) -> String {
    format!("GPU-{number:08x}-aaaa-bbbb-cccc-0123456789ab")
}

/// The lists of the CPUs that have the same `key`, by rising key.
pub(crate) fn lists<K: Ord>(machine: &Machine, key: impl Fn(&Cpu) -> K) -> Vec<String> {
    let mut groups: BTreeMap<K, CpuSet> = BTreeMap::new();
    for cpu in &machine.cpus {
        groups.entry(key(cpu)).or_default().insert(cpu.id);
    }
    groups.values().map(ToString::to_string).collect()
}

pub(crate) fn assert_consistent(machine: &Machine) {
    assert!(machine.cpus.is_sorted_by(|a, b| a.id < b.id));
    assert!(machine.numa_nodes.is_sorted_by(|a, b| a.id < b.id));
    assert!(
        machine
            .gpus
            .is_sorted_by(|a, b| a.pci_address < b.pci_address)
    );
    assert!(
        machine
            .nics
            .is_sorted_by(|a, b| a.pci_address < b.pci_address)
    );
    for node in &machine.numa_nodes {
        assert_eq!(
            node.cpus,
            machine.cpus_where(|cpu| cpu.numa_node == Some(node.id))
        );
        assert!(
            node.distances
                .keys()
                .all(|id| machine.numa_node(*id).is_some())
        );
        assert!(node.hugepages.is_sorted_by_key(|pool| pool.page_size));
    }
    let cpus = machine.cpus.iter().map(|cpu| cpu.numa_node);
    let gpus = machine.gpus.iter().map(|gpu| gpu.numa_node);
    let nics = machine.nics.iter().map(|nic| nic.numa_node);
    assert!(
        cpus.chain(gpus)
            .chain(nics)
            .flatten()
            .all(|id| machine.numa_node(id).is_some())
    );
    for id in machine.cpus.iter().filter_map(|cpu| cpu.llc) {
        assert!(machine.caches.iter().any(|cache| cache.id == id));
    }
    for id in machine.gpus.iter().flat_map(|gpu| gpu.memory_nodes.iter()) {
        assert_eq!(machine.numa_node(id).unwrap().kind, MemoryKind::Gpu);
    }
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}
