//! `cargo xtask image`

use std::path::PathBuf;

use anyhow::Result;
use numaloom_testbed::{
    Profile, VERSION, check_image_name, numaloom_binary, target_dir, write_image,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The image's name
    #[arg(long, value_name = "REPOSITORY:TAG", default_value_t = format!("numaloom:{VERSION}"))]
    tag: String,
    /// Where to write the archive [default: target/numaloom-image.tar]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Pack the unoptimized binary that the tests use, to spare a release build
    #[arg(long)]
    debug: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    check_image_name(&args.tag)?;
    let profile = if args.debug {
        Profile::Dev
    } else {
        Profile::Release
    };
    let output = (args.output.clone()).unwrap_or_else(|| target_dir().join("numaloom-image.tar"));
    write_image(&numaloom_binary(profile)?, &args.tag, &output)?;
    eprintln!("wrote {}", args.tag);
    println!("{}", output.display());
    Ok(())
}
