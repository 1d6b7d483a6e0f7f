//! Why one node refuses one pod.

use numaloom_accounting::Quantity;
use serde::Serialize;

/// The first thing that keeps a pod off a node. It prints as a sentence with no full stop.
///
/// `claim` is a name in the pod's `spec.resourceClaims`. A taint is written `key=value:Effect`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Cause {
    /// The cluster has no nodes.
    NoNodes,
    /// The pod has scheduling gates.
    Gated { gates: Vec<String> },
    /// The pod needs an `object` (Node, ResourceClaim, ResourceClaimTemplate or DeviceClass) that does not exist.
    Missing { object: &'static str, name: String },
    /// The ResourceClaim `name` is being deleted.
    ClaimDeleted { name: String },
    /// The ResourceClaim `name` serves no more than `most` pods: 1 where it holds a node's CPUs or memory.
    ClaimInUse { name: String, most: usize },
    /// The node is cordoned.
    Cordoned,
    /// The node's `Ready` condition is not true.
    NotReady,
    /// The node has a taint that the pod does not tolerate.
    NodeTaint { taint: String },
    /// The node lacks a label of `spec.nodeSelector`.
    NodeSelector { label: String, value: String },
    /// The node meets no term of the required node affinity.
    NodeAffinity,
    /// The ResourceClaim `name` is allocated already, to devices that this node cannot reach.
    ClaimElsewhere { name: String },
    /// The node has too little left of a resource, which may be `pods`. Of `needed`, the claims take `claimed`.
    Resource {
        resource: String,
        needed: Quantity,
        claimed: Quantity,
        free: Quantity,
        allocatable: Quantity,
    },
    /// The pod-level `spec.resources` cannot hold what the claims take here.
    PodLevel { problem: String },
    /// A request cannot be served.
    Devices(Box<Shortage>),
    /// A pool, as `driver/pool`, is incomplete or invalid, so its devices are out of use.
    Pool { pool: String, problem: String },
    /// The scheduler meets an error here, such as a selector that fails, and then places the pod nowhere.
    Failed { claim: String, problem: String },
    /// The planner cannot tell: its search ran out of steps, or a selector uses a function that it lacks.
    Undecided { why: String },
}

/// A request that a node cannot serve. Of `firstAvailable`, it is the last choice that has devices there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Shortage {
    /// A name in the pod's `spec.resourceClaims`.
    pub claim: String,
    /// As `request` or `request/subrequest`. Several where they fall short only together.
    pub requests: Vec<String>,
    /// Their DeviceClass.
    pub class: String,
    /// What is missing.
    pub lack: Lack,
    /// The figures count only devices that match the other requests on this attribute.
    pub aligned_on: Option<String>,
    /// The figures are what is left once the pod's earlier requests are served.
    pub after_others: bool,
}

/// What a request lacks. `present` counts devices, free or not.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Lack {
    /// The node has too few devices of the class, or none.
    Devices { needed: usize, present: usize },
    /// Too few devices of the class pass the request's selectors, up to and with this one.
    Selector {
        expression: String,
        needed: usize,
        matching: usize,
        present: usize,
    },
    /// The devices do not have a capacity of this name.
    NoCapacity { capacity: String },
    /// The devices' request policy allows no more than `most`.
    Policy {
        capacity: String,
        needed: Quantity,
        most: Quantity,
    },
    /// The devices lack an attribute that a constraint names.
    Attribute { attribute: String },
    /// The devices have a taint that the request does not tolerate.
    Taint { taint: String },
    /// Other claims have the devices.
    InUse {
        needed: usize,
        free: usize,
        present: usize,
    },
    /// The best of the remaining devices has `free` left of `size`. `needed` is rounded by its policy.
    ///
    /// `enough` devices do have what is needed, but the request's count is higher. Devices with more of this capacity
    /// are short of `others_lack`.
    #[serde(rename_all = "camelCase")]
    Capacity {
        capacity: String,
        needed: Quantity,
        free: Quantity,
        size: Quantity,
        enough: usize,
        others_lack: Option<String>,
    },
    /// Other partitions have used up a counter that the devices share.
    Counter {
        counter: String,
        needed: Quantity,
        free: Quantity,
    },
    /// Partitions of another compatibility group are in use.
    Incompatible,
    /// Enough devices are free, but no more than `together` have one value of the attribute.
    Scattered {
        attribute: String,
        needed: usize,
        free: usize,
        together: usize,
    },
    /// The free devices have only `distinct` different values of the attribute.
    Alike {
        attribute: String,
        needed: usize,
        distinct: usize,
    },
    /// Each device would do, but no set of them meets all the limits and constraints at once.
    Combination { needed: usize },
}

impl Cause {
    /// The cause without the figures that vary by node, and those of them that are better when larger.
    pub(crate) fn split(&self) -> (Self, [Quantity; 2]) {
        use std::mem::take;
        let count = |it: &mut usize| Quantity::from_units(take(it) as u64);
        let mut kind = self.clone();
        let figures = match &mut kind {
            Self::Resource {
                needed,
                claimed,
                free,
                allocatable,
                ..
            } => {
                (*needed, *claimed) = Default::default();
                // A node that never had the resource is another matter than one that ran out.
                let size = *allocatable;
                *allocatable = size.min(Quantity::from_units(1));
                [take(free), size]
            }
            Self::Pool { pool, problem } => {
                pool.truncate(pool.find('/').unwrap_or(0));
                problem.clear();
                Default::default()
            }
            Self::Devices(shortage) => {
                if shortage.after_others {
                    shortage.requests.clear();
                }
                match &mut shortage.lack {
                    Lack::Devices { present: 0, .. } => Default::default(),
                    Lack::Devices { present, .. } => {
                        [count(&mut std::mem::replace(present, 1)), Quantity::ZERO]
                    }
                    Lack::Selector {
                        matching, present, ..
                    } => [count(matching), count(present)],
                    Lack::InUse { free, present, .. } => [count(free), count(present)],
                    Lack::Scattered { free, together, .. } => [count(together), count(free)],
                    Lack::Alike { distinct, .. } => [count(distinct), Quantity::ZERO],
                    Lack::Policy { most, .. } => [take(most), Quantity::ZERO],
                    Lack::Counter { free, .. } => [take(free), Quantity::ZERO],
                    Lack::Capacity {
                        needed, free, size, ..
                    } => {
                        *needed = Quantity::ZERO;
                        [take(free), take(size)]
                    }
                    _ => Default::default(),
                }
            }
            _ => Default::default(),
        };
        (kind, figures)
    }

    /// Lower for a node that came nearer to taking the pod.
    pub(crate) fn distance(&self) -> u8 {
        match self {
            Self::Failed { .. } => 0,
            Self::Undecided { .. } => 1,
            Self::Devices(shortage) => match shortage.lack {
                _ if shortage.aligned_on.is_some() => 2,
                Lack::Scattered { .. } | Lack::Alike { .. } | Lack::Combination { .. } => 2,
                Lack::InUse { .. }
                | Lack::Capacity { .. }
                | Lack::Counter { .. }
                | Lack::Incompatible => 3,
                Lack::Devices { present: 0, .. } => 6,
                _ => 5,
            },
            Self::Resource { .. } | Self::PodLevel { .. } | Self::Pool { .. } => 4,
            _ => 7,
        }
    }
}
