//! CPUs: free unless the kubelet has reserved them or handed them out, or a claim holds them.

use std::collections::BTreeMap;

use numaloom_kubelet::{CpuCheckpoint, CpuManagerPolicy, ListedPod, PodCpus};
use numaloom_placement::Ledger;
use numaloom_topology::{CpuId, CpuSet, IdSet, Machine};

use crate::{
    Amounts, CpuDetail, Facts, KindError, PodAllocation, ResourceInfo, ResourceKind, Units,
};

#[derive(Default)]
pub(super) struct Cpus {
    info: ResourceInfo,
    detail: BTreeMap<CpuId, CpuDetail>,
}

impl ResourceKind for Cpus {
    fn name(&self) -> &str {
        super::CPU
    }

    fn refresh(&mut self, facts: &Facts) -> Result<(), KindError> {
        let (unpinned, mut pods) = match facts.cpu_policy() {
            CpuManagerPolicy::None => (facts.machine.cpus_where(|_| true), Vec::new()),
            _ => self.pinned_by_kubelet(facts),
        };
        pods.extend(pods_with_claims(&facts.ledger));
        let free = &(&unpinned - &facts.ledger.held_cpus()) - &facts.named_reserved_cpus();

        self.info = ResourceInfo {
            units: Some(Units {
                capacity: facts.machine.cpus.len(),
                free: numbers(&free),
            }),
            pods,
            ..ResourceInfo::default()
        };
        let reserved = facts.reserved_cpus();
        for node in (facts.machine.numa_nodes.iter()).filter(|node| !node.cpus.is_empty()) {
            let for_pods = &node.cpus - &reserved;
            let [all, allocatable, available] =
                [&node.cpus, &for_pods, &(&for_pods & &free)].map(|cpus| cpus.len() as u64);
            let amounts = Amounts::new(all, allocatable, available);
            self.info.set_zone(node.id, super::CPU, amounts);
        }
        self.detail = detail(&facts.machine);
        Ok(())
    }

    fn resource_info(&self) -> ResourceInfo {
        self.info.clone()
    }

    fn cpu_detail(&self) -> BTreeMap<CpuId, CpuDetail> {
        self.detail.clone()
    }
}

impl Cpus {
    /// The CPUs that the static policy has not handed out, and who has the others.
    ///
    /// Neither source is enough. The checkpoint has no pod names, and keeps a pod for a while after its end. The API has
    /// no UIDs and no init containers, and lists too few pods just after the kubelet starts.
    fn pinned_by_kubelet(&self, facts: &Facts) -> (CpuSet, Vec<PodAllocation>) {
        let known = facts.machine.cpus_where(|cpu| cpu.numa_node.is_some());
        let checkpoint =
            (facts.checkpoint.as_ref()).filter(|state| state.policy != CpuManagerPolicy::None);
        let answer = facts.fresh_pod_resources();
        let mut listed = Vec::from_iter(answer.iter().flat_map(|answer| &answer.pods));
        let mut free = checkpoint.map_or(known.clone(), |state| state.shared.clone());
        let mut held = checkpoint.map(held_by_container_id).unwrap_or_default();
        let mut pods = Vec::new();

        for (uid, cpus) in checkpoint.iter().flat_map(|state| &state.pods) {
            let twin = (listed.iter().position(|pod| is_same_pod(pod, cpus)))
                .map(|index| listed.swap_remove(index));
            // The kubelet takes back an ended pod's CPUs before it admits the next pod.
            if answer.is_some() && twin.is_none() && !facts.pods_on_disk.contains(uid) {
                free |= &cpus.all();
                continue;
            }
            held |= &cpus.all();
            let name = twin.map(name_of).or_else(|| self.earlier_name(uid));
            pods.extend(allocation(Some(uid), name, &cpus.containers));
        }
        for pod in listed {
            let containers = pod.containers.iter().map(|(name, has)| (name, &has.cpus));
            pods.extend(allocation(None, Some(name_of(pod)), containers));
        }
        for has in answer.iter().flat_map(|answer| answer.containers()) {
            held |= &has.cpus;
        }
        (&(&free & &known) - &held, pods)
    }

    /// A pod keeps its name while the API is away, so that a restart of the kubelet causes no write.
    fn earlier_name(&self, uid: &str) -> Option<(String, String)> {
        let mut pods = self.info.pods.iter();
        pods.find(|pod| pod.uid.as_deref() == Some(uid))?
            .name
            .clone()
    }
}

fn held_by_container_id(checkpoint: &CpuCheckpoint) -> CpuSet {
    let sets = checkpoint.containers.values();
    sets.flat_map(CpuSet::iter).collect()
}

/// Exclusive CPUs belong to one pod at a time, so they tell which of the API's pods has a checkpoint's UID.
fn is_same_pod(listed: &ListedPod, recorded: &PodCpus) -> bool {
    (listed.containers.iter())
        .any(|(name, has)| !has.cpus.is_empty() && recorded.containers.get(name) == Some(&has.cpus))
}

fn name_of(pod: &ListedPod) -> (String, String) {
    (pod.namespace.clone(), pod.name.clone())
}

fn pods_with_claims(ledger: &Ledger) -> impl Iterator<Item = PodAllocation> {
    let users = ledger
        .holds()
        .flat_map(|hold| hold.users.iter().map(move |user| (&hold.claim, user)));
    users.filter_map(|(claim, user)| {
        let containers = user.containers.keys();
        let cpus = BTreeMap::from_iter(
            containers.map(|name| (name.clone(), ledger.assignment(&user.uid, name).cpus)),
        );
        let name = (claim.namespace.clone(), user.name.clone());
        allocation(Some(&user.uid), Some(name), &cpus)
    })
}

/// A pod's entry, unless none of its containers has a CPU to itself.
fn allocation<'a>(
    uid: Option<&String>,
    name: Option<(String, String)>,
    containers: impl IntoIterator<Item = (&'a String, &'a CpuSet)>,
) -> Option<PodAllocation> {
    let pinned = containers.into_iter().filter(|(_, cpus)| !cpus.is_empty());
    let containers = BTreeMap::from_iter(pinned.map(|(name, cpus)| (name.clone(), numbers(cpus))));
    (!containers.is_empty()).then(|| PodAllocation {
        uid: uid.cloned(),
        name,
        containers,
    })
}

fn numbers(cpus: &CpuSet) -> IdSet<u32> {
    cpus.iter().map(u32::from).collect()
}

fn detail(machine: &Machine) -> BTreeMap<CpuId, CpuDetail> {
    let mut lowest = BTreeMap::new();
    let place = machine.cpus.iter().map(|cpu| {
        let detail = CpuDetail {
            numa_node: cpu.numa_node,
            socket: cpu.package,
            core: *lowest.entry(cpu.core).or_insert(cpu.id),
        };
        (cpu.id, detail)
    });
    place.collect()
}
