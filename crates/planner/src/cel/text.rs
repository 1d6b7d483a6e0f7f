//! The functions on strings. Positions count code points.

use std::sync::Arc;

use numaloom_accounting::Quantity;
use regex::bytes::{Regex, RegexBuilder};

use super::operators::in_range;
use super::value::no_overload;
use super::{Evaluated, Fault, Meter, Value, failed};

/// Matching takes time by the compiled size, which a short pattern can make huge.
const MAX_PATTERN_BYTES: usize = 64 * 1024;
const COST_OF_COMPILING: usize = 5_000;

pub(super) fn call(name: &str, text: &str, rest: &[Value], meter: &mut Meter) -> Evaluated {
    use Value::{Bool, Int, Text};
    let length = text.chars().count();
    let offset = |position: i64| {
        let mut offsets = text.char_indices().map(|it| it.0).chain([text.len()]);
        in_range(
            usize::try_from(position)
                .ok()
                .and_then(|it| offsets.nth(it)),
        )
    };
    let position = |offset: Option<usize>| {
        offset.map_or(Int(-1), |it| Value::count(text[..it].chars().count()))
    };
    Ok(match (name, rest) {
        ("size", []) => Value::count(length),
        ("contains", [Text(part)]) => Bool(text.contains(&**part)),
        ("startsWith", [Text(part)]) => Bool(text.starts_with(&**part)),
        ("endsWith", [Text(part)]) => Bool(text.ends_with(&**part)),
        ("lowerAscii", []) => Value::text(&text.to_ascii_lowercase()),
        ("upperAscii", []) => Value::text(&text.to_ascii_uppercase()),
        ("trim", []) => Value::text(text.trim()),
        ("charAt", &[Int(at)]) => {
            Value::text(&text[offset(at)?..].chars().take(1).collect::<String>())
        }
        ("substring", &[Int(from)]) => Value::text(&text[offset(from)?..]),
        ("substring", &[Int(from), Int(to)]) => {
            Value::text(in_range(text.get(offset(from)?..offset(to)?))?)
        }
        ("indexOf", [Text(part)]) => position(text.find(&**part)),
        ("indexOf", [Text(part), Int(from)]) => {
            let from = offset(*from)?;
            position(text[from..].find(&**part).map(|it| it + from))
        }
        ("lastIndexOf", [Text(part)]) => position(text.rfind(&**part)),
        ("lastIndexOf", [Text(part), Int(latest)]) => {
            position(text[..text.floor_char_boundary(offset(*latest)? + part.len())].rfind(&**part))
        }
        ("replace", [Text(old), Text(new), most @ ..]) => {
            let most = limit(name, most)?;
            meter.spend_bytes(
                text.matches(&**old)
                    .take(most)
                    .count()
                    .saturating_mul(new.len() + 1),
            )?;
            Value::text(&text.replacen(&**old, new, most))
        }
        ("split", [Text(separator), most @ ..]) => {
            let most = limit(name, most)?;
            meter.spend(text.matches(&**separator).take(most).count())?;
            Value::List(split(text, separator, most))
        }
        ("matches" | "find" | "findAll", [pattern, most @ ..]) => {
            search(name, text, pattern, limit(name, most)?, meter)?
        }
        ("isQuantity", []) => Bool(text.parse::<Quantity>().is_ok()),
        ("quantity", []) => match text.parse::<Quantity>() {
            Ok(quantity) => Value::Quantity(quantity.into()),
            Err(error) => return failed(format!("{:.200}", error.to_string())),
        },
        ("isSemver", [] | [Bool(_)]) => Bool(version(text, matches!(rest, [Bool(true)])).is_some()),
        ("semver", [] | [Bool(_)]) => match version(text, matches!(rest, [Bool(true)])) {
            Some(version) => Value::Version(version.into()),
            None => {
                return failed(format!(
                    "\"{text:.64}\" is not a semantic version such as 1.2.3"
                ));
            }
        },
        _ => return no_overload(name, &[&[Value::text("")], rest].concat()),
    })
}

