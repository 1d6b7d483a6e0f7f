//! Checks that a claim's hugepages are really there.
//!
//! Pods without claims take pages from any NUMA node, and the scheduler does not see from which. A container that is
//! confined to a node with too few dies of SIGBUS when it first touches them, so the claim is refused before that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use numaloom_placement::Hold;
use numaloom_topology::{Bytes, DiscoveryError, NumaId, free_hugepages};

use crate::enforce::hugepages_in_use;
use crate::node::{Node, blocking};

#[derive(Debug, thiserror::Error)]
pub(super) enum HugepageError {
    #[error("cannot count the free hugepages")]
    Count(#[from] DiscoveryError),
    #[error(
        "NUMA node {numa_node} has {free} of {page_size} hugepages free, and the claim needs {needed}; \
         pods or processes without a claim have taken the rest"
    )]
    Taken {
        numa_node: NumaId,
        page_size: Bytes,
        free: Bytes,
        needed: Bytes,
    },
}

/// One pool that the new claim draws on.
struct Pool {
    numa_node: NumaId,
    page_size: Bytes,
    needed: Bytes,
    /// A pod that is between two runs of its containers may have its pages already, in a volume.
    own_cgroup: Option<PathBuf>,
    /// What other claims were promised, by the cgroup of their pod where that exists yet.
    promised: BTreeMap<Option<PathBuf>, Bytes>,
}

pub(super) async fn check(node: &Node, hold: &Hold) -> Result<(), HugepageError> {
    let pools = pools(node, hold);
    if pools.is_empty() || node.options.machine.is_some() {
        return Ok(());
    }
    let root = node.options.root.clone();
    blocking(move || pools.iter().try_for_each(|pool| pool.check(&root))).await
}

fn pools(node: &Node, new: &Hold) -> Vec<Pool> {
    let (ledger, containers) = (node.ledger.borrow(), node.containers.borrow());
    let cgroup_of = |hold: &Hold| {
        let user = hold.users.first()?;
        containers.pod_cgroup(&user.uid).map(Path::to_owned)
    };
    let pool = |((numa_node, page_size), needed)| {
        let mut promised = BTreeMap::new();
        for other in ledger
            .holds()
            .filter(|other| other.claim.uid != new.claim.uid)
        {
            if let Some(amount) = amounts(other).get(&(numa_node, page_size)) {
                *promised.entry(cgroup_of(other)).or_default() += *amount;
            }
        }
        Pool {
            numa_node,
            page_size,
            needed,
            own_cgroup: cgroup_of(new),
            promised,
        }
    };
    amounts(new).into_iter().map(pool).collect()
}

/// A hold's hugepages, by NUMA node and page size.
fn amounts(hold: &Hold) -> BTreeMap<(NumaId, Bytes), Bytes> {
    let mut amounts = BTreeMap::new();
    for zone in hold.zones() {
        for (size, amount) in &zone.hugepages {
            *amounts.entry((zone.numa_node, *size)).or_default() += *amount;
        }
    }
    amounts
}

impl Pool {
    fn check(&self, root: &Path) -> Result<(), HugepageError> {
        let Self {
            numa_node,
            page_size,
            needed,
            ..
        } = *self;
        // The kernel counts a page as free until it is touched, though another claim may be owed it. Use is read
        // first, so that a page that is touched meanwhile counts twice rather than not at all.
        let used = |cgroup: &Option<PathBuf>| {
            cgroup.as_ref().map_or(Bytes::ZERO, |cgroup| {
                hugepages_in_use(cgroup, numa_node, page_size)
            })
        };
        let needed = needed.saturating_sub(used(&self.own_cgroup));
        let owed = self
            .promised
            .iter()
            .map(|(cgroup, promised)| promised.saturating_sub(used(cgroup)))
            .sum();
        let free = Bytes(free_hugepages(root, numa_node, page_size)?.saturating_mul(page_size.0))
            .saturating_sub(owed);
        if free < needed {
            Err(HugepageError::Taken {
                numa_node,
                page_size,
                free,
                needed,
            })
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn pages_that_another_claim_has_not_touched_yet_are_not_free() {
        let root = tempfile::tempdir().unwrap();
        let (root, pod) = (root.path(), root.path().join("pod"));
        let pages = root.join("sys/devices/system/node/node1/hugepages/hugepages-2048kB");
        [&pod, &pages]
            .into_iter()
            .for_each(|folder| fs::create_dir_all(folder).unwrap());
        fs::write(pages.join("free_hugepages"), "10\n").unwrap();
        let pool = Pool {
            own_cgroup: None,
            numa_node: NumaId(1),
            page_size: Bytes::mib(2),
            needed: Bytes::mib(16),
            promised: [(Some(pod.clone()), Bytes::mib(8))].into(),
        };

        fs::write(
            pod.join("hugetlb.2MB.numa_stat"),
            "total=8388608 N0=6291456 N1=2097152\n",
        )
        .unwrap();
        let refusal = pool.check(root).unwrap_err().to_string();
        assert!(
            refusal.starts_with(
                "NUMA node 1 has 14 MiB of 2 MiB hugepages free, and the claim needs 16 MiB"
            ),
            "{refusal}"
        );

        fs::write(
            pod.join("hugetlb.2MB.numa_stat"),
            "total=4194304 N0=0 N1=4194304\n",
        )
        .unwrap();
        pool.check(root).unwrap();
    }
}
