//! Counting claims on a cluster that does not, by writing them into the pod's own resources.
//!
//! ```text
//! admission:  pod + estimated statuses ──► charge ──► the pod that is stored
//! resize:     old pod + new pod ─────────► check_resize
//! node:       pod + allocated statuses ──► shortfall
//!             uncharged(pod) + statuses ─► Footprint ──► each container's cgroup
//! ```
//!
//! A charged pod requests, in total, what Kubernetes 1.37 would count for the same statuses. The
//! annotation that records a charge is never trusted: whatever it says, the stored pod is one that
//! its author could have written, plus the whole charge.

mod charge;
mod record;
mod shortfall;

pub use charge::{charge, check_resize, uncharged};
pub use shortfall::{Gap, Shortfall, shortfall, uncounted};

/// The annotation in which [`charge`] records, as JSON, what it added to each container.
///
/// ```json
/// {"main": {"added": {"cpu": "12", "memory": "8Gi"}, "newRequests": ["memory"]}}
/// ```
///
/// `newRequests` and `newLimits` list the entries that the container did not have before.
pub const CHARGE_ANNOTATION: &str = "numaloom.dev/charge";

/// The annotation that shows a pod's claim statuses as a JSON list, where its `status` cannot.
/// Nothing in this crate reads or writes it.
pub const CLAIM_STATUSES_ANNOTATION: &str = "numaloom.dev/claim-statuses";
