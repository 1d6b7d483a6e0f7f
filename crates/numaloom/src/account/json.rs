//! The report that scripts read. Its names are public: add to them, never rename them.

use std::collections::BTreeMap;

use numaloom_accounting::{Cgroup, ClaimStatus, QosClass, Resources};
use serde::Serialize;

use super::claims::Source;
use super::notes;
use super::sums::Account;
use crate::input::workloads::node_name;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    pod: &'a str,
    namespace: Option<&'a str>,
    kind: &'a str,
    role: Option<&'a str>,
    node: Option<&'a str>,
    claim_statuses: Vec<&'a ClaimStatus>,
    claims: Vec<ClaimReport<'a>>,
    requests: &'a Resources,
    limits: &'a Resources,
    charged_requests: Option<&'a Resources>,
    container_claims: BTreeMap<&'a str, &'a Resources>,
    qos_class: QosClass,
    oom_scores: Option<&'a BTreeMap<String, i32>>,
    cgroups: Cgroups<'a>,
    pinned_containers: Vec<&'a str>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct ClaimReport<'a> {
    name: &'a str,
    source: Source,
    complete: bool,
}

#[derive(Serialize)]
struct Cgroups<'a> {
    pod: CgroupReport<'a>,
    containers: BTreeMap<&'a str, CgroupReport<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CgroupReport<'a> {
    cpu_shares: u64,
    cpu_quota: Option<u64>,
    memory_max: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    hugepages: &'a BTreeMap<String, u64>,
}

impl<'a> Report<'a> {
    pub(super) fn new(account: &'a Account) -> Self {
        let (subject, footprint) = (&account.subject, &account.footprint);
        let containers = || (footprint.containers.iter()).map(|it| (it.name.as_str(), it));
        let claims = account.claims.iter().map(|claim| ClaimReport {
            name: &claim.name,
            source: claim.source,
            complete: claim.gaps.is_empty(),
        });
        Self {
            pod: subject.object.name(),
            namespace: subject.pod.metadata.namespace.as_deref(),
            kind: subject.object.kind(),
            role: Some(subject.role.as_str()).filter(|role| !role.is_empty()),
            node: node_name(&subject.pod),
            claim_statuses: account.claims.iter().flat_map(|it| &it.status).collect(),
            claims: claims.collect(),
            requests: &footprint.requests,
            limits: &footprint.limits,
            charged_requests: account.charged.as_ref().map(|charged| &charged.requests),
            container_claims: containers().map(|(name, it)| (name, &it.claims)).collect(),
            qos_class: account.kubelets_view().qos,
            oom_scores: account.oom_scores.as_ref(),
            cgroups: Cgroups {
                pod: CgroupReport::new(&account.kubelets_view().cgroup),
                containers: containers()
                    .map(|(name, it)| (name, CgroupReport::new(&it.cgroup)))
                    .collect(),
            },
            pinned_containers: account.pinned(),
            notes: notes::all(account),
        }
    }
}

impl<'a> CgroupReport<'a> {
    fn new(cgroup: &'a Cgroup) -> Self {
        Self {
            cpu_shares: cgroup.cpu_shares,
            cpu_quota: cgroup.cpu_quota,
            memory_max: cgroup.memory_max,
            hugepages: &cgroup.hugepages,
        }
    }
}
