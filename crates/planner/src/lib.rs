//! Where Kubernetes pods and their DRA claims fit, and why they do not. For any driver's devices, with no I/O.
//!
//! ```text
//! nodes, slices, classes,                        ┌─► place, place_gang ──► Verdict
//! claims, templates,  ──► Builder ──► Cluster ───┼─► explain, fits ──────► Explanation
//! pods that have a node                          ├─► fill ───────────────► Fill
//!                                                └─► usage ──────────────► NodeUsage
//! ```
//!
//! ```
//! use numaloom_planner::{Builder, Verdict};
//! use serde_json::{from_value, json};
//!
//! let gpu = |name, numa| json!({"name": name, "attributes": {"numaNode": {"int": numa}}});
//! let mut builder = Builder::default();
//! builder.add_node(&from_value(json!({"metadata": {"name": "n1"}}))?)?;
//! builder.add_class(&from_value(json!({"metadata": {"name": "gpu.example.com"}, "spec": {}}))?)?;
//! builder.add_slice(from_value(json!({"spec": {
//!     "driver": "gpu.example.com",
//!     "nodeName": "n1",
//!     "pool": {"name": "n1", "generation": 1, "resourceSliceCount": 1},
//!     "devices": [gpu("a", 0), gpu("b", 0), gpu("c", 0), gpu("d", 1)],
//! }}))?)?;
//! builder.add_template(&from_value(json!({"metadata": {"name": "pair"}, "spec": {"spec": {"devices": {
//!     "requests": [{"name": "two", "exactly": {"deviceClassName": "gpu.example.com", "count": 2}}],
//!     "constraints": [{"matchAttribute": "gpu.example.com/numaNode"}],
//! }}}}))?)?;
//! let mut cluster = builder.build();
//!
//! let pod = from_value(json!({"metadata": {"name": "job"}, "spec": {
//!     "containers": [{"name": "main"}],
//!     "resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "pair"}],
//! }}))?;
//! assert!(matches!(cluster.place(&pod)?, Verdict::Placed(it) if it.node == "n1"));
//!
//! let second = cluster.explain(&pod)?;
//! assert_eq!(
//!     second.refusal.groups[0].to_string(),
//!     "1 node: 2 GPUs are free, but at most 1 on one NUMA node, and 2 are needed (claim gpus, request two)",
//! );
//! assert_eq!(second.suggestions[0].change.to_string(), "ask for count: 1 instead of 2 (claim gpus, request two)");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! On a node, the planner picks the devices that the scheduler of Kubernetes 1.37 picks with every DRA gate on. Among
//! nodes it takes the first that fits, in the order in which they were added, but prefers one that serves earlier
//! choices of `firstAvailable`. The scheduler scores nodes, and breaks ties at random.
//!
//! An object without a namespace is in `default`. The API server's defaults are filled in.

mod allocate;
mod cel;
mod claims;
mod cluster;
mod devices;
mod error;
mod reach;
mod report;
mod selectors;
mod taints;
mod util;

pub use cluster::{Builder, Cluster, unmodelled};
pub use error::Error;
pub use report::{
    Cause, Change, Explanation, Fill, Group, Holder, Lack, NodeUsage, NumaUsage, PlacedClaim,
    Placement, Refusal, Shortage, Suggestion, Unmodelled, Usage, Verdict,
};
