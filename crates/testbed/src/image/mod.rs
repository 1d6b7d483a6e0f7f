//! numaloom's container image, made without a container engine.

mod libraries;
pub(crate) mod oci;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use self::oci::Reference;
use crate::command::Run;
use crate::setup::apt;
use crate::tarball::Tarball;
use crate::{VERSION, files, workspace_root};

const ENTRYPOINT: &str = "/usr/bin/numaloom";

/// Fails unless `name` is a `repository:tag` that [`write_image`] takes, to tell before a long build.
pub fn check_image_name(name: &str) -> Result<()> {
    Reference::parse(name).map(drop)
}

/// Writes an OCI archive of the image `name` (`repository:tag`), for `ctr images import`, `docker load` or skopeo.
///
/// It holds `binary`, stripped, as its entrypoint `/usr/bin/numaloom`, and this machine's glibc. The same inputs give
/// the same bytes.
pub fn write_image(binary: &Path, name: &str, output: &Path) -> Result<()> {
    let name = Reference::parse(name)?;
    let mut layer = Tarball::default();
    layer.program(ENTRYPOINT, stripped(binary)?);
    libraries::add(binary, &mut layer)?;
    let licence = files::read(&workspace_root().join("LICENSE"))?;
    layer.file("/usr/share/doc/numaloom/LICENSE", licence);
    let settings = json!({
        "Entrypoint": [ENTRYPOINT],
        "Env": ["PATH=/usr/bin"],
        "Labels": {
            "org.opencontainers.image.title": "numaloom",
            "org.opencontainers.image.version": VERSION,
        },
    });
    files::write(output, oci::archive(&name, &layer, &settings)?)
}

fn stripped(binary: &Path) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
    let copy = folder.path().join("stripped");
    let mut strip = Command::new(apt::ensure("strip", "binutils")?);
    strip.arg("-o").arg(&copy).arg(binary).read()?;
    files::read(&copy)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::command::sha256;

    fn image_of_this_program(folder: &Path) -> Vec<u8> {
        let output = folder.join("image.tar");
        write_image(&std::env::current_exe().unwrap(), "numaloom:test", &output).unwrap();
        files::read(&output).unwrap()
    }

    #[test]
    fn the_same_binary_gives_the_same_bytes() {
        let [a, b] = [(); 2].map(|()| image_of_this_program(tempfile::tempdir().unwrap().path()));
        assert!(a == b);
    }

    #[test]
    fn the_layer_is_reached_by_digest_and_holds_every_library_that_the_binary_needs() {
        let folder = tempfile::tempdir().unwrap();
        let (layout, root) = (folder.path().join("layout"), folder.path().join("root"));
        let image = image_of_this_program(folder.path());
        tar::Archive::new(&image[..]).unpack(&layout).unwrap();
        let blob = |descriptor: &Value| {
            let digest = &descriptor["digest"].as_str().unwrap()["sha256:".len()..];
            let bytes = files::read(&layout.join("blobs/sha256").join(digest)).unwrap();
            assert_eq!(sha256(&bytes).unwrap(), digest);
            assert_eq!(descriptor["size"], bytes.len());
            bytes
        };
        let parse = |bytes: Vec<u8>| serde_json::from_slice::<Value>(&bytes).unwrap();

        let index = parse(files::read(&layout.join("index.json")).unwrap());
        let manifest = parse(blob(&index["manifests"][0]));
        let config = parse(blob(&manifest["config"]));
        assert_eq!(config["config"]["Entrypoint"], json!(["/usr/bin/numaloom"]));
        let layer = blob(&manifest["layers"][0]);
        tar::Archive::new(&layer[..]).unpack(&root).unwrap();

        let needs = Command::new("ldd")
            .arg(root.join("usr/bin/numaloom"))
            .read();
        let needs = needs.unwrap();
        let paths: Vec<_> = needs
            .split_whitespace()
            .filter_map(|word| word.strip_prefix('/'))
            .collect();
        assert!(paths.len() >= 2, "{needs}");
        assert!(
            paths.iter().all(|path| root.join(path).is_file()),
            "{needs}"
        );
    }
}
