//! How full something is, as a bar.

use super::{FAINT, GPU, NIC, paint};

const WIDTH: u64 = 10;
/// More things than this are not drawn one by one.
const MAX_SLOTS: u64 = 8;

/// It looks empty or full only when it is.
pub(crate) fn gauge(used: u64, total: u64) -> String {
    let nearest =
        (u128::from(used) * u128::from(WIDTH) + u128::from(total / 2)) / u128::from(total.max(1));
    let filled = match used {
        0 => 0,
        _ if used >= total => WIDTH,
        _ => u64::try_from(nearest).unwrap_or(WIDTH).clamp(1, WIDTH - 1),
    };
    paint(NIC, repeat("█", filled)) + &paint(FAINT, repeat("░", WIDTH - filled))
}

/// A box for each of a few things.
pub(crate) fn slots(used: u64, total: u64) -> String {
    if total > MAX_SLOTS {
        return gauge(used, total);
    }
    paint(GPU, repeat("■", used.min(total)))
        + &paint(FAINT, repeat("□", total.saturating_sub(used)))
}

fn repeat(mark: &str, times: u64) -> String {
    (0..times).map(|_| mark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gauge_is_empty_or_full_only_when_it_is() {
        let filled = |used| gauge(used, 1000).matches('█').count();
        assert_eq!(
            [0, 1, 440, 999, 1000, 2000].map(filled),
            [0, 1, 4, 9, 10, 10]
        );
    }
}
