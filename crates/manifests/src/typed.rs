//! A tree as a serde deserializer, whose errors know their line and field.

use std::borrow::Cow;
use std::{fmt, slice};

use numaloom_accounting::Quantity;
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, Visitor};

use crate::error::Fault;
use crate::tree::{Entry, Node, Value};

/// `path` leads from the object to `node`.
pub(crate) fn read<T: DeserializeOwned>(node: &Node, path: &str) -> Result<T, Fault> {
    T::deserialize(Reader(node)).map_err(|Mismatch(mismatch)| {
        let field = path.to_owned() + &mismatch.field;
        let problem = match field.trim_start_matches('.') {
            "" => mismatch.problem,
            field => format!("{field}: {}", mismatch.problem),
        };
        Fault::new(mismatch.line.unwrap_or(node.line), problem)
    })
}

/// Boxed, since every step returns it.
#[derive(Debug)]
struct Mismatch(Box<Details>);

#[derive(Debug)]
struct Details {
    problem: String,
    /// Grows at its front as the error passes outward.
    field: String,
    line: Option<u32>,
}

impl Mismatch {
    fn within(mut self, step: &str, node: &Node) -> Self {
        self.0.field.insert_str(0, step);
        self.0.line.get_or_insert(node.line);
        self
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.problem)
    }
}

impl std::error::Error for Mismatch {}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self(Box::new(Details {
            problem: problem.to_string(),
            field: String::new(),
            line: None,
        }))
    }

    fn invalid_type(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::invalid_value(found, expected)
    }

    fn invalid_value(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "a sequence" => "a list",
            "i32" | "u32" | "i64" | "u64" => &format!("a whole number ({expected})"),
            other => other,
        };
        let found = match found {
            de::Unexpected::Seq => "a list".to_owned(),
            de::Unexpected::Map => "a map".to_owned(),
            other => other.to_string(),
        };
        Self::custom(format_args!("expected {expected}, but found {found}"))
    }
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a Node);

impl<'a> Reader<'a> {
    fn bare(self) -> Option<&'a str> {
        match &self.0.value {
            Value::Bare(text) => Some(text),
            _ => None,
        }
    }

    fn quantity(self) -> Result<Cow<'a, str>, Mismatch> {
        let text = match (self.bare().and_then(integer), self.0.text()) {
            (Some(number), _) => Cow::Owned(number.to_string()),
            (None, Some(text)) => Cow::Borrowed(text.trim()),
            (None, None) => {
                let problem = "expected a quantity such as 2, 500m or 4Gi, not a list or a map";
                return Err(Mismatch::custom(problem));
            }
        };
        if text.parse::<Quantity>().map_err(Mismatch::custom)? < Quantity::ZERO {
            return Err(Mismatch::custom(format_args!("{text} is negative")));
        }
        Ok(text)
    }
}

/// kubectl reads YAML 1.1, which has `1_000`, `0x10`, and `0644` in octal.
fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let digits = unsigned.replace('_', "");
    let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, digits.strip_prefix(prefix)?)))
        .filter(|(_, digits)| digits.starts_with(|first: char| first.is_ascii_hexdigit()))
        .unwrap_or((10, &digits));
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    i64::try_from(if text.starts_with('-') { -size } else { size }).ok()
}

fn float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    (is_any(["true", "yes", "on", "y"]).then_some(true))
        .or_else(|| is_any(["false", "no", "off", "n"]).then_some(false))
}

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match &self.0.value {
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::Bare(text) => match (integer(text), float(text), text.as_str()) {
                (Some(number), ..) => visitor.visit_i64(number),
                (_, Some(number), _) => match number.to_string().parse() {
                    Ok(whole) => visitor.visit_i64(whole),
                    Err(_) => visitor.visit_f64(number),
                },
                (.., "true" | "True" | "TRUE") => visitor.visit_bool(true),
                (.., "false" | "False" | "FALSE") => visitor.visit_bool(false),
                _ => visitor.visit_borrowed_str(text),
            },
            Value::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Value::Map(entries) => visitor.visit_map(Entries(entries)),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.bare().and_then(boolean) {
            Some(value) => visitor.visit_bool(value),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.0.text() {
            Some(text) => visitor.visit_borrowed_str(text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        // k8s-openapi takes any string for a quantity. This is the last moment at which its line is known.
        if name == "Quantity" {
            return visitor.visit_newtype_struct(StrDeserializer::new(&self.quantity()?));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.0.text() {
            Some(text) => visitor.visit_enum(BorrowedStrDeserializer::new(text)),
            None => visitor.visit_enum(MapAccessDeserializer::new(Entries(self.0.entries()))),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct seq tuple tuple_struct
        map struct identifier
    }
}

struct Items<'a>(std::iter::Enumerate<slice::Iter<'a, Node>>);

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let read = |(index, item)| {
            (seed.deserialize(Reader(item)))
                .map_err(|mismatch| mismatch.within(&format!("[{index}]"), item))
        };
        self.0.next().map(read).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

/// The entries whose values have not been read.
struct Entries<'a>(&'a [Entry]);

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let read = |(key, value): &'de Entry| {
            (seed.deserialize(BorrowedStrDeserializer::<Mismatch>::new(key)))
                .map_err(|mismatch| mismatch.within("", value))
        };
        self.0.first().map(read).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let (key, value) = (self.0.split_off_first())
            .ok_or_else(|| Mismatch::custom("a value was asked for before its key"))?;
        (seed.deserialize(Reader(value)))
            .map_err(|mismatch| mismatch.within(&format!(".{key}"), value))
    }
}
