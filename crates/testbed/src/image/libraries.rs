//! The shared libraries that a binary needs from this machine, and their licences.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::Run;
use crate::files;
use crate::tarball::Tarball;

/// Parts of glibc that GPU libraries link to. They are loaded at run time, and must match the image's glibc.
const FOR_LOADED_LIBRARIES: [&str; 4] =
    ["libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"];

/// Debian's notices refer to these texts instead of repeating them.
const COMMON_LICENCES: [&str; 3] = ["GPL-2", "GPL-3", "LGPL-2.1"];

pub(super) fn add(binary: &Path, layer: &mut Tarball) -> Result<()> {
    let listing = Command::new("ldd")
        .env_remove("LD_LIBRARY_PATH")
        .env_remove("LD_PRELOAD")
        .arg(binary)
        .read()?;
    let mut libraries = parse_ldd(&listing)?;
    if let Some(libc) = libraries.iter().find(|path| path.ends_with("libc.so.6")) {
        let siblings = FOR_LOADED_LIBRARIES.map(|name| libc.with_file_name(name));
        libraries.extend(siblings.into_iter().filter(|path| path.exists()));
    }
    for library in &libraries {
        layer.program(library, files::read(library)?);
        add_notices(library, layer)?;
    }
    for name in COMMON_LICENCES {
        let path = Path::new("/usr/share/common-licenses").join(name);
        if path.exists() {
            layer.file(&path, files::read(&path)?);
        }
    }
    Ok(())
}

fn parse_ldd(listing: &str) -> Result<BTreeSet<PathBuf>> {
    let mut libraries = BTreeSet::new();
    for line in listing.lines().map(str::trim) {
        ensure!(!line.ends_with("not found"), "a library is missing: {line}");
        // `name => /path (address)`, or `/path (address)` for the loader. The vDSO has no path.
        let path = line.split_whitespace().find(|word| word.starts_with('/'));
        libraries.extend(path.map(PathBuf::from));
    }
    Ok(libraries)
}

fn add_notices(library: &Path, layer: &mut Tarball) -> Result<()> {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    let is_glibc = name.starts_with("ld-linux")
        || name == "libc.so.6"
        || FOR_LOADED_LIBRARIES.contains(&&*name);
    let (debian_package, other_package) = match &*name {
        "libgcc_s.so.1" => ("libgcc-s1", "libgcc"),
        _ if is_glibc => ("libc6", "glibc"),
        _ => anyhow::bail!("the binary needs {name}, whose licence the image does not carry"),
    };
    let debian = PathBuf::from(format!("/usr/share/doc/{debian_package}/copyright"));
    let notices = if debian.exists() {
        vec![debian]
    } else {
        let folder = format!("/usr/share/licenses/{other_package}");
        fs::read_dir(&folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .with_context(|| {
                format!(
                    "{name} has no licence notice in {} or {folder}",
                    debian.display()
                )
            })?
    };
    for notice in notices {
        layer.file(&notice, files::read(&notice)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_is_named() {
        let error = parse_ldd("\tlibz.so.1 => not found\n").unwrap_err();
        assert_eq!(
            error.to_string(),
            "a library is missing: libz.so.1 => not found"
        );
    }
}
