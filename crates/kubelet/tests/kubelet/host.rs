//! A host's file system in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};

use numaloom_kubelet::{KubeletSettings, SettingsError};

pub(crate) const HEADER: &str =
    "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

pub(crate) struct Host(tempfile::TempDir);

impl Host {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.place(path), bytes).unwrap();
        self
    }

    pub(crate) fn config(&self, path: &str, fields: &str) -> &Self {
        self.write(path, format!("{HEADER}{fields}\n"))
    }

    pub(crate) fn link(&self, path: &str, target: &str) -> &Self {
        std::os::unix::fs::symlink(target, self.place(path)).unwrap();
        self
    }

    pub(crate) fn load(&self, args: &str) -> Result<KubeletSettings, SettingsError> {
        load(self.root(), args)
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

pub(crate) fn load(root: &Path, args: &str) -> Result<KubeletSettings, SettingsError> {
    KubeletSettings::load(
        root,
        &Vec::from_iter(args.split_whitespace().map(String::from)),
    )
}
