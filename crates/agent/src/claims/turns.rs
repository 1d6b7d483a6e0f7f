//! One call at a time for each claim, while different claims go side by side.

use std::collections::BTreeSet;

use tokio::sync::watch;

#[derive(Default)]
pub(super) struct Turns {
    busy: watch::Sender<BTreeSet<String>>,
}

/// The turn ends when this is dropped.
pub(super) struct Turn<'a> {
    turns: &'a Turns,
    uid: &'a str,
}

impl Turns {
    pub(super) async fn take<'a>(&'a self, uid: &'a str) -> Turn<'a> {
        let mut changes = self.busy.subscribe();
        while !self
            .busy
            .send_if_modified(|busy| busy.insert(uid.to_owned()))
        {
            // It fails only when the sender is gone, and `self` has it.
            let _ = changes.changed().await;
        }
        Turn { turns: self, uid }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.turns
            .busy
            .send_if_modified(|busy| busy.remove(self.uid));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::Turns;

    #[test]
    fn only_the_same_claim_waits() {
        let turns = Turns::default();
        let first = turns.take("a").now_or_never().unwrap();
        assert!(turns.take("b").now_or_never().is_some());
        let mut second = Box::pin(turns.take("a"));
        assert!((&mut second).now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());
    }
}
