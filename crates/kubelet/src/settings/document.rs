//! The config file, its drop-ins and `/configz`.

use std::path::Path;

use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;

use super::layers::{
    EVICTION_HARD, Entry, Layers, MAPS, MEMORY_AVAILABLE, NodeLimit, RESERVED_MEMORY, SCALARS,
};
use super::{SettingsError, Source};

const HEADER: [(&str, &str); 2] = [
    ("apiVersion", "kubelet.config.k8s.io/v1beta1"),
    ("kind", "KubeletConfiguration"),
];
const DEFAULT_MEMORY_AVAILABLE: &str = "100Mi";
const MERGE_DEFAULTS: &str = "mergeDefaultEvictionSettings";
const NOT_A_MAP: &str = "the file does not start with a map of fields in YAML or JSON; \
    look for stray text, a // comment, or a colon with no plain space after it";

type Object = Map<String, Value>;

pub(super) fn apply_config_file(
    layers: &mut Layers,
    path: &Path,
    bytes: &[u8],
) -> Result<(), SettingsError> {
    apply_main(layers, &Document::from_file(path, bytes)?)
}

/// Like [`apply_config_file`], but a file with one of our settings needs no header. One with half a header does.
pub(super) fn apply_excerpt(
    layers: &mut Layers,
    path: &Path,
    bytes: &[u8],
) -> Result<(), SettingsError> {
    let document = Document::parse(path, bytes)?;
    let has = |field| document.fields.contains_key(field);
    let mut settings = SCALARS.iter().chain(&MAPS).chain([&RESERVED_MEMORY]);
    if HEADER.iter().any(|(field, _)| has(*field)) || !settings.any(|setting| has(setting.field)) {
        document.check_header()?;
    }
    apply_main(layers, &document)
}

fn apply_main(layers: &mut Layers, document: &Document) -> Result<(), SettingsError> {
    document.patch(layers)?;

    // The kubelet fills in eviction defaults for this file alone, before it reads any drop-in.
    let merge = match document.fields.get(MERGE_DEFAULTS) {
        None | Some(Value::Null) => false,
        Some(Value::Bool(merge)) => *merge,
        Some(_) => return Err(document.error(MERGE_DEFAULTS, "must be true or false")),
    };
    if merge || !layers.maps.contains_key(&EVICTION_HARD) {
        let default = Entry::new(
            &document.origin,
            EVICTION_HARD.field,
            DEFAULT_MEMORY_AVAILABLE,
        );
        let thresholds = layers.maps.entry(EVICTION_HARD).or_default();
        thresholds
            .entry(MEMORY_AVAILABLE.to_owned())
            .or_insert(default);
    }
    Ok(())
}

pub(super) fn apply_drop_in(
    layers: &mut Layers,
    path: &Path,
    bytes: &[u8],
) -> Result<(), SettingsError> {
    let document = Document::from_file(path, bytes)?;
    // The kubelet ignores a key in the wrong case in its main file. It decodes merged drop-ins more
    // loosely, so that there such a key counts or not depending on what else is set.
    for setting in SCALARS.iter().chain(&MAPS).chain([&RESERVED_MEMORY]) {
        let miscased =
            |key: &&String| *key != setting.field && key.eq_ignore_ascii_case(setting.field);
        if let Some(key) = document.fields.keys().find(miscased) {
            return Err(document.error(
                key,
                &format!(
                    "the kubelet may or may not apply this; spell it {}",
                    setting.field
                ),
            ));
        }
    }
    document.patch(layers)
}

pub(super) fn apply_configz(layers: &mut Layers, body: &[u8]) -> Result<(), SettingsError> {
    let origin = Source::Configz;
    let mut body: Object =
        serde_json::from_slice(body).map_err(|error| SettingsError::document(&origin, error))?;
    match body.remove("kubeletconfig") {
        Some(Value::Object(fields)) if !fields.is_empty() => {
            Document { origin, fields }.patch(layers)
        }
        _ => Err(SettingsError::value(
            &origin,
            "kubeletconfig",
            "is missing or empty",
        )),
    }
}

struct Document {
    origin: Source,
    fields: Object,
}

