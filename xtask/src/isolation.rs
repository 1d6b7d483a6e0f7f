//! Network namespaces with only loopback, so that a test cluster cannot reach anything else.

use std::process::Command;

use anyhow::Result;
use numaloom_testbed::setup;

/// `command` in a network namespace of its own, or as it is where the machine allows none.
pub(crate) fn without_network(command: Command) -> Result<Command> {
    // Root needs no user namespace, and some machines allow only root to make one.
    for flags in [&["--net"][..], &["--net", "--map-root-user"]] {
        let probe = wrap(flags, &Command::new("true"))?.output();
        if probe.is_ok_and(|output| output.status.success()) {
            return wrap(flags, &command);
        }
    }
    eprintln!(
        "note: this machine allows no network namespace, so the cluster uses the host's loopback"
    );
    Ok(command)
}

fn wrap(flags: &[&str], command: &Command) -> Result<Command> {
    let mut unshare = Command::new("unshare");
    unshare
        .args(flags)
        .args(["sh", "-c", r#""$0" link set lo up && exec "$@""#])
        .arg(setup::ip()?)
        .arg(command.get_program())
        .args(command.get_args());
    if let Some(folder) = command.get_current_dir() {
        unshare.current_dir(folder);
    }
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => unshare.env(name, value),
            None => unshare.env_remove(name),
        };
    }
    Ok(unshare)
}
