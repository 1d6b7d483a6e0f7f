//! Reading and writing the files of cgroup v2.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use numaloom_topology::{Bytes, Machine, NumaId};

use super::limits::{LEAST_QUOTA_MICROS, Limits, NO_QUOTA, PodQuota, is_cpuset};

/// What a cgroup's files give once it has been removed.
const ENODEV: i32 = 19;

/// One container's cgroup, and what it should say.
#[derive(Debug)]
pub(super) struct Target {
    pub(super) container_id: String,
    pub(super) cgroup: Option<PathBuf>,
    pub(super) limits: Limits,
    /// Its pod's cgroup, which NRI cannot reach.
    pub(super) pod: Option<(PathBuf, PodQuota)>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot set {path:?}")]
pub(super) struct CgroupError {
    path: PathBuf,
    source: io::Error,
}

#[derive(Debug, Default)]
pub(super) struct Outcome {
    pub(super) writes: u64,
    /// The containers whose own cgroup had to be written.
    pub(super) corrected: Vec<String>,
    /// The containers that have values to keep, and no cgroup.
    pub(super) not_found: Vec<String>,
    pub(super) first_error: Option<CgroupError>,
}

/// The folder of a cgroup as a runtime names it: a path, a systemd slice, or systemd's `slice:prefix:name`.
pub(super) fn locate(root: &Path, name: &str) -> Option<PathBuf> {
    let relative = match name.split(':').collect::<Vec<_>>()[..] {
        [slice, prefix, id] => format!("{}/{prefix}-{id}.scope", expand_slice(slice)?),
        [slice] if !slice.contains('/') => expand_slice(slice)?,
        [path] => path.trim_start_matches('/').to_owned(),
        _ => return None,
    };
    relative
        .split('/')
        .all(|part| !["", ".", ".."].contains(&part))
        .then(|| root.join(relative))
}

/// systemd keeps `a-b.slice` in `a.slice`.
fn expand_slice(slice: &str) -> Option<String> {
    let stem = slice.rsplit('/').next()?.strip_suffix(".slice")?;
    let ends = stem
        .match_indices('-')
        .map(|(end, _)| end)
        .chain([stem.len()]);
    Some(
        ends.map(|end| format!("{}.slice", &stem[..end]))
            .collect::<Vec<_>>()
            .join("/"),
    )
}

/// A hugepage size as the hugetlb controller spells it: `64KB`, `2MB`, `1GB`.
pub(super) fn page_size_name(size: Bytes) -> String {
    let (shift, unit) = [(30, "GB"), (20, "MB")]
        .into_iter()
        .find(|(shift, _)| size.0 >> shift > 0)
        .unwrap_or((10, "KB"));
    format!("{}{unit}", size.0 >> shift)
}

/// The hugepages of one NUMA node that a cgroup has touched. What cannot be read counts as none.
pub(crate) fn hugepages_in_use(cgroup: &Path, numa_node: NumaId, page_size: Bytes) -> Bytes {
    let read = |file| {
        fs::read_to_string(cgroup.join(format!("hugetlb.{}.{file}", page_size_name(page_size))))
            .ok()
    };
    let key = format!("N{numa_node}=");
    let bytes = match read("numa_stat") {
        Some(stat) => stat
            .split_whitespace()
            .find_map(|field| field.strip_prefix(&key)?.parse().ok()),
        // Before Linux 5.17 there is only the sum over all nodes.
        None => read("current").and_then(|sum| sum.trim().parse().ok()),
    };
    Bytes(bytes.unwrap_or(0))
}

/// Writes each value that differs.
pub(super) fn apply(targets: &[Target], machine: &Machine) -> Outcome {
    let mut outcome = Outcome::default();
    for target in targets {
        if let Some((cgroup, quota)) = &target.pod {
            outcome.set_quota(cgroup, *quota);
        }
        if target.limits == Limits::default() {
            continue;
        }
        let Some(cgroup) = target.cgroup.as_ref().filter(|cgroup| cgroup.exists()) else {
            outcome.not_found.push(target.container_id.clone());
            continue;
        };
        let before = outcome.writes;
        outcome.set_limits(cgroup, &target.limits, machine);
        // Under systemd, crun runs the container one level down, and sets its values there as well.
        if cgroup.extension().is_some_and(|unit| unit == "scope") {
            outcome.set_limits(&cgroup.join("container"), &target.limits, machine);
        }
        if outcome.writes > before {
            outcome.corrected.push(target.container_id.clone());
        }
    }
    outcome
}

impl Outcome {
    fn set_limits(&mut self, cgroup: &Path, limits: &Limits, machine: &Machine) {
        if let Some(cpus) = &limits.cpus {
            self.set(cgroup.join("cpuset.cpus"), |list| {
                (!is_cpuset(list, cpus, machine)).then(|| cpus.to_string())
            });
        }
        if let Some(mems) = &limits.mems {
            self.set(cgroup.join("cpuset.mems"), |list| {
                (list.parse().as_ref() != Ok(mems)).then(|| mems.to_string())
            });
        }
        if limits.quota == Some(NO_QUOTA) {
            self.set_quota(cgroup, PodQuota::Lifted);
        }
    }

