//! Hugepage pools.

use std::path::Path;

use super::parse::{self, MAX_MEMORY};
use super::{DiscoveryError, Folder, Result, nodes};
use crate::{Bytes, HugepagePool, NumaId};

/// Where a kernel without NUMA keeps its pools.
pub(super) const MACHINE_POOLS: &str = "sys/kernel/mm/hugepages";

/// How many pages of one size are free on a NUMA node now. A pool that does not exist is an error.
///
/// The kernel counts a page as free until it is first touched, even where a process has mapped it.
pub fn free_hugepages(
    root: &Path,
    node: NumaId,
    page_size: Bytes,
) -> std::result::Result<u64, DiscoveryError> {
    let root = Folder::open(root)?;
    let has_numa = match root.folder(nodes::FOLDER)? {
        Some(folder) => !nodes::online(&folder)?.is_empty(),
        None => false,
    };
    let pools = if has_numa || node != NumaId(0) {
        format!("{}/node{node}/hugepages", nodes::FOLDER)
    } else {
        MACHINE_POOLS.to_owned()
    };
    let file = format!("{pools}/hugepages-{}kB/free_hugepages", page_size.0 >> 10);
    root.parse(&file, parse::number)?
        .ok_or_else(|| root.missing(&file))
}

/// The pools in the folder `name`, by rising page size.
pub(super) fn pools(folder: &Folder, name: &str) -> Result<Vec<HugepagePool>> {
    let mut pools = Vec::new();
    for entry in folder.list(name)? {
        let Some(size) = entry.strip_prefix("hugepages-") else {
            continue;
        };
        let pool = format!("{name}/{entry}");
        let page_size = page_size(size)
            .ok_or_else(|| folder.invalid(&pool, "expected a name such as hugepages-2048kB"))?;
        let file = format!("{pool}/nr_hugepages");
        let pages = folder.parse(&file, parse::number)?.unwrap_or(0);
        let pool = HugepagePool::new(page_size, pages);
        if pool.total() > MAX_MEMORY {
            return Err(folder.invalid(&file, format!("{pages} pages are more than {MAX_MEMORY}")));
        }
        pools.push(pool);
    }
    pools.sort_by_key(|pool| pool.page_size);
    Ok(pools)
}

fn page_size(text: &str) -> Option<Bytes> {
    let size = Bytes::kib(text.strip_suffix("kB")?.parse().ok()?);
    (Bytes::ZERO < size && size <= MAX_MEMORY).then_some(size)
}
