//! From a request to the plugin's method, and back to a reply.

use std::mem::take;

use prost::Message;

use crate::api::calls::{
    CONFIGURE, ConfigureReply, CreateReply, EventRequest, PLUGIN_SERVICE, SHUTDOWN, STATE_CHANGE,
    SYNCHRONIZE, StateChangeRequest, SynchronizeReply, SynchronizeRequest, UpdatesReply,
};
use crate::ttrpc::{Code, Request, Status};
use crate::{Container, ContainerUpdate, Event, Plugin, PodSandbox};

/// Far more pods and containers than a node can hold.
const MAX_SYNCHRONIZED_OBJECTS: usize = 100_000;

pub(super) struct Dispatcher<'a, P: ?Sized> {
    plugin: &'a P,
    event_mask: i32,
    /// The parts of a synchronization that have come so far.
    pods: Vec<PodSandbox>,
    containers: Vec<Container>,
}

impl<'a, P: Plugin + ?Sized> Dispatcher<'a, P> {
    pub(super) fn new(plugin: &'a P, event_mask: i32) -> Self {
        Self {
            plugin,
            event_mask,
            pods: Vec::new(),
            containers: Vec::new(),
        }
    }

    pub(super) fn answer(&mut self, request: &Request) -> Result<Vec<u8>, Status> {
        let unimplemented = || {
            Status::new(
                Code::Unimplemented,
                format!("{}/{} is not implemented", request.service, request.method),
            )
        };
        if request.service != PLUGIN_SERVICE {
            return Err(unimplemented());
        }
        match request.method.as_str() {
            CONFIGURE => {
                self.plugin.configure(&arguments(request)?);
                Ok(ConfigureReply {
                    events: self.event_mask,
                }
                .encode_to_vec())
            }
            SYNCHRONIZE => Ok(self.synchronize(arguments(request)?)?.encode_to_vec()),
            // Before NRI 0.12, every notification comes through this call.
            STATE_CHANGE => {
                let StateChangeRequest {
                    event,
                    pod,
                    container,
                } = arguments(request)?;
                if let Some(event) = Event::from_number(event) {
                    self.plugin
                        .event(event, &pod.unwrap_or_default(), container.as_ref());
                }
                Ok(Vec::new())
            }
            SHUTDOWN => Ok(Vec::new()),
            method => self.event(
                Event::from_method(method).ok_or_else(unimplemented)?,
                arguments(request)?,
            ),
        }
    }

    fn synchronize(&mut self, part: SynchronizeRequest) -> Result<SynchronizeReply, Status> {
        self.pods.extend(part.pods);
        self.containers.extend(part.containers);
        if self.pods.len() + self.containers.len() > MAX_SYNCHRONIZED_OBJECTS {
            let problem = format!("there are over {MAX_SYNCHRONIZED_OBJECTS} pods and containers");
            return Err(Status::new(Code::ResourceExhausted, problem));
        }
        if part.more {
            // The runtime wants the flag echoed, and no updates before the last part.
            return Ok(SynchronizeReply {
                updates: Vec::new(),
                more: true,
            });
        }
        let updates = self
            .plugin
            .synchronize(take(&mut self.pods), take(&mut self.containers));
        Ok(SynchronizeReply {
            updates: without_empty(updates.map_err(refusal)?),
            more: false,
        })
    }

    fn event(&self, event: Event, request: EventRequest) -> Result<Vec<u8>, Status> {
        // A runtime that has already forgotten a pod can still tell of its containers.
        let pod = request.pod.unwrap_or_default();
        let container = || {
            request
                .container
                .as_ref()
                .ok_or_else(|| Status::new(Code::InvalidArgument, "the request names no container"))
        };
        let updates = match event {
            Event::CreateContainer => {
                let (adjustment, updates) = self
                    .plugin
                    .create_container(&pod, container()?)
                    .map_err(refusal)?;
                return Ok(CreateReply {
                    adjustment: Some(adjustment),
                    updates: without_empty(updates),
                }
                .encode_to_vec());
            }
            Event::UpdateContainer => self.plugin.update_container(
                &pod,
                container()?,
                &request.resources.unwrap_or_default(),
            ),
            Event::StopContainer => self.plugin.stop_container(&pod, container()?),
            notification => {
                self.plugin
                    .event(notification, &pod, request.container.as_ref());
                return Ok(Vec::new());
            }
        };
        Ok(UpdatesReply {
            updates: without_empty(updates.map_err(refusal)?),
        }
        .encode_to_vec())
    }
}

fn arguments<M: Message + Default>(request: &Request) -> Result<M, Status> {
    M::decode(request.payload.clone()).map_err(|error| Status::new(Code::InvalidArgument, error))
}

fn refusal(message: String) -> Status {
    Status::new(Code::Unknown, message)
}

/// See [`Plugin::update_container`] for the harm that an update without resources does.
fn without_empty(mut updates: Vec<ContainerUpdate>) -> Vec<ContainerUpdate> {
    updates.retain(|update| update.resources().is_some());
    updates
}
