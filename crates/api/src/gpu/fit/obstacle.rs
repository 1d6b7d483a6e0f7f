//! Why a node cannot serve a requirement, in words.

use numaloom_accounting::Quantity;
use numaloom_crds::{Alignment, NicAlignment};

use crate::gpu::needs::Needs;
use crate::gpu::{LINK_GROUP, NUMA_NODE, SOCKET};

/// The greater of two is the node that came closer. A number is how many GPUs got that far.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    #[default]
    NoGpus,
    Memory {
        largest: u64,
    },
    NotShared,
    Count(usize),
    Attribute(usize, &'static str),
    Links(usize),
    NumaNodes(usize),
    Hosts(usize),
    Nics(usize),
}

impl Obstacle {
    /// A condition's reason and message.
    pub(super) fn explain(&self, needs: &Needs, node: &str) -> (&'static str, String) {
        let Needs { class, count, .. } = needs;
        let least = needs.memory.unwrap_or_default();
        let (reason, detail) = match *self {
            Self::NoGpus => {
                return (
                    "NoGPUs",
                    format!("no node publishes a device of the class {class}"),
                );
            }
            Self::Memory { largest: 0 } => {
                return (
                    "GPUMemory",
                    format!("no GPU of the class {class} says how much memory it has"),
                );
            }
            Self::Memory { largest } => {
                let largest = Quantity::from_bytes(largest);
                let message = format!(
                    "no GPU of the class {class} has {least} of memory; the largest, on {node}, has {largest}"
                );
                return ("GPUMemory", message);
            }
            Self::NotShared => {
                return (
                    "NotShared",
                    format!("no node offers such a GPU of the class {class} for sharing"),
                );
            }
            Self::Count(found) => {
                let sized = needs
                    .memory
                    .map(|_| format!(" with {least}"))
                    .unwrap_or_default();
                (
                    "TooFewGPUs",
                    format!("has {found} of the class {class}{sized}"),
                )
            }
            Self::Attribute(found, name) => {
                let way_out = match name {
                    LINK_GROUP => "leave out linked",
                    NUMA_NODE | SOCKET => "use the alignment preferred or none",
                    _ => "try the other nics.alignment",
                };
                (
                    "MissingAttribute",
                    format!("has {found} that publish {name}; {way_out}"),
                )
            }
            Self::Links(found) => ("NotLinked", format!("has {found} in one link group")),
            Self::NumaNodes(found) => ("NotOnOneNUMANode", format!("has {found} on one NUMA node")),
            Self::Hosts(found) => ("HostResources", hosts(needs, found)),
            Self::Nics(found) => {
                let (class, alignment) = needs.nics.unwrap_or_default();
                let place = if alignment == NicAlignment::Numa {
                    "NUMA node"
                } else {
                    "PCIe root"
                };
                (
                    "TooFewNICs",
                    format!("can give {found} a NIC of the class {class} on their own {place}"),
                )
            }
        };
        let gpus = if *count == 1 { "GPU" } else { "GPUs" };
        (
            reason,
            format!("no node can serve {count} {gpus}; the closest, {node}, {detail}"),
        )
    }
}

fn hosts(needs: &Needs, found: usize) -> String {
    let amounts = needs
        .host
        .iter()
        .map(|(name, amount)| format!("{name}={amount}"));
    let amounts = amounts.collect::<Vec<_>>().join(" ");
    let place = match needs.alignment {
        Alignment::SingleNuma => {
            return format!("does not offer {amounts} on the NUMA node of its GPUs");
        }
        Alignment::Numa => "their own NUMA node",
        Alignment::Socket => "their own socket",
        _ => "any NUMA node",
    };
    format!("can give {found} of them {amounts} from {place}")
}
