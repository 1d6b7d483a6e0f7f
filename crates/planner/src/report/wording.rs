//! The reports in words.

use std::fmt::{Display, Formatter, Result};

use numaloom_accounting::Quantity;

use super::{Cause, Change, Group, Lack, Shortage, Unmodelled};

impl Display for Group {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match (self.count, self.uniform) {
            (0, _) => write!(f, "{}", self.cause),
            (1, _) => write!(f, "1 node: {}", self.cause),
            (count, true) => write!(f, "{count} nodes: {}", self.cause),
            (count, false) => write!(f, "{count} nodes, at best: {}", self.cause),
        }
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::NoNodes => write!(f, "there are no nodes"),
            Self::Gated { gates } => write!(
                f,
                "the pod waits for its scheduling gates: {}",
                gates.join(", ")
            ),
            Self::Missing { object, name } => write!(f, "the {object} {name} does not exist"),
            Self::ClaimDeleted { name } => write!(f, "the ResourceClaim {name} is being deleted"),
            Self::ClaimInUse { name, most: 1 } => write!(
                f,
                "the ResourceClaim {name} holds CPUs or memory for another pod, and cannot be shared"
            ),
            Self::ClaimInUse { name, most } => {
                write!(
                    f,
                    "the ResourceClaim {name} has {most} pods already, which is the limit"
                )
            }
            Self::Cordoned => write!(f, "cordoned"),
            Self::NotReady => write!(f, "not ready"),
            Self::NodeTaint { taint } => write!(f, "the pod does not tolerate the taint {taint}"),
            Self::NodeSelector { label, value } => {
                write!(f, "no label {label}={value}, which nodeSelector asks for")
            }
            Self::NodeAffinity => write!(f, "outside the pod's required node affinity"),
            Self::ClaimElsewhere { name } => {
                write!(f, "the ResourceClaim {name} is allocated on another node")
            }
            Self::Resource {
                resource,
                allocatable,
                ..
            } if resource == "pods" => {
                write!(f, "no room for another pod: the limit is {allocatable}")
            }
            Self::Resource {
                resource,
                needed,
                claimed,
                free,
                allocatable,
            } => {
                write!(f, "the pod needs {}", Amount(resource, *needed))?;
                if *claimed > Quantity::ZERO {
                    write!(f, " ({} through claims)", Figure(resource, *claimed))?;
                }
                if *allocatable == Quantity::ZERO {
                    return write!(f, ", but the node has none");
                }
                let (free, all) = (Figure(resource, *free), Figure(resource, *allocatable));
                write!(f, ", but the node has {free} of {all} left")
            }
            Self::PodLevel { problem } => write!(f, "{problem}"),
            Self::Devices(shortage) => write!(f, "{shortage}"),
            Self::Pool { pool, problem } => write!(f, "the pool {pool} is out of use: {problem}"),
            Self::Failed { claim, problem } => {
                write!(f, "the scheduler gives up on the claim {claim}: {problem}")
            }
            Self::Undecided { why } => write!(f, "undecided: {why}"),
        }
    }
}

