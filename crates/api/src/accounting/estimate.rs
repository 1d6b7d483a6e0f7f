//! The most that a pod's claims can take of our devices, before a node is chosen.

mod request;
pub(super) mod selectors;
#[cfg(test)]
mod tests;

use std::fmt;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{
    AllocationResult, DeviceClassSpec, ResourceClaim, ResourceClaimSpec,
};
use numaloom_accounting::{ClaimStatus, Cost};

use super::AccountingSettings;
use crate::{DRIVER, claims_of};

const OVERFLOW: &str = "the amount overflows the 64 bits that Kubernetes counts in; ask for less";

/// Finds what a pod refers to. Claims and templates are those of the pod's namespace.
pub trait ClaimSource {
    /// The ResourceClaim of this name.
    fn claim(&self, name: &str) -> Option<ResourceClaim>;
    /// The spec of the claims that the template of this name makes.
    fn template(&self, name: &str) -> Option<ResourceClaimSpec>;
    /// The DeviceClass of this name. Our own four are known by name, and never asked for.
    fn class(&self, name: &str) -> Option<DeviceClassSpec>;
}

/// What [`estimate`] found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// One for each claim that costs something. One that is yet to be made from a template has the name that the pod
    /// gives it.
    pub statuses: Vec<ClaimStatus>,
    /// What could not be counted. Unless this is empty, `statuses` may say too little.
    pub missing: Vec<Missing>,
    /// Requests that may be charged too much or too little, each with what to change.
    pub warnings: Vec<String>,
}

/// An object that the [`ClaimSource`] does not have, by its name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missing {
    /// A ResourceClaim.
    Claim(String),
    /// A ResourceClaimTemplate.
    Template(String),
    /// A DeviceClass.
    Class(String),
}

impl fmt::Display for Missing {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (kind, name) = match self {
            Self::Claim(name) => ("ResourceClaim", name),
            Self::Template(name) => ("ResourceClaimTemplate", name),
            Self::Class(name) => ("DeviceClass", name),
        };
        write!(formatter, "the {kind} {name} was not found")
    }
}

/// A claim for our devices whose cost has no bound, or is no amount.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{object}: {field}: {problem}")]
pub struct EstimateError {
    object: String,
    field: String,
    problem: String,
}

/// A field, and what is wrong with it.
type Fault = (String, String);

/// Bounds what a pod's claims take of our devices on any node, so it is never less than the native mode counts.
///
/// - An allocated claim costs what it was allocated. Admin access costs nothing.
/// - Amounts are rounded up by the largest step, and a GPU has the largest overhead of any product.
/// - `firstAvailable` costs the largest of its choices in each resource.
/// - `All` is an error on NUMA devices, and counts as the 32 devices that a claim can hold on others.
/// - A class besides our own counts where its selectors, or the request, name our driver and do not rule it out.
pub fn estimate(
    pod: &Pod,
    source: &dyn ClaimSource,
    settings: &AccountingSettings,
) -> Result<Estimate, EstimateError> {
    let mut estimator = Estimator {
        source,
        settings,
        found: Estimate::default(),
    };
    let Some(spec) = &pod.spec else {
        return Ok(estimator.found);
    };
    for (name, users) in claims_of(pod) {
        let Some(claim) = source.claim(&name) else {
            estimator.miss(Missing::Claim(name));
            continue;
        };
        let object = format!("ResourceClaim {name}");
        let cost = match claim.status.and_then(|status| status.allocation) {
            Some(allocation) => estimator.allocation(&allocation, &object)?,
            None => estimator.spec(&claim.spec.unwrap_or_default(), &object, "spec")?,
        };
        let containers = (spec
            .init_containers
            .iter()
            .flatten()
            .chain(&spec.containers))
        .map(|container| container.name.clone())
        .filter(|container| users.contains_key(container));
        let status = cost.status(&name, containers.collect());
        estimator.found.statuses.extend(status);
    }

    let made =
        (pod.status.iter()).flat_map(|status| status.resource_claim_statuses.iter().flatten());
    for entry in spec.resource_claims.iter().flatten() {
        let is_made = made.clone().any(|made| made.name == entry.name);
        let Some(name) = entry
            .resource_claim_template_name
            .as_ref()
            .filter(|_| !is_made)
        else {
            continue;
        };
        let Some(template) = source.template(name) else {
            estimator.miss(Missing::Template(name.clone()));
            continue;
        };
        let cost = estimator.spec(
            &template,
            &format!("ResourceClaimTemplate {name}"),
            "spec.spec",
        )?;
        let status = cost.entry_status(pod, &entry.name);
        estimator.found.statuses.extend(status);
    }
    Ok(estimator.found)
}

struct Estimator<'a> {
    source: &'a dyn ClaimSource,
    settings: &'a AccountingSettings,
    found: Estimate,
}

impl Estimator<'_> {
    fn miss(&mut self, missing: Missing) {
        if !self.found.missing.contains(&missing) {
            self.found.missing.push(missing);
        }
    }

    fn spec(
        &mut self,
        spec: &ResourceClaimSpec,
        object: &str,
        root: &str,
    ) -> Result<Cost, EstimateError> {
        let mut total = Cost::default();
        let requests = spec.devices.iter().flat_map(|devices| &devices.requests);
        for (index, request) in requests.flatten().enumerate() {
            let field = format!("{root}.devices.requests[{index}]");
            let place = format!("the request {} of the {object}", request.name);
            let exact = (request.exactly.iter()).map(|it| ("exactly".to_owned(), it.clone()));
            let choices = (request.first_available.iter().flatten().enumerate())
                .map(|(index, it)| (format!("firstAvailable[{index}]"), request::as_exact(it)));
            let mut most = Cost::default();
            for (choice, request) in exact.chain(choices) {
                let cost = self.request(&request, &place).map_err(|(inner, problem)| {
                    EstimateError::new(object, format!("{field}.{choice}.{inner}"), problem)
                })?;
                most = most.max(&cost);
            }
            total = (total.checked_add(&most))
                .ok_or_else(|| EstimateError::new(object, field, OVERFLOW))?;
        }
        Ok(total)
    }

    fn allocation(
        &self,
        allocation: &AllocationResult,
        object: &str,
    ) -> Result<Cost, EstimateError> {
        let mut total = Cost::default();
        let results = allocation
            .devices
            .iter()
            .flat_map(|devices| &devices.results);
        for (index, result) in results.flatten().enumerate() {
            if result.driver != DRIVER || result.admin_access == Some(true) {
                continue;
            }
            let field = format!("status.allocation.devices.results[{index}]");
            let mut cost = Cost::default();
            if result.device.starts_with("gpu-") {
                cost = self.gpu();
            } else {
                let consumed = result.consumed_capacity.iter().flatten();
                cost.mapping = request::mapping(consumed, 1).map_err(|(key, problem)| {
                    EstimateError::new(object, format!("{field}.consumedCapacity{key}"), problem)
                })?;
            }
            total = (total.checked_add(&cost))
                .ok_or_else(|| EstimateError::new(object, field, OVERFLOW))?;
        }
        Ok(total)
    }
}

impl EstimateError {
    fn new(object: &str, field: String, problem: impl Into<String>) -> Self {
        Self {
            object: object.to_owned(),
            field,
            problem: problem.into(),
        }
    }
}
