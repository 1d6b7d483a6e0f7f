//! A charged container's own cgroup values. No I/O.
//!
//! The webhook puts a claim on one container, so that the pod's totals come out right. Here the charge comes off again,
//! and every container that names the claim gains it. The kubelet's figures are moved by the difference rather than
//! replaced, since during a resize they belong to another version of the pod than ours.

use numaloom_accounting::Quantity;
use numaloom_nri::LinuxResources;
use numaloom_topology::Bytes;

use super::cgroups::page_size_name;
use super::limits::{DEFAULT_PERIOD_MICROS, LEAST_QUOTA_MICROS, period_of, quota_of};
use crate::accounting::ContainerValues;

/// The kernel's range of `cpu.shares`.
const SHARES: (u64, u64) = (2, 262_144);

/// Writes to `changes` each value that differs from what the kubelet `asked`. A limit that it left unset stays unset.
pub(super) fn finish(
    values: &ContainerValues,
    asked: &LinuxResources,
    changes: &mut LinuxResources,
) {
    let ContainerValues { charged, finished } = values;

    let shares = (asked.cpu.as_ref()).and_then(|cpu| cpu.shares);
    if let Some(shares) = moved(shares, Some(charged.cpu_shares), Some(finished.cpu_shares)) {
        changes.cpu.get_or_insert_default().shares = Some(shares.clamp(SHARES.0, SHARES.1));
    }

    let per_period = |quota: u64| quota.saturating_mul(period_of(asked)) / DEFAULT_PERIOD_MICROS;
    let (from, to) = (
        charged.cpu_quota.map(per_period),
        finished.cpu_quota.map(per_period),
    );
    if let Some(quota) = moved(unsigned(quota_of(asked)), from, to) {
        changes.set_cpu_quota(signed(quota.max(LEAST_QUOTA_MICROS)));
    }

    let memory = moved(
        unsigned(asked.memory_limit()),
        charged.memory_max,
        finished.memory_max,
    );
    if let Some(memory) = memory {
        changes.set_memory_limit(signed(memory));
    }

    // These cannot be resized.
    for resource in charged.hugepages.keys().chain(finished.hugepages.keys()) {
        let Some(name) = page_size(resource).map(page_size_name) else {
            continue;
        };
        let limit = finished.hugepages.get(resource).copied().unwrap_or(0);
        if asked
            .hugepage_limit(&name)
            .is_some_and(|asked| asked != limit)
        {
            changes.set_hugepage_limit(name, limit);
        }
    }
}

/// `asked`, moved as far as from `from` to `to`. A runtime reads 0 as "not set", so that is neither taken nor given.
fn moved(asked: Option<u64>, from: Option<u64>, to: Option<u64>) -> Option<u64> {
    let (asked, from, to) = (asked.filter(|asked| *asked > 0)?, from?, to?);
    let result = asked.saturating_add(to).checked_sub(from)?;
    (result != asked && result > 0).then_some(result)
}

fn page_size(resource: &str) -> Option<Bytes> {
    let size: Quantity = resource.strip_prefix("hugepages-")?.parse().ok()?;
    size.to_units().map(Bytes)
}

fn unsigned(value: Option<i64>) -> Option<u64> {
    value?.try_into().ok()
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
