//! The agent's settings file: settings for all nodes, and for groups of them.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;
use std::path::Path;
use std::time::Duration;

use numaloom_api::AccountingSettings;
use numaloom_daemon::settings::{self, SettingsError, overlay, typed};
use serde::Deserialize;
use serde_json::{Map, Value};

/// What one node does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) whole_cores_only: bool,
    pub(crate) gpus: Gpus,
    pub(crate) kubelet: Kubelet,
    pub(crate) export: crate::export::ExportSettings,
    pub(crate) slice_padding: Padding,
    rescan_seconds: Option<NonZeroU16>,
    /// One for the whole cluster, so no group may set it.
    #[serde(skip)]
    pub(crate) accounting: AccountingSettings,
}

impl Settings {
    /// How often the machine, the kubelet's settings and the cgroups are read when nothing prompts it.
    pub(crate) fn rescan_period(&self) -> Duration {
        Duration::from_secs(
            self.rescan_seconds
                .map_or(10, |seconds| seconds.get().into()),
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Gpus {
    pub(crate) enabled: bool,
    pub(crate) shared: bool,
    pub(crate) ignored_xids: BTreeSet<u64>,
    recovery_seconds: u32,
    nvml_timeout_seconds: Option<NonZeroU16>,
}

impl Default for Gpus {
    fn default() -> Self {
        Self {
            enabled: true,
            shared: false,
            // Applications' faults and what follows from them, and memory errors that the GPU has dealt with.
            ignored_xids: [11, 13, 25, 31, 43, 45, 63, 68, 94, 109].into(),
            recovery_seconds: 300,
            nvml_timeout_seconds: None,
        }
    }
}

impl Gpus {
    /// How long a GPU must go without an error before it can be healthy again.
    pub(crate) fn recovery_time(&self) -> Duration {
        Duration::from_secs(self.recovery_seconds.into())
    }

    pub(crate) fn nvml_timeout(&self) -> Duration {
        Duration::from_secs(self.nvml_timeout_seconds.map_or(30, |it| it.get().into()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Kubelet {
    pub(crate) source: KubeletSource,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum KubeletSource {
    #[default]
    Files,
    Configz,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Padding {
    #[default]
    Auto,
    Always,
    Never,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct GroupEntry {
    name: String,
    node_selector: BTreeMap<String, Value>,
    #[serde(default)]
    settings: Map<String, Value>,
}

#[derive(Clone, Debug)]
struct Group {
    name: String,
    labels: BTreeMap<String, String>,
    settings: Settings,
}

/// The whole file. Every group is checked at load, so a mistake shows on the first node that reads it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    base: Settings,
    groups: Vec<Group>,
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self, SettingsError> {
        settings::load(path, Self::parse)
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut base = settings::document(bytes)?;
        let entries: Vec<GroupEntry> = typed(
            "nodeGroups",
            base.remove("nodeGroups")
                .unwrap_or(Value::Array(Vec::new())),
        )?;

        let accounting = base.remove("accounting").unwrap_or(Map::new().into());
        let accounting: AccountingSettings = typed("accounting", accounting)?;
        let settings_from = |place: &str, fields: Map<String, Value>| {
            typed(place, fields.into()).map(|settings| Settings {
                accounting: accounting.clone(),
                ..settings
            })
        };

        let mut config = Self {
            base: settings_from("", base.clone())?,
            groups: Vec::new(),
        };
        for (index, entry) in entries.into_iter().enumerate() {
            let mut settings = base.clone();
            overlay(&mut settings, entry.settings);
            config.groups.push(Group {
                name: entry.name,
                labels: entry
                    .node_selector
                    .into_iter()
                    .map(|(key, value)| (key, label_text(value)))
                    .collect(),
                settings: settings_from(&format!("nodeGroups[{index}].settings"), settings)?,
            });
        }
        Ok(config)
    }

    /// The first group whose labels the node has, and the node's settings.
    pub(crate) fn for_node(&self, labels: &BTreeMap<String, String>) -> (Option<&str>, &Settings) {
        let group = self.groups.iter().find(|group| {
            group
                .labels
                .iter()
                .all(|(key, value)| labels.get(key) == Some(value))
        });
        group.map_or((None, &self.base), |group| {
            (Some(&group.name), &group.settings)
        })
    }
}

/// Labels are text, but people write `enabled: true`, and nothing at all for an empty one.
fn label_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\
gpus: {enabled: false}
kubelet:
nodeGroups:
  - name: telco
    nodeSelector: {role: telco, tuned: true}
    settings: {wholeCoresOnly: true}
  - name: any-telco
    nodeSelector: {role: telco}
    settings: {gpus: {enabled: true}, rescanSeconds: 1}
";

    fn settings(file: &[u8], labels: &[(&str, &str)]) -> (Option<String>, bool, bool) {
        let labels = labels
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect();
        let config = Config::parse(file).unwrap();
        let (group, settings) = config.for_node(&labels);
        (
            group.map(str::to_owned),
            settings.whole_cores_only,
            settings.gpus.enabled,
        )
    }

    #[test]
    fn a_node_takes_the_first_matching_group_over_the_base() {
        let file = FILE.as_bytes();
        assert_eq!(settings(file, &[]), (None, false, false));
        assert_eq!(
            settings(file, &[("role", "telco"), ("tuned", "true")]),
            (Some("telco".into()), true, false)
        );
        assert_eq!(
            settings(file, &[("role", "telco")]),
            (Some("any-telco".into()), false, true)
        );
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [windows.as_bytes(), &utf16] {
            assert_eq!(
                settings(file, &[("role", "telco")]),
                (Some("any-telco".into()), false, true)
            );
        }
        assert_eq!(settings(b"# nothing yet\n", &[]), (None, false, true));
    }

    #[test]
    fn a_mistake_is_named_by_its_field() {
        for (file, expected) in [
            ("wholeCores: true", "wholeCores: unknown field"),
            (
                "accounting: {gpuOverhead: [{perPod: {memory: -1Gi}}]}",
                "accounting.gpuOverhead[0].perPod.memory: ",
            ),
            (
                "nodeGroups: [{name: a, nodeSelector: {}, settings: {accounting: {}}}]",
                "nodeGroups[0].settings.accounting: unknown field",
            ),
            ("rescanSeconds: 0", "rescanSeconds: invalid value"),
            (
                "nodeGroups: [{name: a}]",
                "nodeGroups[0]: missing field `nodeSelector`",
            ),
            (
                "nodeGroups: [{name: a, nodeSelector: {}, settings: {kubelet: {source: x}}}]",
                "nodeGroups[0].settings.kubelet.source: unknown variant",
            ),
        ] {
            let error = Config::parse(file.as_bytes()).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
