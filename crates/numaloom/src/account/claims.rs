//! What each of a pod's claims takes, from the best source that the input has.

use std::slice;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimSpec};
use numaloom_accounting::emulated::{CLAIM_STATUSES_ANNOTATION, uncounted};
use numaloom_accounting::{ClaimStatus, Unresolved, claim_statuses};
use numaloom_manifests::Object;
use serde::Serialize;

use super::pods::Subject;
use super::{blame, estimate};
use crate::input::inventory::Inventory;
use crate::input::requests::{asking_our_cpus, given_our_cpus, is_allocated};
use crate::input::wanted::{Wanted, wanted};
use crate::output;

/// Where a claim's figures come from, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Source {
    PodStatus,
    Allocation,
    /// The allocation, with an overhead that only the annotation knows.
    AllocationAndAnnotation,
    Annotation,
    Estimate,
    Unknown,
}

/// A claim's status, and what is missing from it.
pub(super) type Found = (Option<ClaimStatus>, Vec<String>);

pub(super) struct Claim {
    pub(super) name: String,
    pub(super) source: Source,
    /// `None` where it takes nothing from the node, or nothing that is known.
    pub(super) status: Option<ClaimStatus>,
    /// What is left out of `status`, and why.
    pub(super) gaps: Vec<String>,
    /// The containers to which it gives our exclusive CPUs. `None` where its driver is not known.
    pub(super) pinned: Option<Vec<String>>,
}

/// What the scheduler has written into the pod. It leaves out the claims that take nothing.
pub(super) fn reported(pod: &Pod) -> &[ClaimStatus] {
    (pod.status.as_ref())
        .and_then(|status| status.node_allocatable_resource_claim_statuses.as_deref())
        .unwrap_or_default()
}

pub(super) fn resolve(subject: &Subject, inventory: &Inventory) -> Result<Vec<Claim>> {
    let pod = &subject.pod;
    let lookup = Lookup {
        pod,
        inventory,
        annotated: annotated(subject),
    };
    let wanted = wanted(pod);
    if reported(pod).is_empty() {
        return wanted.iter().map(|it| lookup.work_out(it)).collect();
    }
    let from_status = |status: &ClaimStatus| {
        let name = status.resource_claim_name.clone();
        let wanted = wanted.iter().find(|wanted| wanted.name == name);
        Claim {
            name,
            source: Source::PodStatus,
            status: Some(status.clone()),
            gaps: Vec::new(),
            pinned: wanted.and_then(|wanted| lookup.pinned(wanted)),
        }
    };
    let mut claims: Vec<_> = reported(pod).iter().map(from_status).collect();
    // In emulated mode Kubernetes may count another driver's devices, and not ours.
    for wanted in &wanted {
        let claim = lookup.work_out(wanted)?;
        if !uncounted(Vec::from_iter(claim.status.clone()), reported(pod)).is_empty() {
            claims.push(claim);
        }
    }
    Ok(claims)
}

fn annotated(Subject { object, pod, .. }: &Subject) -> Vec<ClaimStatus> {
    let annotations = pod.metadata.annotations.as_ref();
    let Some(text) = annotations.and_then(|all| all.get(CLAIM_STATUSES_ANNOTATION)) else {
        return Vec::new();
    };
    serde_json::from_str(text).unwrap_or_else(|error| {
        let problem = format!("the annotation {CLAIM_STATUSES_ANNOTATION} is ignored: {error}");
        output::warning(&object.error(problem).into());
        Vec::new()
    })
}

struct Lookup<'a> {
    pod: &'a Pod,
    inventory: &'a Inventory<'a>,
    annotated: Vec<ClaimStatus>,
}

