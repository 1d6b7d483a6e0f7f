//! Which cores of a hybrid CPU are its efficiency cores.
//!
//! Frequencies are never asked: on many servers a few favoured cores clock higher than the rest.

use super::{Folder, Result, caches, cpus, parse};
use crate::{CoreKind, CpuId, CpuSet};

/// A core below this share of the highest `cpu_capacity` is an efficiency core. Favoured cores
/// differ by a few percent and a phone's middle cores have about 83; little cores have 25 to 72.
const EFFICIENCY_PERCENT: u64 = 80;

/// How many of Intel's efficiency cores share one L2 cache.
const CORES_IN_A_MODULE: usize = 4;

pub(super) struct CoreKinds {
    efficiency: CpuSet,
}

impl CoreKinds {
    pub(super) fn discover(
        root: &Folder,
        folder: &Folder,
        cores: &[CpuSet],
        packages: usize,
    ) -> Result<Self> {
        let leaders: CpuSet = cores.iter().filter_map(CpuSet::first).collect();
        let mut small = by_performance_counters(root)?;
        if small.is_empty() {
            small = by_capacity(folder, &leaders)?;
        }
        // Every hybrid x86 part has one socket, so servers are spared these reads.
        if small.is_empty() && packages == 1 {
            small = by_cache_modules(folder, &leaders)?;
        }
        // Where all cores are small, none is smaller than another.
        if leaders.is_subset(&small) {
            small = CpuSet::new();
        }
        let small_cores = cores.iter().filter(|core| !core.is_disjoint(&small));
        Ok(Self {
            efficiency: small_cores.flat_map(CpuSet::iter).collect(),
        })
    }

    pub(super) fn of(&self, cpu: CpuId) -> CoreKind {
        if self.efficiency.contains(cpu) {
            CoreKind::Efficiency
        } else {
            CoreKind::Performance
        }
    }
}

/// Intel has one unit of performance counters for each kind of core.
fn by_performance_counters(root: &Folder) -> Result<CpuSet> {
    let mut small = CpuSet::new();
    for file in ["sys/devices/cpu_atom/cpus", "sys/devices/cpu_lowpower/cpus"] {
        small |= &root.parse(file, str::parse)?.unwrap_or_default();
    }
    Ok(small)
}

fn by_capacity(folder: &Folder, leaders: &CpuSet) -> Result<CpuSet> {
    let mut capacities = Vec::new();
    for cpu in leaders.iter() {
        match folder.parse(&format!("cpu{cpu}/cpu_capacity"), parse::number::<u32>)? {
            Some(capacity) => capacities.push((cpu, u64::from(capacity))),
            None => return Ok(CpuSet::new()),
        }
    }
    let highest = capacities
        .iter()
        .map(|(_, capacity)| *capacity)
        .max()
        .unwrap_or(0);
    capacities.retain(|(_, capacity)| capacity * 100 < highest * EFFICIENCY_PERCENT);
    Ok(capacities.into_iter().map(|(cpu, _)| cpu).collect())
}

/// For kernels without those counters: modules of small cores around one L2 cache, beside cores
/// with an L2 of their own. Its size must differ, or that core is what is left online of a module.
fn by_cache_modules(folder: &Folder, leaders: &CpuSet) -> Result<CpuSet> {
    let caches = cpus::group(leaders, |cpu| caches::second_level_of(folder, cpu))?;
    let own_cache = caches.iter().find(|(_, cores)| cores.len() == 1);
    let modules = caches.iter().filter(|(size, cores)| {
        cores.len() == CORES_IN_A_MODULE && own_cache.is_some_and(|(own_size, _)| own_size != size)
    });
    Ok(modules.flat_map(|(_, cores)| cores.iter()).collect())
}
