//! The kubelet's config files, for those who are told their paths or must watch them.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Flags, Host, KubeletSettings, Layers, SettingsError, document, interpret};

impl KubeletSettings {
    /// Reads a config file and then a folder of drop-ins, by their paths as this process sees them.
    ///
    /// The file may be an excerpt, with settings but neither `apiVersion` nor `kind`.
    pub fn from_files(file: Option<&Path>, drop_ins: Option<&Path>) -> Result<Self, SettingsError> {
        let absolute = |path| std::path::absolute(path).map_err(SettingsError::io("resolve", path));
        let host = Host::new(Path::new("/"));
        let mut layers = Layers::default();
        if let Some(file) = file {
            document::apply_excerpt(&mut layers, file, &host.read(&absolute(file)?)?)?;
        }
        if let Some(folder) = drop_ins {
            // A file in its place would count as a folder with no drop-ins.
            fs::read_dir(folder).map_err(SettingsError::io("list", folder))?;
            // The slash at its end has a link followed.
            apply_drop_ins(&mut layers, &host, &absolute(folder)?.join(""))?;
        }
        interpret::settings(layers)
    }

    /// The file and the folder that [`load`](Self::load) reads, as this process sees them.
    pub fn paths(root: &Path, args: &[String]) -> Result<Vec<PathBuf>, SettingsError> {
        let flags = Flags::parse(args)?;
        let paths = flags.config_file().into_iter().chain(flags.config_dir());
        paths.map(|path| Host::new(root).resolve(path)).collect()
    }
}

pub(super) fn apply_drop_ins(
    layers: &mut Layers,
    host: &Host,
    folder: &Path,
) -> Result<(), SettingsError> {
    for file in host.files_ending_in(".conf", folder)? {
        document::apply_drop_in(layers, &file, &host.read(&file)?)?;
    }
    Ok(())
}
