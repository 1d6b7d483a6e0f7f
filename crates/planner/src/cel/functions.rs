//! The functions of Kubernetes' CEL environment, but for those on text.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use cel::common::ast::operators as op;
use numaloom_accounting::Quantity;

use super::check::Kind;
use super::operators::{arithmetic, in_range};
use super::value::no_overload;
use super::{Evaluated, Fault, Meter, Value, failed, text};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Global,
    Method,
    Either,
}

/// Names, how they are called, their number of arguments with the target, and what they give.
const SIGNATURES: [(&str, Style, RangeInclusive<usize>, Kind); 28] = [
    ("size", Style::Either, 1..=1, Kind::Number),
    ("matches", Style::Either, 2..=2, Kind::Bool),
    ("sign", Style::Either, 1..=1, Kind::Number),
    ("int uint double", Style::Global, 1..=1, Kind::Number),
    ("string", Style::Global, 1..=1, Kind::Text),
    ("bool isQuantity", Style::Global, 1..=1, Kind::Bool),
    (
        "dyn type bytes optional.of",
        Style::Global,
        1..=1,
        Kind::Any,
    ),
    ("optional.none", Style::Global, 0..=0, Kind::Any),
    ("quantity", Style::Global, 1..=1, Kind::Quantity),
    ("semver", Style::Global, 1..=2, Kind::Version),
    ("isSemver", Style::Global, 1..=2, Kind::Bool),
    (
        "sets.contains sets.equivalent sets.intersects",
        Style::Global,
        2..=2,
        Kind::Bool,
    ),
    (
        "hasValue isInteger isSorted",
        Style::Method,
        1..=1,
        Kind::Bool,
    ),
    (
        "value sum min max first last",
        Style::Method,
        1..=1,
        Kind::Any,
    ),
    ("or orValue", Style::Method, 2..=2, Kind::Any),
    (
        "asInteger asApproximateFloat major minor patch",
        Style::Method,
        1..=1,
        Kind::Number,
    ),
    ("add sub", Style::Method, 2..=2, Kind::Quantity),
    ("compareTo", Style::Method, 2..=2, Kind::Number),
    (
        "isLessThan isGreaterThan includes contains startsWith endsWith",
        Style::Method,
        2..=2,
        Kind::Bool,
    ),
    ("indexOf lastIndexOf", Style::Method, 2..=3, Kind::Number),
    (
        "lowerAscii upperAscii trim",
        Style::Method,
        1..=1,
        Kind::Text,
    ),
    ("charAt find", Style::Method, 2..=2, Kind::Text),
    ("substring", Style::Method, 2..=3, Kind::Text),
    ("replace", Style::Method, 3..=4, Kind::Text),
    ("join", Style::Method, 1..=2, Kind::Text),
    ("split findAll", Style::Method, 2..=3, Kind::List),
    ("distinct sort", Style::Method, 1..=1, Kind::List),
    ("slice", Style::Method, 3..=3, Kind::List),
];

/// Kubernetes has these too. A selector that reaches one is undecided, not wrong.
const UNSUPPORTED: &str = "timestamp duration getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek \
    getHours getMinutes getSeconds getMilliseconds url isURL getScheme getHost getHostname getPort getEscapedPath \
    getQuery ip isIP ip.isCanonical family isUnspecified isLoopback isLinkLocalMulticast isLinkLocalUnicast \
    isGlobalUnicast cidr isCIDR containsIP containsCIDR masked prefixLength format validate strings.quote flatten \
    reverse lists.range optional.ofNonZeroValue optional.unwrap unwrapOpt";

/// `None` for a function of Kubernetes' that we lack.
pub(super) fn signature(
    name: &str,
    style: Style,
    arguments: usize,
) -> Result<Option<(&'static str, Kind)>, String> {
    for (names, allowed, counts, kind) in SIGNATURES {
        if let Some(name) = names.split(' ').find(|it| *it == name) {
            return match (
                allowed == style || allowed == Style::Either,
                counts.contains(&arguments),
            ) {
                (true, true) => Ok(Some((name, kind))),
                (true, false) => Err(format!("{name}() has the wrong number of arguments")),
                (false, _) if style == Style::Global => {
                    Err(format!("{name}() is a method: write x.{name}(...)"))
                }
                (false, _) => Err(format!("{name}() is not a method: write {name}(x)")),
            };
        }
    }
    if UNSUPPORTED.split(' ').any(|it| it == name) || name.starts_with("format.") {
        return Ok(None);
    }
    Err(format!("there is no function {name}()"))
}

/// The most values that one device's attributes may have, and so the most that `includes` looks at.
const MAX_ATTRIBUTE_VALUES: usize = 48;

