//! A short cut through large files in the plain block style that kubectl prints. It is several times faster.
//!
//! It knows only indentation, and keys and values that need no unescaping. Any other entry is cut out by its
//! indentation and given to the real parser. At anything unexpected it gives up, and that parser reads the whole file,
//! so every error is that parser's.

use serde_saphyr::granit_parser::{Event, ScalarStyle};

use super::{Builder, events, scalar};
use crate::tree::{Node, Value, line_number};

/// YAML allows no longer key on one line with its value.
const MAX_KEY_BYTES: usize = 1000;

pub(super) fn parse(text: &str) -> Option<Vec<Node>> {
    let mut reader = Reader {
        text,
        next: Line::first_from(text, 0, 1),
        builder: Builder::default(),
        open: Vec::new(),
        awaits_value: true,
    };
    while let Some(line) = reader.advance() {
        match line.content {
            "---" if line.column == 0 => reader.end_document()?,
            comment if comment.starts_with('#') && is_printable(comment) => {}
            _ => reader.line(line)?,
        }
    }
    reader.end_document()?;
    Some(reader.builder.documents)
}

/// A line that is not blank, from some column on.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: u32,
    /// Where the whole line starts and ends in the text.
    span: (usize, usize),
    column: usize,
    content: &'a str,
}

impl<'a> Line<'a> {
    fn first_from(text: &'a str, mut start: usize, mut number: u32) -> Option<Self> {
        loop {
            let rest = text.get(start..).filter(|rest| !rest.is_empty())?;
            let length = memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len());
            let whole = Self {
                number,
                span: (start, start + length + 1),
                column: 0,
                content: rest[..length].strip_suffix('\r').unwrap_or(&rest[..length]),
            };
            match whole.after(0) {
                Self { content: "", .. } => (start, number) = (whole.span.1, number + 1),
                line => return Some(line),
            }
        }
    }

    /// Without so many bytes, and the spaces that follow them.
    fn after(self, bytes: usize) -> Self {
        let spaces = self.content.as_bytes()[bytes..].iter();
        let skipped = bytes + spaces.take_while(|&&it| it == b' ').count();
        Self {
            column: self.column + skipped,
            content: &self.content[skipped..],
            ..self
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    List,
    Map,
}

struct Reader<'a> {
    text: &'a str,
    next: Option<Line<'a>>,
    builder: Builder,
    /// The column of each collection that has not ended.
    open: Vec<(usize, Shape)>,
    awaits_value: bool,
}

impl<'a> Reader<'a> {
    fn advance(&mut self) -> Option<Line<'a>> {
        let line = self.next?;
        self.next = Line::first_from(self.text, line.span.1, line.number + 1);
        Some(line)
    }

    fn goes_on_below(&self, line: Line) -> bool {
        self.next.is_some_and(|next| next.column > line.column)
    }

    fn line(&mut self, mut line: Line<'a>) -> Option<()> {
        if line.content.starts_with("- ") {
            self.enter(line, Shape::List)?;
            let item = line.after(1);
            if key_length(item.content).is_none() {
                return match value(item.content).filter(|_| !self.goes_on_below(line)) {
                    Some(value) => self.give(line, value),
                    None => self.delegate(line),
                };
            }
            (line, self.awaits_value) = (item, true);
        }
        self.enter(line, Shape::Map)?;
        let Some(length) = key_length(line.content) else {
            return line.content.starts_with('"').then(|| self.delegate(line))?;
        };
        let key = scalar(&line.content[..length], ScalarStyle::Plain, None);
        match line.after(length + 1).content {
            "" => {
                self.awaits_value = true;
                self.give(line, key)
            }
            rest => match value(rest).filter(|_| !self.goes_on_below(line)) {
                Some(value) => self.give(line, key).and_then(|()| self.give(line, value)),
                None => self.delegate(line),
            },
        }
    }

    fn give(&mut self, line: Line, value: Option<Value>) -> Option<()> {
        let node = value.map(|value| Node::new(line.number, value));
        self.builder.finish(node, 0).ok()
    }

    /// Begins or returns to the collection that `line` is an entry of.
    fn enter(&mut self, line: Line, shape: Shape) -> Option<()> {
        let here = (line.column, shape);
        // A list may stand in the column of its key.
        let is_inside = |inner: (usize, Shape), outer: (usize, Shape)| {
            inner.0 > outer.0 || (inner, outer) == ((outer.0, Shape::List), (inner.0, Shape::Map))
        };
        if std::mem::take(&mut self.awaits_value) {
            if self.open.last().is_none_or(|&outer| is_inside(here, outer)) {
                self.open.push(here);
                return self
                    .builder
                    .begin(line.number, shape == Shape::List, 0)
                    .ok();
            }
            self.give(line, None)?;
        }
        while self.open.pop_if(|inner| is_inside(*inner, here)).is_some() {
            self.builder.end().ok()?;
        }
        (self.open.last() == Some(&here)).then_some(())
    }

    fn end_document(&mut self) -> Option<()> {
        if std::mem::replace(&mut self.awaits_value, true) {
            self.builder.finish(None, 0).ok()?;
        }
        (self.open.drain(..)).try_for_each(|_| self.builder.end().ok())
    }

    /// The real parser reads the entry as a collection of one, whose own start and end are dropped.
    fn delegate(&mut self, line: Line) -> Option<()> {
        while self.goes_on_below(line) {
            self.advance();
        }
        let end = self.next.map_or(self.text.len(), |next| next.span.0);
        let entry = " ".repeat(line.column) + &self.text[line.span.0 + line.column..end];
        // The parser takes a lone one for the end of a line.
        if entry.split('\r').skip(1).any(|it| !it.starts_with('\n')) {
            return None;
        }
        self.builder.anchors.clear();
        let mut depth = 0;
        for event in events(&entry) {
            let (event, span) = event.ok()?;
            let before = depth;
            match &event {
                Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
                Event::SequenceEnd | Event::MappingEnd => depth -= 1,
                Event::Scalar(..) if depth == 0 => return None,
                // Where an empty one lies depends on what follows it.
                Event::Scalar(text, ScalarStyle::Literal | ScalarStyle::Folded, ..)
                    if text.trim().is_empty() =>
                {
                    return None;
                }
                _ => {}
            }
            if before > 0 && depth > 0 {
                let number = line.number + line_number(span.start.line()) - 1;
                self.builder.take(event, number).ok()?;
            }
        }
        Some(())
    }
}