impl Document {
    fn from_file(path: &Path, bytes: &[u8]) -> Result<Self, SettingsError> {
        let document = Self::parse(path, bytes)?;
        document.check_header()?;
        Ok(document)
    }

    /// Like the kubelet, it reads the first YAML document only, and the last of two equal keys.
    fn parse(path: &Path, mut bytes: &[u8]) -> Result<Self, SettingsError> {
        let origin = Source::File(path.to_owned());
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
        let first = serde_saphyr::read_with_options(&mut bytes, options).next();
        let fields = match first
            .transpose()
            .map_err(|error| SettingsError::document(&origin, error))?
        {
            Some(Value::Object(fields)) => fields,
            None | Some(Value::Null) => {
                return Err(SettingsError::document(&origin, "the file is empty"));
            }
            Some(_) => {
                return Err(SettingsError::document(&origin, NOT_A_MAP));
            }
        };
        Ok(Self { origin, fields })
    }

    fn check_header(&self) -> Result<(), SettingsError> {
        for (field, wanted) in HEADER {
            let problem = match self.fields.get(field) {
                Some(found) if found == wanted => continue,
                Some(found) => format!("is {found}, but must be {wanted}"),
                None => format!("is missing, so the file may be cut short; it must be {wanted}"),
            };
            return Err(self.error(field, &problem));
        }
        Ok(())
    }

    /// A JSON merge patch: maps merge key by key, lists are replaced, and null removes.
    fn patch(&self, layers: &mut Layers) -> Result<(), SettingsError> {
        for setting in SCALARS {
            match self.fields.get(setting.field) {
                None => {}
                Some(Value::Null) => drop(layers.scalars.remove(&setting)),
                Some(value) => drop(
                    layers
                        .scalars
                        .insert(setting, self.entry(setting.field, value)?),
                ),
            }
        }
        for setting in MAPS {
            let Some(value) = self.fields.get(setting.field) else {
                continue;
            };
            if value.is_null() {
                layers.maps.remove(&setting);
                continue;
            }
            let map = layers.maps.entry(setting).or_default();
            for (key, value) in self.object(setting.field, value)? {
                if value.is_null() {
                    map.remove(key);
                } else {
                    map.insert(
                        key.clone(),
                        self.entry(&format!("{}.{key}", setting.field), value)?,
                    );
                }
            }
        }
        if let Some(value) = self.fields.get(RESERVED_MEMORY.field) {
            layers.reserved_memory = self.node_limits(value)?;
        }
        layers.sources.push(self.origin.clone());
        Ok(())
    }

    fn node_limits(&self, list: &Value) -> Result<Vec<NodeLimit>, SettingsError> {
        let items = match list {
            Value::Null => return Ok(Vec::new()),
            Value::Array(items) => items,
            _ => return Err(self.error(RESERVED_MEMORY.field, "must be a list")),
        };
        let mut limits = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let place = format!("{}[{index}]", RESERVED_MEMORY.field);
            let item = self.object(&place, item)?;
            // Go reads a missing number as 0.
            let node = self.entry(
                &format!("{place}.numaNode"),
                item.get("numaNode").unwrap_or(&0.into()),
            )?;
            let place = format!("{place}.limits");
            for (resource, amount) in
                self.object(&place, item.get("limits").unwrap_or(&Value::Null))?
            {
                let amount = self.entry(&format!("{place}.{resource}"), amount)?;
                limits.push(NodeLimit {
                    node: node.clone(),
                    resource: resource.clone(),
                    amount,
                });
            }
        }
        Ok(limits)
    }

    fn entry(&self, field: &str, value: &Value) -> Result<Entry, SettingsError> {
        match value {
            Value::String(text) => Ok(Entry::new(&self.origin, field, text)),
            Value::Number(number) => Ok(Entry::new(&self.origin, field, &number.to_string())),
            _ => Err(self.error(field, "must be a string or a number")),
        }
    }

    fn object<'v>(&self, field: &str, value: &'v Value) -> Result<&'v Object, SettingsError> {
        value
            .as_object()
            .ok_or_else(|| self.error(field, "must be a map"))
    }

    fn error(&self, field: &str, problem: &str) -> SettingsError {
        SettingsError::value(&self.origin, field, problem)
    }
}