impl Lookup<'_> {
    fn work_out(&self, wanted: &Wanted) -> Result<Claim> {
        let (source, (status, gaps)) = self.best_source(wanted)?;
        let users = wanted.users(self.pod, |_| true);
        let status = status.map(|status| ClaimStatus {
            resource_claim_name: wanted.name.to_owned(),
            containers: (status.containers).or(Some(users).filter(|users| !users.is_empty())),
            ..status
        });
        let is_unknown = status.is_none() && !gaps.is_empty();
        Ok(Claim {
            name: wanted.name.to_owned(),
            source: if is_unknown { Source::Unknown } else { source },
            status,
            gaps,
            pinned: self.pinned(wanted),
        })
    }

    fn best_source(&self, wanted: &Wanted) -> Result<(Source, Found)> {
        let annotated = self.annotation(wanted);
        if let Some((object, claim)) = self.allocated(wanted) {
            let (mut status, gaps) = self.of_allocation(object, claim)?;
            if gaps.is_empty() || annotated.is_none() {
                let source = match add_overhead(&mut status, annotated) {
                    true => Source::AllocationAndAnnotation,
                    false => Source::Allocation,
                };
                return Ok((source, (status, gaps)));
            }
        }
        if let Some(status) = annotated {
            return Ok((Source::Annotation, (Some(status.clone()), Vec::new())));
        }
        if let Some((object, spec)) = self.spec(wanted) {
            return Ok((
                Source::Estimate,
                estimate::of_spec(object, spec, self.inventory)?,
            ));
        }
        let gap = match wanted.template {
            Some(template) => format!("its ResourceClaimTemplate {template} was not found"),
            None => "its ResourceClaim was not found".to_owned(),
        };
        Ok((Source::Unknown, (None, vec![gap])))
    }

    /// The webhook sees a template's claim before it has a name, and writes the entry's.
    fn annotation(&self, wanted: &Wanted) -> Option<&ClaimStatus> {
        let named = |name| (self.annotated.iter()).find(|it| it.resource_claim_name == name);
        named(wanted.name).or_else(|| named(wanted.templated_entry(self.pod)?.name.as_str()))
    }

    fn of_allocation(&self, object: &Object, claim: &ResourceClaim) -> Result<Found> {
        let slices = self.inventory.slices_for(claim);
        if slices.is_empty() {
            return estimate::of_allocation(object, claim, self.inventory);
        }
        let mut found = claim_statuses(self.pod, slice::from_ref(claim), &slices)
            .map_err(|error| blame(object, &error))?;
        let gaps = found.unresolved.iter().filter_map(|it| match it {
            // These are about the pod's other claims.
            Unresolved::MissingClaim { .. } | Unresolved::NotGenerated { .. } => None,
            Unresolved::MissingDevice { device, .. } => Some(format!(
                "no ResourceSlice was found for its device {device}"
            )),
            other => Some(other.to_string()),
        });
        Ok((found.statuses.pop(), gaps.collect()))
    }

    fn allocated(&self, wanted: &Wanted) -> Option<&(&Object, ResourceClaim)> {
        self.claim(wanted).filter(|(_, claim)| is_allocated(claim))
    }

    fn claim(&self, wanted: &Wanted) -> Option<&(&Object, ResourceClaim)> {
        (self.inventory.claims.get(self.pod, wanted.name)).filter(|_| wanted.template.is_none())
    }

    fn spec(&self, wanted: &Wanted) -> Option<(&Object, &ResourceClaimSpec)> {
        if let Some((object, claim)) = self.claim(wanted) {
            return Some((object, claim.spec.as_ref()?));
        }
        // A dump may hold the template, and not the claim that was made from it.
        let entry = wanted.templated_entry(self.pod)?;
        let name = entry.resource_claim_template_name.as_deref()?;
        let (object, template) = self.inventory.templates.get(self.pod, name)?;
        Some((object, template.spec.as_ref()?.spec.as_ref()?))
    }

    fn pinned(&self, wanted: &Wanted) -> Option<Vec<String>> {
        let requests = match self.allocated(wanted) {
            Some((_, claim)) => given_our_cpus(claim),
            None => asking_our_cpus(self.spec(wanted)?.1),
        };
        Some(
            wanted.users(self.pod, |reference| match reference.request.as_deref() {
                None | Some("") => !requests.is_empty(),
                Some(request) => requests.contains(&request),
            }),
        )
    }
}

/// Slices declare no overhead in emulated mode, so it is taken from the annotation. Returns whether it was.
fn add_overhead(status: &mut Option<ClaimStatus>, annotated: Option<&ClaimStatus>) -> bool {
    let declared = status.as_ref().is_some_and(|it| it.overhead.is_some());
    let Some(annotated) = annotated.filter(|it| it.overhead.is_some() && !declared) else {
        return false;
    };
    *status = Some(ClaimStatus {
        mapping: status.take().and_then(|it| it.mapping),
        ..annotated.clone()
    });
    true
}
