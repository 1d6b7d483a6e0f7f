//! `cargo xtask`: the project's chores, each with its own set-up.

mod bench;
mod demo;
mod image;
mod isolation;
mod test;

use std::process::ExitCode;

use clap::Parser;

/// Tests and packages numaloom. Each task installs what it needs, and says so.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a real cluster with a two-NUMA node, install the chart, and show what pods get
    Demo(demo::Args),
    /// Run the linters and the tests
    Test(test::Args),
    /// Write the container image as an OCI archive, with no container engine
    Image(image::Args),
    /// Measure a release build's speed and memory
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo(args) => demo::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Test(args) => test::run(&args),
        Task::Image(args) => image::run(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
