//! From the paths that a user gives to bytes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::documents::decode;
use crate::limits::MAX_BYTES;

/// The start of a file, which shows whether the rest is worth reading.
const SAMPLE_BYTES: u64 = 8192;

#[derive(PartialEq)]
pub(crate) enum Input {
    Stdin,
    File(PathBuf),
}

pub(crate) fn inputs(paths: &[impl AsRef<Path>]) -> Result<Vec<Input>, Error> {
    let mut inputs = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        if path == Path::new("-") {
            if inputs.contains(&Input::Stdin) {
                return Err(Error::in_file("-", "standard input can be read only once"));
            }
            inputs.push(Input::Stdin);
        } else if path.is_dir() {
            let files = manifests_in(path)
                .map_err(|error| Error::in_file(&path.to_string_lossy(), error))?;
            inputs.extend(files.into_iter().map(Input::File));
        } else {
            inputs.push(Input::File(path.to_owned()));
        }
    }
    Ok(inputs)
}

fn manifests_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors' lock files and macOS's `._` files keep the extension of the file that they are about.
        let hidden = name.starts_with('.');
        let known = [".yaml", ".yml", ".json"].map(|ending| name.ends_with(ending));
        if known.contains(&true) && !hidden && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    if files.is_empty() {
        return Err(io::Error::other(
            "no .yaml, .yml or .json file is directly in this folder",
        ));
    }
    files.sort();
    Ok(files)
}

impl Input {
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Stdin => "<stdin>".to_owned(),
            Self::File(path) => path.to_string_lossy().into_owned(),
        }
    }

    pub(crate) fn read(&self) -> Result<Vec<u8>, Error> {
        let bytes = match self {
            Self::Stdin => read_text(io::stdin().lock(), 0),
            Self::File(path) => {
                File::open(path).and_then(|file| read_text(&file, file.metadata()?.len()))
            }
        };
        bytes.map_err(|error| Error::in_file(&self.name(), error))
    }
}

/// Stops early at binary data, which the parser then reports.
fn read_text(reader: impl Read, expected_bytes: u64) -> io::Result<Vec<u8>> {
    let mut reader = reader.take(MAX_BYTES + 1);
    let mut bytes = Vec::new();
    (&mut reader).take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
    // A terminal would wait for a second end of input.
    if (bytes.len() as u64) < SAMPLE_BYTES || decode(&bytes).is_err() {
        return Ok(bytes);
    }
    if expected_bytes <= MAX_BYTES {
        bytes.reserve(usize::try_from(expected_bytes).unwrap_or(0));
        reader.read_to_end(&mut bytes)?;
        if reader.limit() > 0 {
            return Ok(bytes);
        }
    }
    let limit = MAX_BYTES >> 30;
    Err(io::Error::other(format!(
        "it is larger than {limit} GiB; split it"
    )))
}
