//! Whether a pod has paid for what it was given.

use std::collections::BTreeSet;
use std::fmt;

use k8s_openapi::api::core::v1::Pod;

use crate::claims::Claims;
use crate::resources::amount;
use crate::spec::{Side, Spec};
use crate::{ClaimStatus, Error, Quantity};

/// What a pod's requests lack. It prints as a message that says how to mend the pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shortfall {
    /// One for each resource that is short, by name. Never empty.
    pub gaps: Vec<Gap>,
    pod: String,
}

/// One resource of which a pod requests less than its claims take.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// Its name.
    pub resource: String,
    /// What the pod requests.
    pub requested: Quantity,
    /// What the claims take.
    pub claimed: Quantity,
    pod_level: bool,
}

/// What the pod's requests lack to cover these statuses, or `None` where they do cover them.
///
/// No annotation is read. The runtime's `spec.overhead` is not the claims' to use, and does not
/// count. Pass all of the pod's statuses together, or one request could cover each in turn.
pub fn shortfall(pod: &Pod, statuses: &[ClaimStatus]) -> Result<Option<Shortfall>, Error> {
    let spec = Spec::read(pod)?;
    let mut requests = spec.peak(Side::Requests)?;
    requests.extend(spec.pod_level.requests.clone());
    let claimed = Claims::read(spec.pod, statuses)?.total;
    let gaps = claimed.into_iter().map(|(resource, claimed)| Gap {
        requested: amount(&requests, &resource),
        pod_level: spec.pod_level.requests.contains_key(&resource),
        resource,
        claimed,
    });
    let gaps: Vec<_> = gaps.filter(|gap| gap.requested < gap.claimed).collect();
    Ok((!gaps.is_empty()).then(|| Shortfall {
        gaps,
        pod: spec.pod.to_string(),
    }))
}

/// Those of one driver's statuses that Kubernetes has not counted. What it has `reported` may be only another driver's devices,
/// even in the same claim.
pub fn uncounted(mut ours: Vec<ClaimStatus>, reported: &[ClaimStatus]) -> Vec<ClaimStatus> {
    fn mapped(status: &ClaimStatus) -> BTreeSet<&str> {
        (status.mapping.iter().flatten().map(|it| it.name.as_str())).collect()
    }
    ours.retain(|status| {
        let own = mapped(status);
        !reported.iter().any(|other| {
            other.resource_claim_name == status.resource_claim_name
                && (own.is_empty() || !own.is_disjoint(&mapped(other)))
        })
    });
    ours
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |describe: fn(&Gap) -> String| {
            let parts: Vec<_> = self.gaps.iter().map(describe).collect();
            parts.join(", ")
        };
        let gaps = list(|it| format!("{}: {} of {}", it.resource, it.requested, it.claimed));
        write!(
            f,
            "{} requests less than its claims take ({gaps}); ",
            self.pod
        )?;
        if self.gaps.iter().any(|gap| gap.pod_level) {
            f.write_str("create it again with spec.resources.requests of at least ")?;
        } else {
            f.write_str(
                "create it again once its claims exist and the admission webhook is up, \
                 or with requests of at least ",
            )?;
        }
        f.write_str(&list(|it| format!("{}: {}", it.resource, it.claimed)))
    }
}

impl std::error::Error for Shortfall {}
