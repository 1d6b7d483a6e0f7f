//! Asks NVIDIA's management library, NVML, about GPUs.
//!
//! ```text
//! Probe::start ── Request ──► a child process: run_probe ──► libnvidia-ml.so
//!      ▲                              │
//!      └───────── Messages ───────────┘          Readings::describe ──► Machine
//! ```
//!
//! The caller never loads the library. NVML keeps the kernel module in use, can hang or crash on a sick GPU, and
//! cannot be unloaded cleanly for a later version. Ending a process mends all three.

mod child;
mod library;
mod message;
mod probe;
mod readings;

pub use child::run_probe;
pub use message::{Event, Fault, Message, Reading, Request};
pub use probe::{PROBE_COMMAND, Probe};
pub use readings::Readings;
