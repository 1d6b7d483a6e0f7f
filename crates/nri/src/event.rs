//! The moments in a pod's or a container's life that a plugin can subscribe to.

/// Something that a plugin can subscribe to. Every runtime with NRI knows all of these.
///
/// `CreateContainer`, `UpdateContainer` and `StopContainer` have their own methods in
/// [`Plugin`](crate::Plugin). The rest are notifications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Event {
    /// A sandbox is starting.
    RunPodSandbox = 1,
    /// A sandbox is stopping.
    StopPodSandbox = 2,
    /// A sandbox is being removed.
    RemovePodSandbox = 3,
    /// A container is about to be created.
    CreateContainer = 4,
    /// A container has been created.
    PostCreateContainer = 5,
    /// A container is about to start.
    StartContainer = 6,
    /// A container has started.
    PostStartContainer = 7,
    /// The kubelet wants to change a container's resources.
    UpdateContainer = 8,
    /// A container's resources have been changed.
    PostUpdateContainer = 9,
    /// A container is being stopped, or has exited.
    StopContainer = 10,
    /// A container is being removed.
    RemoveContainer = 11,
}

impl Event {
    pub(crate) const ALL: [Self; 11] = [
        Self::RunPodSandbox,
        Self::StopPodSandbox,
        Self::RemovePodSandbox,
        Self::CreateContainer,
        Self::PostCreateContainer,
        Self::StartContainer,
        Self::PostStartContainer,
        Self::UpdateContainer,
        Self::PostUpdateContainer,
        Self::StopContainer,
        Self::RemoveContainer,
    ];

    /// The name of the event's own call.
    pub(crate) fn method(self) -> &'static str {
        match self {
            Self::RunPodSandbox => "RunPodSandbox",
            Self::StopPodSandbox => "StopPodSandbox",
            Self::RemovePodSandbox => "RemovePodSandbox",
            Self::CreateContainer => "CreateContainer",
            Self::PostCreateContainer => "PostCreateContainer",
            Self::StartContainer => "StartContainer",
            Self::PostStartContainer => "PostStartContainer",
            Self::UpdateContainer => "UpdateContainer",
            Self::PostUpdateContainer => "PostUpdateContainer",
            Self::StopContainer => "StopContainer",
            Self::RemoveContainer => "RemoveContainer",
        }
    }

    pub(crate) fn from_method(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|event| event.method() == method)
    }

    pub(crate) fn from_number(number: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|event| *event as i32 == number)
    }

    /// Its bit in a subscription mask.
    pub(crate) fn bit(self) -> i32 {
        1 << (self as i32 - 1)
    }
}