    fn set_quota(&mut self, cgroup: &Path, quota: PodQuota) {
        self.set(cgroup.join("cpu.max"), |text| {
            // Where there is no quota, the kubelet enforces none or it has been lifted.
            let (present, period) = text.trim().split_once(' ')?;
            let (present, period): (u64, u64) = (present.parse().ok()?, period.parse().ok()?);
            let PodQuota::Millicpus(millicpus) = quota else {
                return Some("max".to_owned());
            };
            let wanted = (millicpus.saturating_mul(period) / 1000).max(LEAST_QUOTA_MICROS);
            (wanted != present).then(|| format!("{wanted} {period}"))
        });
    }

    /// Writes what `correct` makes of a file's text, if anything. A file that does not exist is passed over.
    fn set(&mut self, path: PathBuf, correct: impl FnOnce(&str) -> Option<String>) {
        let result = fs::read_to_string(&path).and_then(|present| {
            if let Some(value) = correct(&present) {
                // The kernel takes each write as a whole value, so there must be exactly one.
                OpenOptions::new()
                    .write(true)
                    .truncate(true)
                    .open(&path)?
                    .write_all(value.as_bytes())?;
                tracing::debug!(?path, from = present.trim(), to = value, "set");
                self.writes += 1;
            }
            Ok(())
        });
        match result {
            Err(error)
                if error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(ENODEV) => {}
            // Under `nsdelegate` no process may change the cgroup at the root of its own namespace. That is the
            // agent's own container, which the runtime updates with the next container that it creates.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && is_our_own(&path) => {}
            Err(source) => drop(self.first_error.get_or_insert(CgroupError { path, source })),
            Ok(()) => {}
        }
    }
}

fn is_our_own(file: &Path) -> bool {
    let members = fs::read_to_string(file.with_file_name("cgroup.procs")).unwrap_or_default();
    members
        .lines()
        .any(|pid| pid.parse() == Ok(std::process::id()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cgroups_are_found_under_both_drivers() {
        let find = |name| locate(Path::new("/cg"), name).map(|path| path.display().to_string());
        let pod = "/cg/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice";
        assert_eq!(
            find("kubepods-burstable-pod1_2.slice:cri-containerd:abc"),
            Some(format!("{pod}/cri-containerd-abc.scope"))
        );
        assert_eq!(
            find("kubepods-burstable-pod1_2.slice").as_deref(),
            Some(pod)
        );
        assert_eq!(find(&pod[3..]).as_deref(), Some(pod));
        assert_eq!(
            find("/kubepods/burstable/pod1-2/abc").as_deref(),
            Some("/cg/kubepods/burstable/pod1-2/abc")
        );
        for outside in ["", "/", "/kubepods/../..", "a.slice:x:../../y", "a:b"] {
            assert_eq!(find(outside), None, "{outside}");
        }
    }

    #[test]
    fn page_sizes_are_spelled_as_the_kernel_does() {
        assert_eq!(
            [
                Bytes::kib(64),
                Bytes::mib(2),
                Bytes::mib(512),
                Bytes::gib(16)
            ]
            .map(page_size_name),
            ["64KB", "2MB", "512MB", "16GB"]
        );
    }
}
