//! Where a setting came from, and what was wrong with it.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A place that settings are read from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A file, by the path that the kubelet knows.
    File(PathBuf),
    /// The kubelet's command line.
    Flags,
    /// The kubelet's `/configz` endpoint.
    Configz,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.write_str(&printable(&path.to_string_lossy())),
            Self::Flags => f.write_str("the kubelet's flags"),
            Self::Configz => f.write_str("the kubelet's /configz"),
        }
    }
}

/// Why the kubelet's settings could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// A file or folder could not be read.
    #[error("cannot {operation} {path:?}: {error}")]
    Io {
        /// What was tried.
        operation: &'static str,
        /// On what, as this process sees it.
        path: PathBuf,
        /// The system's answer.
        error: io::Error,
    },
    /// A document is empty, cut short, or of another kind.
    #[error("{origin}: {}", printable(problem))]
    Document {
        /// Which one.
        origin: Source,
        /// What is wrong with it.
        problem: String,
    },
    /// A field or flag has a bad value.
    #[error("{origin}: {}: {}", printable(field), printable(problem))]
    Value {
        /// Where it was set.
        origin: Source,
        /// The field's path, or the flag.
        field: String,
        /// What is wrong with it.
        problem: String,
    },
}

impl SettingsError {
    pub(crate) fn io(operation: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Io {
            operation,
            path: path.to_owned(),
            error,
        }
    }

    pub(crate) fn document(origin: &Source, problem: impl ToString) -> Self {
        Self::Document {
            origin: origin.clone(),
            problem: problem.to_string(),
        }
    }

    pub(crate) fn value(origin: &Source, field: &str, problem: impl ToString) -> Self {
        Self::Value {
            origin: origin.clone(),
            field: field.to_owned(),
            problem: problem.to_string(),
        }
    }
}

/// Parsers quote their input, which must not reach a terminal as control characters.
fn printable(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() {
            c.escape_debug().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}
