//! Readiness, as a set of named things that a daemon still waits for.

use std::collections::BTreeMap;
use std::fmt::Display;

use tokio::sync::watch;

/// The needs that are not met. Each prints as what follows "waiting for".
pub struct Readiness<Need> {
    /// With the last thing that went wrong, if anything has.
    unmet: watch::Sender<BTreeMap<Need, Option<String>>>,
}

impl<Need: Copy + Ord + Display> Readiness<Need> {
    /// Waiting for all of `needs`.
    pub fn new(needs: impl IntoIterator<Item = Need>) -> Self {
        Self {
            unmet: watch::Sender::new(needs.into_iter().map(|need| (need, None)).collect()),
        }
    }

    /// Marks a need as not met. Logs `problem` unless it is the same as last time.
    pub fn wait_for(&self, need: Need, problem: String) {
        let problem = Some(problem);
        if self.unmet.send_if_modified(|unmet| {
            unmet.insert(need, problem.clone()).as_ref() != Some(&problem)
        }) {
            tracing::warn!("waiting for {}", line(need, problem.as_deref()));
        }
    }

    /// Marks a need as met.
    pub fn have(&self, need: Need) {
        if self
            .unmet
            .send_if_modified(|unmet| unmet.remove(&need).is_some())
            && self.unmet.borrow().is_empty()
        {
            tracing::info!("ready");
        }
    }

    /// What it waits for. Empty means ready.
    pub fn unmet(&self) -> Vec<String> {
        self.unmet
            .borrow()
            .iter()
            .map(|(need, problem)| line(*need, problem.as_deref()))
            .collect()
    }
}

fn line(need: impl Display, problem: Option<&str>) -> String {
    problem.map_or_else(|| need.to_string(), |problem| format!("{need}: {problem}"))
}
