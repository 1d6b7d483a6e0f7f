//! Writing one object, only where it differs.

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ListParams, PostParams};
use kube::{Api, Client};
use numaloom_daemon::cluster::{ApiError, ask};
use numaloom_daemon::describe;
use serde_json::Value;

use crate::{Format, Topology};

/// Keeps one node's object of one format. Its labels, annotations and other owners are left as they are.
///
/// It needs `list`, `create` and `update` on the objects, and `get` on the Node to make that their owner.
pub struct Publisher {
    pub(crate) format: Format,
    pub(crate) api: Api<DynamicObject>,
    nodes: Api<Node>,
    /// The object, as last read or written.
    stored: Option<DynamicObject>,
    /// The last body sent and what the server kept of it, if those differ. An older CRD prunes fields.
    pruned: Option<(Value, Value)>,
    /// The Node's UID, or why it is not known.
    owner: Result<String, String>,
}

/// What [`Publisher::create_or_update`] had to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// There was no object.
    Created,
    /// The object differed.
    Updated,
    /// Nothing was written.
    Unchanged,
}

/// Why an object is not up to date.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// The API server does not know the format.
    #[error("the cluster has no CRD for {} {}", .0, .0.resource().api_version)]
    NoCrd(Format),
    /// The Node that owned the object was deleted. An object made now would outlive it.
    #[error("the Node {0} is gone")]
    NodeGone(String),
    /// A request failed.
    #[error("cannot {0} the {1}")]
    Api(&'static str, Format, #[source] ApiError),
}

impl Publisher {
    /// A publisher that has asked the API server nothing yet.
    pub fn new(client: Client, format: Format) -> Self {
        Self {
            format,
            api: Api::all_with(client.clone(), &format.resource()),
            nodes: Api::all(client),
            stored: None,
            pruned: None,
            owner: Err(String::new()),
        }
    }

    /// Reads the object, and writes it if it is missing or differs from `topology`.
    pub async fn create_or_update(&mut self, topology: &Topology) -> Result<Outcome, PublishError> {
        self.forget();
        self.publish(topology).await
    }

    /// Has the object and the Node read again before the next write.
    pub(crate) fn forget(&mut self) {
        self.stored = None;
    }

    pub(crate) fn stored_version(&self) -> Option<&str> {
        self.stored.as_ref()?.metadata.resource_version.as_deref()
    }

    /// Why the Node could not be made the owner.
    pub(crate) fn unowned(&self) -> Option<&String> {
        self.owner.as_ref().err()
    }

    /// Like [`create_or_update`](Self::create_or_update), but trusts the object as it was last seen.
    pub(crate) async fn publish(&mut self, topology: &Topology) -> Result<Outcome, PublishError> {
        match self.try_once(topology).await {
            // Someone else wrote or deleted it meanwhile.
            Err(PublishError::Api(.., error)) if matches!(error.code(), Some(404 | 409)) => {
                self.try_once(topology).await
            }
            outcome => outcome,
        }
    }

    async fn try_once(&mut self, topology: &Topology) -> Result<Outcome, PublishError> {
        let (name, format) = (&topology.node_name, self.format);
        let stored = match self.stored.take() {
            Some(stored) if stored.metadata.name.as_ref() == Some(name) => Some(stored),
            _ => self.read(name).await?,
        };
        let exists = stored.is_some();
        let mut object = stored.unwrap_or_else(|| DynamicObject::new(name, &format.resource()));
        let body = format.body(topology);
        let is_pruned_body = |(sent, kept): &(Value, Value)| *sent == body && *kept == object.data;
        let says_the_same = object.data == body || self.pruned.as_ref().is_some_and(is_pruned_body);
        if !self.set_owner(&mut object, name) && says_the_same {
            self.stored = Some(object);
            return Ok(Outcome::Unchanged);
        }

        object.data = body;
        // One empty entry has the server stop recording who owns each field. With an entry for each CPU, that record is
        // as large as the object, and is compared at each write and sent to each scheduler.
        object.metadata.managed_fields = exists.then(|| vec![Default::default()]);
        let params = PostParams {
            field_manager: Some("numaloom".to_owned()),
            ..PostParams::default()
        };
        let (verb, outcome, written) = if exists {
            let written = ask(self.api.replace(name, &params, &object)).await;
            ("update", Outcome::Updated, written)
        } else {
            let written = ask(self.api.create(&params, &object)).await;
            ("create", Outcome::Created, written)
        };
        let kept = written.map_err(|error| PublishError::Api(verb, format, error))?;
        self.pruned = (kept.data != object.data).then(|| (object.data, kept.data.clone()));
        self.stored = Some(kept);
        Ok(outcome)
    }

    async fn read(&mut self, name: &str) -> Result<Option<DynamicObject>, PublishError> {
        // Unlike a get, a list tells a missing CRD from a missing object.
        let only_ours = ListParams::default().fields(&format!("metadata.name={name}"));
        let mut list =
            ask(self.api.list(&only_ours))
                .await
                .map_err(|error| match error.code() {
                    Some(404) => PublishError::NoCrd(self.format),
                    _ => PublishError::Api("list", self.format, error),
                })?;
        match ask(self.nodes.get_metadata(name)).await {
            Ok(node) => self.owner = node.metadata.uid.ok_or_else(String::new),
            Err(error) if error.code() == Some(404) && self.owner.is_ok() => {
                return Err(PublishError::NodeGone(name.to_owned()));
            }
            // The role in Volcano's manifest may not read Nodes.
            Err(error) if matches!(error.code(), Some(403 | 404)) => {
                self.owner = Err(describe(&error))
            }
            Err(error) => return Err(PublishError::Api("get the Node for", self.format, error)),
        }
        Ok(list.items.pop())
    }

    /// Says whether that changed the object.
    fn set_owner(&self, object: &mut DynamicObject, node_name: &str) -> bool {
        let Ok(uid) = &self.owner else { return false };
        let owners = object.metadata.owner_references.get_or_insert_default();
        if owners.iter().any(|owner| owner.uid == *uid) {
            return false;
        }
        owners.retain(|owner| owner.kind != "Node");
        owners.push(OwnerReference {
            api_version: "v1".to_owned(),
            kind: "Node".to_owned(),
            name: node_name.to_owned(),
            uid: uid.clone(),
            ..OwnerReference::default()
        });
        true
    }
}
