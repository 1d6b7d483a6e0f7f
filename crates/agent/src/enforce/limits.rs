//! What a container's cgroup should say. No I/O.

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::Quantity;
use numaloom_nri::LinuxResources;
use numaloom_placement::{Assignment, Ledger};
use numaloom_topology::{CpuSet, Machine, NumaSet};

use crate::inventory::Inventory;

/// The CPU quota that means none.
pub(super) const NO_QUOTA: i64 = -1;
/// The kernel refuses less.
pub(super) const LEAST_QUOTA_MICROS: u64 = 1000;
pub(super) const DEFAULT_PERIOD_MICROS: u64 = 100_000;

/// The values of a container's cgroup that we may set. `None` leaves one alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Limits {
    pub(super) cpus: Option<CpuSet>,
    pub(super) mems: Option<NumaSet>,
    pub(super) quota: Option<i64>,
}

impl Limits {
    pub(super) fn write_to(&self, resources: &mut LinuxResources) {
        if let Some(cpus) = &self.cpus {
            resources.set_cpus(cpus);
        }
        if let Some(mems) = &self.mems {
            resources.set_mems(mems);
        }
        if let Some(quota) = self.quota {
            resources.set_cpu_quota(quota);
        }
    }

    /// Those of these values that `resources` does not have yet.
    pub(super) fn missing_from(self, resources: &LinuxResources, machine: &Machine) -> Self {
        Self {
            cpus: self
                .cpus
                .filter(|cpus| !is_cpuset(resources.cpus().unwrap_or_default(), cpus, machine)),
            mems: self
                .mems
                .filter(|mems| resources.mems().unwrap_or_default().parse().as_ref() != Ok(mems)),
            quota: self
                .quota
                .filter(|quota| *quota != quota_of(resources).unwrap_or(NO_QUOTA)),
        }
    }
}

/// The CPU quota of a pod's own cgroup, which would throttle its pinned containers too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PodQuota {
    Lifted,
    Millicpus(u64),
}

impl PodQuota {
    /// For a pod whose live containers are pinned to this many CPUs. `None` leaves the quota alone.
    pub(super) fn of(pod: &Pod, pinned_cpus: usize) -> Option<Self> {
        let pod_level_limit = || {
            let limits = pod.spec.as_ref()?.resources.as_ref()?.limits.as_ref()?;
            let millicpus = Quantity::try_from(limits.get("cpu")?).ok()?.to_millis()?;
            Some(millicpus).filter(|millicpus| *millicpus > 0)
        };
        match pod_level_limit() {
            // Only this quota holds the other containers to their common limit, so it gets room instead.
            Some(limit) => Some(Self::Millicpus(
                limit.saturating_add(pinned_cpus as u64 * 1000),
            )),
            // The pod has a quota only where every container has its own, and the others keep theirs.
            None => (pinned_cpus > 0).then_some(Self::Lifted),
        }
    }
}

/// Whether a `cpuset.cpus` of `list` means `cpus`. An empty one means all, so an idle node needs no update.
pub(super) fn is_cpuset(list: &str, cpus: &CpuSet, machine: &Machine) -> bool {
    list.parse::<CpuSet>().is_ok_and(|listed| {
        listed == *cpus || (listed.is_empty() && cpus.len() == machine.cpus.len())
    })
}

pub(super) fn quota_of(resources: &LinuxResources) -> Option<i64> {
    resources.cpu_quota().filter(|quota| *quota > 0)
}

pub(super) fn period_of(resources: &LinuxResources) -> u64 {
    let period = resources.cpu.as_ref().and_then(|cpu| cpu.period);
    (period.filter(|period| *period > 0)).unwrap_or(DEFAULT_PERIOD_MICROS)
}

/// The ledger and the shared pool at one moment.
pub(super) struct Rules<'a> {
    pub(super) machine: &'a Machine,
    pub(super) ledger: &'a Ledger,
    /// `None` where cpusets are, or may be, the kubelet's to set.
    pool: Option<CpuSet>,
}

impl<'a> Rules<'a> {
    pub(super) fn new(inventory: &'a Inventory, ledger: &'a Ledger) -> Self {
        // Until the kubelet's settings are read, CPUs in the ledger show that it did not pin when they were given out.
        let kubelet_pins = inventory
            .kubelet_pins_cpus
            .unwrap_or_else(|| ledger.held_cpus().is_empty());
        Self {
            machine: &inventory.machine,
            ledger,
            pool: (!kubelet_pins).then(|| ledger.shared_pool(&inventory.offer)),
        }
    }

    /// The limits of a container that has `assignment`, and for which the kubelet asks `resources`.
    pub(super) fn limits(&self, assignment: &Assignment, resources: &LinuxResources) -> Limits {
        let cpus = match &self.pool {
            Some(pool) => Some(assignment.cpuset(pool)),
            // A claim from before the kubelet began to pin still gets what it holds.
            None => assignment.is_pinned().then(|| assignment.cpus.clone()),
        };
        let quota = if cpus.is_none() || assignment.cpus.is_empty() {
            None
        } else if assignment.is_pinned() {
            // Its cpuset is its limit. A quota of the same size would still throttle it now and then.
            Some(NO_QUOTA)
        } else {
            // On the shared pool a quota must stay, but never below its own CPUs.
            let own = period_of(resources).saturating_mul(assignment.cpus.len() as u64);
            quota_of(resources).map(|quota| quota.max(own.try_into().unwrap_or(i64::MAX)))
        };
        Limits {
            cpus,
            mems: Some(assignment.memory_nodes.clone()).filter(|mems| !mems.is_empty()),
            quota,
        }
    }
}
