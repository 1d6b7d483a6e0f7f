//! Settings files, in YAML or JSON.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Why a settings file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    /// It cannot be opened or read.
    #[error("cannot read the settings file {0:?}")]
    Read(PathBuf, #[source] io::Error),
    /// What it says is not valid.
    #[error("the settings file {0:?} is wrong: {1}")]
    Content(PathBuf, String),
}

/// Reads a file, and gives its bytes to `parse`.
pub fn load<T>(
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, SettingsError> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(|error| SettingsError::Read(path.to_owned(), error))?;
    parse(&bytes).map_err(|problem| SettingsError::Content(path.to_owned(), problem))
}

/// A file's keys, without those that have no value.
pub fn document(bytes: &[u8]) -> Result<Map<String, Value>, String> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err("it is larger than 1 MiB".to_owned());
    }
    let written: Option<Map<String, Value>> =
        serde_saphyr::from_reader(bytes).map_err(|error| error.without_snippet().to_string())?;
    let mut document = Map::new();
    overlay(&mut document, written.unwrap_or_default());
    Ok(document)
}

/// Lays `top` over `base`, key by key. A key with no value counts as not written.
pub fn overlay(base: &mut Map<String, Value>, top: Map<String, Value>) {
    for (key, value) in top {
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                let mut under = base
                    .get(&key)
                    .and_then(Value::as_object)
                    .cloned()
                    .unwrap_or_default();
                overlay(&mut under, fields);
                base.insert(key, under.into());
            }
            other => drop(base.insert(key, other)),
        }
    }
}

/// Reads the part of a file that is at `place`. An error names its field.
pub fn typed<T: DeserializeOwned>(place: &str, value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let field = format!("{place}.{}", error.path()).replace(".[", "[");
        format!("{}: {}", field.trim_matches('.'), error.inner())
    })
}
