//! Chooses CPUs for claims and records who holds what. Nothing here does I/O or knows Kubernetes.
//!
//! ```text
//! Machine + Policy ──► Offer ──┐
//!                              ├─► Ledger::plan ──► Hold ──► Ledger ──► Assignment (one container's share)
//!                   Demands ───┘
//! ```
//!
//! An [`Offer`] is cut so that any demands whose sums stay within its capacities can be served, in any order.
//! [`check`] states the invariants a second time, from the machine and the policy alone.

mod assignment;
mod checker;
mod choose;
mod gpus;
mod hold;
mod ledger;
mod offer;
mod policy;
#[cfg(test)]
mod tests;

pub use assignment::Assignment;
pub use checker::check;
pub use choose::Strategy;
pub use gpus::{GpuOffer, gpu_name};
pub use hold::{ClaimId, Demand, GpuGrant, Grant, Hold, Requests, Share, User, ZoneGrant};
pub use ledger::{Ledger, PlanError};
pub use offer::{MEMORY_STEP, Offer, Zone, ZoneKind};
pub use policy::Policy;
