//! `cargo xtask`: the project's chores, each with its own set-up.

mod image;
mod isolation;
mod test;

use std::process::ExitCode;

use clap::Parser;

/// Tests and packages numaloom. Each task installs what it needs, and says so.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the linters and the tests
    Test(test::Args),
    /// Write the container image as an OCI archive, with no container engine
    Image(image::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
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
