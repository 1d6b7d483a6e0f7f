//! The opaque config that a claim or its class may carry for us.

use numaloom_placement::{Demand, Strategy};
use serde::Deserialize;
use serde_json::Value;

/// Preferences only: nothing here can make prepare refuse what the scheduler allocated.
#[derive(Debug, Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a CPUConfig object"
)]
pub(crate) struct CpuConfig {
    // These two are read only to refuse other values.
    #[serde(rename = "apiVersion")]
    _api_version: Option<ApiVersion>,
    #[serde(rename = "kind")]
    _kind: Option<Kind>,
    placement: Option<Placement>,
    shared_pool: Option<bool>,
}

#[derive(Debug, Deserialize)]
enum ApiVersion {
    #[serde(rename = "numaloom.dev/v1alpha1")]
    V1Alpha1,
}

#[derive(Debug, Deserialize)]
enum Kind {
    #[serde(rename = "CPUConfig")]
    CpuConfig,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Placement {
    Pack,
    Spread,
}

impl CpuConfig {
    /// On failure, gives the field's path from `parameters` on, and what is wrong with it.
    pub(crate) fn parse(parameters: &Value) -> Result<Self, (String, String)> {
        serde_path_to_error::deserialize(parameters).map_err(|error| {
            let field = match error.path().iter().next() {
                Some(_) => format!("parameters.{}", error.path()),
                None => "parameters".to_owned(),
            };
            (field, error.inner().to_string())
        })
    }

    /// Sets what this config names, and leaves the rest as earlier ones had it.
    pub(crate) fn apply(&self, demand: &mut Demand) {
        match self.placement {
            Some(Placement::Pack) => demand.strategy = Strategy::Pack,
            Some(Placement::Spread) => demand.strategy = Strategy::Spread,
            None => {}
        }
        demand.shared_pool = self.shared_pool.unwrap_or(demand.shared_pool);
    }
}
