//! Reads the items of a large `List`, laid out as kubectl does it, on all cores.
//!
//! No JSON string holds a line break, so the layout shows where to cut. If every piece is then a whole value, so is
//! their list. If not, the file is read in one piece, which finds the error.

use std::thread;

use memchr::memmem;

use super::Builder;
use crate::limits::MAX_VALUES;
use crate::tree::{Node, Value, line_breaks};

const START: &str = "\n    \"items\": [\n";
const BETWEEN: &str = ",\n        {\n";
const END: &str = "\n    ],\n";
/// Stands in for the items while the rest is read.
const MARK: &str = "the items";

pub(super) fn parse(text: &str, threads: usize) -> Option<Vec<Node>> {
    let start = memmem::find(text.as_bytes(), START.as_bytes())? + START.len();
    let end = start + memmem::rfind(&text.as_bytes()[start..], END.as_bytes())?;
    let (head, body, tail) = (&text[..start], &text[start..end], &text[end..]);

    let (mut parts, mut rest, mut line) = (Vec::new(), body, 1 + line_breaks(head));
    for left in (1..=threads).rev() {
        let share = rest.len() / left;
        let cut = memmem::find(&rest.as_bytes()[share..], BETWEEN.as_bytes()).map(|it| share + it);
        let part = &rest[..cut.unwrap_or(rest.len())];
        parts.push((part, line));
        line += line_breaks(part);
        let Some(cut) = cut else { break };
        rest = &rest[cut + 1..];
    }
    let parts = thread::scope(|scope| {
        let read =
            |&(part, line)| thread::Builder::new().spawn_scoped(scope, move || items(part, line));
        let threads = Vec::from_iter(parts.iter().map(read));
        (threads.into_iter().map(|it| it.ok()?.join().ok()?)).collect::<Option<Vec<_>>>()
    })?;
    if parts.iter().map(|(_, values)| values).sum::<usize>() > MAX_VALUES {
        return None;
    }

    let lines = "\n".repeat(line_breaks(body) as usize);
    let mut documents = super::parse_any(&format!("{head}{MARK:?}{lines}{tail}")).ok()?;
    let list = documents.first_mut()?.at_mut(&["items"])?;
    if !matches!(&list.value, Value::List(only) if only.len() == 1 && only[0].text() == Some(MARK))
    {
        return None;
    }
    list.value = Value::List(parts.into_iter().flat_map(|(items, _)| items).collect());
    Some(documents)
}

/// The values of `text`, which has commas between them, and how many they hold in all.
fn items(text: &str, line: u32) -> Option<(Vec<Node>, usize)> {
    let mut builder = Builder::new(text);
    (builder.line, builder.depth) = (line, 2);
    let (mut items, mut start) = (Vec::new(), 0);
    for end in memmem::find_iter(text.as_bytes(), BETWEEN).chain([text.len()]) {
        let mut parser = serde_json::Deserializer::from_str(&text[start..end]);
        items.extend(serde::de::DeserializeSeed::deserialize(&mut builder, &mut parser).ok()?);
        parser.end().ok()?;
        start = end + 1;
    }
    Some((items, builder.budget.values()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    fn list(items: usize) -> String {
        let item = |index| format!("        {{\n            \"n\": [{index}, \"é\"]\n        }}");
        let items = Vec::from_iter((0..items).map(item)).join(",\n");
        format!("{{\n    \"apiVersion\": \"v1\",{START}{items}{END}    \"kind\": \"List\"\n}}\n")
    }

    #[test]
    fn the_pieces_add_up_to_the_whole() {
        for (items, threads) in [(1, 1), (1, 4), (2, 2), (3, 8), (50, 3)] {
            let (text, whole) = (list(items), super::super::parse_any(&list(items)).ok());
            assert_eq!(format!("{:?}", parse(&text, threads)), format!("{whole:?}"));
        }
    }

    #[test]
    fn what_is_not_one_whole_list_is_left_alone() {
        let text = list(9);
        assert!(parse(&text.replace("[4,", "[4"), 2).is_none());
        assert!(parse(&text[..text.len() - 3], 2).is_none());
        assert!(parse(&text.repeat(2), 2).is_none());
        assert!(parse(&format!("{{\"items\": [], \"spec\": {text}}}"), 2).is_none());
    }

    /// Without their lines. What comes before a piece's first plain string has no exact one.
    fn values(documents: Option<&[Node]>) -> String {
        let text = format!("{documents:?}");
        let parts = text.split("line: ");
        (parts.map(|it| it.trim_start_matches(char::is_numeric))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damaged_text_is_read_alike_or_in_one_piece(
            threads in 1..5_usize,
            edits in prop::collection::vec((any::<Index>(), 0..3_usize, select(&[
                "", " ", "\n", "\r\n", ",", "\"", "\\n", "[", "]", "{", "}", "null,", "1,", "{},", "\"a\": 1,", "\"items\": [],",
                START, BETWEEN, END,
            ])), 1..3),
        ) {
            let mut text = list(4).replace('é', "e");
            for (place, removed, added) in edits {
                let start = place.index(text.len());
                text.replace_range(start..text.len().min(start + removed), added);
            }
            if let Some(pieces) = parse(&text, threads) {
                let whole = super::super::parse_any(&text).ok();
                prop_assert_eq!(values(Some(&pieces)), values(whole.as_deref()), "{}", text);
            }
        }
    }
}
