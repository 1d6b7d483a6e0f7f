//! What a Linux machine has: CPUs, NUMA nodes, hugepages, GPUs and NICs.
//!
//! ```text
//! sys/, proc/ ── Machine::discover ──┐
//!                                    ├─► Machine ◄── Machine::add_cdi_gpus ── CDI specs
//! a name ─────── Machine::built_in ──┘
//! ```
//!
//! ```
//! use numaloom_topology::{Machine, NumaId};
//!
//! let machine = Machine::built_in("dgx-h100")?;
//! let near_gpu_4 = machine.cpus_where(|cpu| cpu.numa_node == machine.gpus[4].numa_node);
//! assert_eq!(machine.gpus[4].numa_node, Some(NumaId(1)));
//! assert_eq!(near_gpu_4.to_string(), "56-111,168-223");
//! # Ok::<(), numaloom_topology::UnknownMachine>(())
//! ```

mod built_in;
mod cdi;
mod cpuset;
mod discovery;
#[cfg(test)]
mod fixture;
mod machine;
mod nvidia;
mod units;
mod vendor;

pub use built_in::UnknownMachine;
pub use cdi::CdiError;
pub use cpuset::{CpuSet, IdSet, NumaSet, ParseListError};
pub use discovery::{DiscoveryError, free_hugepages};
pub use machine::{
    Cache, CoreKind, Cpu, Gpu, HugepagePool, Machine, MemoryKind, MigId, MigInstance, Nic, NumaNode,
};
pub use nvidia::NvidiaDriver;
pub use units::{
    Bytes, CacheId, CoreId, CpuId, NumaId, PackageId, ParsePciAddressError, PciAddress,
};
