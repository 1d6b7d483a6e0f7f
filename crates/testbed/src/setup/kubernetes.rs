//! Kubernetes, etcd and Helm: from `K8S_BIN`, else conda-forge, else the projects' own downloads.

use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::{announce, apt};
use crate::cache::Cache;
use crate::command::{Run, find_program, sha256};
use crate::files;

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.6.5";
const HELM: &str = "3.19.0";

struct Project {
    name: &'static str,
    programs: &'static [&'static str],
    conda_packages: fn() -> Vec<String>,
    downloads: fn(&Project) -> Vec<Download>,
}

struct Download {
    url: String,
    checksums_url: String,
    /// The program's path in the archive, or `None` if the file is the program.
    member: Option<String>,
}

const PROJECTS: [Project; 3] = [
    Project {
        name: "kubernetes",
        programs: &[
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "kubectl",
            "kubelet",
        ],
        conda_packages: || {
            ["server", "client"]
                .map(|part| format!("kubernetes-{part}={KUBERNETES}"))
                .into()
        },
        downloads: |project| {
            let base = format!(
                "https://dl.k8s.io/release/v{KUBERNETES}/bin/linux/{}",
                arch()
            );
            let download = |program| Download {
                url: format!("{base}/{program}"),
                checksums_url: format!("{base}/{program}.sha256"),
                member: None,
            };
            project.programs.iter().map(download).collect()
        },
    },
    Project {
        name: "etcd",
        programs: &["etcd"],
        conda_packages: || vec!["etcd>=3.4".into()],
        downloads: |_| {
            let base = format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD}");
            let name = format!("etcd-v{ETCD}-linux-{}", arch());
            vec![Download {
                url: format!("{base}/{name}.tar.gz"),
                checksums_url: format!("{base}/SHA256SUMS"),
                member: Some(format!("{name}/etcd")),
            }]
        },
    },
    Project {
        name: "helm",
        programs: &["helm"],
        conda_packages: || vec!["kubernetes-helm>=3.14".into()],
        downloads: |_| {
            let url = format!("https://get.helm.sh/helm-v{HELM}-linux-{}.tar.gz", arch());
            vec![Download {
                checksums_url: format!("{url}.sha256sum"),
                url,
                member: Some(format!("linux-{}/helm", arch())),
            }]
        },
    },
];

/// This machine's architecture, as Go and OCI images name it.
pub(crate) fn arch() -> &'static str {
    match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

pub(super) fn programs() -> impl Iterator<Item = &'static str> {
    PROJECTS
        .iter()
        .flat_map(|project| project.programs)
        .copied()
}

/// The path of `kubectl`, `helm`, `etcd`, `kubelet` or one of the `kube-*` servers.
pub fn program(name: &str) -> Result<PathBuf> {
    if let Some(folder) = env::var_os("K8S_BIN").filter(|folder| !folder.is_empty()) {
        let folder = path::absolute(folder)?;
        ensure!(
            folder.is_dir(),
            "K8S_BIN: {} is not a folder",
            folder.display()
        );
        if folder.join(name).is_file() {
            return Ok(folder.join(name));
        }
    }
    let project = PROJECTS
        .iter()
        .find(|project| project.programs.contains(&name))
        .with_context(|| format!("{name} is not a program that the testbed installs"))?;
    let mut recipe = (project.conda_packages)();
    recipe.extend(
        (project.downloads)(project)
            .into_iter()
            .map(|file| file.url),
    );
    let folder = Cache::of_user()?
        .entry(project.name, &recipe.join(" "), |folder| {
            project.install(folder)
        })
        .with_context(|| format!("cannot install {name}; K8S_BIN may name a folder that has it"))?;
    Ok(folder.join(name))
}

impl Project {
    fn install(&self, folder: &Path) -> Result<()> {
        if let Some(micromamba) = find_program("micromamba") {
            match self.install_from_conda(&micromamba, folder) {
                Ok(()) => return Ok(()),
                Err(error) => announce(format_args!("{error:#}")),
            }
        }
        let downloads = (self.downloads)(self);
        (downloads.iter().zip(self.programs))
            .try_for_each(|(download, program)| download.save_as(&folder.join(program)))
    }

