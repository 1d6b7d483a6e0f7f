//! Reads Kubernetes objects from YAML and JSON files, and knows the line of every field.
//!
//! ```text
//! files, folders, stdin ──► text ──► a tree of each document ──► Objects ──► the types that a command asks for
//! ```
//!
//! An object is checked against a type only when it is asked for as that type, so unrelated kinds need only be well
//! formed. Older shapes of the DRA API are rewritten as today's.
//!
//! ```
//! use k8s_openapi::api::core::v1::Pod;
//! use numaloom_manifests::Manifests;
//!
//! let text = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  overhead: {cpu: lots}\n";
//! let mut manifests = Manifests::default();
//! manifests.add("pod.yaml", text.as_bytes())?;
//! let error = manifests.all::<Pod>().unwrap_err().to_string();
//! assert!(error.starts_with(r#"pod.yaml:5: Pod "web": spec.overhead.cpu: "lots" is not a quantity"#));
//! # Ok::<(), numaloom_manifests::Error>(())
//! ```

mod documents;
mod error;
mod files;
mod json;
mod limits;
mod object;
mod tree;
mod typed;
mod upgrade;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use k8s_openapi::Resource;
use serde::de::DeserializeOwned;

pub use error::{Error, Origin};
pub use object::Object;

/// The objects of some files, in the order in which they were written.
#[derive(Debug, Default)]
pub struct Manifests {
    objects: Vec<Object>,
    skipped: Vec<Origin>,
}

impl Manifests {
    /// Reads files, the `.yaml`, `.yml` and `.json` files directly in folders, and `-` for standard input.
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut manifests = Self::default();
        for input in files::inputs(paths)? {
            manifests.add(&input.name(), &input.read()?)?;
        }
        Ok(manifests)
    }

    /// Adds the objects in `bytes`. Errors call them `name`.
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let file = Arc::from(name);
        documents::parse(bytes)
            .and_then(|documents| {
                (documents.into_iter())
                    .try_for_each(|document| documents::unpack(document, &file, self))
            })
            .map_err(|fault| Error::at(Origin::new(&file, fault.line), fault.problem))
    }

    /// Every object. A list is not one: its items are.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// Every object of one of Kubernetes' own kinds.
    pub fn all<K: Resource + DeserializeOwned>(&self) -> Result<Vec<(&Object, K)>, Error> {
        (self.objects.iter())
            .filter(|object| object.is::<K>())
            .map(|object| Ok((object, object.parse()?)))
            .collect()
    }

    /// The documents that were passed over because nothing in them looks like a Kubernetes object.
    pub fn skipped(&self) -> &[Origin] {
        &self.skipped
    }
}
