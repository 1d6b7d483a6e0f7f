//! CEL's values, and how they compare.

use std::cmp::Ordering;
use std::sync::Arc;

use numaloom_accounting::Quantity;

use super::{Evaluated, Fault, Meter, failed};

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(Arc<str>),
    Bytes(Arc<[u8]>),
    List(Arc<[Value]>),
    Map(Arc<Map>),
    Optional(Option<Arc<Value>>),
    Type(&'static str),
    Quantity(Arc<Quantity>),
    Version(Arc<semver::Version>),
    /// A pattern that was compiled with the expression.
    Pattern(Arc<regex::bytes::Regex>),
    /// Stands for a value that differs by device. An evaluation that never reads it holds for them all.
    Withheld,
}

#[derive(Debug, Default)]
pub(crate) struct Map {
    pub(crate) entries: Vec<(Value, Value)>,
    /// Whether a missing key gives an empty map, as a missing domain does.
    pub(crate) of_domains: bool,
}

impl Map {
    pub(super) fn find(&self, key: &Value, meter: &mut Meter) -> Evaluated<Option<&Value>> {
        // A lookup costs Kubernetes 1, so one in a device's few entries should cost us no more.
        meter.spend(self.entries.len() / 8)?;
        for (candidate, value) in &self.entries {
            if candidate.equals(key, meter)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}

impl Value {
    pub(crate) fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub(crate) fn map(entries: Vec<(Self, Self)>) -> Self {
        Self::Map(Arc::new(Map {
            entries,
            of_domains: false,
        }))
    }

    pub(super) fn count(count: usize) -> Self {
        Self::Int(count.try_into().unwrap_or(i64::MAX))
    }

    pub(super) fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Arc::new))
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Text(_) | Self::Pattern(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Quantity(_) => "quantity",
            Self::Version(_) => "semver",
            Self::Withheld => "dyn",
        }
    }

    pub(crate) fn truth(&self) -> Evaluated<bool> {
        match self {
            Self::Bool(it) => Ok(*it),
            other => failed(format!(
                "expected true or false, but got a value of type {}",
                other.type_name()
            )),
        }
    }

    pub(super) fn equals(&self, other: &Self, meter: &mut Meter) -> Evaluated<bool> {
        Ok(match (self, other) {
            (Self::Withheld, _) | (_, Self::Withheld) => return Err(Fault::Withheld),
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => true,
            (Self::Optional(Some(a)), Self::Optional(Some(b))) => a.equals(b, meter)?,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Text(a), Self::Text(b)) if a.len() != b.len() => false,
            (Self::Quantity(a), Self::Quantity(b)) => a == b,
            (Self::Version(a), Self::Version(b)) => {
                meter.spend_bytes(a.pre.len())?;
                a.cmp_precedence(b).is_eq()
            }
            (Self::List(a), Self::List(b)) if a.len() == b.len() => {
                meter.spend(a.len())?;
                for (a, b) in a.iter().zip(b.iter()) {
                    if !a.equals(b, meter)? {
                        return Ok(false);
                    }
                }
                true
            }
            (Self::Map(a), Self::Map(b)) if a.entries.len() == b.entries.len() => {
                meter.spend(a.entries.len())?;
                for (key, a) in &a.entries {
                    match b.find(key, meter)? {
                        Some(b) if a.equals(b, meter)? => {}
                        _ => return Ok(false),
                    }
                }
                true
            }
            _ => self.order(other, meter)? == Some(Ordering::Equal),
        })
    }

    /// `None` where the two have no order.
    #[expect(
        clippy::cast_precision_loss,
        reason = "CEL compares mixed numbers as doubles"
    )]
    pub(super) fn order(&self, other: &Self, meter: &mut Meter) -> Evaluated<Option<Ordering>> {
        let whole = |value: &Self| match *value {
            Self::Int(it) => Some(i128::from(it)),
            Self::Uint(it) => Some(i128::from(it)),
            _ => None,
        };
        let real = |value: &Self| match *value {
            Self::Double(it) => Some(it),
            _ => whole(value).map(|it| it as f64),
        };
        Ok(match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Text(a), Self::Text(b)) => meter
                .spend_bytes(a.len().min(b.len()))
                .map(|()| Some(a.cmp(b)))?,
            (Self::Bytes(a), Self::Bytes(b)) => meter
                .spend_bytes(a.len().min(b.len()))
                .map(|()| Some(a.cmp(b)))?,
            _ => match whole(self).zip(whole(other)) {
                Some((a, b)) => Some(a.cmp(&b)),
                None => real(self)
                    .zip(real(other))
                    .and_then(|(a, b)| a.partial_cmp(&b)),
            },
        })
    }

    /// Where the value is among `items`.
    pub(super) fn position<'a>(
        &self,
        items: impl IntoIterator<Item = &'a Self>,
        meter: &mut Meter,
    ) -> Evaluated<Option<usize>> {
        for (index, item) in items.into_iter().enumerate() {
            meter.spend(1)?;
            if item.equals(self, meter)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

pub(super) fn no_overload<T>(function: &str, arguments: &[Value]) -> Evaluated<T> {
    let types: Vec<_> = arguments.iter().map(Value::type_name).collect();
    failed(format!(
        "no such overload: {} on ({})",
        function.trim_matches(['_', '@']),
        types.join(", ")
    ))
}
