//! Whom the kernel kills first when the node runs out of memory.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use k8s_openapi::api::core::v1::Pod;

use super::{ContainerFootprint, Footprint};
use crate::claims::Claims;
use crate::resources::{MEMORY, amount};
use crate::spec::{Side, Spec};
use crate::{ContainerKind, Error, QosClass, Resources};

const GUARANTEED: i32 = -997;
const BEST_EFFORT: i32 = 1000;
/// Burstable stays apart from a Guaranteed container that fills the node, and from BestEffort.
const BURSTABLE: (i32, i32) = (1000 + GUARANTEED, BEST_EFFORT - 1);

/// What the scores need beside the footprint's public fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Inputs {
    node_critical: bool,
    /// Each container's share of the pod-level memory request that no container asks for.
    spare_bytes: i128,
}

impl Inputs {
    pub(super) fn read(pod: &Pod, spec: &Spec<'_>, claims: &Claims<'_>) -> Result<Self, Error> {
        let class = (pod.spec.as_ref()).and_then(|it| it.priority_class_name.as_deref());
        let mut spare_bytes = 0;
        if bytes(&spec.pod_level.requests) > 0 {
            let taken = bytes(&super::sum(spec, claims, Side::Requests)?);
            let count = spec.containers.len().max(1) as i128;
            spare_bytes = (bytes(&spec.pod_level.requests) - taken).max(0) / count;
        }
        Ok(Self {
            node_critical: class == Some("system-node-critical"),
            spare_bytes,
        })
    }
}

impl Footprint {
    /// Each container's `oom_score_adj` on a node with this many bytes of memory in all.
    ///
    /// A Burstable container's score falls with its memory request, which counts an equal share of
    /// each claim that it names. A sidecar is never killed before a regular container.
    pub fn oom_scores(&self, node_memory: NonZeroU64) -> BTreeMap<String, i32> {
        let regular = (self.containers.iter()).filter(|it| it.kind == ContainerKind::Regular);
        let least_regular = regular.map(|it| self.memory_request(it)).min();
        let score = |container: &ContainerFootprint| match self.qos {
            _ if self.oom.node_critical => GUARANTEED,
            QosClass::Guaranteed => GUARANTEED,
            QosClass::BestEffort => BEST_EFFORT,
            QosClass::Burstable => {
                let mut request = self.memory_request(container);
                if container.kind == ContainerKind::Sidecar {
                    request = request.max(least_regular.unwrap_or(0));
                }
                let request = request + self.oom.spare_bytes;
                let score = 1000 - 1000 * request / i128::from(node_memory.get());
                i32::try_from(score).map_or(BURSTABLE.0, |it| it.clamp(BURSTABLE.0, BURSTABLE.1))
            }
        };
        let scores = self
            .containers
            .iter()
            .map(|it| (it.name.clone(), score(it)));
        scores.collect()
    }

    fn memory_request(&self, container: &ContainerFootprint) -> i128 {
        let claims = (self.claims.iter()).filter(|it| it.is_used_by(&container.name));
        let shares = claims.map(|claim| {
            let (cost, users) = (&claim.cost, claim.containers.len() as i128);
            bytes(&cost.mapping) / users + bytes(&cost.per_pod) / users + bytes(&cost.per_container)
        });
        bytes(&container.requests) + shares.sum::<i128>()
    }
}

fn bytes(list: &Resources) -> i128 {
    amount(list, MEMORY).to_units().unwrap_or(0).into()
}
