//! The nodes, and the pods and claims on them.

mod ask;
mod attempt;
mod bill;
mod builder;
mod explain;
mod hints;
mod holders;
mod node;
mod place;
mod suggest;
mod unmodelled;
mod usage;

use std::sync::Arc;

use k8s_openapi::api::resource::v1::{AllocationResult, ResourceClaimTemplate};
use numaloom_accounting::Cost;
use smol_str::SmolStr;

pub use builder::Builder;
pub use unmodelled::unmodelled;

use crate::Error;
use crate::allocate::Allocator;
use crate::claims::Spec;
use crate::devices::Hold;
use crate::error::Object;
use crate::reach::Reach;
use crate::util::{HashMap, Id, Interner};

/// A cluster's state, into which pods are placed. A [`Builder`] makes one.
///
/// Even the methods that change nothing take `&mut self`, since they remember what they have worked out.
pub struct Cluster {
    nodes: Vec<node::Node>,
    node_ids: HashMap<SmolStr, usize>,
    allocator: Allocator,
    claims: Vec<Claim>,
    /// By `namespace/name`, as are the templates.
    claim_ids: HashMap<String, usize>,
    templates: HashMap<String, Id<Spec>>,
    needs: Interner<ask::Needs>,
    hints: hints::Hints,
    /// Whether Kubernetes itself counts claims, as it does where a slice came with costs.
    is_native: bool,
    /// While a gang is on trial: how to take it back.
    journal: Option<Vec<place::Undo>>,
}

#[derive(Clone, Default)]
struct Claim {
    /// As `namespace/name`. `None` for one that the planner made for a pod.
    name: Option<String>,
    /// `None` for one that came allocated.
    spec: Option<Id<Spec>>,
    deleting: bool,
    allocation: Option<Allocation>,
    /// As `namespace/name`.
    pods: Vec<Arc<str>>,
}

#[derive(Clone)]
struct Allocation {
    holds: Vec<Hold>,
    reach: Reach,
    cost: Cost,
    /// The `AllocationResult`, where another pod can name the claim. As JSON it takes a fraction of the memory.
    result: Box<[u8]>,
}

impl Allocation {
    fn pack(result: &AllocationResult) -> Box<[u8]> {
        serde_json::to_vec(result).unwrap_or_default().into()
    }

    fn unpack(&self) -> AllocationResult {
        serde_json::from_slice(&self.result).unwrap_or_default()
    }
}

impl Cluster {
    /// Adds a template, or replaces the one of its name: to try a variant of a pod, say.
    pub fn add_template(&mut self, template: &ResourceClaimTemplate) -> Result<(), Error> {
        let object = Object::new("ResourceClaimTemplate", &template.metadata);
        let spec = template.spec.as_ref().and_then(|it| it.spec.as_ref());
        let spec = self
            .allocator
            .catalog
            .read_spec(object, "spec.spec", spec)?;
        self.templates.insert(object.key(), spec);
        Ok(())
    }

    fn spec(&self, id: Id<Spec>) -> Arc<Spec> {
        self.allocator.catalog.specs[id].clone()
    }
}
