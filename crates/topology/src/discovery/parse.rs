//! The kernel's small text formats. An error says what was expected; the caller adds the file.

use std::str::FromStr;

use crate::cpuset::MAX_ID;
use crate::{Bytes, CpuId, CpuSet};

/// 4 PiB, which is all that 52 address bits reach.
pub(super) const MAX_MEMORY: Bytes = Bytes(1 << 52);

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn expected(what: &str, text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    format!("expected {what}, found {start:?}")
}

pub(super) fn number<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| expected("a whole number", text))
}

/// `0x10de`.
pub(super) fn hex<T: TryFrom<u32>>(text: &str) -> Result<T, String> {
    u32::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16)
        .ok()
        .and_then(|value| value.try_into().ok())
        .ok_or_else(|| expected("a hex id such as 0x10de", text))
}

/// `ff,0000000f`: words of 32 bits, the highest first.
pub(super) fn mask(text: &str) -> Result<CpuSet, String> {
    let invalid = || expected("a CPU mask such as ff,0000000f", text);
    let mut cpus = CpuSet::new();
    for (word, base) in text.rsplit(',').zip((0..).step_by(32)) {
        let word = u32::from_str_radix(word, 16).map_err(|_| invalid())?;
        if word == 0 {
            continue;
        }
        if base > MAX_ID {
            return Err(invalid());
        }
        cpus.extend(
            (0..32)
                .filter(|bit| word >> bit & 1 == 1)
                .map(|bit| CpuId(base + bit)),
        );
    }
    Ok(cpus)
}

/// A cache's size: `32768K`.
pub(super) fn cache_size(text: &str) -> Result<Bytes, String> {
    let size = |unit, bytes: fn(u64) -> Bytes| text.strip_suffix(unit)?.parse().ok().map(bytes);
    size('K', Bytes::kib)
        .or_else(|| size('M', Bytes::mib))
        .ok_or_else(|| expected("a size such as 1024K", text))
}

/// The total in a `meminfo` file, of a node or of the machine.
pub(super) fn memory_total(text: &str) -> Result<Bytes, String> {
    let (_, value) = text
        .lines()
        .find_map(|line| line.split_once("MemTotal:"))
        .ok_or("it has no MemTotal line")?;
    let value = value.trim();
    let kib = value
        .strip_suffix("kB")
        .and_then(|kib| kib.trim().parse().ok());
    kib.map(Bytes::kib)
        .filter(|total| *total <= MAX_MEMORY)
        .ok_or_else(|| expected(&format!("a MemTotal in kB, up to {MAX_MEMORY}"), value))
}

/// The value on the line `<key>: <value>`.
pub(super) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))
        .map(str::trim)
}
