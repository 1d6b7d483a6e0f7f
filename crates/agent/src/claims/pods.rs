//! This node's unfinished pods that name claims, as the API server has them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use numaloom_api::{ContainerRequests, claims_of, has_ended};
use numaloom_placement::{ClaimId, Hold, Ledger, User};

use crate::accounting::billable;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct PodClaims {
    uid: String,
    namespace: String,
    name: String,
    /// By the ResourceClaim's name.
    claims: BTreeMap<String, ContainerRequests>,
    billable: Box<Pod>,
}

impl PodClaims {
    /// `None` for a pod that has finished, or names no claim.
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let claims = claims_of(pod);
        if claims.is_empty() || has_ended(pod) {
            return None;
        }
        Some(Self {
            uid: pod.uid()?,
            namespace: pod.namespace()?,
            name: pod.name_any(),
            claims,
            billable: Box::new(billable(pod)),
        })
    }

    fn containers_naming(&self, claim: &ClaimId) -> Option<&ContainerRequests> {
        self.claims
            .get(&claim.name)
            .filter(|_| self.namespace == claim.namespace)
    }

    pub(super) fn as_user_of(&self, claim: &ClaimId) -> Option<User> {
        Some(User::new(
            self.uid.clone(),
            self.name.clone(),
            self.containers_naming(claim)?.clone(),
        ))
    }
}

/// A claim as one pod names it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NamedClaim {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) pod_uid: String,
    pub(crate) pod_name: String,
}

#[derive(Debug, Default)]
pub(crate) struct Pods {
    by_uid: BTreeMap<String, PodClaims>,
    /// A list that is still arriving.
    listing: BTreeMap<String, PodClaims>,
}

impl Pods {
    /// Returns whether anything changed.
    pub(crate) fn apply(&mut self, event: Event<Pod>) -> bool {
        match event {
            Event::Init => self.listing.clear(),
            Event::InitApply(pod) => self
                .listing
                .extend(PodClaims::of(&pod).map(|pod| (pod.uid.clone(), pod))),
            Event::InitDone => {
                self.by_uid = std::mem::take(&mut self.listing);
                return true;
            }
            Event::Apply(pod) => return self.set(&pod, PodClaims::of(&pod)),
            Event::Delete(pod) => return self.set(&pod, None),
        }
        false
    }

    fn set(&mut self, pod: &Pod, claims: Option<PodClaims>) -> bool {
        let uid = pod.uid().unwrap_or_default();
        let before = match claims.clone() {
            Some(claims) => self.by_uid.insert(uid, claims),
            None => self.by_uid.remove(&uid),
        };
        before != claims
    }

    pub(super) fn get(&self, uid: &str) -> Option<&PodClaims> {
        self.by_uid.get(uid)
    }

    pub(crate) fn named_claims(&self) -> impl Iterator<Item = NamedClaim> {
        self.by_uid.values().flat_map(|pod| {
            pod.claims.keys().map(|name| NamedClaim {
                namespace: pod.namespace.clone(),
                name: name.clone(),
                pod_uid: pod.uid.clone(),
                pod_name: pod.name.clone(),
            })
        })
    }

    /// The parts of a pod that accounting reads.
    pub(crate) fn billable(&self, uid: &str) -> Option<&Pod> {
        Some(&self.get(uid)?.billable)
    }

    /// The holds that a pod names, does not have yet, and could be given.
    pub(super) fn claims_with_newcomers(&self, ledger: &Ledger) -> Vec<ClaimId> {
        let wanted = |hold: &Hold| {
            self.by_uid.values().any(|pod| {
                pod.containers_naming(&hold.claim).is_some() && hold.user(&pod.uid).is_none()
            })
        };
        ledger
            .holds()
            .filter(|hold| self.sole_holder(hold).is_none() && wanted(hold))
            .map(|hold| hold.claim.clone())
            .collect()
    }

    /// A prepared claim that this pod names and has not been given, and the pod as that claim's user.
    pub(crate) fn lacks<'a>(&self, ledger: &'a Ledger, pod_uid: &str) -> Option<(&'a Hold, User)> {
        let pod = self.by_uid.get(pod_uid)?;
        let named: Vec<_> = ledger
            .holds()
            .filter(|hold| pod.containers_naming(&hold.claim).is_some())
            .collect();
        // An earlier claim of the same name may not have been unprepared yet.
        let served = |name: &str| {
            named
                .iter()
                .any(|hold| hold.claim.name == name && hold.user(pod_uid).is_some())
        };
        let hold = *named.iter().find(|hold| !served(&hold.claim.name))?;
        Some((hold, pod.as_user_of(&hold.claim)?))
    }

    /// The unfinished pod that has a claim which only one pod can have.
    pub(crate) fn sole_holder<'a>(&self, hold: &'a Hold) -> Option<&'a User> {
        (hold.users.iter())
            .find(|user| hold.serves_one_pod() && self.by_uid.contains_key(&user.uid))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    fn pod(name: &str, namespace: &str, phase: &str) -> Event<Pod> {
        let pod = json!({
            "metadata": {"name": format!("pod-{name}"), "namespace": namespace, "uid": format!("pod-uid-{name}")},
            "spec": {"containers": [], "resourceClaims": [{"name": "c", "resourceClaimName": "a"}]},
            "status": {"phase": phase},
        });
        Event::Apply(serde_json::from_value(pod).unwrap())
    }

    #[test]
    fn a_second_pod_is_refused_and_is_next_once_the_first_has_ended() {
        let (mut pods, mut ledger) = (Pods::default(), Ledger::default());
        ledger.insert(fixture::hold("a", 0));
        assert!(pods.apply(pod("a", "ns", "Pending")) && !pods.apply(pod("a", "ns", "Running")));
        pods.apply(pod("b", "ns", "Pending"));
        pods.apply(pod("c", "elsewhere", "Pending"));

        assert_eq!(pods.lacks(&ledger, "pod-uid-a"), None);
        assert_eq!(pods.lacks(&ledger, "pod-uid-c"), None);
        let (hold, _) = pods.lacks(&ledger, "pod-uid-b").unwrap();
        assert_eq!(pods.sole_holder(hold).unwrap().name, "pod-a");
        assert_eq!(pods.claims_with_newcomers(&ledger), []);

        pods.apply(pod("a", "ns", "Succeeded"));
        assert_eq!(
            pods.claims_with_newcomers(&ledger),
            [fixture::hold("a", 0).claim]
        );
    }

    #[test]
    fn an_earlier_claim_of_the_same_name_refuses_nobody() {
        let (mut pods, mut ledger) = (Pods::default(), Ledger::default());
        let mut new = fixture::hold("b", 1);
        new.claim.name = "a".into();
        ledger.insert(fixture::hold("a", 0));
        ledger.insert(new);
        pods.apply(pod("b", "ns", "Pending"));
        assert_eq!(pods.lacks(&ledger, "pod-uid-b"), None);
    }
}
