//! What a claim takes where no slice says so, by the rules that the webhook charges by.
//!
//! These statuses name no containers.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, PodResourceClaim, PodSpec};
use k8s_openapi::api::resource::v1::{DeviceClassSpec, ResourceClaim, ResourceClaimSpec};
use numaloom_api::{AccountingSettings, ClaimSource, DRIVER};
use numaloom_manifests::Object;

use super::claims::Found;
use crate::input::inventory::Inventory;
use crate::input::requests::{Request, allocated_devices, requests};

/// For a ResourceClaim or a ResourceClaimTemplate, from what it asks.
pub(super) fn of_spec(
    object: &Object,
    spec: &ResourceClaimSpec,
    inventory: &Inventory,
) -> Result<Found> {
    let claim = ResourceClaim {
        spec: Some(spec.clone()),
        ..ResourceClaim::default()
    };
    let mut found = match run(object, &claim, inventory) {
        // Only the webhook refuses this. Kubernetes counts it once a node is chosen.
        Err(error)
            if requests(spec).any(|it| it.takes_all)
                && format!("{error:#}").contains("allocationMode") =>
        {
            return Ok((
                None,
                vec!["what it takes with allocationMode All depends on the node".to_owned()],
            ));
        }
        found => found?,
    };
    let selects_ours = |class: &DeviceClassSpec| {
        let selectors = class.selectors.iter().flatten();
        (selectors.flat_map(|it| &it.cel)).any(|cel| cel.expression.contains(DRIVER))
    };
    let is_foreign = |it: &Request| {
        !it.has_our_class() && !inventory.classes.get(it.class).is_some_and(selects_ours)
    };
    let foreign: BTreeSet<_> = requests(spec)
        .filter(is_foreign)
        .map(|it| it.class)
        .collect();
    found.1.extend(foreign.iter().map(|class| {
        format!(
            "what devices of the class {class} take is known only from an allocation and its slices"
        )
    }));
    Ok(found)
}

/// For an allocated claim whose slices are absent. What our own devices take is in the allocation.
pub(super) fn of_allocation(
    object: &Object,
    claim: &ResourceClaim,
    inventory: &Inventory,
) -> Result<Found> {
    let mut found = run(object, claim, inventory)?;
    let foreign = allocated_devices(claim).filter(|it| it.driver != DRIVER);
    let drivers: BTreeSet<_> = foreign.map(|it| &it.driver).collect();
    found.1.extend(drivers.iter().map(|driver| {
        format!("what its devices of {driver} take cannot be told without their ResourceSlices")
    }));
    Ok(found)
}

/// Estimates a pod that has only this claim, so that an error has one object to blame.
fn run(object: &Object, claim: &ResourceClaim, inventory: &Inventory) -> Result<Found> {
    let name = Some(object.name().to_owned());
    let is_claim = object.is::<ResourceClaim>();
    let entry = PodResourceClaim {
        resource_claim_name: name.clone().filter(|_| is_claim),
        resource_claim_template_name: name.filter(|_| !is_claim),
        ..PodResourceClaim::default()
    };
    let pod = Pod {
        spec: Some(PodSpec {
            resource_claims: Some(vec![entry]),
            ..PodSpec::default()
        }),
        ..Pod::default()
    };
    let source = OneClaim { claim, inventory };
    let mut found = numaloom_api::estimate(&pod, &source, &AccountingSettings::default())
        .map_err(|error| anyhow::Error::new(error).context(object.origin().to_string()))?;
    Ok((found.statuses.pop(), found.warnings))
}

struct OneClaim<'a> {
    claim: &'a ResourceClaim,
    inventory: &'a Inventory<'a>,
}

impl ClaimSource for OneClaim<'_> {
    fn claim(&self, _name: &str) -> Option<ResourceClaim> {
        Some(self.claim.clone())
    }

    fn template(&self, _name: &str) -> Option<ResourceClaimSpec> {
        self.claim.spec.clone()
    }

    fn class(&self, name: &str) -> Option<DeviceClassSpec> {
        self.inventory.classes.get(name).cloned()
    }
}
