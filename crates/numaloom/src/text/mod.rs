//! What the reports for people are made of: styles, small phrases, columns and trees.

mod gauges;
pub(crate) mod grid;
mod tree;

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

pub(crate) use self::gauges::{gauge, slots};
pub(crate) use self::tree::Tree;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const HEADING: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const NODE: Style = AnsiColor::Cyan.on_default().bold();
pub(crate) const GPU: Style = AnsiColor::Green.on_default();
pub(crate) const NIC: Style = AnsiColor::Blue.on_default();
pub(crate) const NOTICE: Style = AnsiColor::Yellow.on_default();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// `1 core`, `2 cores`.
pub(crate) fn count<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    let ending = if count == N::from(1) { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// `a, b and 7 more`, of `all` things whose first few are `names`.
pub(crate) fn abridge(names: &[impl Display], all: usize, most: usize) -> String {
    let shown = Vec::from_iter(names.iter().take(most).map(ToString::to_string));
    match all.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// In Kubernetes' units, cut to four figures or so: `1023Gi`, `79.6Gi`.
pub(crate) fn bytes(bytes: u64) -> String {
    let units = [(40, "Ti", 10), (30, "Gi", 1), (20, "Mi", 1), (10, "Ki", 1)];
    let Some((shift, unit, _)) = units
        .into_iter()
        .find(|(shift, _, least)| bytes >> shift >= *least)
    else {
        return bytes.to_string();
    };
    match (u128::from(bytes) * 10) >> shift {
        tenths if tenths % 10 == 0 || tenths >= 1000 => format!("{}{unit}", tenths / 10),
        tenths => format!("{}.{}{unit}", tenths / 10, tenths % 10),
    }
}

pub(crate) fn plural(count: usize, noun: &str) -> String {
    if count == 1 {
        noun.to_owned()
    } else {
        format!("{noun}s")
    }
}

/// The items of each key, in the order in which the keys first appear.
pub(crate) fn group_by<T, K: PartialEq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let key = key(&item);
        match groups.iter_mut().rfind(|(known, _)| *known == key) {
            Some((_, members)) => members.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}
