//! What the two long-running commands share: their log, their runtime and their signals.

use std::io;
use std::pin::Pin;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Threads for file I/O. They let a burst of prepares share the disk's flushes, and end when idle.
const IO_THREADS: usize = 8;

/// Runs `daemon` on one thread. Its argument completes on SIGTERM or SIGINT, and then `farewell` is logged.
pub(crate) fn run<E: Into<anyhow::Error>>(
    log_level: LevelFilter,
    farewell: &'static str,
    daemon: impl AsyncFnOnce(Pin<Box<dyn Future<Output = ()>>>) -> Result<(), E>,
) -> Result<ExitCode> {
    start_log(log_level);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(IO_THREADS)
        .build();
    runtime
        .context("cannot start the async runtime")?
        .block_on(async {
            let listen_for = |kind| signal(kind).context("cannot listen for signals");
            let (mut terminate, mut interrupt) = (
                listen_for(SignalKind::terminate())?,
                listen_for(SignalKind::interrupt())?,
            );
            let shutdown = async move {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                tracing::info!("{farewell}");
            };
            daemon(Box::pin(shutdown)).await.map_err(Into::into)?;
            Ok(ExitCode::SUCCESS)
        })
}

fn start_log(level: LevelFilter) {
    // A daemon reports its libraries' errors itself, with their context.
    let libraries = if level == LevelFilter::TRACE {
        LevelFilter::DEBUG
    } else {
        LevelFilter::OFF
    };
    let filter = Targets::new()
        .with_default(libraries)
        .with_target("numaloom", level);
    tracing_subscriber::registry()
        .with(
            tracing_subscriber::fmt::layer()
                .with_writer(io::stderr)
                .with_target(false),
        )
        .with(filter)
        .init();
}
