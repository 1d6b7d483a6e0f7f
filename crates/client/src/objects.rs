//! The verbs.

use async_trait::async_trait;
use futures::stream::BoxStream;
use kube::Result;
use kube::api::{
    DeleteParams, GetParams, ListParams, ObjectList, Patch, PatchParams, PostParams, WatchEvent,
    WatchParams,
};
use kube::core::Status;
use serde_json::Value;

/// The events of one watch. The stream ends when the API server closes it.
pub type Events<K> = BoxStream<'static, Result<WatchEvent<K>>>;

/// The verbs on one kind, in one namespace if it has those.
///
/// A fake needs only the verbs that its test calls. The others answer 405, as an API server without them would.
///
/// ```
/// use kube::api::GetParams;
/// use numaloom_client::crds::{GpuRequirements, GpuRequirementsSpec};
/// use numaloom_client::{Objects, async_trait};
///
/// async fn gpus_of(api: &dyn Objects<GpuRequirements>, name: &str) -> kube::Result<u32> {
///     Ok(api.get(name, &GetParams::default()).await?.spec.count)
/// }
///
/// struct Fake;
///
/// #[async_trait]
/// impl Objects<GpuRequirements> for Fake {
///     async fn get(&self, name: &str, _: &GetParams) -> kube::Result<GpuRequirements> {
///         Ok(GpuRequirements::new(name, GpuRequirementsSpec::new(4)))
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kube::Result<()> {
/// assert_eq!(gpus_of(&Fake, "trainer").await?, 4);
/// let refusal = Fake.delete("trainer", &Default::default()).await;
/// assert!(matches!(refusal, Err(kube::Error::Api(status)) if status.code == 405));
/// # Ok(())
/// # }
/// ```
#[async_trait]
#[expect(unused_variables, reason = "the names document the arguments")]
pub trait Objects<K: Clone + Send + Sync + 'static>: Send + Sync {
    /// Creates an object.
    async fn create(&self, object: &K, options: &PostParams) -> Result<K> {
        Err(unsupported("create"))
    }

    /// Replaces all but the status. It is a conflict unless the object has the stored `resourceVersion`.
    async fn update(&self, object: &K, options: &PostParams) -> Result<K> {
        Err(unsupported("update"))
    }

    /// Like [`update`](Self::update), for the status alone.
    async fn update_status(&self, object: &K, options: &PostParams) -> Result<K> {
        Err(unsupported("update"))
    }

    /// Deletes an object. Returns it if it stays for now, as one with finalizers does.
    async fn delete(&self, name: &str, options: &DeleteParams) -> Result<Option<K>> {
        Err(unsupported("delete"))
    }

    /// Deletes the objects that `selection` would list.
    async fn delete_collection(
        &self,
        selection: &ListParams,
        options: &DeleteParams,
    ) -> Result<()> {
        Err(unsupported("deletecollection"))
    }

    /// Reads an object.
    async fn get(&self, name: &str, options: &GetParams) -> Result<K> {
        Err(unsupported("get"))
    }

    /// Reads the objects that `options` selects, or one page of them.
    async fn list(&self, options: &ListParams) -> Result<ObjectList<K>> {
        Err(unsupported("list"))
    }

    /// Follows the changes after `resource_version`. From `"0"`, it begins with every object that exists.
    async fn watch(&self, resource_version: &str, options: &WatchParams) -> Result<Events<K>> {
        Err(unsupported("watch"))
    }

    /// Patches an object, or a `subresource` of it such as `status`.
    ///
    /// API servers take JSON, merge and apply patches. They refuse a strategic one for any custom resource, with 415.
    async fn patch(
        &self,
        name: &str,
        subresource: Option<&str>,
        patch: &Patch<Value>,
        options: &PatchParams,
    ) -> Result<K> {
        Err(unsupported("patch"))
    }

    /// Server-side apply of all but the status. `options` must name a field manager.
    async fn apply(&self, object: &K, options: &PatchParams) -> Result<K> {
        Err(unsupported("patch"))
    }

    /// Like [`apply`](Self::apply), for the status alone.
    async fn apply_status(&self, object: &K, options: &PatchParams) -> Result<K> {
        Err(unsupported("patch"))
    }
}

fn unsupported(verb: &str) -> kube::Error {
    let status = Status::failure(&format!("{verb} is not implemented"), "MethodNotAllowed");
    kube::Error::Api(status.with_code(405).into())
}
