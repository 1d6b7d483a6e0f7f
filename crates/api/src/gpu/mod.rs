//! What the objects of `gpu.numaloom.dev` become, and whether any node could serve them.

mod cel;
mod claim;
mod class;
mod fit;
mod needs;
#[cfg(test)]
mod tests;

pub use claim::claim_template;
pub use class::device_class;
pub use fit::{Class, Fit, Fleet, SliceFacts};
pub use needs::SpecError;

const NUMA_NODE: &str = "resource.kubernetes.io/numaNode";
/// The name under which NIC drivers publish it.
const NIC_NUMA_NODE: &str = "dra.net/numaNode";
const PCIE_ROOT: &str = "resource.kubernetes.io/pcieRoot";
const SOCKET: &str = "numaloom.dev/socket";
const LINK_GROUP: &str = "numaloom.dev/linkGroup";
