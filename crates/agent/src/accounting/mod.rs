//! The node's part in counting claims.
//!
//! The mode decides only what is published. Each pod is judged by itself: either Kubernetes has counted its claims, or
//! its own requests must cover them. So no change of mode, and no webhook that was away, lets a claim go uncounted.

mod bill;
mod mode;

pub(crate) use bill::{
    ContainerValues, Undercharged, billable, check_newcomer, check_user, container_values,
};
pub(crate) use mode::{Decision, Stance, follow_controller};
