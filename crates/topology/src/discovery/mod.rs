//! Reads a [`Machine`] from sysfs and procfs.
//!
//! A file that the kernel may leave out is optional. A file that is there and cannot be read or
//! understood is an error that names it: a wrong picture of the machine is worse than none.

mod caches;
mod core_kinds;
mod cpus;
mod error;
mod folder;
mod gpu_memory;
mod gpus;
mod hugepages;
mod isolation;
mod memory_kinds;
mod mig;
mod nodes;
mod parse;
mod pci;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use error::DiscoveryError;
pub(crate) use folder::Folder;
pub use hugepages::free_hugepages;
pub(crate) use pci::gpu_at;

use crate::Machine;

type Result<T> = std::result::Result<T, DiscoveryError>;

impl Machine {
    /// Reads the machine whose `sys/` and, if it has one, `proc/` lie in `root`.
    ///
    /// A CPU is in at most one NUMA node, and [`Cpu::numa_node`](crate::Cpu::numa_node) agrees with
    /// [`NumaNode::cpus`](crate::NumaNode::cpus). A device's NUMA node is an online node or `None`.
    pub fn discover(root: &Path) -> Result<Self> {
        Self::read(Folder::open(root)?)
    }

    /// Reads the CPUs and NUMA nodes from a `sys/devices/system` folder that is mounted on its own. That folder shows
    /// no devices, and not what the memory of a node without CPUs is.
    pub fn discover_system(folder: &Path) -> Result<Self> {
        Self::read(Folder::open_part(folder, "sys/devices/system/")?)
    }

    fn read(root: Folder) -> Result<Self> {
        let mut machine = Self::default();
        cpus::discover(&root, &mut machine)?;
        let cpuless = nodes::discover(&root, &mut machine)?;
        pci::discover(&root, &mut machine)?;
        memory_kinds::discover(&root, &mut machine, &cpuless)?;
        Ok(machine)
    }
}
