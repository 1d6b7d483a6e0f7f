//! A stand-in for NVIDIA's driver: its files in procfs, a library that is really loaded, and `nvidia-smi`.

// Only so that it is formatted and linted with the rest.
#[cfg(test)]
mod library;

use std::fmt::Display;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};

use crate::command::Run;
use crate::{files, target_dir};

const LIBRARY: &str = include_str!("library.rs");
/// It starts only if the loader finds the library.
const PROGRAM: &str = r#"
    unsafe extern "C" { safe fn nvmlInit_v2() -> u32; }
    fn main() { println!("\nNVML says {}", nvmlInit_v2()); }
"#;
const DEVICES: &str =
    "Character devices:\n195 nvidia\n236 nvidia-caps\n511 nvidia-uvm\n\nBlock devices:";

/// The driver on a host that is a folder.
pub struct NvidiaDriver {
    root: PathBuf,
    /// Where the library's answers are.
    answers: PathBuf,
}

impl NvidiaDriver {
    /// Loads `version` on the host in `root`, from the host's folder `driver_root`.
    pub fn install(root: &Path, driver_root: &str, version: &str) -> Result<Self> {
        let (built, usr) = (
            build()?,
            root.join(driver_root.trim_start_matches('/')).join("usr"),
        );
        let library = format!("lib64/libnvidia-ml.so.{version}");
        for (from, to) in [("library", &*library), ("program", "bin/nvidia-smi")] {
            let to = usr.join(to);
            files::make_folder(to.parent().context("no parent")?)?;
            fs::copy(built.join(from), to)?;
        }
        let driver = Self {
            root: root.to_owned(),
            answers: usr.join("lib64/stand-in"),
        };
        files::make_folder(&driver.answers)?;
        files::make_folder(&root.join("sys/module/nvidia_uvm"))?;
        replace(&root.join("proc/devices"), DEVICES)?;
        let line = format!("NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}  Mon Jan  1");
        replace(&root.join("proc/driver/nvidia/version"), line)?;
        Ok(driver)
    }

    /// Binds it to a PCI function, as a GPU of 16 GiB. Binding it again changes the minor number.
    pub fn bind(&self, address: &str, minor: u32) -> Result<()> {
        self.answer(
            &format!("{address}/uuid"),
            format!("GPU-{}", address.replace([':', '.'], "-")),
        )?;
        self.answer(&format!("{address}/name"), "Stand-in GPU")?;
        self.answer(&format!("{address}/memory"), 16_u64 << 30)?;
        let information = format!("proc/driver/nvidia/gpus/{address}/information");
        replace(
            &self.root.join(information),
            format!("Model: Unknown\nDevice Minor: {minor}"),
        )
    }

    /// Gives a GPU a MIG instance of 4 GiB, whose capabilities have the minor numbers `10 × id` and one more.
    pub fn add_mig_instance(&self, address: &str, minor: u32, id: u32) -> Result<()> {
        self.answer(&format!("{address}/mig-mode"), 1)?;
        let answer =
            |name, value: &dyn Display| self.answer(&format!("{address}/mig{id}/{name}"), value);
        answer("gi", &id)?;
        answer("ci", &0)?;
        answer("uuid", &format!("MIG-{id}"))?;
        answer("name", &"Stand-in GPU MIG 1g.4gb")?;
        answer("memory", &(4_u64 << 30))?;
        let folder = (self.root).join(format!(
            "proc/driver/nvidia/capabilities/gpu{minor}/mig/gi{id}"
        ));
        replace(
            &folder.join("access"),
            format!("DeviceFileMinor: {}", id * 10),
        )?;
        replace(
            &folder.join("ci0/access"),
            format!("DeviceFileMinor: {}", id * 10 + 1),
        )
    }

    /// Sets what the library says.
    ///
    /// | File | Value |
    /// |---|---|
    /// | `init` | `crash`, `hang` or an error code |
    /// | `events` | a line for each: a PCI address, and an XID or `ecc` |
    /// | `<address>/error` | the code with which the GPU fails |
    /// | `<address>/switch` | GPUs with the same value are linked |
    /// | `<address>/ecc`, `remap-failed`, `recovery-action`, `node-mask`, `mig-mode` | a number |
    pub fn answer(&self, file: &str, value: impl Display) -> Result<()> {
        replace(&self.answers.join(file), value)
    }

    /// Whether a process has the GPU at `address` open; with `""`, the driver itself.
    pub fn is_in_use(&self, address: &str) -> Result<bool> {
        Ok(File::open(self.answers.join(address))?.try_lock().is_err())
    }
}

/// At once, as an agent may be reading it.
fn replace(path: &Path, content: impl Display) -> Result<()> {
    files::make_folder(path.parent().context("no parent")?)?;
    let draft = path.with_extension("draft");
    files::write(&draft, format!("{content}\n"))?;
    Ok(fs::rename(draft, path)?)
}

/// Returns a folder with `library` and `program`, which is kept for as long as their sources stay the same.
fn build() -> Result<PathBuf> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let mut digest = DefaultHasher::new();
    (LIBRARY, PROGRAM).hash(&mut digest);
    let built = target_dir().join(format!("nvml-stand-in-{:x}", digest.finish()));
    if built.exists() {
        return Ok(built);
    }
    let draft = tempfile::tempdir_in(target_dir())?;
    for (name, source, flags) in [
        (
            "library",
            LIBRARY,
            [
                "--crate-type=cdylib",
                "-Clink-arg=-Wl,-soname,libnvidia-ml.so.1",
            ],
        ),
        (
            "program",
            PROGRAM,
            ["-Lnative=.", "-ldylib:+verbatim=library"],
        ),
    ] {
        let file = format!("{name}.rs");
        files::write(&draft.path().join(&file), source)?;
        (Command::new("rustc").current_dir(draft.path()))
            .args(["--edition=2024", "-Cstrip=symbols", &file, "-o", name])
            .args(flags)
            .read()?;
    }
    // Another test binary may have been quicker.
    match fs::rename(draft.path(), &built) {
        Err(error) if !built.exists() => Err(error.into()),
        _ => Ok(built),
    }
}
