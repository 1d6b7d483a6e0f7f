//! From a file's bytes to its documents, and from a document to its objects.

use std::borrow::Cow;
use std::sync::Arc;

use crate::error::Fault;
use crate::tree::{Node, Value, line_breaks};
use crate::upgrade::upgrade;
use crate::{Manifests, Object, Origin, json, yaml};

const JOINED_MARK: &str = "\n\u{feff}";

/// UTF-8, or what a byte order mark says.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Fault> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    match memchr::memchr(0, text.as_bytes()) {
        Some(zero) => Err(Fault::new(
            line_breaks(&text[..zero]) + 1,
            "this is binary data; a manifest is text, in UTF-8 or in UTF-16 with a byte order mark",
        )),
        None => Ok(text),
    }
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Vec<Node>, Fault> {
    let mut text = decode(bytes)?;
    // Files that are joined into one keep their byte order marks.
    if memchr::memmem::find(text.as_bytes(), JOINED_MARK.as_bytes()).is_some() {
        text = text.replace(JOINED_MARK, "\n").into();
    }
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml::parse(&text);
    }
    json::parse(&text).or_else(|error| {
        let as_json = json::fault(&error);
        if !error.is_syntax() {
            return Err(as_json);
        }
        // YAML may begin with a brace too. The parser that got further is the one that was meant.
        yaml::parse(&text).map_err(|as_yaml| {
            if as_yaml.line > as_json.line {
                as_yaml
            } else {
                as_json
            }
        })
    })
}

pub(crate) fn unpack(document: Node, file: &Arc<str>, into: &mut Manifests) -> Result<(), Fault> {
    let known = ["apiVersion", "kind", "metadata", "spec", "items"];
    let is_map = matches!(document.value, Value::Map(_));
    if is_map && known.iter().all(|key| document.get(key).is_none()) {
        // Such as a chart's values, or the lines in which Helm says what it has pulled.
        into.skipped.push(Origin::new(file, document.line));
        return Ok(());
    }
    add_objects(document, file, &mut into.objects)
}

fn add_objects(mut node: Node, file: &Arc<str>, objects: &mut Vec<Object>) -> Result<(), Fault> {
    match node.value {
        Value::Map(_) => {}
        Value::List(items) => {
            return (items.into_iter()).try_for_each(|item| add_objects(item, file, objects));
        }
        Value::Text(_) | Value::Bare(_) => {
            let problem = "this is not a Kubernetes object, which has an apiVersion and a kind";
            return Err(Fault::new(node.line, problem));
        }
    }
    let kind = type_field(&node, "kind")?.to_owned();
    let (Some(item_kind), Some(_)) = (kind.strip_suffix("List"), node.get("items")) else {
        type_field(&node, "apiVersion")?;
        upgrade(&mut node);
        objects.push(Object::new(Origin::new(file, node.line), node));
        return Ok(());
    };
    // The API server leaves the type out of a typed list's items.
    if !item_kind.is_empty() {
        let version = type_field(&node, "apiVersion")?.to_owned();
        for item in node.items_mut(&["items"]) {
            for (key, text) in [("kind", item_kind), ("apiVersion", &version)] {
                if item.get(key).is_none() {
                    item.set_text(key, text);
                }
            }
        }
    }
    (node.remove("items")).map_or(Ok(()), |items| add_objects(items, file, objects))
}

fn type_field<'a>(object: &'a Node, key: &str) -> Result<&'a str, Fault> {
    let mut values = (object.entries().iter()).filter(|(name, _)| name == key);
    let text = values.next().and_then(|(_, value)| value.text());
    if let Some((_, second)) = values.next() {
        let problem = format!("this object has a second {key}; put --- between objects");
        return Err(Fault::new(second.line, problem));
    }
    text.filter(|text| !text.is_empty()).ok_or_else(|| {
        let problem = format!(
            "this object has no {key}; the file is cut short, or is not a Kubernetes manifest"
        );
        Fault::new(object.line, problem)
    })
}
