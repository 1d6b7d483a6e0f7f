//! What the agent waits for before it is ready.

use std::fmt;

pub(crate) type Readiness = numaloom_daemon::Readiness<Need>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Node,
    KubeletSettings,
    Gpus,
    Pods,
    Runtime,
    Registration,
    Slices,
}

impl Need {
    pub(crate) fn all(enforcing: bool) -> Vec<Self> {
        let mut needs = vec![Self::Node, Self::KubeletSettings, Self::Gpus, Self::Slices];
        if enforcing {
            needs.extend([Self::Pods, Self::Runtime, Self::Registration]);
        }
        needs
    }
}

impl fmt::Display for Need {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Node => "its Node object",
            Self::KubeletSettings => "the kubelet's settings",
            Self::Gpus => "its GPUs to be read, and who else offers or holds them",
            Self::Pods => "the list of its node's pods",
            Self::Runtime => "the container runtime",
            Self::Registration => "the kubelet to register it",
            Self::Slices => "its ResourceSlices to be published",
        })
    }
}