impl Display for Shortage {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let class = &self.class;
        let gpu = class.starts_with("gpu.");
        let (one, many) = match class.as_str() {
            _ if gpu => ("GPU".to_owned(), "GPUs".to_owned()),
            "numa.numaloom.dev" => ("NUMA node".to_owned(), "NUMA nodes".to_owned()),
            _ => (format!("{class} device"), format!("{class} devices")),
        };
        let some = |count: usize| format!("{count} {}", if count == 1 { &one } else { &many });
        let are = |count: usize| if count == 1 { "is" } else { "are" };
        if self.after_others {
            write!(f, "after the pod's earlier requests, ")?;
        }
        if let Some(attribute) = &self.aligned_on {
            write!(
                f,
                "where the {} suits the other requests, ",
                domain(attribute)
            )?;
        }
        match &self.lack {
            Lack::Devices { present: 0, .. } => write!(f, "no devices of the class {class}"),
            Lack::Devices { needed, present } => {
                write!(
                    f,
                    "{} {} needed, but the node has only {present}",
                    some(*needed),
                    are(*needed)
                )
            }
            Lack::Selector {
                expression,
                needed,
                matching,
                present,
            } => {
                let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ");
                match matching {
                    0 => write!(
                        f,
                        "none of {} passes the selector `{expression}`",
                        some(*present)
                    ),
                    _ => write!(
                        f,
                        "{} are needed, but the selector `{expression}` leaves {matching} of {present}",
                        some(*needed)
                    ),
                }
            }
            Lack::NoCapacity { capacity } => {
                write!(f, "the {many} have no capacity named {capacity}")
            }
            Lack::Policy {
                capacity,
                needed,
                most,
            } => write!(
                f,
                "the request is for {}, but one {one} allows at most {} a request",
                Amount(capacity, *needed),
                Figure(capacity, *most)
            ),
            Lack::Attribute { attribute } => {
                write!(f, "the {many} lack {attribute}, which a constraint names")
            }
            Lack::Taint { taint } => write!(
                f,
                "the request does not tolerate the taint {taint} on the {many}"
            ),
            Lack::InUse {
                needed,
                free,
                present,
            } => {
                write!(
                    f,
                    "{} {} needed, but {free} of {present} {} free",
                    some(*needed),
                    are(*needed),
                    are(*free)
                )
            }
            Lack::Capacity {
                capacity,
                needed,
                free,
                size,
                enough,
                others_lack,
            } => {
                write!(f, "the request is for {}, but ", Amount(capacity, *needed))?;
                match enough {
                    0 => write!(f, "one {one}")?,
                    _ => write!(f, "apart from {}, one", some(*enough))?,
                }
                if let Some(other) = others_lack {
                    write!(f, " with enough {other}")?;
                }
                if needed > size {
                    write!(f, " has only {} in all", Figure(capacity, *size))
                } else {
                    write!(f, " has at most {} free", Figure(capacity, *free))
                }
            }
            Lack::Counter {
                counter,
                needed,
                free,
            } => {
                write!(
                    f,
                    "one {one} takes {needed} of the shared counter {counter}, but other partitions leave {free}"
                )
            }
            Lack::Incompatible => write!(
                f,
                "the free {many} cannot be used beside the partitions that are in use"
            ),
            Lack::Scattered {
                attribute,
                needed,
                free,
                together,
            } => write!(
                f,
                "{} are free, but at most {together} on one {}, and {needed} are needed",
                some(*free),
                domain(attribute)
            ),
            Lack::Alike {
                attribute,
                needed,
                distinct,
            } => {
                write!(
                    f,
                    "{needed} different values of {attribute} are needed, but the free {many} have {distinct}"
                )
            }
            Lack::Combination { needed } => write!(
                f,
                "no choice of {} meets all limits and constraints at once",
                some(*needed)
            ),
        }?;
        write!(f, " (claim {}, {})", self.claim, Requests(&self.requests))
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Capacity {
                claim,
                requests,
                capacity,
                from,
                to,
            } => {
                write!(
                    f,
                    "ask for {capacity}: {to} instead of {from} (claim {claim}, {})",
                    Requests(requests)
                )
            }
            Self::Count {
                claim,
                request,
                from,
                to,
            } => {
                write!(
                    f,
                    "ask for count: {to} instead of {from} (claim {claim}, request {request})"
                )
            }
            Self::Constraint {
                claim,
                from,
                to: Some(to),
            } => write!(f, "match on {to} instead of {from} (claim {claim})"),
            Self::Constraint {
                claim,
                from,
                to: None,
            } => write!(f, "drop the constraint on {from} (claim {claim})"),
            Self::Selector { claim, expression } => {
                let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ");
                write!(f, "drop the selector `{expression}` (claim {claim})")
            }
            Self::Tolerate {
                claim: Some(claim),
                taint,
            } => write!(f, "tolerate the device taint {taint} (claim {claim})"),
            Self::Tolerate { claim: None, taint } => write!(f, "tolerate the taint {taint}"),
            Self::Request { resource, from, to } => {
                write!(f, "let the pod request {resource}: {to} instead of {from}")
            }
            Self::NodeSelector { label } => write!(f, "drop {label} from nodeSelector"),
            Self::NodeAffinity => write!(f, "drop the required node affinity"),
        }
    }
}

impl Display for Unmodelled {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "the plan ignores {} ({})", self.what, self.field)
    }
}

/// What devices with one value of the attribute have in common.
fn domain(attribute: &str) -> &str {
    match attribute.rsplit('/').next() {
        Some("numaNode") => "NUMA node",
        Some("pcieRoot") => "PCIe root",
        Some("socket") => "socket",
        _ => attribute,
    }
}

struct Requests<'a>(&'a [String]);

impl Display for Requests<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.0 {
            [only] => write!(f, "request {only}"),
            [first, _, _, .., last] => {
                write!(f, "{} requests from {first} to {last}", self.0.len())
            }
            few => write!(f, "requests {}", few.join(", ")),
        }
    }
}

/// So much of a resource, with its name.
struct Amount<'a>(&'a str, Quantity);

impl Display for Amount<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.0 {
            "cpu" if self.1 == Quantity::from_units(1) => write!(f, "1 CPU"),
            "cpu" => write!(f, "{} CPUs", self.1),
            name => write!(f, "{} of {name}", Figure(name, self.1)),
        }
    }
}

/// So much of a resource. What is left of memory is seldom round, so long figures are cut to tenths of a Gi.
struct Figure<'a>(&'a str, Quantity);

impl Display for Figure<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let exact = self.1.to_string();
        let tenths = (u128::from(self.1.to_units().unwrap_or(0)) * 10) >> 30;
        if self.0.ends_with("memory") && exact.len() > 7 && tenths > 0 {
            return write!(f, "{}.{}Gi", tenths / 10, tenths % 10);
        }
        f.write_str(&exact)
    }
}
