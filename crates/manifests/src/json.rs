//! JSON into trees. This is several times faster than reading it as YAML, and allows one document after another.

mod list;

use std::{fmt, thread};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use smol_str::{SmolStr, ToSmolStr};

use crate::error::Fault;
use crate::limits::{Budget, check_depth};
use crate::tree::{Entry, Node, Value, line_breaks, line_number};

/// Each thread gets at least this much.
const BYTES_PER_THREAD: usize = 2 << 20;

pub(crate) fn parse(text: &str) -> serde_json::Result<Vec<Node>> {
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let shared = match text.len() / BYTES_PER_THREAD {
        0 | 1 => None,
        threads => list::parse(text, threads.min(cores())),
    };
    shared.map_or_else(|| parse_any(text), Ok)
}

fn parse_any(text: &str) -> serde_json::Result<Vec<Node>> {
    let mut builder = Builder::new(text);
    let mut parser = serde_json::Deserializer::from_str(text);
    let mut documents = Vec::new();
    loop {
        match (&mut builder).deserialize(&mut parser) {
            Ok(document) => documents.extend(document),
            // Asking the parser whether more follows would count the lines so far, once for each document.
            Err(error) if error.is_eof() && builder.depth == 0 && !ends_in_a_word(text) => {
                return Ok(documents);
            }
            Err(error) => return Err(error),
        }
    }
}

fn ends_in_a_word(text: &str) -> bool {
    !text.trim_end().ends_with(['}', ']'])
}

pub(crate) fn fault(error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let (problem, _) = message.rsplit_once(" at line ").unwrap_or((&message, ""));
    let problem = if error.is_eof() {
        "the JSON stops here; the file is cut short".to_owned()
    } else if error.is_syntax() {
        format!("bad JSON in column {}: {problem}", error.column())
    } else {
        problem.to_owned()
    };
    Fault::new(line_number(error.line()), problem)
}

struct Builder<'text> {
    /// The text from the latest string on.
    unread: &'text str,
    line: u32,
    depth: usize,
    budget: Budget,
    /// The entries of all open maps, so that each map is allocated once, at its size.
    entries: Vec<Entry>,
}

impl<'text> Builder<'text> {
    fn new(text: &'text str) -> Self {
        Self {
            unread: text,
            line: 1,
            depth: 0,
            budget: Budget::default(),
            entries: Vec::new(),
        }
    }

    /// The parser tells no positions, but a string that it borrows from the text has an address.
    fn advance_to(&mut self, string: &str) {
        let offset = (string.as_ptr().addr()).wrapping_sub(self.unread.as_ptr().addr());
        if let Some((read, unread)) = self.unread.split_at_checked(offset) {
            self.line += line_breaks(read);
            self.unread = unread;
        }
    }

    fn node<E: de::Error>(&mut self, line: u32, value: Value) -> Result<Option<Node>, E> {
        self.budget.count_value().map_err(E::custom)?;
        Ok(Some(Node::new(line, value)))
    }

    fn bare<E: de::Error>(&mut self, value: impl ToSmolStr) -> Result<Option<Node>, E> {
        self.node(self.line, Value::Bare(value.to_smolstr()))
    }

    fn descend<E: de::Error>(&mut self) -> Result<(), E> {
        self.depth += 1;
        check_depth(self.depth).map_err(E::custom)
    }
}

impl<'text> DeserializeSeed<'text> for &mut Builder<'text> {
    type Value = Option<Node>;

    fn deserialize<D: Deserializer<'text>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'text> Visitor<'text> for &mut Builder<'text> {
    type Value = Option<Node>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
        self.bare(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
        self.bare(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self::Value, E> {
        self.bare(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
        self.bare(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        self.node(self.line, Value::Text(text.into()))
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'text str) -> Result<Self::Value, E> {
        self.advance_to(text);
        self.visit_str(text)
    }

    fn visit_seq<A: SeqAccess<'text>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        self.descend()?;
        let line = self.line;
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(&mut *self)? {
            items.extend(item);
        }
        items.shrink_to_fit();
        self.depth -= 1;
        self.node(line, Value::List(items))
    }

    fn visit_map<A: MapAccess<'text>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        self.descend()?;
        let (start, mut first_line) = (self.entries.len(), None);
        while let Some(key) = map.next_key_seed(&mut *self)? {
            first_line.get_or_insert(self.line);
            let key = key.as_ref().and_then(Node::text).map(SmolStr::new);
            let value = map.next_value_seed(&mut *self)?;
            self.entries.extend(key.zip(value));
        }
        self.depth -= 1;
        let entries = self.entries.drain(start..).collect();
        self.node(first_line.unwrap_or(self.line), Value::Map(entries))
    }
}
