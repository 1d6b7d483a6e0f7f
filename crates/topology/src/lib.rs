//! What a Linux machine has: CPUs, NUMA nodes, hugepages, GPUs and NICs.

mod cpuset;
mod machine;
mod units;

pub use cpuset::{CpuSet, IdSet, NumaSet, ParseListError};
pub use machine::{CoreKind, Cpu, Gpu, HugepagePool, Machine, MemoryKind, Nic, NumaNode};
pub use units::{
    Bytes, CacheId, CoreId, CpuId, NumaId, PackageId, ParsePciAddressError, PciAddress,
};
