//! What a pod asks for, apart from who it is.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, PodResourceClaim, PodSpec};

use super::Cluster;
use super::bill::Bill;
use crate::allocate::Demand;
use crate::claims::Spec;
use crate::error::{Object, given};
use crate::reach::Reach;
use crate::taints::Toleration;
use crate::util::Id;
use crate::{Cause, Error};

/// The API's limit on a claim's `reservedFor`.
const MAX_PODS_PER_CLAIM: usize = 256;

/// The error keeps the pod from every node.
type Checked<T> = Result<T, Box<Cause>>;

/// Pods with equal needs get equal answers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Needs {
    /// From `spec.nodeName`.
    pub(super) node: Option<usize>,
    pub(super) labels: Vec<(String, String)>,
    pub(super) affinity: Reach,
    pub(super) tolerations: Vec<Toleration>,
    pub(super) bill: Bill,
    /// Where the pod has pod-level values: all its resources as JSON, since they decide what claims fit in.
    pub(super) level: Vec<u8>,
    pub(super) uses: Vec<Use>,
    /// The extended resources that a DeviceClass serves on nodes that have none of their own.
    pub(super) extended: Vec<Use>,
    /// The new claims among `uses`.
    pub(super) demand: Id<Demand>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub(super) entry: String,
    pub(super) source: Source,
    pub(super) containers: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    New(Id<Spec>),
    /// The index of a claim that has its devices already.
    Allocated(usize),
}

impl Use {
    pub(super) fn new_spec(&self) -> Option<Id<Spec>> {
        if let Source::New(spec) = self.source {
            Some(spec)
        } else {
            None
        }
    }
}

#[derive(Clone)]
pub(super) struct Ask {
    /// As `namespace/name`.
    pub(super) name: Arc<str>,
    pub(super) id: Id<Needs>,
    pub(super) needs: Arc<Needs>,
    /// For each of the uses, its ResourceClaim if that exists.
    pub(super) claims: Vec<Option<usize>>,
    /// The pod itself, where it has pod-level values.
    pub(super) level: Option<Arc<Pod>>,
}

impl Cluster {
    /// The inner error is what keeps the pod from every node.
    pub(super) fn ask(&mut self, pod: &Pod) -> Result<Result<Ask, Cause>, Error> {
        self.allocator.next_pod();
        let object = Object::new("Pod", &pod.metadata);
        let spec = pod
            .spec
            .as_ref()
            .ok_or_else(|| object.error("spec", "it is missing"))?;
        let (bill, level) = Bill::of(pod)?;
        let affinity = spec
            .affinity
            .as_ref()
            .and_then(|it| it.node_affinity.as_ref());
        let affinity = match affinity.and_then(|it| {
            it.required_during_scheduling_ignored_during_execution
                .as_ref()
        }) {
            Some(selector) => {
                let field =
                    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";
                Reach::of_selector(object, field, selector)?
            }
            None => Reach::Everywhere,
        };
        check_entries(object, spec)?;

        let name: Arc<str> = object.key().into();
        let found = self
            .uses(object, pod, spec, &name)
            .and_then(|it| Ok((it, self.target(spec)?)));
        let ((uses, claims), node) = match found {
            Ok(found) => found,
            Err(cause) => return Ok(Err(*cause)),
        };
        let extended =
            bill.own
                .iter()
                .filter(|it| it.0.contains('/'))
                .filter_map(|(resource, amount)| {
                    let count = amount.to_units()?.try_into().ok().filter(|it| *it > 0)?;
                    let spec = self.allocator.catalog.extended_claim(resource, count)?;
                    Some(Use {
                        entry: resource.clone(),
                        source: Source::New(spec),
                        containers: Vec::new(),
                    })
                });
        let extended = extended.collect();
        let resources = level.iter().flat_map(|it| &it.spec).map(|spec| {
            let containers = spec
                .init_containers
                .iter()
                .flatten()
                .chain(&spec.containers);
            (
                &spec.resources,
                containers
                    .map(|it| (&it.restart_policy, &it.resources))
                    .collect::<Vec<_>>(),
            )
        });
        let needs = Needs {
            node,
            labels: spec.node_selector.clone().into_iter().flatten().collect(),
            affinity,
            tolerations: spec
                .tolerations
                .iter()
                .flatten()
                .map(Toleration::of_pod)
                .collect(),
            level: resources
                .flat_map(|it| serde_json::to_vec(&it).unwrap_or_default())
                .collect(),
            bill,
            demand: self.demand(&uses),
            uses,
            extended,
        };
        let id = self.needs.intern(needs);
        Ok(Ok(Ask {
            name,
            id,
            needs: self.needs[id].clone(),
            claims,
            level: level.map(Arc::new),
        }))
    }

