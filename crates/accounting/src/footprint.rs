//! What a pod and its claims take from a node.

mod cgroup;
mod oom;
pub(crate) mod pod_level;
mod qos;

use k8s_openapi::api::core::v1::Pod;

pub use cgroup::Cgroup;
pub use pod_level::check_pod_level;
pub use qos::QosClass;

use crate::claims::Claims;
use crate::resources::{is_hugepages, nonzero};
use crate::spec::{Side, Spec};
use crate::status::STATUSES_FIELD;
use crate::{ClaimFootprint, ClaimStatus, ContainerKind, Error, Resources};

/// A pod's requests, limits and cgroup values, as Kubernetes 1.37 works them out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// What the scheduler counts against the node: containers, claims and the runtime's overhead.
    pub requests: Resources,
    /// The sum of the limits that are set. It holds the pod only where [`Self::cgroup`] says so.
    pub limits: Resources,
    /// What all claims add together.
    pub claimed: Resources,
    /// What each claim adds, in the order of the statuses.
    pub claims: Vec<ClaimFootprint>,
    /// The pod's class, which claims do not change.
    pub qos: QosClass,
    /// The pod's own cgroup, which caps those of its containers.
    pub cgroup: Cgroup,
    /// Init containers and sidecars, then regular containers.
    pub containers: Vec<ContainerFootprint>,
    oom: oom::Inputs,
}

/// One container's part in a [`Footprint`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContainerFootprint {
    /// Its name.
    pub name: String,
    /// When it runs.
    pub kind: ContainerKind,
    /// The requests in its spec.
    pub requests: Resources,
    /// The limits in its spec.
    pub limits: Resources,
    /// What its claims give it: `mapping + perPod + perContainer` of each. Containers that share a
    /// claim each get all of it, and the pod's cgroup holds them to it together.
    pub claims: Resources,
    /// Its cgroup.
    pub cgroup: Cgroup,
}

impl Footprint {
    /// Counts the pod's spec and these statuses.
    ///
    /// The pod's `status` is not read, so a resize in progress counts as done. A missing request
    /// counts as 0: see [`with_defaults`](crate::with_defaults). Pod-level values count as they
    /// stand, even if too small: see [`check_pod_level`].
    ///
    /// With no statuses, it gives what a cluster that does not count claims makes of the pod.
    pub fn of(pod: &Pod, statuses: &[ClaimStatus]) -> Result<Self, Error> {
        let spec = Spec::read(pod)?;
        let claims = Claims::read(spec.pod, statuses)?;

        let mut requests = sum(&spec, &claims, Side::Requests)?;
        requests.extend(spec.pod_level.requests.clone());
        spec.pod
            .add("spec.overhead", &mut requests, &spec.overhead)?;

        let mut limits = sum(&spec, &claims, Side::Limits)?;
        limits.extend(spec.pod_level.limits.clone());
        let mut overhead = spec.overhead.clone();
        overhead.retain(|name, _| nonzero(&limits, name).is_some());
        spec.pod.add("spec.overhead", &mut limits, &overhead)?;

        let containers = spec.containers.iter().map(|container| {
            let claims = claims.of_container(container.name)?;
            Ok(ContainerFootprint {
                name: container.name.to_owned(),
                kind: container.kind,
                requests: container.resources.requests.clone(),
                limits: container.resources.limits.clone(),
                cgroup: Cgroup::of_container(&spec, container, &claims)?,
                claims,
            })
        });
        let containers = containers.collect::<Result<_, Error>>()?;
        let qos = QosClass::of(&spec);
        Ok(Self {
            cgroup: Cgroup::of_pod(&spec, qos, &claims.total, &requests, &limits)?,
            oom: oom::Inputs::read(pod, &spec, &claims)?,
            requests,
            limits,
            claimed: claims.total,
            claims: claims.each,
            qos,
            containers,
        })
    }

    /// The container of this name.
    pub fn container(&self, name: &str) -> Option<&ContainerFootprint> {
        self.containers.iter().find(|it| it.name == name)
    }
}

/// The containers' peak with the claims on top, before pod-level values and overhead.
fn sum(spec: &Spec<'_>, claims: &Claims<'_>, side: Side) -> Result<Resources, Error> {
    let mut sum = spec.peak(side)?;
    let mut added = claims.total.clone();
    if let Side::Limits = side {
        // No limit means no bound, except that for hugepages it means none of them.
        added.retain(|name, _| sum.contains_key(name) || is_hugepages(name));
    }
    spec.pod.add(STATUSES_FIELD, &mut sum, &added)?;
    Ok(sum)
}