fn is_printable(text: &str) -> bool {
    text.bytes().all(|it| matches!(it, b' '..=b'~'))
}

/// How far `text` is a plain scalar for certain: to its end, or to a colon that ends a key.
fn plain_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    if !bytes
        .first()
        .is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'/')
    {
        return None;
    }
    for (index, byte) in bytes.iter().enumerate() {
        match (byte, bytes.get(index + 1)) {
            (b':', None | Some(b' ')) => return Some(index),
            (b' ', None | Some(b'#' | b':')) => return None,
            (b' '..=b'~', _) => {}
            _ => return None,
        }
    }
    Some(bytes.len())
}

fn key_length(text: &str) -> Option<usize> {
    plain_length(text).filter(|&length| length < text.len().min(MAX_KEY_BYTES))
}

/// The value that is all of `text`, which may be a null.
fn value(text: &str) -> Option<Option<Value>> {
    let quoted = text.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    match (text, quoted) {
        (_, Some(inner)) if is_printable(inner) && !inner.contains(['"', '\\']) => {
            Some(scalar(inner, ScalarStyle::DoubleQuoted, None))
        }
        ("{}", _) => Some(Some(Value::Map(Vec::new()))),
        ("[]", _) => Some(Some(Value::List(Vec::new()))),
        _ => {
            (plain_length(text) == Some(text.len())).then(|| scalar(text, ScalarStyle::Plain, None))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    const DUMP: &str = r#"# A comment
apiVersion: v1
items:
- kind: Pod
  metadata:
    annotations:
      applied: |
        {"a": 1}

        # no comment
      "8": 'it''s'
    creationTimestamp: null
    labels:
    name: "web"
  spec:
    args:
    - --port=80
    - /bin/sh
    - two
      lines
    -   a: 1
        b: []
    - - nested
    expression: device.driver == "a" &&
      device.x == "b"[0]
    url: http://a:80/#b # comment
    nested:
        - {}
        - "é\n"
    last:
kind: List
---
---
a: {b: &c [1], d: *c}
"#;

    /// Whether the short cut has read the text. If so, the real parser must find the same, line for line.
    fn agrees(text: &str) -> bool {
        let Some(quick) = parse(text) else {
            return false;
        };
        let thorough = super::super::parse_any(text).map_err(|it| it.problem);
        assert_eq!(
            format!("{:?}", Ok::<_, ()>(quick)),
            format!("{thorough:?}"),
            "\n{text}"
        );
        true
    }

    #[test]
    fn what_kubectl_prints_takes_the_short_cut() {
        assert!(agrees(DUMP) && agrees(&DUMP.replace('\n', "\r\n")) && agrees(DUMP.trim_end()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damaged_text_is_read_alike_or_left_to_the_real_parser(
            edits in prop::collection::vec((any::<Index>(), 0..4_usize, select(&[
                "", " ", "  ", "\n", "\n  ", "\r", "\t", ":", ": ", "- ", "-", "#", " #", "\"", "'", "|", ">+", "&c ", "*c",
                "? ", "[", "{", "!!str ", "<<: ", "---", "\n---\n", "\n...\n", "%", "~", "\\", "x",
            ])), 1..4),
        ) {
            let mut text = DUMP.replace('é', "e");
            for (place, removed, added) in edits {
                let start = place.index(text.len());
                text.replace_range(start..text.len().min(start + removed), added);
            }
            agrees(&text);
        }
    }
}
