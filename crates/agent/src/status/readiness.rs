//! Readiness, as a set of named things that the agent still waits for.

use std::collections::BTreeMap;

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Node,
    KubeletSettings,
    Runtime,
    Registration,
    Slices,
}

impl Need {
    fn name(self) -> &'static str {
        match self {
            Self::Node => "its Node object",
            Self::KubeletSettings => "the kubelet's settings",
            Self::Runtime => "the container runtime",
            Self::Registration => "the kubelet to register it",
            Self::Slices => "its ResourceSlices to be published",
        }
    }
}

pub(crate) struct Readiness {
    /// With the last thing that went wrong, if anything has.
    unmet: watch::Sender<BTreeMap<Need, Option<String>>>,
}

impl Readiness {
    pub(crate) fn new(enforcing: bool) -> Self {
        let mut needs = vec![Need::Node, Need::KubeletSettings, Need::Slices];
        if enforcing {
            needs.extend([Need::Runtime, Need::Registration]);
        }
        Self {
            unmet: watch::Sender::new(needs.into_iter().map(|need| (need, None)).collect()),
        }
    }

    /// Logs `problem` unless it is the same as last time.
    pub(crate) fn wait_for(&self, need: Need, problem: String) {
        let problem = Some(problem);
        if self.unmet.send_if_modified(|unmet| {
            unmet.insert(need, problem.clone()).as_ref() != Some(&problem)
        }) {
            tracing::warn!("waiting for {}", line(need, problem.as_deref()));
        }
    }

    pub(crate) fn have(&self, need: Need) {
        if self
            .unmet
            .send_if_modified(|unmet| unmet.remove(&need).is_some())
            && self.unmet.borrow().is_empty()
        {
            tracing::info!("ready");
        }
    }

    /// What it waits for. Empty means ready.
    pub(crate) fn unmet(&self) -> Vec<String> {
        self.unmet
            .borrow()
            .iter()
            .map(|(need, problem)| line(*need, problem.as_deref()))
            .collect()
    }
}

fn line(need: Need, problem: Option<&str>) -> String {
    problem.map_or_else(
        || need.name().to_owned(),
        |problem| format!("{}: {problem}", need.name()),
    )
}
