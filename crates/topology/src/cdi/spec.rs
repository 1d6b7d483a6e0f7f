//! Reads the GPU devices of CDI spec files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{CdiError, Errors};
use crate::{Bytes, PciAddress};

/// NVIDIA's spec for eight GPUs has about 50 KiB.
const MAX_SPEC: Bytes = Bytes::mib(4);

/// Specs that DRA drivers write for each claim, ours and NVIDIA's. There may be hundreds.
const CLAIM_PREFIXES: [&str; 2] = ["numaloom.dev-claim_", "k8s.gpu.nvidia.com-claim_"];

const PCI_ADDRESS: &str = "numaloom.dev/pci-address";
const PRODUCT_NAME: &str = "numaloom.dev/product-name";
const MEMORY_BYTES: &str = "numaloom.dev/memory-bytes";

/// One device of a spec of kind `<vendor>/gpu`.
pub(super) struct Device {
    pub(super) spec: PathBuf,
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) pci_address: Option<PciAddress>,
    pub(super) product_name: Option<String>,
    pub(super) memory: Option<Bytes>,
    /// Its device files, as the host names them.
    pub(super) nodes: Vec<String>,
}

impl Device {
    pub(super) fn full_name(&self) -> String {
        format!("{}={}", self.kind, self.name)
    }

    /// Its name, if that is a UUID in NVIDIA's form.
    pub(super) fn uuid(&self) -> Option<&str> {
        let digits = self.name.strip_prefix("GPU-")?;
        let is_uuid =
            digits.len() == 36 && digits.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
        is_uuid.then_some(&self.name)
    }

    pub(super) fn error(&self, problem: String) -> CdiError {
        CdiError::Device {
            path: self.spec.clone(),
            device: self.name.clone(),
            problem,
        }
    }
}

#[derive(Deserialize)]
struct Header {
    #[serde(rename = "cdiVersion")]
    _version: String,
    kind: String,
}

#[derive(Deserialize)]
struct Body {
    devices: Vec<RawDevice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawDevice {
    name: String,
    annotations: Option<BTreeMap<String, String>>,
    container_edits: Option<Edits>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edits {
    device_nodes: Option<Vec<DeviceNode>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeviceNode {
    path: String,
    host_path: Option<String>,
}

/// The GPU devices of every spec in a folder.
pub(super) fn read_folder(folder: &Path, errors: &mut Errors) -> Vec<Device> {
    let mut devices = Vec::new();
    let paths = spec_paths(folder).unwrap_or_else(|source| {
        if source.kind() != io::ErrorKind::NotFound {
            errors.add(
                folder,
                CdiError::Io {
                    path: folder.to_owned(),
                    source,
                },
            );
        }
        Vec::new()
    });
    for path in paths {
        let spec = read_spec(&path);
        // Runtimes read only these two endings, so they could not resolve another file's devices.
        if !path
            .extension()
            .is_some_and(|ending| ending == "json" || ending == "yaml")
        {
            if spec.is_ok_and(|devices| !devices.is_empty()) {
                let problem =
                    "runtimes ignore it unless its name ends in .json or .yaml".to_owned();
                errors.add(
                    &path,
                    CdiError::Invalid {
                        path: path.clone(),
                        problem,
                    },
                );
            }
            continue;
        }
        for device in spec.unwrap_or_else(|error| vec![Err(error)]) {
            match device {
                Ok(device) => devices.push(device),
                Err(error) => errors.add(&path, error),
            }
        }
    }
    devices
}

/// The files that look like specs, but for those of claims.
fn spec_paths(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let name = name.to_string_lossy().to_ascii_lowercase();
        let is_claim = CLAIM_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        if !is_claim
            && [".json", ".yaml", ".yml"]
                .iter()
                .any(|ending| name.ends_with(ending))
        {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn read_spec(path: &Path) -> Result<Vec<Result<Device, CdiError>>, CdiError> {
    let invalid = |problem| CdiError::Invalid {
        path: path.to_owned(),
        problem,
    };
    let bytes = match read_bytes(path) {
        Ok(bytes) if bytes.len() as u64 > MAX_SPEC.0 => {
            return Err(invalid(format!("it is larger than {MAX_SPEC}")));
        }
        Ok(bytes) => bytes,
        // Its owner removed it just now.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(source) => {
            return Err(CdiError::Io {
                path: path.to_owned(),
                source,
            });
        }
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let Header { kind, .. } = parse(&text).map_err(invalid)?;
    match kind.split_once('/') {
        Some((vendor, "gpu")) if is_name(vendor, "._-") => {}
        Some((vendor, class)) if is_name(vendor, "._-") && is_name(class, "._-") => {
            return Ok(Vec::new());
        }
        _ => {
            return Err(invalid(format!(
                "kind {kind:?} is not of the form vendor.com/class"
            )));
        }
    }
    let Body { devices } = parse(&text).map_err(invalid)?;
    Ok(devices
        .into_iter()
        .map(|raw| device(path, &kind, raw))
        .collect())
}

/// Reads one byte past the limit at most, and never waits on a pipe.
fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut bytes = Vec::new();
    file.take(MAX_SPEC.0 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// JSON is YAML, and runtimes too read both with one parser.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())
}

/// Letters and digits, with some `punctuation` allowed between them.
fn is_name(text: &str, punctuation: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || punctuation.contains(c))
}

fn device(spec: &Path, kind: &str, raw: RawDevice) -> Result<Device, CdiError> {
    let annotations = raw.annotations.unwrap_or_default();
    let annotation = |key| annotations.get(key).map(|value| value.trim());
    let nodes = raw
        .container_edits
        .and_then(|edits| edits.device_nodes)
        .unwrap_or_default();
    let on_host = |node: DeviceNode| {
        node.host_path
            .filter(|path| !path.is_empty())
            .unwrap_or(node.path)
    };
    let mut device = Device {
        spec: spec.to_owned(),
        kind: kind.to_owned(),
        name: raw.name,
        pci_address: None,
        product_name: annotation(PRODUCT_NAME)
            .filter(|name| !name.is_empty())
            .map(str::to_owned),
        memory: None,
        nodes: nodes.into_iter().map(on_host).collect(),
    };
    if !is_name(&device.name, "._-:") {
        return Err(
            device.error("a name has letters and digits, with . _ - or : between them".to_owned())
        );
    }
    if let Some(text) = annotation(PCI_ADDRESS) {
        let address = text
            .parse()
            .map_err(|problem| device.error(format!("{PCI_ADDRESS}: {problem}")))?;
        device.pci_address = Some(address);
    }
    if let Some(text) = annotation(MEMORY_BYTES) {
        // Kubernetes holds a capacity in 63 bits.
        let bytes = text
            .parse::<i64>()
            .ok()
            .and_then(|bytes| u64::try_from(bytes).ok());
        let invalid = || {
            device.error(format!(
                "{MEMORY_BYTES}: {text:?} is not a whole number of bytes"
            ))
        };
        device.memory = Some(Bytes(bytes.ok_or_else(invalid)?));
    }
    Ok(device)
}
