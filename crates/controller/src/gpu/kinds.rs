//! The two kinds that are reconciled, and what is kept of them and of what they become.

use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaimTemplate};
use kube::api::ObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use numaloom_api::{SpecError, claim_template, device_class};
use numaloom_crds::{
    GROUP, GpuClassParameters, GpuRequirements, GpuRequirementsSpec, ReconcileStatus,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cache::Entry;
use crate::index::Index;

/// On a template: a digest of the spec as it was sent. The stored one differs from that by the API server's defaults.
const DIGEST_ANNOTATION: &str = "gpu.numaloom.dev/spec-digest";

pub(crate) trait Object:
    Resource<DynamicType = ()>
    + Clone
    + Debug
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + 'static
{
}

impl Object for GpuRequirements {}
impl Object for GpuClassParameters {}
impl Object for ResourceClaimTemplate {}
impl Object for DeviceClass {}

/// A kind whose objects each become one other object, of the same name.
pub(crate) trait Kind: Object {
    type Child: Object;

    fn child(&self) -> Result<Self::Child, SpecError>;
    /// What is equal in two children that serve alike.
    fn digest(child: &Self::Child) -> Option<String>;
    /// The merge patch that gives a child this one's spec. `None` where a spec cannot be changed.
    fn update(child: &Self::Child) -> Option<Value>;
    fn cached_child(index: &Index, key: &str) -> Option<Child>;
    fn apis(&self, client: &Client) -> (Api<Self>, Api<Self::Child>);
    fn status(&self) -> Option<&ReconcileStatus>;
    /// What a node must be able to serve for it to be satisfiable.
    fn demand(&self) -> GpuRequirementsSpec;
}

impl Kind for GpuRequirements {
    type Child = ResourceClaimTemplate;

    fn child(&self) -> Result<ResourceClaimTemplate, SpecError> {
        let mut template = claim_template(self)?;
        let digest = digest_of(&template.spec);
        template
            .annotations_mut()
            .insert(DIGEST_ANNOTATION.to_owned(), digest);
        Ok(template)
    }

    fn digest(template: &ResourceClaimTemplate) -> Option<String> {
        template.annotations().get(DIGEST_ANNOTATION).cloned()
    }

    fn update(_: &ResourceClaimTemplate) -> Option<Value> {
        None
    }

    fn cached_child(index: &Index, key: &str) -> Option<Child> {
        Some(index.templates.read().get(key)?.child.clone())
    }

    fn apis(&self, client: &Client) -> (Api<Self>, Api<ResourceClaimTemplate>) {
        let namespace = self.namespace().unwrap_or_default();
        (
            Api::namespaced(client.clone(), &namespace),
            Api::namespaced(client.clone(), &namespace),
        )
    }

    fn status(&self) -> Option<&ReconcileStatus> {
        self.status.as_ref()
    }

    fn demand(&self) -> GpuRequirementsSpec {
        self.spec.clone()
    }
}

/// Only a class's selectors are ours. Its `config` and `extendedResourceName` are left to the administrator.
impl Kind for GpuClassParameters {
    type Child = DeviceClass;

    fn child(&self) -> Result<DeviceClass, SpecError> {
        device_class(self)
    }

    fn digest(class: &DeviceClass) -> Option<String> {
        Some(digest_of(&class.spec.as_ref()?.selectors))
    }

    fn update(class: &DeviceClass) -> Option<Value> {
        Some(json!({"spec": {"selectors": class.spec.as_ref()?.selectors}}))
    }

    fn cached_child(index: &Index, key: &str) -> Option<Child> {
        Some(index.classes.read().get(key)?.child.clone())
    }

    fn apis(&self, client: &Client) -> (Api<Self>, Api<DeviceClass>) {
        (Api::all(client.clone()), Api::all(client.clone()))
    }

    fn status(&self) -> Option<&ReconcileStatus> {
        self.status.as_ref()
    }

    fn demand(&self) -> GpuRequirementsSpec {
        let mut one = GpuRequirementsSpec::new(1);
        one.class_name.clone_from(&self.metadata.name);
        one
    }
}

fn digest_of(value: &impl Serialize) -> String {
    // These types were made to be JSON.
    let json = serde_json::to_vec(value).unwrap_or_default();
    format!("{:x}-{:08x}", json.len(), crc32fast::hash(&json))
}

/// A `GPURequirements` or a `GPUClassParameters`.
#[derive(PartialEq)]
pub(crate) struct Parent<K> {
    pub(crate) object: K,
    pub(crate) key: String,
    /// That of the child that it should have.
    pub(crate) digest: Result<Option<String>, SpecError>,
}

impl<K: Kind> Entry for Arc<Parent<K>> {
    type Object = K;

    fn keep(mut object: K) -> Self {
        let all = std::mem::take(object.meta_mut());
        *object.meta_mut() = ObjectMeta {
            name: all.name,
            namespace: all.namespace,
            uid: all.uid,
            generation: all.generation,
            resource_version: all.resource_version,
            deletion_timestamp: all.deletion_timestamp,
            ..ObjectMeta::default()
        };
        let digest = object.child().map(|child| K::digest(&child));
        Arc::new(Parent {
            key: Self::key(&object),
            object,
            digest,
        })
    }
}

/// What decides the fate of a template or a DeviceClass.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Child {
    pub(super) uid: Option<String>,
    pub(super) resource_version: Option<String>,
    pub(super) is_terminating: bool,
    /// The UID of its controlling owner, if that is of our kind and has its name.
    pub(super) parent: Option<String>,
    pub(super) digest: Option<String>,
}

impl Child {
    pub(crate) fn of<K: Kind>(child: &K::Child) -> Self {
        let parent = child.owner_references().iter().find(|owner| {
            owner.controller == Some(true)
                && owner.kind == K::kind(&())
                && owner.api_version.split('/').next() == Some(GROUP)
                && Some(&owner.name) == child.meta().name.as_ref()
        });
        Self {
            uid: child.uid(),
            resource_version: child.resource_version(),
            is_terminating: child.meta().deletion_timestamp.is_some(),
            parent: parent.map(|owner| owner.uid.clone()),
            digest: parent.and_then(|_| K::digest(child)),
        }
    }
}
