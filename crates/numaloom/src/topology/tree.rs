//! The picture's materials: a tree of lines, styles, and small phrases.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

pub(super) const HEADING: Style = Style::new().bold();
pub(super) const FAINT: Style = Style::new().dimmed();
pub(super) const NODE: Style = AnsiColor::Cyan.on_default().bold();
pub(super) const GPU: Style = AnsiColor::Green.on_default();
pub(super) const NIC: Style = AnsiColor::Blue.on_default();
pub(super) const NOTICE: Style = AnsiColor::Yellow.on_default();

pub(super) struct Tree {
    pub(super) line: String,
    pub(super) branches: Vec<Tree>,
}

impl Tree {
    pub(super) fn new(line: String, branches: Vec<Self>) -> Self {
        Self { line, branches }
    }

    pub(super) fn leaf(line: String) -> Self {
        Self::new(line, Vec::new())
    }

    pub(super) fn draw(&self) -> String {
        let mut drawing = format!("{}\n", self.line);
        self.draw_branches("", &mut drawing);
        drawing
    }

    fn draw_branches(&self, indent: &str, drawing: &mut String) {
        for (index, branch) in self.branches.iter().enumerate() {
            let is_last = index + 1 == self.branches.len();
            let (twig, below) = if is_last {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            drawing.push_str(&format!("{FAINT}{indent}{twig}{FAINT:#}{}\n", branch.line));
            branch.draw_branches(&format!("{indent}{below}"), drawing);
        }
    }
}

pub(super) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// `1 core`, `2 cores`.
pub(super) fn count(count: usize, noun: &str) -> String {
    format!("{count} {}", plural(count, noun))
}

pub(super) fn plural(count: usize, noun: &str) -> String {
    if count == 1 {
        noun.to_owned()
    } else {
        format!("{noun}s")
    }
}

/// The items of each key, in the order in which the keys first appear.
pub(super) fn group_by<T, K: PartialEq>(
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
