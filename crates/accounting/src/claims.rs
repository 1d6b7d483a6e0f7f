//! What a pod's claim statuses add up to.

use crate::error::Object;
use crate::status::STATUSES_FIELD;
use crate::{ClaimStatus, Cost, Error, ErrorKind, Resources};

/// What one claim adds to a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClaimFootprint {
    /// The name in its status.
    pub name: String,
    /// The containers that use it.
    pub containers: Vec<String>,
    /// The amounts in its status.
    pub cost: Cost,
    /// What the pod gains: `mapping + perPod + perContainer × containers`.
    pub total: Resources,
}

pub(crate) struct Claims<'a> {
    pod: Object<'a>,
    pub(crate) each: Vec<ClaimFootprint>,
    pub(crate) total: Resources,
}

impl<'a> Claims<'a> {
    pub(crate) fn read(pod: Object<'a>, statuses: &[ClaimStatus]) -> Result<Self, Error> {
        let mut claims = Self {
            pod,
            each: Vec::new(),
            total: Resources::new(),
        };
        for status in statuses {
            let name = status.resource_claim_name.clone();
            let containers = status.containers.clone().unwrap_or_default();
            let cost = Cost::of_status(pod, status)?;
            let total = claims.sum(&name, &cost, containers.len() as u64)?;
            let field = format_args!("{STATUSES_FIELD}[{name}]");
            pod.add(field, &mut claims.total, &total)?;
            claims.each.push(ClaimFootprint {
                name,
                containers,
                cost,
                total,
            });
        }
        Ok(claims)
    }

    /// What a container may use of the claims that it names.
    pub(crate) fn of_container(&self, container: &str) -> Result<Resources, Error> {
        let mut all = Resources::new();
        for claim in self.each.iter().filter(|it| it.is_used_by(container)) {
            let own = self.sum(&claim.name, &claim.cost, 1)?;
            let field = format_args!("{STATUSES_FIELD}[{}]", claim.name);
            self.pod.add(field, &mut all, &own)?;
        }
        Ok(all)
    }

    fn sum(&self, claim: &str, cost: &Cost, containers: u64) -> Result<Resources, Error> {
        cost.total(containers).map_err(|resource| {
            let field = format_args!("{STATUSES_FIELD}[{claim}].overhead[{resource}]");
            self.pod.error(field, ErrorKind::Overflow)
        })
    }
}

impl ClaimFootprint {
    pub(crate) fn is_used_by(&self, container: &str) -> bool {
        self.containers.iter().any(|it| it == container)
    }
}
