//! Online CPUs, and their cores and packages.
//!
//! Groups follow the kernel's sibling lists. `core_id` repeats across sockets and dies, and
//! `physical_package_id` may be -1, so neither can tell which CPUs belong together.

use super::{Folder, Result, caches, core_kinds, isolation, parse};
use crate::{Cpu, CpuId, CpuSet, Machine};

/// The most that Linux can be built for.
const MAX_CPUS: usize = 8192;

const CORE_FILES: &[&str] = &[
    "thread_siblings_list",
    "core_cpus_list",
    "thread_siblings",
    "core_cpus",
];
const PACKAGE_FILES: &[&str] = &[
    "core_siblings_list",
    "package_cpus_list",
    "core_siblings",
    "package_cpus",
];

/// Fills in `cpus`, but for their NUMA nodes, and `caches`.
pub(super) fn discover(root: &Folder, machine: &mut Machine) -> Result<()> {
    let folder = root.required_folder("sys/devices/system/cpu")?;
    let online = online(&folder)?;
    let cores = cores(&folder, &online)?;
    let packages = packages(&folder, &online)?;
    let (caches, cache_cpus): (_, Vec<_>) =
        caches::last_level(&folder, &online)?.into_iter().unzip();
    let isolated = isolation::isolated(root, &folder, &online)?;
    let kinds = core_kinds::CoreKinds::discover(root, &folder, &cores, packages.len())?;

    machine.caches = caches;
    machine.cpus = online
        .iter()
        .map(|id| Cpu {
            id,
            kind: kinds.of(id),
            isolated: isolated.contains(id),
            ..Cpu::default()
        })
        .collect();
    number(&mut machine.cpus, &cores, |cpu, id| cpu.core = id.into());
    number(&mut machine.cpus, &packages, |cpu, id| {
        cpu.package = id.into()
    });
    number(&mut machine.cpus, &cache_cpus, |cpu, id| {
        cpu.llc = Some(id.into())
    });
    Ok(())
}

/// Tells each CPU the position of its group.
fn number(cpus: &mut [Cpu], groups: &[CpuSet], set: impl Fn(&mut Cpu, u32)) {
    for (group, position) in groups.iter().zip(0..) {
        for id in group.iter() {
            if let Ok(index) = cpus.binary_search_by_key(&id, |cpu| cpu.id) {
                set(&mut cpus[index], position);
            }
        }
    }
}

fn online(folder: &Folder) -> Result<CpuSet> {
    let listed: Option<CpuSet> = folder.parse("online", str::parse)?;
    let source = if listed.is_some() { "online" } else { "." };
    let online = match listed {
        Some(online) => online,
        None => online_by_folder(folder)?,
    };
    match online.len() {
        0 => Err(folder.invalid(source, "it names no online CPU")),
        1..=MAX_CPUS => Ok(online),
        count => Err(folder.invalid(
            source,
            format!("it names {count} CPUs, and the limit is {MAX_CPUS}"),
        )),
    }
}

/// A CPU that cannot be taken offline has no `online` file.
fn online_by_folder(folder: &Folder) -> Result<CpuSet> {
    let mut online = CpuSet::new();
    for cpu in folder.numbered::<CpuId>(".", "cpu")?.iter() {
        if folder.parse(&format!("cpu{cpu}/online"), parse::number::<u8>)? != Some(0) {
            online.insert(cpu);
        }
    }
    Ok(online)
}

/// Splits `cpus` into groups, asking `siblings` about one CPU of each. The first list to name a
/// CPU keeps it, so groups never overlap. CPUs that no list names are in no group.
pub(super) fn group<T>(
    cpus: &CpuSet,
    mut siblings: impl FnMut(CpuId) -> Result<Option<(T, CpuSet)>>,
) -> Result<Vec<(T, CpuSet)>> {
    let mut left = cpus.clone();
    let mut groups = Vec::new();
    for cpu in cpus.iter() {
        if !left.contains(cpu) {
            continue;
        }
        if let Some((about, mut members)) = siblings(cpu)? {
            members.insert(cpu);
            let members = &members & &left;
            left = &left - &members;
            groups.push((about, members));
        }
    }
    Ok(groups)
}

/// The groups that `files` list, and one more for each CPU that is in none, by their first CPU.
fn topology_groups(folder: &Folder, online: &CpuSet, files: &[&str]) -> Result<Vec<CpuSet>> {
    let listed = group(online, |cpu| {
        let siblings = folder.cpus(&format!("cpu{cpu}/topology"), files)?;
        Ok(siblings.map(|siblings| ((), siblings)))
    })?;
    let mut groups: Vec<CpuSet> = listed.into_iter().map(|((), cpus)| cpus).collect();
    let unlisted = online - &groups.iter().flat_map(CpuSet::iter).collect();
    groups.extend(unlisted.iter().map(|cpu| CpuSet::from_iter([cpu])));
    groups.sort_by_key(CpuSet::first);
    Ok(groups)
}

fn cores(folder: &Folder, online: &CpuSet) -> Result<Vec<CpuSet>> {
    topology_groups(folder, online, CORE_FILES)
}

/// In the order of the firmware's ids, so that socket 0 is the one that other tools call so.
fn packages(folder: &Folder, online: &CpuSet) -> Result<Vec<CpuSet>> {
    let mut packages = Vec::new();
    for cpus in topology_groups(folder, online, PACKAGE_FILES)? {
        let file = format!(
            "cpu{}/topology/physical_package_id",
            cpus.first().unwrap_or_default()
        );
        let id = folder
            .parse(&file, parse::number::<i64>)?
            .filter(|id| *id >= 0);
        packages.push((id.unwrap_or(i64::MAX), cpus));
    }
    packages.sort_by_key(|(id, _)| *id);
    Ok(packages.into_iter().map(|(_, cpus)| cpus).collect())
}
