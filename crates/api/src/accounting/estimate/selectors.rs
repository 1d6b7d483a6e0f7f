//! What CEL selectors say about a device of which only the driver and a few attributes are known.
//!
//! It follows `&&`, `||`, `!` and comparisons of those with constants. Anything else may be true or false, so a
//! selector is never wrongly said to exclude a device.

use crate::DRIVER;

/// Deeper nesting is not looked into.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub(crate) enum Probe<'a> {
    /// One of our devices, of this kind.
    Ours(&'static str),
    /// A device of any other driver.
    Foreign,
    /// A published device. `attribute` gives those that are known in its driver's domain, a bool as its word.
    Published {
        driver: &'a str,
        attribute: &'a dyn Fn(&str) -> Option<&'a str>,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Text(&'a str),
    /// A name, a number or an operator.
    Word(&'a str),
}

use Token::{Text, Word};

/// False only where `expression` is certain not to select the device.
pub(super) fn may_select(expression: &str, probe: Probe) -> bool {
    selects(expression, probe) != Some(false)
}

/// `None` where it could be either.
pub(crate) fn selects(expression: &str, probe: Probe) -> Option<bool> {
    truth(&tokens(expression)?, probe, 0)
}

/// `None` for strings with escapes or triple quotes, whose end takes a whole lexer to find.
fn tokens(mut rest: &str) -> Option<Vec<Token<'_>>> {
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start();
        let Some(first) = rest.chars().next() else {
            return Some(tokens);
        };
        if rest.starts_with("//") {
            rest = rest.split_once('\n').unwrap_or_default().1;
        } else if first == '"' || first == '\'' {
            let (text, after) = rest[1..].split_once(first)?;
            if text.contains('\\') || after.starts_with(first) {
                return None;
            }
            tokens.push(Text(text));
            rest = after;
        } else {
            let length = match rest.get(..2) {
                Some("&&" | "||" | "==" | "!=") => 2,
                _ if in_name(first) => rest.find(|c| !in_name(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            tokens.push(Word(&rest[..length]));
            rest = &rest[length..];
        }
    }
}

/// The parts between the `operator`s that are outside all brackets. `None` where brackets do not pair up.
fn split<'t, 'a>(tokens: &'t [Token<'a>], operator: &str) -> Option<Vec<&'t [Token<'a>]>> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (index, token) in tokens.iter().enumerate() {
        match *token {
            Word("(" | "[" | "{") => depth += 1,
            Word(")" | "]" | "}") => depth = depth.checked_sub(1)?,
            Word(word) if depth == 0 && word == operator => {
                parts.push(&tokens[start..index]);
                start = index + 1;
            }
            _ => {}
        }
    }
    parts.push(&tokens[start..]);
    (depth == 0).then_some(parts)
}

/// `None` where it could be either.
fn truth(tokens: &[Token], probe: Probe, depth: usize) -> Option<bool> {
    if depth > MAX_DEPTH || split(tokens, "?")?.len() > 1 {
        return None;
    }
    let inner = |tokens| truth(tokens, probe, depth + 1);
    for (operator, decisive) in [("||", true), ("&&", false)] {
        let parts = split(tokens, operator)?;
        if parts.len() > 1 {
            return combine(parts.into_iter().map(inner), decisive);
        }
    }
    for (operator, when_equal) in [("==", true), ("!=", false)] {
        if let [left, right] = split(tokens, operator)?[..] {
            let equal = equals(left, right, probe).or_else(|| equals(right, left, probe))?;
            return Some(equal == when_equal);
        }
    }
    if let [left, [Word("["), list @ .., Word("]")]] = split(tokens, "in")?[..] {
        let items = split(list, ",")?.into_iter();
        return combine(items.map(|item| equals(left, item, probe)), true);
    }
    match tokens {
        [Word("("), group @ .., Word(")")] => inner(group),
        [Word("!"), Word("("), group @ .., Word(")")] => inner(group).map(|truth| !truth),
        [Word(literal)] => literal.parse().ok(),
        _ => equals(tokens, &[Word("true")], probe),
    }
}

/// One `decisive` part settles it: true for "or", false for "and".
fn combine(parts: impl Iterator<Item = Option<bool>>, decisive: bool) -> Option<bool> {
    let parts: Vec<_> = parts.collect();
    if parts.contains(&Some(decisive)) {
        return Some(decisive);
    }
    (!parts.contains(&None)).then_some(!decisive)
}

fn equals(field: &[Token], literal: &[Token], probe: Probe) -> Option<bool> {
    let ([Word("device"), Word("."), path @ ..], &[Text(text) | Word(text @ ("true" | "false"))]) =
        (field, literal)
    else {
        return None;
    };
    match (path, probe) {
        ([Word("driver")], Probe::Published { driver, .. }) => Some(text == driver),
        (
            [
                Word("attributes"),
                Word("["),
                Text(domain),
                Word("]"),
                name @ ..,
            ],
            Probe::Published { driver, attribute },
        ) if *domain == driver => Some(attribute(member(name)?)? == text),
        ([Word("driver")], Probe::Ours(_)) => Some(text == DRIVER),
        ([Word("driver")], Probe::Foreign) => (text == DRIVER).then_some(false),
        (
            [
                Word("attributes"),
                Word("["),
                Text(DRIVER),
                Word("]"),
                name @ ..,
            ],
            Probe::Ours(kind),
        ) => (member(name)? == "kind").then_some(text == kind),
        _ => None,
    }
}

/// The name in `.name` or `["name"]`.
fn member<'a>(tokens: &[Token<'a>]) -> Option<&'a str> {
    match *tokens {
        [Word("."), Word(name)] | [Word("["), Text(name), Word("]")] => Some(name),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_ruled_out_only_where_that_is_certain() {
        let deep = format!("{}false{}", "(".repeat(5000), ")".repeat(5000));
        for (expression, expected) in [
            ("device.driver == 'numaloom.dev'", "numa gpu"),
            (
                "'gpu.nvidia.com'==device.driver && device.attributes['x'].y",
                "foreign",
            ),
            ("device.driver != \"numaloom.dev\" // || true", "foreign"),
            ("!(device.driver in ['a', 'numaloom.dev'])", "foreign"),
            ("device.driver in ['a', 'numaloom.dev']", "numa gpu foreign"),
            (
                "(device.driver == 'numaloom.dev') && (device.attributes['numaloom.dev']['kind'] != 'gpu')",
                "numa",
            ),
            (
                "device.driver == 'a' || device.driver == 'numaloom.dev' && device.attributes['numaloom.dev'].kind == 'gpu'",
                "gpu foreign",
            ),
            (
                "device.driver == 'a' || device.attributes['x'].y",
                "numa gpu foreign",
            ),
            (
                "device.driver == 'a' && x ? false : true",
                "numa gpu foreign",
            ),
            ("device.driver == 'a' + ''", "numa gpu foreign"),
            ("(false) < (true)", "numa gpu foreign"),
            ("x == 'a\\' && false && \\''", "numa gpu foreign"),
            ("x == '''a' && false && 'b'''", "numa gpu foreign"),
            ("false && (é", "numa gpu foreign"),
            (&deep, "numa gpu foreign"),
        ] {
            let probes = [
                ("numa", Probe::Ours("numa")),
                ("gpu", Probe::Ours("gpu")),
                ("foreign", Probe::Foreign),
            ];
            let possible = probes
                .iter()
                .filter(|(_, probe)| may_select(expression, *probe));
            let names: Vec<_> = possible.map(|(name, _)| *name).collect();
            assert_eq!(names.join(" "), expected, "{expression}");
        }
    }
}
