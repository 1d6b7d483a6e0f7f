//! The cluster that `plan`, `explain` and `top` reason about: the planner's, and what it was made from.

pub(crate) mod grants;
mod load;
pub(crate) mod machines;
mod turns;

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{Metadata, Resource};
use numaloom_crds::GpuRequirements;
use numaloom_manifests::{Manifests, Object};
use numaloom_planner::Cluster;
use serde::de::DeserializeOwned;

use self::machines::Machines;
use crate::input::workloads::pod_namespace;

/// What a [`Model`] is made from.
pub(crate) struct Sources<'a> {
    /// As they are stored, in a cluster or a dump of one.
    pub(crate) stored: Option<&'a Manifests>,
    /// Whether `stored` was read from files.
    pub(crate) is_dump: bool,
    /// As they will be once they are applied, and our controller has seen them.
    pub(crate) applied: Option<&'a Manifests>,
    pub(crate) machines: &'a [Machines],
    /// Whether to add those of our DeviceClasses that are absent.
    pub(crate) implies_classes: bool,
    /// For the objects that name none.
    pub(crate) namespace: &'a str,
}

impl<'a> Sources<'a> {
    /// A cluster as it is.
    pub(crate) fn stored(manifests: &'a Manifests, namespace: &'a str) -> Self {
        Self {
            stored: Some(manifests),
            is_dump: false,
            applied: None,
            machines: &[],
            implies_classes: false,
            namespace,
        }
    }

    /// A dump that has any of a cluster's DeviceClasses has them all.
    pub(crate) fn dump(manifests: &'a Manifests, namespace: &'a str) -> Self {
        let is_stored_class = |it: &Object| it.is::<DeviceClass>() && it.has("metadata.uid");
        Self {
            is_dump: true,
            implies_classes: !manifests.objects().iter().any(is_stored_class),
            ..Self::stored(manifests, namespace)
        }
    }

    fn objects(&self) -> impl DoubleEndedIterator<Item = &'a Object> + use<'a> {
        (self.stored.into_iter().chain(self.applied)).flat_map(Manifests::objects)
    }
}

pub(crate) struct Model<'a> {
    pub(crate) cluster: Cluster,
    pub(crate) facts: Facts<'a>,
    sources: Sources<'a>,
}

/// What the planner does not keep, or does not tell. Names in a namespace are `namespace/name`.
#[derive(Default)]
pub(crate) struct Facts<'a> {
    pub(crate) nodes: HashSet<String>,
    pub(crate) simulated: HashSet<String>,
    /// Whether Kubernetes itself counts claims against nodes.
    pub(crate) is_native: bool,
    /// The Pods that have a node already, or have ended, by their addresses.
    settled: HashSet<usize>,
    allocated: HashMap<String, &'a Object>,
    requirements: HashMap<String, GpuRequirements>,
}

impl<'a> Model<'a> {
    /// Whether this is a pod that is not to be placed.
    pub(crate) fn is_settled(&self, object: &Object) -> bool {
        self.facts
            .settled
            .contains(&std::ptr::from_ref(object).addr())
    }

    pub(crate) fn allocated_claim(&self, pod: &Pod, name: &str) -> Option<&'a Object> {
        let key = format!("{}/{name}", pod_namespace(pod));
        self.facts.allocated.get(&key).copied()
    }

    /// What stands behind the template of one of the pod's `spec.resourceClaims`.
    pub(crate) fn requirements(&self, pod: &Pod, entry: &str) -> Option<&GpuRequirements> {
        let entries = pod.spec.as_ref()?.resource_claims.as_ref()?;
        let entry = entries.iter().find(|it| it.name == entry)?;
        let name = entry.resource_claim_template_name.as_ref()?;
        (self.facts.requirements).get(&format!("{}/{name}", pod_namespace(pod)))
    }

    pub(crate) fn objects(&self) -> impl DoubleEndedIterator<Item = &'a Object> + use<'a> {
        self.sources.objects()
    }

    /// The slices that name a node.
    pub(crate) fn slices_of(&self, node: &str) -> Vec<ResourceSlice> {
        let is_there = |it: &&Object| {
            it.parse_at::<String>("spec.nodeName")
                .is_ok_and(|it| it.as_deref() == Some(node))
        };
        let slices = self
            .objects()
            .filter(|it| it.is::<ResourceSlice>())
            .filter(is_there);
        let stem = node.rsplit_once('-').map(|(stem, _)| stem);
        let machines = (self.sources.machines.iter()).find(|it| Some(it.name.as_str()) == stem);
        let written = Vec::from_iter(slices.filter_map(|it| it.parse().ok()));
        match machines {
            Some(machines) if written.is_empty() => machines.slices(node),
            _ => written,
        }
    }

    pub(crate) fn namespace_of(&self, object: &'a Object) -> &'a str {
        object.namespace().unwrap_or(self.sources.namespace)
    }

    pub(crate) fn parse<K: Namespaced>(&self, object: &Object) -> anyhow::Result<K> {
        parse_in(object, self.sources.namespace)
    }

    /// Gives a file and line to an error that came up with a pod, whose template is at `field` of `workload`.
    pub(crate) fn blame(
        &self,
        workload: &Object,
        field: &str,
        error: &numaloom_planner::Error,
    ) -> anyhow::Error {
        let (kind, name) = error.object.split_once(' ').unwrap_or_default();
        if kind.eq_ignore_ascii_case("Pod") {
            let field = format!("{field}.{}", error.field);
            let field = field.trim_start_matches('.');
            return workload.error_at(field, &error.problem).into();
        }
        let is_meant = |it: &&Object| {
            let key = format!("{}/{}", self.namespace_of(it), it.name());
            it.kind() == kind && (it.name() == name || key == name)
        };
        match self.objects().rfind(is_meant) {
            Some(object) => object.error_at(&error.field, &error.problem).into(),
            None => workload.error(error).into(),
        }
    }
}

pub(crate) trait Namespaced:
    Resource + Metadata<Ty = ObjectMeta> + DeserializeOwned
{
}

impl<K: Resource + Metadata<Ty = ObjectMeta> + DeserializeOwned> Namespaced for K {}

fn parse_in<K: Namespaced>(object: &Object, namespace: &str) -> anyhow::Result<K> {
    let mut typed: K = object.parse()?;
    typed.metadata_mut().namespace = Some(object.namespace().unwrap_or(namespace).to_owned());
    Ok(typed)
}