pub(super) fn call(name: &str, arguments: &[Value], meter: &mut Meter) -> Evaluated {
    for argument in arguments {
        match argument {
            Value::Text(text) => meter.spend_bytes(text.len())?,
            Value::Bytes(bytes) => meter.spend_bytes(bytes.len())?,
            Value::Version(version) => meter.spend_bytes(version.pre.len())?,
            _ => {}
        }
    }
    Ok(match (name, arguments) {
        ("dyn", [it]) => it.clone(),
        ("type", [it]) => Value::Type(it.type_name()),
        ("int" | "uint" | "double" | "string" | "bool" | "bytes", [it]) => convert(name, it)?,
        ("optional.of", [it]) => Value::optional(Some(it.clone())),
        ("optional.none", []) => Value::Optional(None),
        ("hasValue", [Value::Optional(it)]) => Value::Bool(it.is_some()),
        ("value", [Value::Optional(Some(it))]) => (**it).clone(),
        ("value", [Value::Optional(None)]) => {
            return failed("value() of an optional that has none");
        }
        ("size", [Value::Map(map)]) => Value::count(map.entries.len()),
        ("size", [Value::Bytes(bytes)]) => Value::count(bytes.len()),
        (_, [Value::List(items), rest @ ..]) => return on_list(name, items, rest, meter),
        ("includes", [it, wanted]) => Value::Bool(it.equals(wanted, meter)?),
        (_, [Value::Text(it), rest @ ..]) => return text::call(name, it, rest, meter),
        (_, [Value::Quantity(a), Value::Quantity(b)]) if is_comparison(name) => {
            comparison(name, a.cmp(b))
        }
        (_, [Value::Version(a), Value::Version(b)]) if is_comparison(name) => {
            comparison(name, a.cmp_precedence(b))
        }
        (_, [Value::Quantity(it), rest @ ..]) => return on_quantity(name, **it, rest),
        ("major", [Value::Version(it)]) => Value::Int(it.major.cast_signed()),
        ("minor", [Value::Version(it)]) => Value::Int(it.minor.cast_signed()),
        ("patch", [Value::Version(it)]) => Value::Int(it.patch.cast_signed()),
        _ => return no_overload(name, arguments),
    })
}

fn is_comparison(name: &str) -> bool {
    matches!(name, "compareTo" | "isLessThan" | "isGreaterThan")
}

fn comparison(name: &str, order: Ordering) -> Value {
    match name {
        "isLessThan" => Value::Bool(order.is_lt()),
        "isGreaterThan" => Value::Bool(order.is_gt()),
        _ => Value::Int(order as i64),
    }
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_precision_loss,
    reason = "CEL's conversions are lossy"
)]
fn convert(to: &str, value: &Value) -> Evaluated {
    let whole = || match value {
        Value::Int(it) => Some(i128::from(*it)),
        Value::Uint(it) => Some(i128::from(*it)),
        Value::Double(it) if it.is_finite() => Some(*it as i128),
        Value::Text(it) => it.parse().ok(),
        _ => None,
    };
    let converted = match (to, value) {
        _ if to == value.type_name() => Some(value.clone()),
        ("int", _) => whole().and_then(|it| it.try_into().ok()).map(Value::Int),
        ("uint", _) => whole().and_then(|it| it.try_into().ok()).map(Value::Uint),
        ("double", Value::Text(it)) => it.parse().ok().map(Value::Double),
        ("double", _) => whole().map(|it| Value::Double(it as f64)),
        ("bool", Value::Text(it)) => match &**it {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(Value::Bool(true)),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(Value::Bool(false)),
            _ => None,
        },
        ("bytes", Value::Text(it)) => Some(Value::Bytes(it.as_bytes().into())),
        ("string", Value::Bool(it)) => Some(Value::text(&it.to_string())),
        ("string", Value::Bytes(it)) => str::from_utf8(it).ok().map(Value::text),
        ("string", Value::Double(it)) => Some(Value::text(&it.to_string())),
        ("string", _) => whole().map(|it| Value::text(&it.to_string())),
        _ => None,
    };
    converted.map_or_else(
        || {
            failed(format!(
                "this {} cannot be converted to {to}",
                value.type_name()
            ))
        },
        Ok,
    )
}

