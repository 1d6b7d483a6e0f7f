//! The pods that the leader has yet to look at.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::resource::v1::ResourceClaim;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::cache::Packed;

/// The scheduler reserves a claim just before it binds the pod.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PodId {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
}

pub(super) struct Task {
    pub(super) pod: PodId,
    pause: Duration,
}

/// When each pod is due, and after what pause. `None` unless this replica leads.
#[derive(Default)]
pub(crate) struct Queue(watch::Sender<Option<BTreeMap<PodId, (Instant, Duration)>>>);

impl Queue {
    pub(super) fn open(&self) {
        self.0.send_replace(Some(BTreeMap::new()));
    }

    pub(crate) fn close(&self) {
        self.0.send_replace(None);
    }

    pub(crate) fn add_users_of(&self, claim: &Packed<ResourceClaim>) {
        self.0.send_if_modified(|queue| {
            let Some(queue) = queue else { return false };
            let claim = claim.unpack();
            let users = claim.status.and_then(|status| status.reserved_for);
            for user in users.iter().flatten().filter(|it| it.resource == "pods") {
                let pod = PodId {
                    namespace: claim.metadata.namespace.clone().unwrap_or_default(),
                    name: user.name.clone(),
                    uid: user.uid.clone(),
                };
                queue.insert(pod, (Instant::now() + FIRST_PAUSE, FIRST_PAUSE));
            }
            users.is_some()
        });
    }

    /// Without a time, after twice the last pause.
    pub(super) fn retry(&self, task: Task, at: Option<Instant>) {
        let pause = (task.pause * 2).min(LONGEST_PAUSE);
        let due = at.unwrap_or_else(|| Instant::now() + pause);
        self.0.send_modify(|queue| {
            if let Some(queue) = queue {
                queue.entry(task.pod).or_insert((due, pause));
            }
        });
    }

    /// Waits until some are due, and takes up to `limit` of those.
    pub(super) async fn take(&self, limit: usize) -> Vec<Task> {
        loop {
            let (mut tasks, now) = (Vec::new(), Instant::now());
            self.0.send_if_modified(|queue| {
                let due = queue
                    .iter_mut()
                    .flat_map(|queue| queue.extract_if(.., |_, (due, _)| *due <= now));
                tasks.extend(due.take(limit).map(|(pod, (_, pause))| Task { pod, pause }));
                false
            });
            if !tasks.is_empty() {
                return tasks;
            }
            let mut queue = self.0.subscribe();
            let next = (queue.borrow().iter().flatten())
                .map(|(_, (due, _))| *due)
                .min();
            let _ = timeout_at(next.unwrap_or(now + LONGEST_PAUSE), queue.changed()).await;
        }
    }
}
