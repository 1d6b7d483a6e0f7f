//! The templates and classes that the controller would make of the input's `gpu.numaloom.dev` objects.

use anyhow::Result;
use k8s_openapi::Resource;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaimTemplate};
use numaloom_api::{SpecError, claim_template, device_class};
use numaloom_manifests::{Manifests, Object};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::output;

/// Those of the GPURequirements, and then those that are written out.
pub(crate) fn templates(manifests: &Manifests) -> Result<Vec<(&Object, ResourceClaimTemplate)>> {
    made_and_written(manifests, claim_template)
}

/// Those of the GPUClassParameters, and then those that are written out.
pub(crate) fn classes(manifests: &Manifests) -> Result<Vec<(&Object, DeviceClass)>> {
    made_and_written(manifests, device_class)
}

/// Of two with one name the later counts, and the controller never overwrites what it did not make.
fn made_and_written<
    Parent: Resource + DeserializeOwned + Serialize,
    Child: Resource + DeserializeOwned,
>(
    manifests: &Manifests,
    make: fn(&Parent) -> Result<Child, SpecError>,
) -> Result<Vec<(&Object, Child)>> {
    let mut all = Vec::new();
    for object in manifests.objects().iter().filter(|it| it.is::<Parent>()) {
        let parent = parse(object)?;
        all.push((
            object,
            make(&parent).map_err(|error| refusal(object, &error))?,
        ));
    }
    all.extend(manifests.all()?);
    Ok(all)
}

/// With the line of the field that the error begins by naming.
pub(crate) fn refusal(object: &Object, error: &SpecError) -> numaloom_manifests::Error {
    let error = error.to_string();
    let (field, problem) = error.split_once(": ").unwrap_or(("spec", &error));
    object.error_at(field, problem)
}

/// Reads one of our kinds. A misspelt field would change the answer unnoticed, so it gets a warning.
pub(crate) fn parse<K: DeserializeOwned + Serialize>(object: &Object) -> Result<K> {
    let typed = object.parse()?;
    let understood = json!(typed);
    let written: Map<String, Value> = object.parse_at("spec")?.unwrap_or_default();
    for (key, value) in written {
        if understood["spec"].get(&key).is_none() && value != json!({}) {
            let problem = "ignored, since there is no such field";
            output::warning(&object.error_at(&format!("spec.{key}"), problem).into());
        }
    }
    Ok(typed)
}
