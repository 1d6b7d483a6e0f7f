//! Kubernetes Events.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use crate::cluster::{ApiError, ask};

/// The API server's limits on an Event's fields.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;

/// An Event of the type `Warning`. Text that is too long is cut.
pub struct Warning<'a> {
    /// Who reports it, such as `numaloom.dev/agent`.
    pub controller: &'a str,
    /// Which one of those.
    pub instance: &'a str,
    /// The object that it is about.
    pub regarding: ObjectReference,
    /// What the reporter was doing, as one word.
    pub action: &'a str,
    /// What happened, as one word.
    pub reason: &'a str,
    /// What happened, for people.
    pub note: &'a str,
}

impl Warning<'_> {
    /// Makes one try at recording it.
    pub async fn record(self, client: &Client) -> Result<(), ApiError> {
        self.record_as("Warning", client).await
    }

    /// The same with the type `Normal`, for something that went well.
    pub async fn record_as_normal(self, client: &Client) -> Result<(), ApiError> {
        self.record_as("Normal", client).await
    }

    async fn record_as(self, of_type: &str, client: &Client) -> Result<(), ApiError> {
        // Events about an object with no namespace belong in `default`.
        let namespace = self.regarding.namespace.as_deref().unwrap_or("default");
        let api = Api::<Event>::namespaced(client.clone(), namespace);
        let cut = |text: &str, bytes| Some(text[..text.floor_char_boundary(bytes)].to_owned());
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some("numaloom-".to_owned()),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(of_type.to_owned()),
            action: Some(self.action.to_owned()),
            reason: Some(self.reason.to_owned()),
            note: cut(self.note, MAX_NOTE_BYTES),
            regarding: Some(self.regarding),
            reporting_controller: Some(self.controller.to_owned()),
            reporting_instance: cut(self.instance, MAX_INSTANCE_BYTES),
            ..Event::default()
        };
        ask(api.create(&PostParams::default(), &event))
            .await
            .map(drop)
    }
}
