//! The kubelet's command line.

use std::collections::BTreeMap;
use std::path::Path;

use super::layers::{
    EVICTION_HARD, Entry, Layers, MAPS, NodeLimit, RESERVED_MEMORY, SCALARS, Setting,
};
use super::{SettingsError, Source};

const CONFIG: &str = "--config";
const CONFIG_DIR: &str = "--config-dir";
const IGNORE_EVICTION: &str = "--experimental-allocatable-ignore-eviction";

/// The values of the flags that matter here, in the order in which each flag was given.
pub(super) struct Flags<'a>(BTreeMap<&'static str, Vec<&'a str>>);

impl<'a> Flags<'a> {
    pub(super) fn parse(args: &'a [String]) -> Result<Self, SettingsError> {
        let settings = SCALARS.iter().chain(&MAPS).chain([&RESERVED_MEMORY]);
        let known =
            settings
                .map(|setting| setting.flag)
                .chain([CONFIG, CONFIG_DIR, IGNORE_EVICTION]);
        let mut values = BTreeMap::<_, Vec<_>>::new();
        let mut args = args
            .iter()
            .map(String::as_str)
            .take_while(|arg| *arg != "--");
        while let Some(arg) = args.next() {
            let (name, attached) = arg
                .split_once('=')
                .map_or((arg, None), |(name, value)| (name, Some(value)));
            let name = name.replace('_', "-");
            let Some(flag) = known.clone().find(|flag| *flag == name) else {
                continue;
            };
            // A boolean flag never takes the next argument.
            let value = attached.or_else(|| {
                if flag == IGNORE_EVICTION {
                    Some("true")
                } else {
                    args.next()
                }
            });
            values
                .entry(flag)
                .or_default()
                .push(value.ok_or_else(|| error(flag, "needs a value"))?);
        }
        Ok(Self(values))
    }

    pub(super) fn config_file(&self) -> Option<&'a Path> {
        self.path(CONFIG)
    }

    pub(super) fn config_dir(&self) -> Option<&'a Path> {
        self.path(CONFIG_DIR)
    }

    /// A flag replaces the files' whole map or list. When it is repeated, its values add up.
    pub(super) fn apply(&self, layers: &mut Layers) -> Result<(), SettingsError> {
        for setting in SCALARS {
            if let Some(text) = self.last(setting.flag) {
                layers
                    .scalars
                    .insert(setting, Entry::new(&Source::Flags, setting.flag, text));
            }
        }
        for setting in MAPS {
            if let Some(values) = self.0.get(setting.flag) {
                layers.maps.insert(setting, map(setting, values)?);
            }
        }
        // This flag alone changes nothing when it is empty.
        if let Some(values) = self
            .0
            .get(RESERVED_MEMORY.flag)
            .filter(|values| values.iter().any(|value| !value.is_empty()))
        {
            layers.reserved_memory = node_limits(values)?;
        }
        layers.allocatable_ignores_eviction = match self.last(IGNORE_EVICTION) {
            Some("1" | "t" | "T" | "true" | "True" | "TRUE") => true,
            None | Some("0" | "f" | "F" | "false" | "False" | "FALSE") => false,
            Some(_) => return Err(error(IGNORE_EVICTION, "must be true or false")),
        };
        if self
            .0
            .keys()
            .any(|flag| ![CONFIG, CONFIG_DIR].contains(flag))
        {
            layers.sources.push(Source::Flags);
        }
        Ok(())
    }

    fn last(&self, flag: &str) -> Option<&'a str> {
        self.0.get(flag)?.last().copied()
    }

    fn path(&self, flag: &str) -> Option<&'a Path> {
        self.last(flag)
            .filter(|path| !path.is_empty())
            .map(Path::new)
    }
}

/// Reads `cpu=1,memory=2Gi` or `memory.available<1Gi`.
fn map(setting: Setting, values: &[&str]) -> Result<BTreeMap<String, Entry>, SettingsError> {
    let separator = if setting == EVICTION_HARD { '<' } else { '=' };
    items(values, ',')
        .map(|item| pair(setting.flag, item, separator))
        .collect()
}

/// Reads `0:memory=1Gi,hugepages-2Mi=64Mi;1:memory=2Gi`.
fn node_limits(values: &[&str]) -> Result<Vec<NodeLimit>, SettingsError> {
    let flag = RESERVED_MEMORY.flag;
    let mut limits = Vec::new();
    for item in items(values, ';') {
        let (node, amounts) = item
            .split_once(':')
            .ok_or_else(|| error(flag, &format!("{item:?} is not of the form 0:memory=1Gi")))?;
        for amount in amounts.split(',') {
            let (resource, amount) = pair(flag, amount, '=')?;
            limits.push(NodeLimit {
                node: Entry::new(&Source::Flags, flag, node),
                resource,
                amount,
            });
        }
    }
    Ok(limits)
}

fn items<'a>(values: &[&'a str], separator: char) -> impl Iterator<Item = &'a str> {
    values
        .iter()
        .flat_map(move |value| value.split(separator))
        .filter(|item| !item.is_empty())
}

fn pair(flag: &str, item: &str, separator: char) -> Result<(String, Entry), SettingsError> {
    let (key, text) = item.split_once(separator).ok_or_else(|| {
        error(
            flag,
            &format!("{item:?} is not of the form name{separator}value"),
        )
    })?;
    let key = key.trim();
    Ok((
        key.to_owned(),
        Entry::new(&Source::Flags, &format!("{flag} {key}"), text.trim()),
    ))
}

fn error(flag: &str, problem: &str) -> SettingsError {
    SettingsError::value(&Source::Flags, flag, problem)
}
