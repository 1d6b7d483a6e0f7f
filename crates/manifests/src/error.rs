//! What is wrong with the input, and where.

use std::fmt;
use std::sync::Arc;

/// Room for any real message. More than this is a file's own text, quoted.
const MAX_PART_CHARS: usize = 400;

/// A line of a file. It prints as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    file: Arc<str>,
    line: u32,
}

impl Origin {
    pub(crate) fn new(file: &Arc<str>, line: u32) -> Self {
        let file = Arc::clone(file);
        Self { file, line }
    }

    pub(crate) fn at(&self, line: u32) -> Self {
        Self::new(&self.file, line)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", one_line(&self.file), self.line)
    }
}

/// Input that cannot be used. It prints as `file:line: object: field: problem`, as far as those are known, on one line
/// that has no control characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(crate) fn in_file(file: &str, problem: impl fmt::Display) -> Self {
        Self(format!("{}: {problem}", one_line(file)))
    }

    pub(crate) fn at(origin: Origin, problem: impl fmt::Display) -> Self {
        Self(format!("{origin}: {}", one_line(&problem.to_string())))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// A problem in a text whose name is not known here.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) line: u32,
    pub(crate) problem: String,
}

impl Fault {
    pub(crate) fn new(line: u32, problem: impl Into<String>) -> Self {
        let problem = problem.into();
        Self { line, problem }
    }
}

/// Escapes control characters, and leaves out the middle of a long text.
fn one_line(text: &str) -> String {
    let length = text.chars().count();
    let left_out = MAX_PART_CHARS / 2..length.saturating_sub(MAX_PART_CHARS / 2);
    let mut line = String::new();
    for (index, character) in text.chars().enumerate() {
        if left_out.contains(&index) {
            line.extend((index == left_out.start).then_some('…'));
        } else if character.is_control() {
            line.extend(character.escape_debug());
        } else {
            line.push(character);
        }
    }
    line
}
