//! The parts of NVIDIA's driver that a container needs besides its GPU's device files.

mod elf;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::Machine;
use crate::discovery::Folder;

/// The GPU Operator's driver container comes first: it runs only where the host has no driver of its own.
const USUAL_ROOTS: [&str; 2] = ["/run/nvidia/driver", "/"];

const LIBRARY_DIRS: [&str; 10] = [
    "usr/lib64",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/x86_64-linux-gnu/nvidia/current",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib/aarch64-linux-gnu/nvidia/current",
    "usr/lib",
    "usr/local/lib",
    "usr/local/glibc/usr/lib",
    "lib64",
    "lib",
];
/// A compiler that CUDA loads at run time. Unlike the driver's other libraries, it is not named after its version.
const UNVERSIONED_LIBRARY: &str = "libnvidia-nvvm70.so.";
const PROGRAM_DIRS: [&str; 4] = ["usr/bin", "usr/lib/nvidia/current", "usr/local/bin", "bin"];
const PROGRAMS: [&str; 4] = [
    "nvidia-smi",
    "nvidia-debugdump",
    "nvidia-cuda-mps-control",
    "nvidia-cuda-mps-server",
];

/// Every distribution's loader searches one of these without its cache. So no hook has to run `ldconfig` in the
/// container, and the image keeps its own `LD_LIBRARY_PATH`.
const LOADER_DIRS: [&str; 2] = ["/usr/lib", "/usr/lib64"];
/// CUDA's images have this in `LD_LIBRARY_PATH`, where compilers such as Triton look for a library to link to.
const CUDA_IMAGE_DIR: &str = "/usr/local/nvidia/lib64";

/// The NVIDIA driver that is loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NvidiaDriver {
    /// The kernel module's version, such as `570.86.15`.
    pub version: String,
    /// NVML of that version, by a path that this process can open.
    pub nvml: Option<PathBuf>,
    /// The host's libraries and programs of that version, by the path that each has in a container.
    pub files: BTreeMap<String, PathBuf>,
    /// The character devices' major numbers, by driver.
    majors: BTreeMap<String, u32>,
}

impl NvidiaDriver {
    /// The major and minor number of one of its device files.
    ///
    /// With them a runtime needs no such file on the host. There it is made only on first use, and under the GPU
    /// Operator only in the driver's own root.
    pub fn device_number(&self, path: &str) -> Option<(u32, u32)> {
        const GPUS: &[&str] = &["nvidia", "nvidia-frontend"];
        let (drivers, minor) = match path.strip_prefix("/dev/nvidia")? {
            "ctl" => (GPUS, 255),
            "-uvm" => (&["nvidia-uvm"][..], 0),
            "-uvm-tools" => (&["nvidia-uvm"][..], 1),
            rest => match rest.strip_prefix("-caps/nvidia-cap") {
                Some(minor) => (&["nvidia-caps"][..], minor.parse().ok()?),
                None => (GPUS, rest.parse().ok()?),
            },
        };
        let major = drivers.iter().find_map(|name| self.majors.get(*name))?;
        Some((*major, minor))
    }

    /// Takes the files of `driver_root`, if it has this version. Another version would not talk to the module.
    fn take_files(&mut self, root: &Path, driver_root: &Path) -> bool {
        let seen = |on_host: &Path| root.join(on_host.strip_prefix("/").unwrap_or(on_host));
        let suffix = format!(".so.{}", self.version);
        let is_wanted =
            |name: &str| name.ends_with(&suffix) || name.starts_with(UNVERSIONED_LIBRARY);
        let mut libraries = BTreeMap::new();
        for dir in LIBRARY_DIRS.map(|dir| driver_root.join(dir)) {
            for name in files_in(&seen(&dir), is_wanted) {
                let path = dir.join(&name);
                if let Some(soname) = elf::soname(&seen(&path)) {
                    libraries.entry(soname).or_insert(path);
                }
            }
        }
        self.nvml = libraries.get("libnvidia-ml.so.1").map(|path| seen(path));
        if self.nvml.is_none() {
            return false;
        }
        for (soname, path) in &libraries {
            self.add(&LOADER_DIRS, soname, path);
        }
        if let Some(cuda) = libraries.get("libcuda.so.1") {
            self.add(&LOADER_DIRS, "libcuda.so", cuda);
            self.add(&[CUDA_IMAGE_DIR], "libcuda.so", cuda);
            self.add(&[CUDA_IMAGE_DIR], "libcuda.so.1", cuda);
        }
        for name in PROGRAMS {
            let places = PROGRAM_DIRS.map(|dir| driver_root.join(dir).join(name));
            let is_file =
                |path: &&PathBuf| seen(path).symlink_metadata().is_ok_and(|it| it.is_file());
            if let Some(path) = places.iter().find(is_file) {
                self.add(&["/usr/bin"], name, path);
            }
        }
        true
    }

    fn add(&mut self, dirs: &[&str], name: &str, on_host: &Path) {
        for dir in dirs {
            self.files
                .insert(format!("{dir}/{name}"), on_host.to_owned());
        }
    }
}

impl Machine {
    /// Fills in [`nvidia_driver`](Self::nvidia_driver), if that driver is loaded on the host under `root`. It runs
    /// none of the driver's code.
    ///
    /// `driver_root` is the host's folder that the driver is installed in. Without one, the GPU Operator's and then
    /// `/` are tried. What cannot be read is left out.
    pub fn add_nvidia_driver(&mut self, root: &Path, driver_root: Option<&Path>) {
        let text = |name| Folder::open(root).ok()?.text(name).ok()?;
        let Some(version) = text("proc/driver/nvidia/version").and_then(|it| version_in(&it))
        else {
            return;
        };
        let mut driver = NvidiaDriver {
            version,
            majors: majors_in(&text("proc/devices").unwrap_or_default()),
            ..NvidiaDriver::default()
        };
        let usual = USUAL_ROOTS.map(Path::new);
        for candidate in driver_root
            .as_ref()
            .map_or(&usual[..], std::slice::from_ref)
        {
            if driver.take_files(root, candidate) {
                break;
            }
        }
        self.nvidia_driver = Some(driver);
    }
}

/// The open and the proprietary module word their first line differently.
fn version_in(text: &str) -> Option<String> {
    let is_version =
        |word: &&str| word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok());
    let mut words = text.lines().next()?.split_whitespace();
    words.find(is_version).map(str::to_owned)
}

fn majors_in(devices: &str) -> BTreeMap<String, u32> {
    let entry = |line: &str| {
        let (major, name) = line.trim().split_once(' ')?;
        Some((name.to_owned(), major.parse().ok()?)).filter(|_| name.starts_with("nvidia"))
    };
    let characters = devices
        .lines()
        .take_while(|line| !line.starts_with("Block"));
    characters.filter_map(entry).collect()
}

/// Links are passed over: one may lead out of the host's root, and each has a file behind it that is found too.
fn files_in(dir: &Path, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let name = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        (wanted(&name) && entry.file_type().ok()?.is_file()).then_some(name)
    };
    let mut names: Vec<_> = entries.filter_map(name).collect();
    names.sort();
    names
}
