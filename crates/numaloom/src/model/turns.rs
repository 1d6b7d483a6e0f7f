//! Work in two steps, of which the first can be shared among cores and the second must keep its order.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use anyhow::Result;

/// Enough that threads seldom wait for each other, and few enough to stay in a cache.
const BATCH: usize = 128;
/// More would only queue for the second step.
const MAX_THREADS: usize = 4;

/// Gives `take` each item with what `prepare` made of it, in order, up to the first error.
///
/// One thread does both for an item, since memory is slow to free on another thread than the one that allocated it.
pub(super) fn in_order<T: Sync, P>(
    items: &[T],
    prepare: impl Fn(&T) -> Result<P> + Sync,
    take: impl FnMut(&T, P) -> Result<()> + Send,
) -> Result<()> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = cores
        .min(MAX_THREADS)
        .min(items.len().div_ceil(BATCH))
        .max(1);
    // The batch whose turn it is, the second step, and how that has gone.
    let shared = Mutex::new((0, take, Ok(())));
    let turned = Condvar::new();
    let work = |first: usize| {
        for (turn, batch) in items.chunks(BATCH).enumerate().skip(first).step_by(threads) {
            let prepared = Vec::from_iter(batch.iter().map(&prepare));
            let guard = shared.lock().unwrap_or_else(PoisonError::into_inner);
            let guard =
                turned.wait_while(guard, |(next, _, outcome)| *next != turn && outcome.is_ok());
            let (next, take, outcome) = &mut *guard.unwrap_or_else(PoisonError::into_inner);
            // Before the step, so that the others wake even if it panics. They get the lock only after it.
            *next += 1;
            turned.notify_all();
            if outcome.is_ok() {
                *outcome =
                    (batch.iter().zip(prepared)).try_for_each(|(item, made)| take(item, made?));
            }
            if outcome.is_err() {
                return;
            }
        }
    };
    thread::scope(|scope| {
        for first in 1..threads {
            scope.spawn(move || work(first));
        }
        work(0);
    });
    shared
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner)
        .2
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    #[test]
    fn items_come_in_order_and_stop_at_the_first_error() {
        let items = Vec::from_iter(0..1000);
        for limit in [0, 200, 300, 1000] {
            let prepare = |&item: &usize| {
                ensure!(item < limit, "{item}");
                Ok(item)
            };
            let mut taken = Vec::new();
            let outcome = in_order(&items, prepare, |_, item| {
                taken.push(item);
                Ok(())
            });
            assert_eq!(taken, items[..limit]);
            assert_eq!(
                outcome.err().map(|it| it.to_string()),
                (limit < 1000).then(|| limit.to_string())
            );
        }
    }
}
