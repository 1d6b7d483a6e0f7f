//! What a pod takes from its node, with its claims counted once.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::emulated::{CHARGE_ANNOTATION, uncharged};
use numaloom_accounting::{
    ClaimStatus, Cost, Footprint, Quantity, Resources, check_pod_level, with_defaults,
};

use crate::Error;
use crate::util::plus;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Bill {
    /// The requests as they stand, with any emulated charge. No scheduler counts less.
    pub(super) stated: Resources,
    /// The requests as their author wrote them.
    pub(super) own: Resources,
    /// The resources that the pod-level `spec.resources` sets, which claims do not raise.
    fixed: Vec<String>,
    /// Whether the pod is past the webhook, so that nothing more will be written into its requests.
    pub(super) is_admitted: bool,
}

impl Bill {
    /// And the pod with its defaults and no charge, if it has pod-level values that claims must fit into.
    pub(super) fn of(pod: &Pod) -> Result<(Self, Option<Pod>), Error> {
        let pod = with_defaults(pod)?;
        let stated = Footprint::of(&pod, &[])?.requests;
        let is_admitted = pod.status.as_ref().is_some_and(|it| it.phase.is_some());
        let is_charged = pod
            .metadata
            .annotations
            .as_ref()
            .is_some_and(|it| it.contains_key(CHARGE_ANNOTATION));
        let (own, pod) = if is_charged {
            let pod = uncharged(&pod)?;
            (Footprint::of(&pod, &[])?.requests, pod)
        } else {
            (stated.clone(), pod)
        };
        let level = pod.spec.as_ref().and_then(|it| it.resources.as_ref());
        let fixed = level
            .iter()
            .flat_map(|it| &it.requests)
            .flatten()
            .map(|it| it.0.clone())
            .collect();
        Ok((
            Self {
                stated,
                own,
                fixed,
                is_admitted,
            },
            level.is_some().then_some(pod),
        ))
    }

    /// Whether the requests alone pay for the claims, as a node asks of a pod where accounting is emulated.
    pub(super) fn covers(&self, claimed: &Resources) -> bool {
        let stated = |resource| self.stated.get(resource).copied().unwrap_or_default();
        claimed.iter().all(|(name, amount)| stated(name) >= *amount)
    }

    pub(super) fn with_claims(&self, claimed: &Resources) -> Cow<'_, Resources> {
        let mut total = Cow::Borrowed(&self.stated);
        for (resource, &amount) in claimed.iter().filter(|it| !self.fixed.contains(it.0)) {
            let native = plus(self.own.get(resource).copied().unwrap_or_default(), amount);
            if native > total.get(resource).copied().unwrap_or(Quantity::ZERO) {
                total.to_mut().insert(resource.clone(), native);
            }
        }
        total
    }
}

/// What claims add together. Each comes with its name and the containers that use it.
///
/// Fails if they do not fit the pod-level values of `level`, or on overflow.
pub(super) fn claimed<'a>(
    claims: impl Iterator<Item = (&'a str, &'a Cost, &'a [String])>,
    level: Option<&Pod>,
) -> Result<Resources, numaloom_accounting::Error> {
    let statuses: Vec<ClaimStatus> = claims
        .filter_map(|(name, cost, containers)| cost.status(name, containers.to_vec()))
        .collect();
    if statuses.is_empty() {
        return Ok(Resources::new());
    }
    if let Some(pod) = level {
        check_pod_level(pod, &statuses)?;
    }
    Ok(Footprint::of(&Pod::default(), &statuses)?.claimed)
}
