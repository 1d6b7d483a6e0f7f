//! Programs from the distribution's packages.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::announce;
use crate::cache::Cache;
use crate::command::{Run, as_root, find_program};
use crate::files;

const MIRROR_VARIABLE: &str = "NUMALOOM_DEBIAN_MIRROR";

/// The path of `program`, after installing `package` if need be.
pub(crate) fn ensure(program: &str, package: &str) -> Result<PathBuf> {
    if let Some(path) = find_program(program) {
        return Ok(path);
    }
    install(package).with_context(|| format!("{program} is missing"))?;
    find_program(program).with_context(|| format!("{package} did not bring {program}"))
}

/// Installs a package without ever removing another.
pub(crate) fn install(package: &str) -> Result<()> {
    ensure!(
        find_program("apt-get").is_some(),
        "only apt is driven automatically: install what Debian calls {package} with this distribution's package manager"
    );
    let _lock = Cache::of_user()?.lock("apt")?;
    announce(format_args!("installing {package} with apt"));
    update(&[])?;
    let Err(error) = apt_install(package, &[]) else {
        return Ok(());
    };
    // Where related packages came from backports, as QEMU's often do, only backports has a version that fits them.
    let Some(source) = debian_source() else {
        return Err(error);
    };
    install_backport(package, &source).with_context(|| format!("{error:#}\nand from backports"))
}

fn install_backport(package: &str, Source { mirror, codename }: &Source) -> Result<()> {
    let suite = format!("{codename}-backports");
    announce(format_args!("installing {package} from {suite} instead"));
    // A list for these commands alone leaves the machine's sources as they are.
    let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
    let list = folder.path().join("sources.list");
    let own = fs::read_to_string("/etc/apt/sources.list").unwrap_or_default();
    files::write(&list, format!("{own}\ndeb {mirror} {suite} main\n"))?;
    let mut option = OsString::from("-oDir::Etc::SourceList=");
    option.push(&list);
    update(std::slice::from_ref(&option))?;
    apt_install(package, &[option, "-t".into(), suite.into()])
}

fn update(options: &[OsString]) -> Result<()> {
    // An unrelated source that is down fails the update; the install tells whether that mattered.
    let _ = apt_get()?.args(options).arg("update").read();
    Ok(())
}

fn apt_install(package: &str, options: &[OsString]) -> Result<()> {
    let mut command = apt_get()?;
    command.args(options).args(["install", "--yes"]);
    command.args(["--no-install-recommends", "--no-remove", package]);
    command.read().map(drop)
}

fn apt_get() -> Result<Command> {
    let mut command = as_root("env")?;
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command.arg("-oDPkg::Lock::Timeout=300");
    Ok(command)
}

/// The Debian mirror that this machine uses, or `None` to leave the choice to the installer.
pub(crate) fn debian_mirror() -> Option<String> {
    let chosen = env::var(MIRROR_VARIABLE).ok().filter(|url| !url.is_empty());
    chosen.or_else(|| Some(debian_source()?.mirror))
}

#[derive(Debug, PartialEq)]
struct Source {
    mirror: String,
    codename: String,
}

fn debian_source() -> Option<Source> {
    let format = "$(LABEL)|$(CODENAME)|$(REPO_URI)";
    let targets = Command::new("apt-get")
        .args(["indextargets", "--format", format])
        .read();
    main_archive(&targets.ok()?)
}

fn main_archive(targets: &str) -> Option<Source> {
    targets.lines().find_map(|line| {
        let (codename, mirror) = line.strip_prefix("Debian|")?.split_once('|')?;
        (!codename.contains('-')).then(|| Source {
            mirror: mirror.to_owned(),
            codename: codename.to_owned(),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mirror_is_that_of_debians_main_archive() {
        let others = "Debian-Security|bookworm-security|http://a.example/security/\n\
                      Debian|bookworm-updates|http://b.example/debian/\n\
                      Ubuntu|noble|http://c.example/ubuntu/\n";
        assert_eq!(main_archive(others), None);
        assert_eq!(
            main_archive(&format!("{others}Debian|bookworm|http://d.example/debian/")),
            Some(Source {
                mirror: "http://d.example/debian/".into(),
                codename: "bookworm".into()
            })
        );
    }
}
