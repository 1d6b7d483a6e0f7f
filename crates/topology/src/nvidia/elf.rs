//! The name by which programs ask the loader for a library.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// 64 bits, little-endian: all that NVIDIA builds for. Its 32-bit libraries have the same file names.
const MAGIC: &[u8] = b"\x7fELF\x02\x01";
const PROGRAM_HEADER_BYTES: usize = 56;
const DYNAMIC_ENTRY_BYTES: usize = 16;
const PT_LOAD: u64 = 1;
const PT_DYNAMIC: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SONAME: u64 = 14;
/// Far more than the headers or the dynamic section of any real library.
const MAX_TABLE_BYTES: u64 = 16 << 10;

/// `None` for anything but a 64-bit library whose `SONAME` is a plain file name.
pub(super) fn soname(path: &Path) -> Option<String> {
    let file = File::open(path).ok()?;
    let read = |offset: u64, length: u64| {
        let mut bytes = vec![0; length.min(MAX_TABLE_BYTES).try_into().ok()?];
        let count = file.read_at(&mut bytes, offset).ok()?;
        bytes.truncate(count);
        Some(bytes)
    };
    let header = read(0, 64).filter(|header| header.len() == 64 && header.starts_with(MAGIC))?;
    let table = read(
        number(&header[32..40]),
        number(&header[56..58]) * PROGRAM_HEADER_BYTES as u64,
    )?;
    // Each segment's offset in the file, address and length.
    let segments = |kind| {
        (table.chunks_exact(PROGRAM_HEADER_BYTES))
            .filter(move |entry| number(&entry[..4]) == kind)
            .map(|entry| [8, 16, 32].map(|at| number(&entry[at..at + 8])))
    };

    let [offset, _, length] = segments(PT_DYNAMIC).next()?;
    let dynamic = read(offset, length)?;
    let value = |tag| {
        let mut entries = dynamic.chunks_exact(DYNAMIC_ENTRY_BYTES);
        Some(number(
            &entries.find(|entry| number(&entry[..8]) == tag)?[8..],
        ))
    };
    let address = value(DT_STRTAB)?.checked_add(value(DT_SONAME)?)?;
    let place = segments(PT_LOAD).find_map(|[offset, start, length]| {
        offset.checked_add(
            address
                .checked_sub(start)
                .filter(|within| *within < length)?,
        )
    })?;

    let bytes = read(place, 256)?;
    let name = std::ffi::CStr::from_bytes_until_nul(&bytes)
        .ok()?
        .to_str()
        .ok()?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+".contains(c);
    (name.starts_with("lib") && name.chars().all(is_plain)).then(|| name.to_owned())
}

fn number(bytes: &[u8]) -> u64 {
    (bytes.iter().rev()).fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}
