//! The values that the kubelet gives to cgroups.

use std::collections::BTreeMap;

use crate::resources::{CPU, MAX_COUNT, MEMORY, amount, is_hugepages, nonzero};
use crate::spec::{ContainerSpec, Spec};
use crate::{Error, ErrorKind, QosClass, Quantity, Resources};

const MIN_SHARES: u64 = 2;
const MAX_SHARES: u64 = 262_144;
const SHARES_PER_CPU: u64 = 1024;
const QUOTA_PER_MILLICPU: u64 = 100;
const MIN_QUOTA: u64 = 1000;

/// A cgroup's values, with the kubelet's default CPU period and its CPU quota enforced.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cgroup {
    /// 1024 for each CPU, from 2 to 262,144. On cgroup v2 they are turned into a `cpu.weight`.
    ///
    /// They follow KEP-5517's walkthroughs, from which the kubelet's source departs in two cases:
    ///
    /// | Case | Here | The kubelet |
    /// |---|---|---|
    /// | a BestEffort pod that claims CPUs | by its requests, with the claims | 2 |
    /// | a container with no CPU request or limit, under a pod-level limit | 2 | by that limit |
    pub cpu_shares: u64,
    /// Microseconds in each 100 ms, and at least 1000. `None` is unlimited.
    pub cpu_quota: Option<u64>,
    /// Bytes. `None` is unlimited.
    pub memory_max: Option<u64>,
    /// Bytes by resource name, such as `hugepages-2Mi`. A size that is not here is limited to 0.
    pub hugepages: BTreeMap<String, u64>,
}

impl Cgroup {
    pub(super) fn of_pod(
        spec: &Spec<'_>,
        qos: QosClass,
        claimed: &Resources,
        requests: &Resources,
        limits: &Resources,
    ) -> Result<Self, Error> {
        // The runtime's overhead alone gives a BestEffort pod no weight.
        let weight = match (qos, nonzero(claimed, CPU)) {
            (QosClass::BestEffort, None) => Quantity::ZERO,
            _ => amount(requests, CPU),
        };
        let mut held = Resources::new();
        for name in [CPU, MEMORY] {
            let is_set = |limits| nonzero(limits, name).is_some();
            let mut each = spec.containers.iter().map(|it| &it.resources.limits);
            if qos != QosClass::BestEffort && (is_set(&spec.pod_level.limits) || each.all(is_set)) {
                held.insert(name.to_owned(), amount(limits, name));
            }
        }
        let hugepages = requests.iter().filter(|(name, _)| is_hugepages(name));
        held.extend(hugepages.map(|(name, &quantity)| (name.clone(), quantity)));
        Self::new(weight, &held).ok_or_else(|| {
            let field = match nonzero(&spec.pod_level.limits, CPU) {
                Some(_) => "spec.resources.limits[cpu]",
                None => "spec.containers[*].resources.limits[cpu]",
            };
            spec.pod.error(field, ErrorKind::Overflow)
        })
    }

    pub(super) fn of_container(
        spec: &Spec<'_>,
        container: &ContainerSpec<'_>,
        claims: &Resources,
    ) -> Result<Self, Error> {
        let mut own = container.resources.limits.clone();
        own.retain(|name, limit| is_hugepages(name) || *limit != Quantity::ZERO);
        let mut held = spec.pod_level.limits.clone();
        held.extend(own.clone());
        let request = container.resources.requests.get(CPU).copied();
        let weight = request.unwrap_or_else(|| amount(&own, CPU));

        // An inherited limit already holds the claims.
        let gained = claims.iter().filter(|(name, _)| {
            own.contains_key(*name)
                || is_hugepages(name) && !spec.pod_level.limits.contains_key(*name)
        });
        let field = format_args!("{}.limits", container.field);
        spec.pod.add(field, &mut held, gained)?;
        Self::new(weight, &held).ok_or_else(|| {
            let field = if own.contains_key(CPU) {
                &container.field
            } else {
                "spec.resources"
            };
            spec.pod
                .error(format_args!("{field}.limits[cpu]"), ErrorKind::Overflow)
        })
    }

    /// `None` where the quota overflows. Every other amount is known to be countable.
    fn new(weight: Quantity, limits: &Resources) -> Option<Self> {
        let shares = weight.to_millis()?.saturating_mul(SHARES_PER_CPU) / 1000;
        let cpu_quota = match nonzero(limits, CPU) {
            Some(limit) => {
                let quota = limit.to_millis()?.checked_mul(QUOTA_PER_MILLICPU)?;
                Some((quota <= MAX_COUNT).then_some(quota.max(MIN_QUOTA))?)
            }
            None => None,
        };
        let hugepages = limits.iter().filter(|(name, _)| is_hugepages(name));
        Some(Self {
            cpu_shares: shares.clamp(MIN_SHARES, MAX_SHARES),
            cpu_quota,
            memory_max: nonzero(limits, MEMORY).and_then(Quantity::to_units),
            hugepages: hugepages
                .filter_map(|(name, limit)| Some((name.clone(), limit.to_units()?)))
                .collect(),
        })
    }
}