    fn install_from_conda(&self, micromamba: &Path, folder: &Path) -> Result<()> {
        let packages = (self.conda_packages)();
        announce(format_args!(
            "installing {} from conda-forge into numaloom's cache",
            packages.join(" ")
        ));
        let scratch = tempfile::tempdir_in(folder)?;
        let prefix = scratch.path().join("environment");
        Command::new(micromamba)
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .args(packages)
            .read()?;
        // Go programs, which need nothing else of the environment.
        for program in self.programs {
            fs::copy(prefix.join("bin").join(program), folder.join(program))
                .with_context(|| format!("cannot copy conda-forge's {program}"))?;
        }
        Ok(())
    }
}

impl Download {
    fn save_as(&self, program: &Path) -> Result<()> {
        announce(format_args!(
            "downloading {} into numaloom's cache",
            self.url
        ));
        let curl = apt::ensure("curl", "curl")?;
        let fetch = |url: &str| {
            let mut command = Command::new(&curl);
            command.args(["--fail", "--silent", "--show-error", "--location"]);
            command.args(["--retry", "3", url]);
            command
        };
        let file = program.with_extension("download");
        fetch(&self.url).arg("--output").arg(&file).read()?;
        let checksums = fetch(&self.checksums_url).read()?;
        let name = self.url.rsplit('/').next().unwrap_or_default();
        let expected = checksum_of(name, &checksums)
            .with_context(|| format!("{} has no checksum for {name}", self.checksums_url))?;
        let actual = sha256(&files::read(&file)?)?;
        ensure!(
            actual == expected,
            "{} has SHA-256 {actual}, not {expected}",
            self.url
        );

        if let Some(member) = &self.member {
            Command::new("tar")
                .arg("-xzOf")
                .arg(&file)
                .arg(member)
                .stdout(files::create(program)?)
                .status()
                .is_ok_and(|status| status.success())
                .then_some(())
                .with_context(|| format!("cannot unpack {member} from {}", self.url))?;
            fs::remove_file(&file)?;
        } else {
            fs::rename(&file, program)?;
        }
        Ok(fs::set_permissions(
            program,
            fs::Permissions::from_mode(0o755),
        )?)
    }
}

/// Reads `sha256sum`'s format, or a lone digest.
fn checksum_of<'a>(name: &str, checksums: &'a str) -> Option<&'a str> {
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next()?;
        words
            .next()
            .is_none_or(|file| file == name)
            .then_some(digest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn download_of(folder: &Path, file: &str, checksums: &str, member: Option<&str>) -> Download {
        files::write(&folder.join("sums"), checksums).unwrap();
        Download {
            url: format!("file://{}/{file}", folder.display()),
            checksums_url: format!("file://{}/sums", folder.display()),
            member: member.map(String::from),
        }
    }

    #[test]
    fn a_program_is_unpacked_from_an_archive_whose_checksum_is_listed() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        files::write(&folder.join("v1/etcd"), "#!/bin/sh\necho etcd").unwrap();
        let mut tar = Command::new("tar");
        tar.current_dir(folder).args(["-czf", "etcd.tgz", "v1"]);
        tar.read().unwrap();
        let digest = sha256(&files::read(&folder.join("etcd.tgz")).unwrap()).unwrap();
        let checksums = format!("00  other.tgz\n{digest}  etcd.tgz\n");

        let program = folder.join("etcd");
        let download = download_of(folder, "etcd.tgz", &checksums, Some("v1/etcd"));
        download.save_as(&program).unwrap();
        assert_eq!(files::read_text(&program).unwrap(), "#!/bin/sh\necho etcd");
        assert_eq!(
            program.metadata().unwrap().permissions().mode() & 0o777,
            0o755
        );
    }

    #[test]
    fn a_damaged_download_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        files::write(&folder.join("served"), "half").unwrap();
        let download = download_of(folder, "served", &sha256(b"whole").unwrap(), None);
        let error = download.save_as(&folder.join("kubectl")).unwrap_err();
        assert!(error.to_string().contains("served has SHA-256"), "{error}");
        assert!(!folder.join("kubectl").exists());
    }
}
