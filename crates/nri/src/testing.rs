//! A stand-in for a container runtime, for tests and benchmarks of plugins.
//!
//! It is strict where runtimes are: on the size of frames, on the replies to a synchronization in
//! parts, and on updates that conflict. It sets no deadline and applies nothing: each call returns
//! what the plugin asked for. A plugin's error reply is [`Error::Failed`], and leaves the connection
//! usable. Dropping a [`Connection`] hangs up, as a runtime that restarts does.

use std::collections::HashSet;
use std::path::Path;

use prost::Message;
use tokio::net::{UnixListener, UnixStream};

use crate::api::calls::{
    CONFIGURE, ConfigureReply, CreateReply, EventRequest, PLUGIN_SERVICE, REGISTER_PLUGIN,
    RUNTIME_SERVICE, RegisterRequest, SHUTDOWN, STATE_CHANGE, SYNCHRONIZE, StateChangeRequest,
    SynchronizeReply, SynchronizeRequest, UpdatesReply,
};
use crate::transport::{Channel, REQUEST, RESPONSE, RUNTIME_READ_LIMIT, Transport};
use crate::ttrpc::{Request, Response, decode, unexpected};
use crate::{
    Container, ContainerAdjustment, ContainerUpdate, Error, Event, LinuxResources, PodSandbox,
    Registration, RuntimeInfo,
};

/// A listening NRI socket.
#[derive(Debug)]
pub struct Runtime {
    listener: UnixListener,
}

impl Runtime {
    /// Listens on `socket`, which must not exist. Call it inside a tokio runtime.
    pub fn listen(socket: &Path) -> Result<Self, Error> {
        let failed = |error| Error::Socket {
            operation: "listen on",
            path: socket.to_owned(),
            error,
        };
        Ok(Self {
            listener: UnixListener::bind(socket).map_err(failed)?,
        })
    }

    /// Waits for a plugin to register, and configures it. A real runtime synchronizes it next.
    pub async fn accept(&self) -> Result<Connection, Error> {
        let (socket, _) = self.listener.accept().await.map_err(Error::Io)?;
        let mut transport = Transport::new(socket, RUNTIME_READ_LIMIT);
        let message = transport.receive().await?;
        let request: Request = decode(message.body.clone())?;
        if (message.channel, message.kind) != (Channel::Runtime, REQUEST)
            || request.service != RUNTIME_SERVICE
            || request.method != REGISTER_PLUGIN
        {
            return Err(unexpected(&message));
        }
        let RegisterRequest { name, index } = decode(request.payload)?;
        let index = index
            .parse()
            .ok()
            .filter(|_| index.len() == 2)
            .ok_or(Error::InvalidRegistration("the index must be two digits"))?;
        transport
            .send(&Response::new(Ok(Vec::new())).to_message(Channel::Runtime, message.stream))
            .await?;

        let mut connection = Connection {
            transport,
            next_stream: 1,
            registration: Registration::new(name, index, []),
        };
        let runtime = RuntimeInfo {
            name: "stand-in".to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            ..RuntimeInfo::default()
        };
        let ConfigureReply { events } = connection.call(CONFIGURE, &runtime).await?;
        let subscribed = |event: &Event| events == 0 || events & event.bit() != 0;
        connection.registration.events = Event::ALL.into_iter().filter(subscribed).collect();
        Ok(connection)
    }
}

/// A configured plugin. An event that it did not subscribe to is not sent, and changes nothing.
#[derive(Debug)]
pub struct Connection {
    transport: Transport<UnixStream>,
    next_stream: u32,
    registration: Registration,
}

impl Connection {
    /// What the plugin said of itself.
    pub fn registration(&self) -> &Registration {
        &self.registration
    }

    /// Sends all pods and containers in one message.
    pub async fn synchronize(
        &mut self,
        pods: &[PodSandbox],
        containers: &[Container],
    ) -> Result<Vec<ContainerUpdate>, Error> {
        self.synchronize_in_parts(pods, containers, usize::MAX)
            .await
    }

    /// Sends up to `per_part` pods, and as many containers, in each message.
    ///
    /// # Panics
    /// If `per_part` is 0.
    pub async fn synchronize_in_parts(
        &mut self,
        pods: &[PodSandbox],
        containers: &[Container],
        per_part: usize,
    ) -> Result<Vec<ContainerUpdate>, Error> {
        let (mut pods, mut containers) = (pods.chunks(per_part), containers.chunks(per_part));
        loop {
            let part = SynchronizeRequest {
                pods: pods.next().unwrap_or_default().to_vec(),
                containers: containers.next().unwrap_or_default().to_vec(),
                more: pods.len() + containers.len() > 0,
            };
            let reply: SynchronizeReply = self.call(SYNCHRONIZE, &part).await?;
            if !part.more {
                return Ok(reply.updates);
            }
            if !reply.more || !reply.updates.is_empty() {
                return Err(Error::Protocol(
                    "the plugin answered before the last part".to_owned(),
                ));
            }
        }
    }

