//! A document as a tree that remembers its lines.

use smol_str::SmolStr;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) line: u32,
    pub(crate) value: Value,
}

/// Nulls are left out while parsing, so a null field is an absent one.
#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// A string for certain.
    Text(SmolStr),
    /// Written without quotes. The field that reads it decides what it is, so `version: 1.10` stays a label and a
    /// quantity keeps every digit.
    Bare(SmolStr),
    List(Vec<Node>),
    /// Where a key is repeated, the last one counts, as it does for kubectl.
    Map(Vec<Entry>),
}

pub(crate) type Entry = (SmolStr, Node);

impl Node {
    pub(crate) fn new(line: u32, value: Value) -> Self {
        Self { line, value }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Bare(text) => Some(text),
            Value::List(_) | Value::Map(_) => None,
        }
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(crate) fn entries_mut(&mut self) -> Option<&mut Vec<Entry>> {
        match &mut self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let (_, node) = self.entries().iter().rfind(|(name, _)| name == key)?;
        Some(node)
    }

    pub(crate) fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    /// Goes along a field such as `spec.tasks[1].name` as far as it can. Returns where it got, and what is left.
    pub(crate) fn follow<'f>(&self, field: &'f str) -> (&Self, &'f str) {
        let step = field.trim_start_matches('.');
        let bracketed = step.strip_prefix('[').and_then(|it| it.split_once(']'));
        let next = match (&self.value, bracketed) {
            (Value::List(items), Some((index, rest))) => {
                (index.parse().ok()).and_then(|index: usize| Some((items.get(index)?, rest)))
            }
            (_, Some((key, rest))) => self.get(key.trim_matches('"')).map(|node| (node, rest)),
            // A key may have dots of its own, so the longest that fits is meant.
            (_, None) => (self.entries().iter())
                .filter_map(|(key, node)| Some((node, step.strip_prefix(key.as_str())?)))
                .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .max_by_key(|(_, rest)| step.len() - rest.len()),
        };
        match next {
            Some((node, rest)) if !field.is_empty() => node.follow(rest),
            _ => (self, field),
        }
    }

    pub(crate) fn at_mut(&mut self, path: &[&str]) -> Option<&mut Self> {
        path.iter().try_fold(self, |node, key| {
            let (_, child) = (node.entries_mut()?.iter_mut()).rfind(|(name, _)| name == key)?;
            Some(child)
        })
    }

    /// The items of the list at `path`, if there is one.
    pub(crate) fn items_mut(&mut self, path: &[&str]) -> &mut [Self] {
        match self.at_mut(path).map(|node| &mut node.value) {
            Some(Value::List(items)) => items,
            _ => &mut [],
        }
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Self> {
        let removed = self.entries_mut()?.extract_if(.., |(name, _)| name == key);
        removed.last().map(|(_, node)| node)
    }

    pub(crate) fn set(&mut self, key: &str, value: Self) {
        self.remove(key);
        if let Some(entries) = self.entries_mut() {
            entries.push((key.into(), value));
        }
    }

    pub(crate) fn set_text(&mut self, key: &str, text: &str) {
        self.set(key, Self::new(self.line, Value::Text(text.into())));
    }
}

/// Files are too small to hold more lines than this counts.
pub(crate) fn line_number(line: usize) -> u32 {
    u32::try_from(line).unwrap_or(u32::MAX)
}

pub(crate) fn line_breaks(text: &str) -> u32 {
    line_number(memchr::memchr_iter(b'\n', text.as_bytes()).count())
}
