//! The verbs, as requests to an API server.

use std::fmt::Debug;

use async_trait::async_trait;
use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{
    DeleteParams, GetParams, ListParams, ObjectList, Patch, PatchParams, PostParams, WatchParams,
};
use kube::core::request::Error::Validation;
use kube::{Api, Client, Resource, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{ALL_NAMESPACES, Events, Objects};

const STATUS: &str = "status";

pub(crate) struct Remote<K> {
    api: Api<K>,
    namespace: Option<String>,
}

impl<K: Resource<DynamicType = ()>> Remote<K> {
    pub(crate) fn of(api: Api<K>) -> Self {
        Self {
            api,
            namespace: None,
        }
    }

    pub(crate) fn within(client: Client, namespace: &str) -> Self
    where
        K: Resource<Scope = NamespaceResourceScope>,
    {
        if namespace == ALL_NAMESPACES {
            return Self::of(Api::all(client));
        }
        Self {
            api: Api::namespaced(client, namespace),
            namespace: Some(namespace.to_owned()),
        }
    }

    fn api(&self) -> Result<&Api<K>> {
        self.namespace.as_deref().map(segment).transpose()?;
        Ok(&self.api)
    }
}

/// Names become part of a URL, where a `/` or a `?` would turn the request into another.
fn segment(name: &str) -> Result<&str> {
    let is_plain = |it: char| it.is_ascii_alphanumeric();
    if name.starts_with(is_plain) && name.chars().all(|it| is_plain(it) || "-.".contains(it)) {
        return Ok(name);
    }
    let problem = format!("{name:?} is not a name, which has letters, digits, '-' and '.'");
    Err(kube::Error::BuildRequest(Validation(problem)))
}

fn name_of(object: &impl Resource) -> Result<&str> {
    segment(object.meta().name.as_deref().unwrap_or_default())
}

/// The API server refuses an apply with `managedFields`, which an object that was read from it has.
fn as_intent<K: Resource + Clone + Serialize>(object: &K) -> Result<Patch<Value>> {
    let mut object = object.clone();
    object.meta_mut().managed_fields = None;
    serde_json::to_value(object)
        .map(Patch::Apply)
        .map_err(kube::Error::SerdeError)
}

#[async_trait]
impl<K> Objects<K> for Remote<K>
where
    K: Resource<DynamicType = ()>
        + Clone
        + Debug
        + DeserializeOwned
        + Serialize
        + Send
        + Sync
        + 'static,
{
    async fn create(&self, object: &K, options: &PostParams) -> Result<K> {
        self.api()?.create(options, object).await
    }

    async fn update(&self, object: &K, options: &PostParams) -> Result<K> {
        self.api()?.replace(name_of(object)?, options, object).await
    }

    async fn update_status(&self, object: &K, options: &PostParams) -> Result<K> {
        self.api()?
            .replace_status(name_of(object)?, options, object)
            .await
    }

    async fn delete(&self, name: &str, options: &DeleteParams) -> Result<Option<K>> {
        Ok(self.api()?.delete(segment(name)?, options).await?.left())
    }

    async fn delete_collection(
        &self,
        selection: &ListParams,
        options: &DeleteParams,
    ) -> Result<()> {
        self.api()?
            .delete_collection(options, selection)
            .await
            .map(drop)
    }

    async fn get(&self, name: &str, options: &GetParams) -> Result<K> {
        self.api()?.get_with(segment(name)?, options).await
    }

    async fn list(&self, options: &ListParams) -> Result<ObjectList<K>> {
        self.api()?.list(options).await
    }

    async fn watch(&self, resource_version: &str, options: &WatchParams) -> Result<Events<K>> {
        Ok(self.api()?.watch(options, resource_version).await?.boxed())
    }

    async fn patch(
        &self,
        name: &str,
        subresource: Option<&str>,
        patch: &Patch<Value>,
        options: &PatchParams,
    ) -> Result<K> {
        let (api, name) = (self.api()?, segment(name)?);
        match subresource {
            Some(part) => {
                api.patch_subresource(segment(part)?, name, options, patch)
                    .await
            }
            None => api.patch(name, options, patch).await,
        }
    }

    async fn apply(&self, object: &K, options: &PatchParams) -> Result<K> {
        self.patch(name_of(object)?, None, &as_intent(object)?, options)
            .await
    }

    async fn apply_status(&self, object: &K, options: &PatchParams) -> Result<K> {
        self.patch(name_of(object)?, Some(STATUS), &as_intent(object)?, options)
            .await
    }
}
