//! What a plugin's author writes.

use crate::{
    Container, ContainerAdjustment, ContainerUpdate, Error, Event, LinuxResources, PodSandbox,
    RuntimeInfo,
};

/// A plugin's answers to the runtime. By default each one changes nothing.
///
/// Methods are called one at a time, in the order of the requests, while every container operation
/// on the node waits. They are synchronous because they must answer from memory.
#[expect(unused_variables, reason = "the names are documentation")]
pub trait Plugin {
    /// The first call on each connection.
    fn configure(&self, runtime: &RuntimeInfo) {}

    /// The second call on each connection, with every pod and container that the runtime has,
    /// stopped ones too. Anything may have happened since the last connection. An error ends this one.
    fn synchronize(
        &self,
        pods: Vec<PodSandbox>,
        containers: Vec<Container>,
    ) -> Result<Vec<ContainerUpdate>, String> {
        Ok(Vec::new())
    }

    /// Returns changes to the new container, and updates of others. An error fails the creation.
    ///
    /// The creation can still fail afterwards, for instance in a later plugin.
    fn create_container(
        &self,
        pod: &PodSandbox,
        container: &Container,
    ) -> Result<(ContainerAdjustment, Vec<ContainerUpdate>), String> {
        Ok(Default::default())
    }

    /// The kubelet wants `requested` for a container that still has its old resources. Returns
    /// updates of this container or of others. An error fails the kubelet's request.
    ///
    /// - An update of this container is laid over `requested`. Without one, `requested` applies as
    ///   it is. So a value that was adjusted at creation, such as a lifted quota, must be given
    ///   again, even though `container` shows it as already in place.
    /// - The runtime appends hugepage limits to the requested ones rather than replacing them.
    /// - An update with no resources at all would make the runtime discard `requested`. Such
    ///   updates are never sent.
    fn update_container(
        &self,
        pod: &PodSandbox,
        container: &Container,
        requested: &LinuxResources,
    ) -> Result<Vec<ContainerUpdate>, String> {
        Ok(Vec::new())
    }

    /// Returns updates of other containers. It is the last event of a container that can carry any.
    fn stop_container(
        &self,
        pod: &PodSandbox,
        container: &Container,
    ) -> Result<Vec<ContainerUpdate>, String> {
        Ok(Vec::new())
    }

    /// Any other subscribed event. A pod's events have no container.
    fn event(&self, event: Event, pod: &PodSandbox, container: Option<&Container>) {}
}

/// How a plugin introduces itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Registration {
    /// Its name, of letters, digits, `-`, `_`, `.` and `+`.
    pub name: String,
    /// From 0 to 99. Plugins are called in rising order.
    pub index: u8,
    /// What it wants to hear of: at least one event.
    pub events: Vec<Event>,
}

impl Registration {
    /// See the fields.
    pub fn new(
        name: impl Into<String>,
        index: u8,
        events: impl IntoIterator<Item = Event>,
    ) -> Self {
        Self {
            name: name.into(),
            index,
            events: events.into_iter().collect(),
        }
    }

    pub(crate) fn event_mask(&self) -> i32 {
        self.events.iter().fold(0, |mask, event| mask | event.bit())
    }

    /// A runtime hangs up on a bad registration, often before its reason has been sent.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
        let problem = if self.name.is_empty() || !self.name.chars().all(allowed) {
            "the name must consist of letters, digits, '-', '_', '.' and '+'"
        } else if self.index > 99 {
            "the index must be from 0 to 99"
        } else if self.events.is_empty() {
            // That would include calls that we answer with Unimplemented, failing every container.
            "name at least one event, since a runtime takes none to mean all"
        } else {
            return Ok(());
        };
        Err(Error::InvalidRegistration(problem))
    }
}
