//! The changes that a plugin asks for.

use prost::Message;

use super::resources::{LinuxResources, resource_accessors};

/// Changes to a container that is being created.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct ContainerAdjustment {
    /// Environment variables to set. A key with a `-` before it removes that variable.
    #[prost(message, repeated, tag = "4")]
    pub env: Vec<KeyValue>,
    /// Changes to its resources.
    #[prost(message, optional, tag = "6")]
    pub linux: Option<LinuxContainerAdjustment>,
}

impl ContainerAdjustment {
    /// Sets an environment variable, over any value that the container has.
    pub fn add_env(&mut self, key: impl Into<String>, value: impl Into<String>) -> &mut Self {
        let key = key.into();
        // The runtime takes a repeated key for a conflict.
        self.env.retain(|variable| variable.key != key);
        self.env.push(KeyValue {
            key,
            value: value.into(),
        });
        self
    }
}

resource_accessors!(ContainerAdjustment);

/// The Linux part of a [`ContainerAdjustment`].
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct LinuxContainerAdjustment {
    /// The values to change.
    #[prost(message, optional, tag = "2")]
    pub resources: Option<LinuxResources>,
}

/// An environment variable.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct KeyValue {
    /// Its name.
    #[prost(string, tag = "1")]
    pub key: String,
    /// Its value.
    #[prost(string, tag = "2")]
    pub value: String,
}

/// Changes to a container that exists.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct ContainerUpdate {
    /// Which container.
    #[prost(string, tag = "1")]
    pub container_id: String,
    /// Changes to its resources.
    #[prost(message, optional, tag = "2")]
    pub linux: Option<LinuxContainerUpdate>,
    /// Whether the request goes on if this update fails. Set it for bystanders, which may be
    /// exiting at that moment.
    #[prost(bool, tag = "3")]
    pub ignore_failure: bool,
}

impl ContainerUpdate {
    /// An update that changes nothing yet.
    pub fn new(container_id: impl Into<String>) -> Self {
        Self {
            container_id: container_id.into(),
            ..Self::default()
        }
    }
}

resource_accessors!(ContainerUpdate);

/// The Linux part of a [`ContainerUpdate`].
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct LinuxContainerUpdate {
    /// The values to change.
    #[prost(message, optional, tag = "1")]
    pub resources: Option<LinuxResources>,
}
