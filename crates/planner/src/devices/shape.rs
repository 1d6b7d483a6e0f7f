//! All of a device but its name and place. Most devices of a cluster share a few shapes.

use std::sync::Arc;

use numaloom_accounting::Quantity;
use smol_str::SmolStr;

use crate::taints::Taint;
use crate::util::{minus, plus};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) driver: SmolStr,
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) capacities: Vec<Capacity>,
    pub(crate) draws: Vec<Draw>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) shareable: bool,
    pub(crate) binds_to_node: bool,
    pub(crate) binding_conditions: Option<Vec<String>>,
    pub(crate) binding_failure_conditions: Option<Vec<String>>,
    pub(crate) skip_node_operations: Option<Vec<String>>,
    /// An index into the inventory's costs.
    pub(crate) cost: Option<usize>,
}

impl Shape {
    pub(crate) fn attribute(&self, domain: &str, id: &str) -> Option<&Values> {
        let found = self
            .attributes
            .iter()
            .find(|it| it.id == id && it.domain == domain);
        found.map(|it| &it.values)
    }

    pub(crate) fn capacity(&self, name: &str) -> Option<usize> {
        self.capacities.iter().position(|it| it.name == name)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Attribute {
    pub(crate) domain: SmolStr,
    pub(crate) id: SmolStr,
    pub(crate) values: Values,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Values {
    One(Scalar),
    List(Arc<[Scalar]>),
    /// Each device keeps a value of its own, at this index. So a UUID does not make every shape unique.
    Own(usize),
}

impl Values {
    pub(crate) fn items(&self) -> &[Scalar] {
        match self {
            Self::One(only) => std::slice::from_ref(only),
            Self::List(items) => items,
            Self::Own(_) => &[],
        }
    }
}

/// Constraints compare versions as text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scalar {
    Int(i64),
    Bool(bool),
    Text(SmolStr),
    Version(SmolStr),
}

/// What a device takes from one set of its pool's counters.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Draw {
    pub(crate) set: SmolStr,
    pub(crate) amounts: Vec<(SmolStr, Quantity)>,
    pub(crate) groups: Groups,
}

/// The compatibility groups of one draw.
pub(crate) type Groups = Arc<[Scalar]>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Capacity {
    /// As it was published. The scheduler does not add the driver's domain when it looks for a request's.
    pub(crate) name: SmolStr,
    pub(crate) size: Quantity,
    pub(crate) default: Option<Quantity>,
    pub(crate) policy: Policy,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Policy {
    Any,
    Range {
        min: Quantity,
        max: Option<Quantity>,
        step: Option<Quantity>,
    },
    OneOf(Vec<Quantity>),
}

impl Capacity {
    /// What a request consumes. If the policy refuses it, the most that the policy allows.
    pub(crate) fn consumed(&self, asked: Option<Quantity>) -> Result<Quantity, Quantity> {
        let amount = match (asked, self.default) {
            (None, Some(default)) => return Ok(default),
            (None, None) => self.size,
            (Some(asked), _) => asked,
        };
        match &self.policy {
            Policy::Any => Ok(amount),
            Policy::OneOf(values) => {
                let enough = values.iter().find(|it| **it >= amount);
                enough
                    .copied()
                    .ok_or_else(|| values.iter().max().copied().unwrap_or_default())
            }
            &Policy::Range { min, max, step } => {
                let rounded = step.map_or(amount.max(min), |step| round_up(amount, min, step));
                max.filter(|max| rounded > *max).map_or(Ok(rounded), Err)
            }
        }
    }
}

/// To `min` plus whole steps. The scheduler does this in whole units, so 500m is a step of 1.
fn round_up(amount: Quantity, min: Quantity, step: Quantity) -> Quantity {
    if amount < min {
        return min;
    }
    let whole = |it: Quantity| Quantity::from_bytes(it.to_units().unwrap_or_default());
    let beyond = minus(whole(amount), whole(min))
        .to_units()
        .unwrap_or_default();
    let stepped = beyond.checked_next_multiple_of(step.to_units().unwrap_or(1).max(1));
    plus(
        whole(min),
        Quantity::from_bytes(stepped.unwrap_or(u64::MAX)),
    )
}
