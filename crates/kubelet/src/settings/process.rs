//! Finding the kubelet among the host's processes.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::SettingsError;

/// What reading a file in /proc gives when its process ends in between.
const ESRCH: i32 = 3;

/// The running kubelet's arguments, without the program's name, from `root/proc`. It is `None`
/// where there is no such folder or no kubelet process, as on k3s, or while the kubelet restarts.
///
/// Any pod can run a process named `kubelet`, so only one that runs as root in the host's PID
/// namespace counts. Of several, the lowest PID wins.
pub fn find_kubelet_args(root: &Path) -> Result<Option<Vec<String>>, SettingsError> {
    let proc = root.join("proc");
    let entries = match fs::read_dir(&proc) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        entries => entries.map_err(SettingsError::io("list", &proc))?,
    };
    let mut pids = Vec::new();
    for entry in entries {
        let name = entry.map_err(SettingsError::io("list", &proc))?.file_name();
        pids.extend(name.to_str().and_then(|name| name.parse::<u32>().ok()));
    }
    pids.sort_unstable();
    for pid in pids {
        let process = proc.join(pid.to_string());
        // `comm` comes first: `cmdline` takes the process's memory lock, and can block on it.
        if read(&process, "comm")? != "kubelet\n" || !is_root_on_host(&read(&process, "status")?) {
            continue;
        }
        let cmdline = read(&process, "cmdline")?;
        let args: Vec<_> = cmdline
            .split_terminator('\0')
            .skip(1)
            .map(str::to_owned)
            .collect();
        let only_prints = args
            .iter()
            .any(|arg| ["--version", "--version=raw", "--help", "-h"].contains(&arg.as_str()));
        // A zombie has no command line.
        if !cmdline.is_empty() && !only_prints {
            return Ok(Some(args));
        }
    }
    Ok(None)
}

/// One of a process's files, which is empty once the process has gone or where it is hidden.
fn read(process: &Path, name: &str) -> Result<String, SettingsError> {
    let path = process.join(name);
    match fs::read(&path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error)
            if error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(ESRCH) =>
        {
            Ok(String::new())
        }
        Err(error) => Err(SettingsError::io("read", &path)(error)),
    }
}

fn is_root_on_host(status: &str) -> bool {
    let values = |key| {
        let line = status.lines().find_map(|line| line.strip_prefix(key));
        line.unwrap_or_default().split_whitespace()
    };
    // NSpid has an entry for each PID namespace that the process is in.
    values("Uid:").eq(["0"; 4]) && values("NSpid:").count() == 1
}
