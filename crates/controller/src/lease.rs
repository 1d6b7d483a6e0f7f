//! Leader election on a Lease, by the rules that Kubernetes' own components follow.
//!
//! No two clocks are compared. A follower times how long it has seen the Lease unchanged, and a leader that cannot
//! renew stops well before that time is up.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use numaloom_daemon::cluster::{ApiError, ask};
use numaloom_daemon::describe;
use tokio::time::{Instant, sleep, timeout, timeout_at};

const NAME: &str = "numaloom-controller";
const DURATION_SECONDS: u16 = 15;
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(2);

/// This process's name among the replicas. Its predecessor in the same pod had another.
pub(crate) fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "numaloom".to_owned());
    format!("{host}_{:016x}", RandomState::new().hash_one(()))
}

pub(crate) struct Election {
    api: Api<Lease>,
    candidate: Candidate,
}

impl Election {
    pub(crate) fn new(client: &Client, identity: &str) -> Self {
        Self {
            api: Api::default_namespaced(client.clone()),
            candidate: Candidate::new(identity),
        }
    }

    /// Returns once this replica leads, with the time from which its term counts.
    pub(crate) async fn win(&mut self) -> Instant {
        loop {
            if let Some(since) = self.try_to_hold().await {
                return since;
            }
            sleep(PERIOD).await;
        }
    }

    /// Returns once this replica must stop leading.
    pub(crate) async fn keep(&mut self, mut renewed: Instant) {
        loop {
            let renewal = async {
                sleep(PERIOD).await;
                self.win().await
            };
            match timeout_at(renewed + RENEW_DEADLINE, renewal).await {
                Ok(since) => renewed = since,
                Err(_) => return,
            }
        }
    }

    /// Lets another replica lead at once. The leader's work must have stopped.
    pub(crate) async fn release(&self) {
        let release = async {
            // A renewal that was cut off may still land between the read and the write.
            while let Some(mut lease) = ask(self.api.get_opt(NAME)).await? {
                let spec = lease.spec.get_or_insert_default();
                if spec.holder_identity.take().as_ref() != Some(&self.candidate.identity) {
                    break;
                }
                if self.write(&lease).await? {
                    tracing::info!("gave up the lead");
                    break;
                }
            }
            Ok::<_, ApiError>(())
        };
        let released = timeout(2 * PERIOD, release).await;
        if let Err(error) = released.unwrap_or(Err(ApiError::Silent)) {
            tracing::warn!("cannot release the Lease {NAME}: {}", describe(&error));
        }
    }

    async fn try_to_hold(&mut self) -> Option<Instant> {
        let began = Instant::now();
        let attempt = async {
            let mut lease = ask(self.api.get_opt(NAME)).await?.unwrap_or_default();
            let stored = lease.spec.take().unwrap_or_default();
            lease.spec = self.candidate.bid(stored, Instant::now());
            lease.metadata.name = Some(NAME.to_owned());
            Ok::<_, ApiError>(lease.spec.is_some() && self.write(&lease).await?)
        };
        let held = attempt.await.unwrap_or_else(|error| {
            tracing::warn!("cannot use the Lease {NAME}: {}", describe(&error));
            false
        });
        held.then_some(began)
    }

    /// False where another replica wrote first. A PUT also creates a Lease, and RBAC can hold it to one name.
    async fn write(&self, lease: &Lease) -> Result<bool, ApiError> {
        let is_new = lease.metadata.resource_version.is_none();
        match ask(self.api.replace(NAME, &PostParams::default(), lease)).await {
            Err(error) if error.code() == Some(409) || is_new && error.code() == Some(422) => {
                Ok(false)
            }
            written => written.map(|_| true),
        }
    }
}

struct Candidate {
    identity: String,
    /// The Lease as it was last read, and since when it has said that.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Candidate {
    fn new(identity: &str) -> Self {
        Self {
            identity: identity.to_owned(),
            seen: None,
        }
    }

    /// What to write in order to lead, unless another replica's term still runs.
    fn bid(&mut self, mut spec: LeaseSpec, now: Instant) -> Option<LeaseSpec> {
        let since = match &self.seen {
            Some((seen, since)) if *seen == spec => *since,
            _ => self.seen.insert((spec.clone(), now)).1,
        };
        let stamp = Some(MicroTime(Timestamp::now()));
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if holder != self.identity {
            let term = spec.lease_duration_seconds.unwrap_or_default();
            let term = Duration::from_secs(term.try_into().unwrap_or_default());
            if !holder.is_empty() && now < since + term {
                return None;
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&stamp);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(DURATION_SECONDS.into());
        spec.renew_time = stamp;
        Some(spec)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_only_after_a_whole_term_without_renewal() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let (mut leader, mut follower) = (Candidate::new("a"), Candidate::new("b"));
        let mut first = leader.bid(LeaseSpec::default(), at(0)).unwrap();
        // The leader's clock is decades behind, which must not matter.
        first.renew_time = Some(MicroTime(Timestamp::UNIX_EPOCH));
        assert_eq!(follower.bid(first.clone(), at(0)), None);

        let renewed = leader.bid(first, at(10)).unwrap();
        assert_eq!(renewed.lease_transitions, Some(0));
        for seconds in [10, 24] {
            assert_eq!(follower.bid(renewed.clone(), at(seconds)), None);
        }
        let taken = follower.bid(renewed, at(25)).unwrap();
        assert_eq!(
            (taken.holder_identity.as_deref(), taken.lease_transitions),
            (Some("b"), Some(1))
        );
        assert_eq!(leader.bid(taken, at(26)), None);
    }

    #[test]
    fn a_released_lease_is_taken_at_once() {
        let now = Instant::now();
        let mut spec = Candidate::new("a").bid(LeaseSpec::default(), now).unwrap();
        spec.holder_identity = None;
        assert!(Candidate::new("b").bid(spec, now).is_some());
    }
}
