//! CPU caches.

use super::{Folder, Result, cpus, parse};
use crate::{Bytes, Cache, CacheId, CpuId, CpuSet};

const SHARED_FILES: &[&str] = &["shared_cpu_list", "shared_cpu_map"];

/// Each last-level cache, with the online CPUs that share it.
pub(super) fn last_level(folder: &Folder, online: &CpuSet) -> Result<Vec<(Cache, CpuSet)>> {
    let mut caches = cpus::group(online, |cpu| last_level_of(folder, cpu))?;
    for ((cache, _), id) in caches.iter_mut().zip(0..) {
        cache.id = CacheId(id);
    }
    Ok(caches)
}

/// The kernel numbers a CPU's caches by rising level, so the last that holds data is the one.
fn last_level_of(folder: &Folder, cpu: CpuId) -> Result<Option<(Cache, CpuSet)>> {
    let indexes: Vec<u32> = folder
        .numbered(&format!("cpu{cpu}/cache"), "index")?
        .iter()
        .collect();
    for index in indexes.into_iter().rev() {
        let leaf = format!("cpu{cpu}/cache/index{index}");
        if folder.text(&format!("{leaf}/type"))?.as_deref() == Some("Instruction") {
            continue;
        }
        if let Some(shared) = folder.cpus(&leaf, SHARED_FILES)? {
            let cache = Cache {
                level: folder.parse(&format!("{leaf}/level"), parse::number)?,
                size: size(folder, &leaf)?,
                ..Cache::default()
            };
            return Ok(Some((cache, shared)));
        }
    }
    Ok(None)
}

/// The size of an x86 CPU's L2 cache, which follows its two L1 caches, and who shares it.
pub(super) fn second_level_of(folder: &Folder, cpu: CpuId) -> Result<Option<(Bytes, CpuSet)>> {
    let leaf = format!("cpu{cpu}/cache/index2");
    Ok(size(folder, &leaf)?.zip(folder.cpus(&leaf, SHARED_FILES)?))
}

fn size(folder: &Folder, leaf: &str) -> Result<Option<Bytes>> {
    let size = folder.parse(&format!("{leaf}/size"), parse::cache_size)?;
    Ok(size.filter(|size| *size > Bytes::ZERO))
}
