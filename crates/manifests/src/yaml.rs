//! YAML into trees, from the events of serde-saphyr's parser, which carry their lines.

mod block;

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, ScanError, Span, Tag};
use smol_str::SmolStr;

use crate::error::Fault;
use crate::limits::{Budget, check_depth, too_deep};
use crate::tree::{Entry, Node, Value, line_number};

const MERGE_KEY: &str = "<<";
const RENDER: &str = "if this is a template, render it first, as `helm template` does";

/// Below this the short cut would save no time that anyone could notice.
const LARGE_BYTES: usize = 256 << 10;

pub(crate) fn parse(text: &str) -> Result<Vec<Node>, Fault> {
    let quick = (text.len() >= LARGE_BYTES).then(|| block::parse(text));
    quick.flatten().map_or_else(|| parse_any(text), Ok)
}

fn events(text: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), ScanError>> {
    let mut options = granit_parser::Options::default();
    options.set_emit_comments(false);
    Parser::new_from_str_with_options(text, options)
}

fn parse_any(text: &str) -> Result<Vec<Node>, Fault> {
    let mut builder = Builder::default();
    for event in events(text) {
        let (event, span) = event.map_err(|error| fault(&error, text))?;
        let line = line_number(span.start.line());
        (builder.take(event, line)).map_err(|problem| Fault::new(line, problem))?;
    }
    Ok(builder.documents)
}

fn fault(error: &ScanError, text: &str) -> Fault {
    let (line, column) = (error.marker().line(), error.marker().col() + 1);
    let source = text.lines().nth(line.saturating_sub(1));
    let problem = match error.kind() {
        granit_parser::ErrorKind::RecursionLimitExceeded => too_deep(),
        _ if source.is_some_and(|source| source.contains("{{")) => {
            format!("bad YAML in column {column}: {}; {RENDER}", error.info())
        }
        _ => format!("bad YAML in column {column}: {}", error.info()),
    };
    Fault::new(line_number(line), problem)
}

#[derive(Default)]
struct Builder {
    documents: Vec<Node>,
    open: Vec<Collection>,
    /// The entries of all open maps, so that each map is allocated once, at its size.
    entries: Vec<Entry>,
    anchors: HashMap<usize, Option<Node>>,
    budget: Budget,
}

/// A list or a map whose end has not come yet.
struct Collection {
    line: u32,
    /// `None` for a map.
    items: Option<Vec<Node>>,
    /// Where a map's entries begin among the builder's.
    first_entry: usize,
    /// 0 if it has none.
    anchor: usize,
    /// The key that waits for its value.
    key: Option<SmolStr>,
    /// A null is not kept, but still hides a merged key.
    null_keys: Vec<SmolStr>,
}

impl Builder {
    fn take(&mut self, event: Event, line: u32) -> Result<(), String> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let node = scalar(&text, style, tag.as_deref()).map(|value| Node::new(line, value));
                self.finish(node, anchor)
            }
            Event::SequenceStart(_, anchor, _) => self.begin(line, true, anchor),
            Event::MappingStart(_, anchor, _) => self.begin(line, false, anchor),
            Event::SequenceEnd | Event::MappingEnd => self.end(),
            Event::Alias(anchor) => {
                let target = self.anchors.get(&anchor);
                let target = target.ok_or("an alias is inside the value that it names")?;
                let (bytes, depth) = target.as_ref().map_or((0, 0), measure);
                self.budget.count_copy(bytes)?;
                check_depth(self.open.len() + depth)?;
                self.finish(target.clone(), 0)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, line: u32, is_list: bool, anchor: usize) -> Result<(), String> {
        self.open.push(Collection {
            line,
            items: is_list.then(Vec::new),
            first_entry: self.entries.len(),
            anchor,
            key: None,
            null_keys: Vec::new(),
        });
        check_depth(self.open.len())
    }

    fn end(&mut self) -> Result<(), String> {
        let Some(collection) = self.open.pop() else {
            return Ok(());
        };
        let value = match collection.items {
            Some(items) => Value::List(items),
            None => {
                let mut entries = self.entries.drain(collection.first_entry..).collect();
                merge(&mut entries, collection.null_keys)?;
                Value::Map(entries)
            }
        };
        self.finish(Some(Node::new(collection.line, value)), collection.anchor)
    }

    /// Gives a whole value, or a null, to the collection around it.
    fn finish(&mut self, node: Option<Node>, anchor: usize) -> Result<(), String> {
        self.budget.count_value()?;
        if anchor != 0 {
            let (bytes, _) = node.as_ref().map_or((0, 0), measure);
            self.budget.count_copy(bytes)?;
            self.anchors.insert(anchor, node.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            self.documents.extend(node);
            return Ok(());
        };
        match (&mut parent.items, parent.key.take()) {
            (Some(items), _) => items.extend(node),
            (None, Some(key)) => match node {
                Some(node) => self.entries.push((key, node)),
                None => parent.null_keys.push(key),
            },
            _ => {
                parent.key = Some(match node.map(|key| key.value) {
                    Some(Value::Text(key) | Value::Bare(key)) => key,
                    Some(_) => return Err(format!("a key is a list or a map; {RENDER}")),
                    None => "null".into(),
                });
            }
        }
        Ok(())
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Option<Value> {
    let is_bare = match tag.and_then(Tag::core_suffix) {
        Some(kind) => kind != "str",
        None => style == ScalarStyle::Plain,
    };
    match text {
        _ if !is_bare => Some(Value::Text(text.into())),
        "" | "~" | "null" | "Null" | "NULL" => None,
        _ => Some(Value::Bare(text.into())),
    }
}

/// Replaces `<<` by the entries of its maps. A map's own keys win, and then the earlier map's.
fn merge(entries: &mut Vec<Entry>, null_keys: Vec<SmolStr>) -> Result<(), String> {
    if entries.iter().all(|(key, _)| key != MERGE_KEY) {
        return Ok(());
    }
    let merged: Vec<Entry> = (entries.extract_if(.., |(key, _)| key == MERGE_KEY)).collect();
    let mut keys: HashSet<SmolStr> = entries.iter().map(|(key, _)| key.clone()).collect();
    keys.extend(null_keys);
    let maps = merged.into_iter().flat_map(|(_, node)| match node.value {
        Value::List(maps) => maps,
        _ => vec![node],
    });
    for map in maps {
        let Value::Map(more) = map.value else {
            return Err(format!("{MERGE_KEY} takes a map, or a list of maps"));
        };
        entries.extend((more.into_iter().rev()).filter(|(key, _)| keys.insert(key.clone())));
    }
    Ok(())
}

/// The memory that a value takes, and how deep it is nested.
fn measure(node: &Node) -> (usize, usize) {
    let add = |(bytes, depth): (usize, usize), (key, child): (&str, &Node)| {
        let (child_bytes, child_depth) = measure(child);
        (bytes + key.len() + child_bytes, depth.max(child_depth + 1))
    };
    let own = size_of::<Entry>();
    match &node.value {
        Value::Text(text) | Value::Bare(text) => (own + text.len(), 0),
        Value::List(items) => items.iter().map(|item| ("", item)).fold((own, 1), add),
        Value::Map(entries) => (entries.iter())
            .map(|(key, child)| (key.as_str(), child))
            .fold((own, 1), add),
    }
}
