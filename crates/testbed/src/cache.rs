//! Folders that are slow to make, kept under `$XDG_CACHE_HOME/numaloom`.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::command::sha256;
use crate::files;

pub(crate) struct Cache {
    root: PathBuf,
}

impl Cache {
    pub(crate) fn of_user() -> Result<Self> {
        let base = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("there is no home folder to keep a cache in; set XDG_CACHE_HOME")?;
        Ok(Self {
            root: base.join("numaloom"),
        })
    }

    /// Shuts out other threads and processes until the file is dropped.
    pub(crate) fn lock(&self, name: &str) -> Result<File> {
        files::make_folder(&self.root)?;
        let path = self.root.join(format!("{name}.lock"));
        let file = files::create(&path)?;
        file.lock()
            .with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(file)
    }

    /// The folder made from `recipe`. If there is none yet, `build` fills one, which appears whole or not at all.
    pub(crate) fn entry(
        &self,
        name: &str,
        recipe: &str,
        build: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let key = sha256(recipe.as_bytes())?;
        let entry = self.root.join(format!("{name}-{}", &key[..12]));
        let _lock = self.lock(name)?;
        if !entry.is_dir() {
            let partial = tempfile::Builder::new()
                .prefix(&format!("{name}.partial-"))
                .tempdir_in(&self.root)
                .with_context(|| format!("cannot create a folder in {}", self.root.display()))?;
            build(partial.path())?;
            fs::rename(partial.path(), &entry)
                .with_context(|| format!("cannot create {}", entry.display()))?;
        }
        Ok(entry)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use anyhow::bail;

    use super::*;

    #[test]
    fn parallel_callers_build_each_recipe_once() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache {
            root: root.path().into(),
        };
        let builds = AtomicUsize::new(0);
        thread::scope(|scope| {
            for recipe in ["a", "b", "a", "b", "a", "b"] {
                let (cache, builds) = (&cache, &builds);
                scope.spawn(move || {
                    let entry = cache.entry("thing", recipe, |folder| {
                        builds.fetch_add(1, Ordering::Relaxed);
                        files::write(&folder.join("file"), recipe)
                    });
                    let built = files::read_text(&entry.unwrap().join("file"));
                    assert_eq!(built.unwrap(), recipe);
                });
            }
        });
        assert_eq!(builds.into_inner(), 2);
    }

    #[test]
    fn a_failed_build_leaves_nothing_behind() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache {
            root: root.path().into(),
        };
        let failed = cache.entry("thing", "a", |folder| {
            files::write(&folder.join("half"), "")?;
            bail!("the disk is full")
        });
        assert!(failed.is_err());
        let entry = cache.entry("thing", "a", |_| Ok(())).unwrap();
        assert!(!entry.join("half").exists());
    }
}
