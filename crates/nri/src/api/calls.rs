//! The requests and replies of NRI's two services. Calls with one layout share a type.

use prost::Message;

use crate::{Container, ContainerAdjustment, ContainerUpdate, LinuxResources, PodSandbox};

pub(crate) const PLUGIN_SERVICE: &str = "nri.pkg.api.v1alpha1.Plugin";
pub(crate) const RUNTIME_SERVICE: &str = "nri.pkg.api.v1alpha1.Runtime";

pub(crate) const REGISTER_PLUGIN: &str = "RegisterPlugin";
pub(crate) const CONFIGURE: &str = "Configure";
pub(crate) const SYNCHRONIZE: &str = "Synchronize";
pub(crate) const STATE_CHANGE: &str = "StateChange";
pub(crate) const SHUTDOWN: &str = "Shutdown";

#[derive(Message)]
pub(crate) struct RegisterRequest {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "2")]
    pub(crate) index: String,
}

#[derive(Message)]
pub(crate) struct ConfigureReply {
    #[prost(int32, tag = "2")]
    pub(crate) events: i32,
}

#[derive(Message)]
pub(crate) struct SynchronizeRequest {
    #[prost(message, repeated, tag = "1")]
    pub(crate) pods: Vec<PodSandbox>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) containers: Vec<Container>,
    #[prost(bool, tag = "3")]
    pub(crate) more: bool,
}

#[derive(Message)]
pub(crate) struct SynchronizeReply {
    #[prost(message, repeated, tag = "1")]
    pub(crate) updates: Vec<ContainerUpdate>,
    #[prost(bool, tag = "2")]
    pub(crate) more: bool,
}

/// The request of every per-event call. Only `UpdateContainer` has resources.
#[derive(Message)]
pub(crate) struct EventRequest {
    #[prost(message, optional, tag = "1")]
    pub(crate) pod: Option<PodSandbox>,
    #[prost(message, optional, tag = "2")]
    pub(crate) container: Option<Container>,
    #[prost(message, optional, tag = "3")]
    pub(crate) resources: Option<LinuxResources>,
}

#[derive(Message)]
pub(crate) struct StateChangeRequest {
    #[prost(int32, tag = "1")]
    pub(crate) event: i32,
    #[prost(message, optional, tag = "2")]
    pub(crate) pod: Option<PodSandbox>,
    #[prost(message, optional, tag = "3")]
    pub(crate) container: Option<Container>,
}

#[derive(Message)]
pub(crate) struct CreateReply {
    #[prost(message, optional, tag = "1")]
    pub(crate) adjustment: Option<ContainerAdjustment>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) updates: Vec<ContainerUpdate>,
}

/// The reply of `UpdateContainer` and `StopContainer`.
#[derive(Message)]
pub(crate) struct UpdatesReply {
    #[prost(message, repeated, tag = "1")]
    pub(crate) updates: Vec<ContainerUpdate>,
}
