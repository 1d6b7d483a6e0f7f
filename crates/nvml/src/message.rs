//! What a probe is asked, and what it answers. Both ends are one program, so the format may change freely.

use std::fmt;
use std::path::PathBuf;

use numaloom_topology::{Machine, PciAddress};
use serde::{Deserialize, Serialize};

/// What a probe is to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub(crate) library: PathBuf,
    pub(crate) gpus: Vec<String>,
    pub(crate) watch: bool,
}

impl Request {
    /// Describe each GPU of NVIDIA's driver, and end. `None` where it has none: NVML would try to load the driver.
    pub fn read(machine: &Machine) -> Option<Self> {
        Self::new(machine, false, |_| true)
    }

    /// Report the events of those GPUs that are `wanted`, until stopped. It opens no others.
    pub fn watch(machine: &Machine, wanted: impl Fn(PciAddress) -> bool) -> Option<Self> {
        Self::new(machine, true, wanted)
    }

    fn new(machine: &Machine, watch: bool, wanted: impl Fn(PciAddress) -> bool) -> Option<Self> {
        let found = machine.nvidia_driver.as_ref()?.nvml.clone();
        let gpus: Vec<_> = (machine.gpus.iter())
            .filter(|gpu| gpu.has_nvidia_driver() && wanted(gpu.pci_address))
            .map(|gpu| gpu.pci_address.to_string())
            .collect();
        // The loader may know a place that we do not.
        let library = found.unwrap_or_else(|| "libnvidia-ml.so.1".into());
        (!gpus.is_empty()).then_some(Self {
            library,
            gpus,
            watch,
        })
    }
}

/// One line from a probe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// The answer to [`Request::read`].
    Read(Vec<Reading>),
    /// It is watching. This comes every second or so.
    Watching,
    /// Something happened to the GPU at this PCI address.
    Event(String, Event),
    /// It has failed, for this reason.
    Failed(String),
}

/// An error that is reported once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// An XID error, by its number.
    Xid(u64),
    /// A fault has begun.
    Fault(Fault),
}

/// A state that lasts until the GPU is reset or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fault {
    /// It has fallen off the bus.
    Lost,
    /// The driver has it, and cannot start it.
    Unusable,
    /// The driver asks for a reset or a reboot.
    ResetRequired,
    /// Its memory has errors that ECC could not correct.
    UncorrectableEcc,
    /// Its memory has no spare row for a bad one.
    RemapFailed,
}

impl Fault {
    /// A short name that can be a label's value.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Unusable => "unusable",
            Self::ResetRequired => "reset-required",
            Self::UncorrectableEcc => "ecc",
            Self::RemapFailed => "remap-failed",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Lost => "it has fallen off the bus",
            Self::Unusable => "its driver cannot start it",
            Self::ResetRequired => "its driver asks for a reset",
            Self::UncorrectableEcc => "its memory has had an uncorrectable ECC error",
            Self::RemapFailed => "a bad row of its memory could not be remapped",
        })
    }
}

/// What NVML says of one GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub(crate) address: String,
    pub(crate) fault: Option<Fault>,
    /// `None` where it did not answer.
    pub(crate) facts: Option<Facts>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Facts {
    pub(crate) uuid: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) memory_bytes: Option<u64>,
    /// The NUMA nodes whose RAM is nearest.
    pub(crate) near_nodes: Vec<u32>,
    /// The NUMA node as which its own memory appears.
    pub(crate) memory_node: Option<u32>,
    /// The GPUs that it reaches over NVLink, directly or through a switch.
    pub(crate) peers: Vec<String>,
    /// `None` outside MIG mode.
    pub(crate) mig: Option<Vec<MigFacts>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MigFacts {
    pub(crate) gpu_instance: u32,
    pub(crate) compute_instance: u32,
    pub(crate) uuid: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) memory_bytes: Option<u64>,
}
