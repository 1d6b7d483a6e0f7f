//! One pod's claims on one node, as plain numbers. The search sees nothing else.

use numaloom_accounting::Quantity;
use smol_str::SmolStr;

use crate::devices::{Groups, Values};
use crate::taints::Taint;

#[derive(Clone, Default)]
pub(super) struct Problem {
    /// The requests of all claims, in order.
    pub(super) slots: Vec<Slot>,
    /// The constraints of all claims.
    pub(super) rules: Vec<Rule>,
    /// The node's devices, in the order of its view.
    pub(super) units: Vec<Unit>,
    pub(super) meters: Vec<Meter>,
    /// For each counter set, the groups of the devices that draw on it already.
    pub(super) sets: Vec<Vec<Groups>>,
    /// Whether the scheduler can meet an error. Whether it does depends on its exact path, so none may be pruned.
    pub(super) may_fail: bool,
}

#[derive(Clone)]
pub(super) struct Slot {
    pub(super) claim: usize,
    pub(super) request: usize,
    pub(super) choices: Vec<Choice>,
}

#[derive(Clone)]
pub(super) struct Choice {
    /// Its position in `firstAvailable`.
    pub(super) rank: usize,
    pub(super) name: SmolStr,
    pub(super) class: SmolStr,
    /// For `All`, how many devices that is here, or 1 if there are none.
    pub(super) count: usize,
    pub(super) all: bool,
    pub(super) admin: bool,
    pub(super) rules: Vec<usize>,
    /// Every device of the class.
    pub(super) candidates: Vec<Candidate>,
}

#[derive(Clone)]
pub(super) struct Candidate {
    pub(super) unit: usize,
    pub(super) bar: Option<Bar>,
    /// By meter, what it takes of the device's capacities.
    pub(super) needs: Vec<(usize, Quantity)>,
    /// For each of the choice's rules.
    pub(super) values: Vec<Option<Values>>,
}

impl Candidate {
    pub(super) fn items(&self, rule: usize) -> &[crate::devices::Scalar] {
        self.values
            .get(rule)
            .and_then(Option::as_ref)
            .map_or(&[], Values::items)
    }
}

/// What rules a device out, whatever else the pod takes.
#[derive(Clone)]
pub(super) enum Bar {
    /// An expression fails on it.
    Stop(Box<Stop>),
    /// By position among the request's.
    Selector(usize),
    NoCapacity(SmolStr),
    Policy(Box<(SmolStr, Quantity, Quantity)>),
    Taint(Box<Taint>),
    Held,
}

/// Why a search ended with no answer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stop {
    /// The scheduler would too, at this claim.
    Failed(usize, String),
    Undecided(String),
}

#[derive(Clone)]
pub(super) struct Rule {
    pub(super) attribute: SmolStr,
    pub(super) distinct: bool,
}

#[derive(Clone, Default)]
pub(super) struct Unit {
    pub(super) name: SmolStr,
    pub(super) shareable: bool,
    /// Whether others share it already, and so have paid its counters.
    pub(super) shared: bool,
    /// The meter of its first capacity. `None` until a request has looked at it.
    pub(super) first_meter: Option<usize>,
    pub(super) draws: Vec<(usize, Quantity)>,
    /// By counter set.
    pub(super) groups: Vec<(usize, Groups)>,
}

/// A device's capacity, or a pool's counter.
#[derive(Clone)]
pub(super) struct Meter {
    pub(super) name: SmolStr,
    pub(super) is_counter: bool,
    /// Negative where more is booked than there is.
    pub(super) free: Quantity,
    pub(super) size: Quantity,
}

/// One device of a solution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pick {
    pub(crate) claim: usize,
    pub(crate) request: usize,
    pub(crate) rank: usize,
    /// Its position in the node's view.
    pub(crate) unit: usize,
}

impl Slot {
    /// The choice, where there is no other.
    pub(super) fn only(&self) -> Option<&Choice> {
        if let [only] = &self.choices[..] {
            Some(only)
        } else {
            None
        }
    }
}

impl Choice {
    /// Where the rule is among its own.
    pub(super) fn position_of(&self, rule: usize) -> Option<usize> {
        self.rules.iter().position(|it| *it == rule)
    }
}