/// An optional last argument that limits a count. A negative one does not.
fn limit(name: &str, argument: &[Value]) -> Evaluated<usize> {
    match argument {
        [] => Ok(usize::MAX),
        &[Value::Int(most)] => Ok(most.try_into().unwrap_or(usize::MAX)),
        _ => no_overload(name, argument),
    }
}

fn split(text: &str, separator: &str, most: usize) -> Arc<[Value]> {
    if !separator.is_empty() {
        return text.splitn(most, separator).map(Value::text).collect();
    }
    let starts: Vec<_> = text
        .char_indices()
        .map(|it| it.0)
        .take(most)
        .chain([text.len()])
        .collect();
    starts
        .windows(2)
        .map(|it| Value::text(&text[it[0]..it[1]]))
        .collect()
}

pub(super) fn join(items: &[Value], separator: &str, meter: &mut Meter) -> Evaluated {
    let parts = items.iter().map(|item| match item {
        Value::Text(text) => meter
            .spend_bytes(text.len() + separator.len())
            .map(|()| &**text),
        other => no_overload("join", std::slice::from_ref(other)),
    });
    Ok(Value::text(
        &parts.collect::<Evaluated<Vec<_>>>()?.join(separator),
    ))
}

/// `lenient` allows a leading `v`, leading zeros, and no minor or patch number.
fn version(text: &str, lenient: bool) -> Option<semver::Version> {
    if !lenient {
        return text.parse().ok();
    }
    let parts = text
        .strip_prefix('v')
        .unwrap_or(text)
        .splitn(3, '.')
        .map(|part| {
            let bare = part.trim_start_matches('0');
            let keeps_a_zero =
                bare.len() < part.len() && !bare.starts_with(|it: char| it.is_ascii_digit());
            &part[part.len() - bare.len() - usize::from(keeps_a_zero)..]
        });
    let mut parts: Vec<_> = parts.collect();
    if parts.len() < 3 && text.contains(['+', '-']) {
        return None;
    }
    parts.resize(3, "0");
    parts.join(".").parse().ok()
}

pub(super) fn pattern(text: &str) -> Evaluated<Arc<Regex>> {
    // Go's `\w` and `\d` are ASCII, and far smaller so. Unicode is for the patterns that need it.
    let unicode = !text.is_ascii() || text.contains(r"\p") || text.contains(r"\P");
    match RegexBuilder::new(text)
        .unicode(unicode)
        .size_limit(MAX_PATTERN_BYTES)
        .nest_limit(32)
        .build()
    {
        Ok(regex) => Ok(regex.into()),
        // Only Go has the `\Q...\E` form.
        Err(regex::Error::Syntax(problem)) if !text.contains(r"\Q") => {
            let problem = problem
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            failed(format!("bad regular expression: {problem}"))
        }
        Err(_) => Err(Fault::Unsupported(format!(
            "the regular expression {text:.64}"
        ))),
    }
}

fn search(name: &str, text: &str, wanted: &Value, most: usize, meter: &mut Meter) -> Evaluated {
    let regex = match wanted {
        Value::Pattern(regex) => regex.clone(),
        Value::Text(source) => meter
            .spend(COST_OF_COMPILING + source.len())
            .and_then(|()| pattern(source))?,
        other => return no_overload(name, std::slice::from_ref(other)),
    };
    let one_pass = text.len() * (4 + regex.as_str().len() / 16);
    meter.spend(one_pass)?;
    if name == "matches" {
        return Ok(Value::Bool(regex.is_match(text.as_bytes())));
    }
    let mut found = regex
        .find_iter(text.as_bytes())
        .map(|it| Value::text(&String::from_utf8_lossy(it.as_bytes())));
    if name == "find" {
        return Ok(found.next().unwrap_or_else(|| Value::text("")));
    }
    let all = found
        .take(most)
        .map(|it| meter.spend(1 + one_pass).map(|()| it));
    Ok(Value::List(all.collect::<Evaluated<_>>()?))
}
