//! One line on stderr that says what takes so long. It is drawn only on a terminal, and is gone before the report.

use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// A step of a command, which lasts until this is dropped. Steps do not nest.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn of(what: impl Into<String>) -> Self {
        Self::start(what.into(), None, "{spinner} {wide_msg}")
    }

    pub(crate) fn counting(what: &str, total: usize) -> Self {
        let template = "{spinner} {msg} {human_pos}/{human_len}";
        Self::start(what.to_owned(), Some(total as u64), template)
    }

    fn start(what: String, total: Option<u64>, template: &str) -> Self {
        let style = ProgressStyle::with_template(template);
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_message(what);
        let terminal = ProgressDrawTarget::stderr();
        if !terminal.is_hidden() {
            let late = bar.clone();
            thread::spawn(move || {
                thread::sleep(PATIENCE);
                let mut shown = SHOWN.lock().unwrap_or_else(PoisonError::into_inner);
                if !late.is_finished() {
                    late.set_draw_target(terminal);
                    late.enable_steady_tick(TICK);
                    *shown = Some(late);
                }
            });
        }
        Self(bar)
    }

    pub(crate) fn advance(&self, steps: usize) {
        self.0.inc(steps as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let mut shown = SHOWN.lock().unwrap_or_else(PoisonError::into_inner);
        self.0.finish_and_clear();
        *shown = None;
    }
}

/// Takes the line away while `print` writes to stderr.
pub(crate) fn suspend(print: impl FnOnce()) {
    match &*SHOWN.lock().unwrap_or_else(PoisonError::into_inner) {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}