#[expect(
    clippy::cast_precision_loss,
    reason = "the function is approximate by name"
)]
fn on_quantity(name: &str, it: Quantity, rest: &[Value]) -> Evaluated {
    let sign = it.cmp(&Quantity::ZERO) as i64;
    let size = Quantity::ZERO.checked_sub(it).unwrap_or_default().max(it);
    let units = size.to_units().unwrap_or_default();
    let integer = i64::try_from(units)
        .ok()
        .filter(|_| Quantity::from_units(units) == size);
    Ok(match (name, rest) {
        ("sign", []) => Value::Int(sign),
        ("isInteger", []) => Value::Bool(integer.is_some()),
        ("asInteger", []) => Value::Int(sign * in_range(integer)?),
        ("asApproximateFloat", []) => {
            let nanos = size.checked_mul(1_000_000_000).and_then(Quantity::to_units);
            Value::Double(sign as f64 * nanos.map_or(units as f64, |it| it as f64 / 1e9))
        }
        ("add" | "sub", [other @ (Value::Quantity(_) | Value::Int(_))]) => {
            let (other, negative) = match other {
                Value::Int(count) => (Quantity::from_units(count.unsigned_abs()), *count < 0),
                Value::Quantity(other) => (**other, false),
                _ => (Quantity::ZERO, false),
            };
            let result = if (name == "sub") == negative {
                it.checked_add(other)
            } else {
                it.checked_sub(other)
            };
            Value::Quantity(
                result
                    .ok_or_else(|| Fault::Unsupported("quantities beyond 64 bits".to_owned()))?
                    .into(),
            )
        }
        _ => return no_overload(name, &[&[Value::Quantity(it.into())], rest].concat()),
    })
}

fn on_list(name: &str, items: &[Value], rest: &[Value], meter: &mut Meter) -> Evaluated {
    if name != "size" {
        meter.spend(items.len())?;
    }
    let order = |a: &Value, b: &Value, meter: &mut Meter| match a.order(b, meter)? {
        Some(order) => Ok(order),
        None => no_overload(name, &[a.clone(), b.clone()]),
    };
    let found = |wanted: &[Value], among: &[Value], meter: &mut Meter| {
        wanted.iter().try_fold(0, |sum, it| {
            Ok(sum + usize::from(it.position(among, meter)?.is_some()))
        })
    };
    Ok(match (name, rest) {
        ("size", []) => Value::count(items.len()),
        ("first", []) => Value::optional(items.first().cloned()),
        ("last", []) => Value::optional(items.last().cloned()),
        ("includes", [wanted]) => {
            match wanted.position(items.iter().take(MAX_ATTRIBUTE_VALUES), meter)? {
                None if items.len() > MAX_ATTRIBUTE_VALUES => {
                    return failed(format!(
                        "includes() takes no list of more than {MAX_ATTRIBUTE_VALUES}"
                    ));
                }
                position => Value::Bool(position.is_some()),
            }
        }
        ("indexOf", [wanted]) => wanted
            .position(items, meter)?
            .map_or(Value::Int(-1), Value::count),
        ("lastIndexOf", [wanted]) => {
            let from_end = wanted.position(items.iter().rev(), meter)?;
            from_end.map_or(Value::Int(-1), |it| Value::count(items.len() - 1 - it))
        }
        ("sets.contains", [Value::List(other)]) => {
            Value::Bool(found(other, items, meter)? == other.len())
        }
        ("sets.intersects", [Value::List(other)]) => Value::Bool(found(other, items, meter)? > 0),
        ("sets.equivalent", [Value::List(other)]) => Value::Bool(
            found(other, items, meter)? == other.len()
                && found(items, other, meter)? == items.len(),
        ),
        ("sum", []) => match items.split_first() {
            Some((first, others)) => others.iter().try_fold(first.clone(), |sum, it| {
                arithmetic(op::ADD, sum, it.clone(), meter)
            })?,
            None => Value::Int(0),
        },
        ("min" | "max", []) => {
            let Some(first) = items.first() else {
                return failed(format!("{name}() of an empty list"));
            };
            let better = if name == "min" {
                Ordering::Less
            } else {
                Ordering::Greater
            };
            let best = items.iter().try_fold(first, |best, it| {
                Ok(if order(it, best, meter)? == better {
                    it
                } else {
                    best
                })
            });
            best?.clone()
        }
        ("isSorted", []) => Value::Bool(items.windows(2).try_fold(true, |sorted, it| {
            Ok(sorted && order(&it[0], &it[1], meter)?.is_le())
        })?),
        ("sort", []) => {
            let mut sorted: Vec<Value> = Vec::new();
            for item in items {
                meter.spend(sorted.len())?;
                let place = sorted.iter().try_fold(0, |sum, it| {
                    Ok(sum + usize::from(order(it, item, meter)?.is_le()))
                })?;
                sorted.insert(place, item.clone());
            }
            Value::List(sorted.into())
        }
        ("distinct", []) => {
            let mut kept = Vec::new();
            for item in items {
                if item.position(&kept, meter)?.is_none() {
                    kept.push(item.clone());
                }
            }
            Value::List(kept.into())
        }
        ("slice", &[Value::Int(from), Value::Int(to)]) => {
            let range = usize::try_from(from).ok().zip(usize::try_from(to).ok());
            Value::List(in_range(range.and_then(|(from, to)| items.get(from..to)))?.into())
        }
        ("join", []) => text::join(items, "", meter)?,
        ("join", [Value::Text(separator)]) => text::join(items, separator, meter)?,
        _ => return no_overload(name, &[&[Value::List([].into())], rest].concat()),
    })
}
