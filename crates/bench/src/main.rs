//! Measures the binary that its first argument names, in the parts that the others name. It asserts no figure.

mod agent;
mod discovery;
mod export;
mod planner;
mod requirements;
mod webhook;

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};

const PARTS: [&str; 6] = [
    "discovery",
    "planner",
    "agent",
    "requirements",
    "export",
    "webhook",
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let binary = PathBuf::from(args.next().context("run this with `cargo xtask bench`")?);
    let chosen: Vec<_> = args.collect();
    if let Some(unknown) = chosen.iter().find(|name| !PARTS.contains(&name.as_str())) {
        bail!(
            "there is no benchmark {unknown:?}; there are {}",
            PARTS.join(", ")
        );
    }
    report("binary, stripped", mib(std::fs::metadata(&binary)?.len()));
    for part in PARTS {
        match part {
            _ if !chosen.is_empty() && !chosen.iter().any(|name| name == part) => {}
            "discovery" => discovery::measure(&binary)?,
            "planner" => planner::measure(&binary).await?,
            "agent" => agent::measure(&binary).await?,
            "requirements" => requirements::measure(&binary).await?,
            "export" => export::measure(&binary).await?,
            _ => webhook::measure(&binary).await?,
        }
    }
    Ok(())
}

fn report(what: &str, figure: impl Display) {
    println!("{what:<52} {figure}");
}

fn mib(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

#[derive(Default)]
struct Samples(Vec<Duration>);

impl Samples {
    /// In milliseconds, by the nearest rank.
    fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort();
        let rank = (sorted.len() * percent).div_ceil(100);
        sorted
            .get(rank.saturating_sub(1))
            .map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
    }
}

impl Display for Samples {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (tail, percent) = if self.0.len() >= 100 {
            ("p99", 99)
        } else {
            ("max", 100)
        };
        write!(
            f,
            "median {:.1} ms, {tail} {:.1} ms, of {}",
            self.percentile(50),
            self.percentile(percent),
            self.0.len()
        )
    }
}
