//! One-layer images, in an archive that is both an OCI layout and what `docker load` reads.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::command::sha256;
use crate::setup::arch;
use crate::tarball::Tarball;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// An image's `repository:tag`.
#[derive(Debug)]
pub(crate) struct Reference<'a> {
    repository: &'a str,
    tag: &'a str,
}

impl<'a> Reference<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let (repository, tag) = text.rsplit_once(':').unwrap_or_default();
        let is_word = |word: &str, extra: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && (word.chars()).all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        let (host, path) = repository.split_once('/').unwrap_or(("host", repository));
        ensure!(
            is_word(host, ".-_:")
                && path.split('/').all(|part| is_word(part, ".-_"))
                && !repository.contains(char::is_uppercase)
                && is_word(tag, ".-_")
                && tag.len() <= 128,
            "{text:?} is not an image's name: write a lower-case repository and a tag, as in numaloom:dev"
        );
        Ok(Self { repository, tag })
    }

    /// Runtimes expand a pod's short image name before they look for it, but import names as they are.
    fn expanded(&self) -> String {
        let prefix = match self.repository.split_once('/') {
            Some((host, _)) if host == "localhost" || host.contains(['.', ':']) => "",
            Some(_) => "docker.io/",
            None => "docker.io/library/",
        };
        format!("{prefix}{}:{}", self.repository, self.tag)
    }
}

/// `settings` is the image configuration's `config` object.
pub(crate) fn archive(name: &Reference, files: &Tarball, settings: &Value) -> Result<Vec<u8>> {
    let mut archive = Tarball::default();
    let mut add_blob = |media_type: &str, bytes: Vec<u8>| -> Result<(String, Value)> {
        let digest = sha256(&bytes)?;
        let descriptor = json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": bytes.len()});
        let path = format!("blobs/sha256/{digest}");
        archive.file(&path, bytes);
        Ok((path, descriptor))
    };

    let (layer_path, layer) =
        add_blob("application/vnd.oci.image.layer.v1.tar", files.to_bytes()?)?;
    let config = json!({
        "architecture": arch(),
        "os": "linux",
        "created": "1970-01-01T00:00:00Z",
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    });
    let (config_path, config) = add_blob(
        "application/vnd.oci.image.config.v1+json",
        config.to_string().into(),
    )?;
    let manifest =
        json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
    let (_, mut manifest) = add_blob(MANIFEST, manifest.to_string().into())?;
    manifest["annotations"] = json!({
        "io.containerd.image.name": name.expanded(),
        "org.opencontainers.image.ref.name": name.tag,
    });

    let index = json!({"schemaVersion": 2, "manifests": [manifest]});
    let docker =
        json!([{"Config": config_path, "RepoTags": [name.expanded()], "Layers": [layer_path]}]);
    archive.file(
        "oci-layout",
        json!({"imageLayoutVersion": "1.0.0"}).to_string(),
    );
    archive.file("index.json", index.to_string());
    archive.file("manifest.json", docker.to_string());
    archive.to_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_expanded_as_a_runtime_does() {
        for (name, expanded) in [
            ("numaloom:0.1.0", "docker.io/library/numaloom:0.1.0"),
            ("team/numaloom:dev", "docker.io/team/numaloom:dev"),
            ("localhost/numaloom:dev", "localhost/numaloom:dev"),
            ("images.example:5000/a/b:C", "images.example:5000/a/b:C"),
        ] {
            assert_eq!(Reference::parse(name).unwrap().expanded(), expanded);
        }
    }

    #[test]
    fn names_that_no_runtime_accepts_are_refused() {
        for name in [
            "",
            "dev",
            "a:",
            ":b",
            "A:b",
            "a b:c",
            "a//b:c",
            "host:5000/a",
            "a:b:c",
        ] {
            assert!(Reference::parse(name).is_err(), "{name}");
        }
    }
}