    pub(super) fn demand<'a>(&mut self, uses: impl IntoIterator<Item = &'a Use>) -> Id<Demand> {
        self.allocator
            .demands
            .intern(uses.into_iter().filter_map(Use::new_spec).collect())
    }

    fn target(&self, spec: &PodSpec) -> Checked<Option<usize>> {
        let gates: Vec<_> = spec
            .scheduling_gates
            .iter()
            .flatten()
            .map(|it| it.name.clone())
            .collect();
        match given(&spec.node_name) {
            _ if !gates.is_empty() => Err(Cause::Gated { gates }.into()),
            Some(name) => self
                .node_ids
                .get(name)
                .map(|it| Some(*it))
                .ok_or_else(|| missing("Node", name)),
            None if self.nodes.is_empty() => Err(Cause::NoNodes.into()),
            None => Ok(None),
        }
    }

    fn uses(
        &self,
        object: Object<'_>,
        pod: &Pod,
        spec: &PodSpec,
        name: &str,
    ) -> Checked<(Vec<Use>, Vec<Option<usize>>)> {
        let (mut uses, mut claims): (Vec<Use>, Vec<_>) = Default::default();
        for entry in spec.resource_claims.iter().flatten() {
            let Some((source, claim)) = self.source(object, pod, entry, name)? else {
                continue;
            };
            let containers = spec
                .init_containers
                .iter()
                .flatten()
                .chain(&spec.containers)
                .filter(|container| {
                    container
                        .resources
                        .iter()
                        .flat_map(|it| &it.claims)
                        .flatten()
                        .any(|it| it.name == entry.name)
                });
            let containers: Vec<_> = containers.map(|it| it.name.clone()).collect();
            // Two entries may lead to one claim, which is still allocated and counted once.
            if let Some(earlier) = claims.iter().position(|it| claim.is_some() && *it == claim) {
                let all = &mut uses[earlier].containers;
                all.extend(containers);
                all.sort();
                all.dedup();
                continue;
            }
            uses.push(Use {
                entry: entry.name.clone(),
                source,
                containers,
            });
            claims.push(claim);
        }
        let catalog = &self.allocator.catalog;
        let mut wants = uses
            .iter()
            .filter_map(Use::new_spec)
            .flat_map(|it| catalog.specs[it].wants());
        match wants.find(|it| !catalog.classes.contains_key(&it.class)) {
            Some(want) => Err(missing("DeviceClass", &want.class)),
            None => Ok((uses, claims)),
        }
    }

    /// `None` where the control plane found that the entry needs no claim.
    fn source(
        &self,
        object: Object<'_>,
        pod: &Pod,
        entry: &PodResourceClaim,
        pod_name: &str,
    ) -> Checked<Option<(Source, Option<usize>)>> {
        let statuses = pod.status.iter().flat_map(|it| &it.resource_claim_statuses);
        let made = statuses
            .flatten()
            .find(|it| it.name == entry.name)
            .map(|it| given(&it.resource_claim_name));
        let name = given(&entry.resource_claim_name).or(made.flatten());
        let Some(&index) = name.and_then(|it| self.claim_ids.get(&object.key_of(it))) else {
            return match given(&entry.resource_claim_template_name) {
                Some(_) if made == Some(None) => Ok(None),
                Some(template) => match self.templates.get(&object.key_of(template)) {
                    Some(&spec) => Ok(Some((Source::New(spec), None))),
                    None => Err(missing("ResourceClaimTemplate", template)),
                },
                None => Err(missing("ResourceClaim", name.unwrap_or_default())),
            };
        };
        let (claim, name) = (&self.claims[index], name.unwrap_or_default().to_owned());
        if claim.deleting {
            return Err(Cause::ClaimDeleted { name }.into());
        }
        let Some(allocation) = &claim.allocation else {
            return Ok(claim.spec.map(|it| (Source::New(it), Some(index))));
        };
        let most = if allocation.cost.mapping.is_empty() {
            MAX_PODS_PER_CLAIM
        } else {
            1
        };
        // A pod that is reserved for, but not yet on a node, does not stand in its own way. A copy of a placed one does.
        let is_waiting =
            claim.spec.is_none() && claim.pods.iter().filter(|it| ***it == *pod_name).count() == 1;
        if claim.pods.len() - usize::from(is_waiting) >= most {
            return Err(Cause::ClaimInUse { name, most }.into());
        }
        Ok(Some((Source::Allocated(index), Some(index))))
    }
}

fn missing(object: &'static str, name: &str) -> Box<Cause> {
    Cause::Missing {
        object,
        name: name.to_owned(),
    }
    .into()
}

fn check_entries(object: Object<'_>, spec: &PodSpec) -> Result<(), Error> {
    let entries = spec.resource_claims.as_deref().unwrap_or_default();
    for (index, entry) in entries.iter().enumerate() {
        if given(&entry.resource_claim_name).is_some()
            == given(&entry.resource_claim_template_name).is_some()
        {
            let problem = "set one of resourceClaimName and resourceClaimTemplateName";
            return Err(object.error(format_args!("spec.resourceClaims[{index}]"), problem));
        }
    }
    for (list, containers) in [
        ("initContainers", spec.init_containers.as_deref()),
        ("containers", Some(&spec.containers[..])),
    ] {
        for (index, container) in containers.unwrap_or_default().iter().enumerate() {
            let mut named = container
                .resources
                .iter()
                .flat_map(|it| &it.claims)
                .flatten()
                .enumerate();
            if let Some((position, claim)) =
                named.find(|(_, claim)| entries.iter().all(|it| it.name != claim.name))
            {
                return Err(object.error(
                    format_args!("spec.{list}[{index}].resources.claims[{position}].name"),
                    format_args!("spec.resourceClaims has no {:?}", claim.name),
                ));
            }
        }
    }
    Ok(())
}
