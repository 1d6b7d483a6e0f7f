//! The pods of the input: those that are written out, and those that workloads would make.

mod kinds;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use numaloom_manifests::Object;

use crate::output;

/// A Pod, or something that makes pods: `copies` times a unit, whose pods are placed together.
///
/// A Deployment has a unit of one pod for each replica. A PyTorchJob is one unit, of all its pods.
pub(crate) struct Workload<'a> {
    pub(crate) object: &'a Object,
    pub(crate) roles: Vec<Role>,
    pub(crate) copies: usize,
}

/// The pods of a unit that come from one template.
pub(crate) struct Role {
    /// Empty where the workload has no other.
    pub(crate) name: String,
    /// Named after the workload.
    pub(crate) pod: Pod,
    /// Where the template is in the workload. Empty for a Pod.
    pub(crate) field: String,
    count: usize,
    /// How many of `count` must fit for the unit to start.
    required: usize,
    naming: Naming,
}

/// What follows the workload's name in a pod's. Where Kubernetes adds random letters, this counts.
#[derive(Clone, Copy)]
enum Naming {
    Nothing,
    /// `-3`, for the copy.
    Copy {
        first: usize,
    },
    /// `-3-1`, for the copy and the pod.
    Follower,
    /// `-worker-1`.
    Role,
    /// `-worker-0-1`, for the Job and the pod.
    Jobs {
        pods_each: usize,
    },
}

/// One copy of a workload's pods.
#[derive(Default)]
pub(crate) struct Unit {
    pub(crate) pods: Vec<Pod>,
    /// So many of the first are placed all together or not at all.
    pub(crate) required: usize,
}

impl<'a> Workload<'a> {
    /// `None`, with a warning if pods are then left out, for a kind that is not known to make any.
    ///
    /// `namespace` is for an object that names none.
    pub(crate) fn read(object: &'a Object, namespace: Option<&str>) -> Result<Option<Self>> {
        let Some(mut workload) = kinds::read(object)? else {
            // A TrainJob's templates are in the runtime that it names.
            let makes_pods = object.has_pod_template()
                || (object.group(), object.kind()) == ("trainer.kubeflow.org", "TrainJob");
            // A misspelt kind has had its warning.
            if makes_pods && super::near_misses::meant_kind(object).is_none() {
                let skipped = object.error("skipped, since pods of this kind are not read");
                output::warning(&skipped.into());
            }
            return Ok(None);
        };
        for Role { pod, .. } in &mut workload.roles {
            pod.metadata.name = Some(object.name().to_owned());
            pod.metadata.namespace = object.namespace().or(namespace).map(str::to_owned);
        }
        Ok(Some(workload))
    }

    pub(crate) fn namespace(&self) -> &str {
        (self.roles.first()).map_or("default", |role| pod_namespace(&role.pod))
    }

    pub(crate) fn pods_per_copy(&self) -> usize {
        (self.roles.iter()).fold(0, |sum, role| sum.saturating_add(role.count))
    }

    pub(crate) fn pod_count(&self) -> usize {
        self.copies.saturating_mul(self.pods_per_copy())
    }

    pub(crate) fn unit(&self, copy: usize) -> Unit {
        let pod = |role: &Role, index: usize| {
            let mut pod = role.pod.clone();
            let (stem, name) = (self.object.name().trim_end_matches('-'), &role.name);
            pod.metadata.name = Some(match role.naming {
                Naming::Nothing => self.object.name().to_owned(),
                Naming::Copy { first } => format!("{stem}-{}", first + copy),
                Naming::Follower => format!("{stem}-{copy}-{}", index + 1),
                Naming::Role => format!("{stem}-{name}-{index}"),
                Naming::Jobs { pods_each } => {
                    format!("{stem}-{name}-{}-{}", index / pods_each, index % pods_each)
                }
            });
            pod
        };
        let mut unit = Unit::default();
        for role in &self.roles {
            unit.pods.extend((0..role.required).map(|it| pod(role, it)));
        }
        unit.required = unit.pods.len();
        for role in &self.roles {
            let optional = role.required..role.count;
            unit.pods.extend(optional.map(|it| pod(role, it)));
        }
        unit
    }
}

pub(crate) fn pod_name(pod: &Pod) -> &str {
    pod.metadata.name.as_deref().unwrap_or_default()
}

pub(crate) fn pod_namespace(pod: &Pod) -> &str {
    pod.metadata.namespace.as_deref().unwrap_or("default")
}

pub(crate) fn node_name(pod: &Pod) -> Option<&str> {
    (pod.spec.as_ref()?.node_name.as_deref()).filter(|name| !name.is_empty())
}

pub(crate) fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}
