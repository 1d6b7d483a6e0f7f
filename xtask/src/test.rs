//! `cargo xtask test`

use std::fmt;
use std::process::Command;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use numaloom_testbed::{cargo, setup, workspace_root};

use crate::isolation::without_network;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The stages to run [default: all]
    #[arg(value_name = "STAGE")]
    stages: Vec<Stage>,
    /// Arguments for the test binaries, such as a test's name or --nocapture
    #[arg(last = true, value_name = "TEST_ARGS")]
    test_args: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Stage {
    /// Formatting
    Fmt,
    /// Lints, with warnings denied
    Clippy,
    /// Every test that needs no cluster
    Unit,
    /// helm lint
    Chart,
    /// Tests against a real API server and scheduler
    ControlPlane,
    /// Tests on a real node, in QEMU
    Guest,
}

/// Runs every chosen stage, even after one has failed, so that one run shows all that is wrong.
pub(crate) fn run(args: &Args) -> Result<()> {
    let started = Instant::now();
    let chosen = |stage: &Stage| args.stages.is_empty() || args.stages.contains(stage);
    let stages: Vec<_> = Stage::value_variants()
        .iter()
        .copied()
        .filter(chosen)
        .collect();

    let outcomes: Vec<_> = thread::scope(|scope| {
        // Downloads overlap with compiling. Each stage waits for its own set-up, and tries again if this failed.
        scope.spawn(|| {
            if let Err(error) = stages.iter().try_for_each(|stage| stage.set_up()) {
                eprintln!("set-up: {error:#}");
            }
        });
        let run = |&stage: &Stage| {
            eprintln!("==> {stage}");
            let started = Instant::now();
            let result = stage.run(&args.test_args);
            if let Err(error) = &result {
                eprintln!("{stage}: {error:#}");
            }
            (stage, result.is_ok(), started.elapsed())
        };
        stages.iter().map(run).collect()
    });

    println!();
    for (stage, passed, time) in &outcomes {
        let verdict = if *passed { "ok" } else { "FAILED" };
        println!("{stage:<14} {verdict:<6} {:>7.1} s", time.as_secs_f64());
    }
    println!("{:<21} {:>7.1} s", "total", started.elapsed().as_secs_f64());
    let failed = outcomes.iter().filter(|(_, passed, _)| !passed).count();
    ensure!(failed == 0, "{failed} of {} stages failed", outcomes.len());
    Ok(())
}

impl Stage {
    fn set_up(self) -> Result<()> {
        match self {
            Self::Fmt | Self::Clippy | Self::Unit => Ok(()),
            Self::Chart => setup::program("helm").map(drop),
            Self::ControlPlane => setup::control_plane(),
            Self::Guest => setup::guest(),
        }
    }

    fn run(self, test_args: &[String]) -> Result<()> {
        match self {
            Self::Fmt => check(cargo().args(["fmt", "--all", "--check"])),
            Self::Clippy => {
                // The cluster tests have `test = false`, which keeps them out of --all-targets.
                for targets in [
                    &["--all-targets"][..],
                    &["--test=control_plane", "--test=guest"],
                ] {
                    let mut clippy = cargo();
                    clippy.args(["clippy", "--workspace"]).args(targets);
                    check(clippy.args(["--", "--deny=warnings"]))?;
                }
                Ok(())
            }
            Self::Unit => check(
                cargo()
                    .args(["test", "--workspace", "--no-fail-fast", "--"])
                    .args(test_args),
            ),
            Self::Chart => {
                let mut helm = Command::new(setup::program("helm")?);
                helm.current_dir(workspace_root());
                check(helm.args(["lint", "--strict", "deploy/helm/numaloom"]))
            }
            Self::ControlPlane => self.run_cluster_tests("control_plane", &[], test_args),
            // They share one node, and count its CPUs.
            Self::Guest => self.run_cluster_tests("guest", &["--test-threads=1"], test_args),
        }
    }

    fn run_cluster_tests(self, name: &str, flags: &[&str], test_args: &[String]) -> Result<()> {
        // With the whole workspace's features, so that the unit tests' build is reused.
        let tests = || {
            let mut command = cargo();
            command.args(["test", "--workspace", "--test", name]);
            command
        };
        // All that needs the network comes first.
        check(tests().arg("--no-run"))?;
        self.set_up()?;
        let mut tests = tests();
        tests.args(["--offline", "--"]).args(flags).args(test_args);
        check(&mut without_network(tests)?)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

fn check(command: &mut Command) -> Result<()> {
    let status = (command.status())
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}
