//! CPUs that `isolcpus` keeps from the kernel's load balancer.

use super::{Folder, Result};
use crate::{CpuId, CpuSet};

/// What the kernel reports, or else what it would have made of its command line.
pub(super) fn isolated(root: &Folder, folder: &Folder, online: &CpuSet) -> Result<CpuSet> {
    if let Some(isolated) = folder.parse("isolated", parse_isolated)? {
        return Ok(isolated);
    }
    let command_line = root.text("proc/cmdline")?.unwrap_or_default();
    let possible: Option<CpuSet> = folder.parse("possible", str::parse)?;
    let last = possible
        .as_ref()
        .unwrap_or(online)
        .iter()
        .last()
        .unwrap_or_default();
    let mut isolated = from_command_line(&command_line, last.0);
    // The kernel keeps the boot CPU for its own work rather than isolate them all.
    if online.is_subset(&isolated) {
        isolated = online.iter().skip(1).collect();
    }
    Ok(isolated)
}

/// Some kernels print an empty set as `(null)`.
fn parse_isolated(text: &str) -> std::result::Result<CpuSet, crate::ParseListError> {
    if text == "(null)" {
        Ok(CpuSet::new())
    } else {
        text.parse()
    }
}

/// The first valid setting counts. What follows `--` is for init.
fn from_command_line(command_line: &str, last_cpu: u32) -> CpuSet {
    command_line
        .split_whitespace()
        .take_while(|word| *word != "--")
        .filter_map(|word| word.trim_matches('"').strip_prefix("isolcpus="))
        .find_map(|value| from_setting(value.trim_matches('"'), last_cpu))
        .unwrap_or_default()
}

/// `[flag,...]list`. Only `domain`, the default where no known flag is given, isolates from the
/// scheduler: `nohz` and `managed_irq` just move the kernel's own work away.
fn from_setting(value: &str, last_cpu: u32) -> Option<CpuSet> {
    let items: Vec<&str> = value.split(',').collect();
    let is_flag = |item: &&&str| item.starts_with(|c: char| c.is_ascii_alphabetic());
    let (flags, ranges) = items.split_at(items.iter().take_while(is_flag).count());
    let has = |flag| flags.contains(&flag);
    if !has("domain") && (has("nohz") || has("managed_irq")) {
        return None;
    }
    let mut cpus = CpuSet::new();
    for range in ranges.iter().filter(|range| !range.is_empty()) {
        cpus |= &from_range(range, last_cpu)?;
    }
    Some(cpus).filter(|cpus| !cpus.is_empty())
}

/// `3`, `4-7`, `4-N` with N for the last CPU, or `0-15:2/4` for the first two of every four.
fn from_range(range: &str, last_cpu: u32) -> Option<CpuSet> {
    let number = |text: &str| {
        if text == "N" {
            Some(last_cpu)
        } else {
            text.parse().ok()
        }
    };
    let (range, pattern) = range.split_once(':').unwrap_or((range, "1/1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let (used, group) = pattern.split_once('/')?;
    let (first, last, used, group) = (number(first)?, number(last)?, number(used)?, number(group)?);
    let valid = first <= last && group > 0 && used <= group;
    let ids = (first..=last.min(last_cpu)).filter(|id| (id - first) % group < used);
    valid.then(|| ids.map(CpuId).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_read_by_the_kernels_rules() {
        for (command_line, expected) in [
            ("ro quiet", ""),
            ("isolcpus=2,4-5 quiet", "2,4-5"),
            ("isolcpus=\"2-3\"", "2-3"),
            ("isolcpus=domain,2-3", "2-3"),
            ("isolcpus=nohz,domain,managed_irq,2-3", "2-3"),
            ("isolcpus=managed_irq,2-3", ""),
            ("isolcpus=nohz,2-3", ""),
            ("isolcpus=not_a_flag,2-3", "2-3"),
            ("isolcpus=managed_irq,1 isolcpus=2 isolcpus=3", "2"),
            ("isolcpus=12-N", "12-15"),
            ("isolcpus=1-10:2/4", "1-2,5-6,9-10"),
            ("isolcpus=14-4000000000", "14-15"),
            ("isolcpus=1-10:1/0", ""),
            ("isolcpus=2,7-3", ""),
            ("tuned.isolcpus=2", ""),
            ("ro -- isolcpus=2", ""),
        ] {
            assert_eq!(
                from_command_line(command_line, 15).to_string(),
                expected,
                "{command_line}"
            );
        }
    }
}
