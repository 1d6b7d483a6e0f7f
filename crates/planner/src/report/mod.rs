//! What the planner answers. All of it is plain data that serializes in camel case.
//!
//! Names and expressions in it are the users' own text: escape control characters before they reach a terminal.

mod cause;
mod wording;

use std::sync::Arc;

use k8s_openapi::api::resource::v1::AllocationResult;
use numaloom_accounting::{Quantity, Resources};
use serde::Serialize;

pub use cause::{Cause, Lack, Shortage};

/// Whether a pod, or a gang, was placed.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict<T = Placement> {
    /// It was, and now holds what it got.
    Placed(T),
    /// It was not, and the cluster is as before. Pods that ask for the same share one refusal.
    Refused(Arc<Refusal>),
}

/// Where a pod went, and what it got.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Placement {
    /// The node's name.
    pub node: String,
    /// In the order of `spec.resourceClaims`; then one for each extended resource that a DeviceClass served.
    pub claims: Vec<PlacedClaim>,
    /// What the node counts for the pod, claims included.
    pub requests: Resources,
}

/// One claim of a [`Placement`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PlacedClaim {
    /// Its name in the pod's `spec.resourceClaims`, or that of the extended resource.
    pub entry: String,
    /// The ResourceClaim's name. `None` where the claim is yet to be made.
    pub claim: Option<String>,
    /// What the scheduler would write into the claim. Share IDs are made up.
    pub allocation: AllocationResult,
    /// Whether the claim was allocated before this pod came.
    pub shared: bool,
}

/// Why a pod was not placed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Refusal {
    /// In a gang, the position of the pod that did not fit. Those before it did.
    pub member: usize,
    /// The nodes by cause: first those that came nearest to taking the pod.
    pub groups: Vec<Group>,
}

impl Refusal {
    /// Whether the pod might fit after all, on a node for which the planner has no answer.
    pub fn is_undecided(&self) -> bool {
        (self.groups.iter()).any(|it| matches!(it.cause, Cause::Undecided { .. }))
    }
}

/// Nodes that refuse a pod for the same reason. It prints as `12 nodes: ...`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Group {
    /// With the figures of the first node.
    pub cause: Cause,
    /// Whether every node has those same figures. If not, none has more of what is missing.
    pub uniform: bool,
    /// How many nodes. 0 where the cause lies with the pod, and no node was asked.
    pub count: usize,
    /// Their names, the nearest to fitting first. Only an [`Explanation`] has more than five.
    pub nodes: Vec<String>,
    /// Who has what is missing on the first node, the largest first. Only an [`Explanation`] has them.
    pub holders: Vec<Holder>,
}

/// A claim or a pod that has what another pod lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Holder {
    /// As `namespace/name`. `None` for a node's own resources, and for a claim that is yet to be made.
    pub claim: Option<String>,
    /// As `namespace/name`. Empty for a claim that no pod uses.
    pub pods: Vec<String>,
    /// The names of the devices in question.
    pub devices: Vec<String>,
    /// How much it has of the capacity or resource in question.
    pub amount: Option<Quantity>,
}

/// What every node says to a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    /// The nodes that would take it. Empty if any node has [`Cause::Failed`], at which the scheduler gives up.
    pub fits: Vec<String>,
    /// The other nodes.
    pub refusal: Refusal,
    /// Where it fits nowhere: single changes, each of which is enough.
    pub suggestions: Vec<Suggestion>,
}

/// A change with which the pod was planned, and did fit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Suggestion {
    /// What to change.
    pub change: Change,
    /// A node that then takes the pod.
    pub node: String,
}

/// One change to a pod or its claims. `claim` is a name in `spec.resourceClaims`. It prints as an instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Change {
    /// In each of `requests`, ask for `to` of the capacity in place of `from`.
    Capacity {
        claim: String,
        requests: Vec<String>,
        capacity: String,
        from: Quantity,
        to: Quantity,
    },
    /// Ask for fewer devices.
    Count {
        claim: String,
        request: String,
        from: usize,
        to: usize,
    },
    /// Match on the attribute `to` in place of `from`. With no `to`, drop the constraints on `from`.
    Constraint {
        claim: String,
        from: String,
        to: Option<String>,
    },
    /// Drop a selector from every request that has it.
    Selector { claim: String, expression: String },
    /// Tolerate a taint: in the requests of `claim`, or else in the pod.
    Tolerate {
        claim: Option<String>,
        taint: String,
    },
    /// Let the pod's own requests add up to less.
    Request {
        resource: String,
        from: Quantity,
        to: Quantity,
    },
    /// Drop a label from `spec.nodeSelector`.
    NodeSelector { label: String },
    /// Drop the required node affinity.
    NodeAffinity,
}

/// How many copies of a pod or a gang fit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Fill {
    /// Whole copies.
    pub copies: usize,
    /// The nodes that got any, each with its number of pods.
    pub nodes: Vec<(String, usize)>,
    /// What ran out: why one more does not fit. `None` where the limit was reached first.
    pub refusal: Option<Refusal>,
}

/// What a node has, and what is taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeUsage {
    /// The node's name.
    pub node: String,
    /// Its allocatable resources, `pods` among them.
    pub allocatable: Resources,
    /// What its pods request, claims included.
    pub requested: Resources,
    /// By id. Devices whose NUMA node is not known come first.
    pub numa_nodes: Vec<NumaUsage>,
}

/// What claims have of one NUMA node.
///
/// An aligned GPU pod needs all three. So what is free is stranded where the NUMA node has run out of another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NumaUsage {
    /// The kernel's id.
    pub id: Option<i64>,
    /// CPUs.
    pub cpus: Usage,
    /// Bytes of memory.
    pub memory: Usage,
    /// Whole GPUs. One of which a part is taken counts as used.
    pub gpus: Usage,
}

/// Whole units of one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// What is on offer.
    pub total: u64,
    /// What claims hold.
    pub used: u64,
    /// The rest.
    pub free: u64,
    /// The part of `free` that no aligned pod can have. It includes what ordinary pods have taken from the node.
    pub stranded: u64,
}

/// Something in a pod that the scheduler heeds and the planner does not. It prints as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unmodelled {
    /// Such as `spec.affinity.podAntiAffinity`.
    pub field: &'static str,
    /// Such as `anti-affinity to other pods`.
    pub what: &'static str,
}