    /// Returns the adjustment of the new container, and the updates of others.
    pub async fn create_container(
        &mut self,
        pod: &PodSandbox,
        container: &Container,
    ) -> Result<(ContainerAdjustment, Vec<ContainerUpdate>), Error> {
        let reply: CreateReply = self
            .relay(Event::CreateContainer, pod, Some(container), None)
            .await?;
        if reply
            .updates
            .iter()
            .any(|update| update.container_id == container.id)
        {
            return Err(Error::Protocol(format!(
                "the plugin updated {:?} during its creation",
                container.id
            )));
        }
        Ok((
            reply.adjustment.unwrap_or_default(),
            without_conflict(reply.updates)?,
        ))
    }

    /// Relays the kubelet's request for other resources.
    pub async fn update_container(
        &mut self,
        pod: &PodSandbox,
        container: &Container,
        requested: &LinuxResources,
    ) -> Result<Vec<ContainerUpdate>, Error> {
        let reply: UpdatesReply = self
            .relay(
                Event::UpdateContainer,
                pod,
                Some(container),
                Some(requested),
            )
            .await?;
        without_conflict(reply.updates)
    }

    /// Returns the updates of other containers.
    pub async fn stop_container(
        &mut self,
        pod: &PodSandbox,
        container: &Container,
    ) -> Result<Vec<ContainerUpdate>, Error> {
        let reply: UpdatesReply = self
            .relay(Event::StopContainer, pod, Some(container), None)
            .await?;
        without_conflict(reply.updates)
    }

    /// Sends a notification through its own call, as NRI does from 0.12.
    pub async fn event(
        &mut self,
        event: Event,
        pod: &PodSandbox,
        container: Option<&Container>,
    ) -> Result<(), Error> {
        self.relay(event, pod, container, None).await
    }

    /// Sends a notification through `StateChange`, as NRI does before 0.12.
    pub async fn state_change(
        &mut self,
        event: Event,
        pod: &PodSandbox,
        container: Option<&Container>,
    ) -> Result<(), Error> {
        if !self.registration.events.contains(&event) {
            return Ok(());
        }
        let request = StateChangeRequest {
            event: event as i32,
            pod: Some(pod.clone()),
            container: container.cloned(),
        };
        self.call(STATE_CHANGE, &request).await
    }

    /// Asks the plugin to shut down, and hangs up.
    pub async fn shutdown(mut self) -> Result<(), Error> {
        self.call(SHUTDOWN, &()).await
    }

    async fn relay<R: Message + Default>(
        &mut self,
        event: Event,
        pod: &PodSandbox,
        container: Option<&Container>,
        resources: Option<&LinuxResources>,
    ) -> Result<R, Error> {
        if !self.registration.events.contains(&event) {
            return Ok(R::default());
        }
        let request = EventRequest {
            pod: Some(pod.clone()),
            container: container.cloned(),
            resources: resources.cloned(),
        };
        self.call(event.method(), &request).await
    }

    async fn call<R: Message + Default>(
        &mut self,
        method: &str,
        arguments: &impl Message,
    ) -> Result<R, Error> {
        let stream = self.next_stream;
        self.next_stream = stream.wrapping_add(2);
        let request = Request::new(PLUGIN_SERVICE, method, arguments);
        self.transport
            .send(&request.to_message(Channel::Plugin, stream))
            .await?;
        let message = self.transport.receive().await?;
        if (message.channel, message.kind, message.stream) != (Channel::Plugin, RESPONSE, stream) {
            return Err(unexpected(&message));
        }
        decode(decode::<Response>(message.body)?.into_payload(method)?)
    }
}

/// A runtime lets each value be set once. It fails the request, or silently loses the update.
fn without_conflict(updates: Vec<ContainerUpdate>) -> Result<Vec<ContainerUpdate>, Error> {
    let mut seen = HashSet::new();
    for update in &updates {
        let values = [
            ("cpus", update.cpus().is_some()),
            ("mems", update.mems().is_some()),
            ("CPU quota", update.cpu_quota().is_some()),
            ("memory limit", update.memory_limit().is_some()),
        ];
        for (value, is_set) in values {
            if is_set && !seen.insert((&update.container_id, value)) {
                return Err(Error::Protocol(format!(
                    "the plugin set the {value} of {:?} twice",
                    update.container_id
                )));
            }
        }
    }
    Ok(updates)
}
