//! Keeps an owner whose pods come back undercharged from losing them in a tight loop.
//!
//! Evictions go in rounds. All pods that an owner had when a round began may go in it, so a large workload is mended
//! at once. A pod that is newer waits for the next round, and the pause between rounds doubles.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);

/// By the owner's UID.
#[derive(Default)]
pub(super) struct Pacing(HashMap<String, Round>);

struct Round {
    /// In whole seconds, as pods' creation times are.
    began: i64,
    pause: Duration,
    next: Instant,
}

impl Pacing {
    /// Allows the eviction of a pod of `owner`, or says when to ask again.
    pub(super) fn allow(
        &mut self,
        owner: &str,
        created: Timestamp,
        (now, clock): (Instant, Timestamp),
    ) -> Result<(), Instant> {
        self.0.retain(|_, round| now < round.next + LONGEST_PAUSE);
        let pause = match self.0.get(owner) {
            None => FIRST_PAUSE,
            Some(round) if created.as_second() < round.began => return Ok(()),
            Some(round) if now < round.next => return Err(round.next),
            Some(round) => (round.pause * 2).min(LONGEST_PAUSE),
        };
        let (began, next) = (clock.as_second(), now + pause);
        self.0
            .insert(owner.to_owned(), Round { began, pause, next });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacements_wait_longer_each_time_and_older_pods_do_not() {
        let (start, mut pacing) = (Instant::now(), Pacing::default());
        let mut ask = |owner, created, now| {
            let clock = |seconds| Timestamp::UNIX_EPOCH + Duration::from_secs(seconds);
            let now = (start + Duration::from_secs(now), clock(now));
            (pacing.allow(owner, clock(created), now)).map_err(|next| (next - start).as_secs())
        };
        assert_eq!(ask("a", 0, 10), Ok(()));
        assert_eq!(ask("a", 9, 11), Ok(()), "a sibling");
        assert_eq!(ask("b", 11, 11), Ok(()), "another owner's");

        let mut now = 10;
        for pause in [5, 10, 20, 40, 80, 160, 300, 300] {
            assert_eq!(ask("a", now, now + 1), Err(now + pause));
            assert_eq!(ask("a", now, now + pause), Ok(()));
            now += pause;
        }
        now += 600;
        assert_eq!(ask("a", now, now), Ok(()));
        assert_eq!(ask("a", now, now), Err(now + 5), "it has been forgiven");
    }
}
