//! Why a pod's containers must not start.
//!
//! The kubelet prepares a claim once, for its first pod. For any later pod, the creation of a container is the only
//! step that we can refuse.

use crate::accounting;
use crate::node::Node;

pub(crate) fn refusal(node: &Node, pod_uid: &str) -> Option<String> {
    let (pods, ledger) = (node.pods.borrow(), node.ledger.borrow());
    let undercharged = |refusal: accounting::Undercharged| {
        node.metrics.undercharged("container");
        refusal.to_string()
    };
    let Some((hold, user)) = pods.lacks(&ledger, pod_uid) else {
        return accounting::check_user(node, pod_uid)
            .err()
            .map(undercharged);
    };
    let claim = &hold.claim;
    if let Some(holder) = pods.sole_holder(hold) {
        return Some(format!(
            "claim {claim} holds its CPUs and memory for pod {}, and serves one pod at a time; \
             wait for that pod to end, or give each pod a claim of its own with a ResourceClaimTemplate",
            holder.name
        ));
    }
    Some(match accounting::check_newcomer(node, hold, &user) {
        Err(refusal) => undercharged(refusal),
        Ok(()) => format!(
            "claim {claim} is still prepared for an earlier pod; if this lasts, it was allocated other devices \
             meanwhile, and only deleting this pod makes the kubelet prepare it again"
        ),
    })
}
