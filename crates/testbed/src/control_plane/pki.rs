//! A certificate authority that lives as long as its cluster.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::command::Run;

pub(crate) struct Authority {
    folder: PathBuf,
}

impl Authority {
    /// Writes `ca.crt` and `ca.key`.
    pub(crate) fn create(folder: &Path) -> Result<Self> {
        let authority = Self {
            folder: folder.to_owned(),
        };
        authority
            .request("ca", "/CN=numaloom testbed")
            .args(["-addext", "basicConstraints=critical,CA:TRUE"])
            .args(["-addext", "keyUsage=critical,keyCertSign"])
            .read()?;
        Ok(authority)
    }

    /// Writes `<name>.crt` and `<name>.key`, for a client and, with `hosts`, for a server too.
    ///
    /// Kubernetes takes the user from the subject's `CN`, and groups from its `O`.
    pub(crate) fn issue(&self, name: &str, subject: &str, hosts: Option<&str>) -> Result<()> {
        let mut request = self.request(name, subject);
        request
            .args(["-CA", "ca.crt", "-CAkey", "ca.key"])
            .args(["-addext", "basicConstraints=critical,CA:FALSE"])
            .args(["-addext", "extendedKeyUsage=clientAuth,serverAuth"]);
        if let Some(hosts) = hosts {
            request.args(["-addext", &format!("subjectAltName={hosts}")]);
        }
        request.read().map(drop)
    }

    fn request(&self, name: &str, subject: &str) -> Command {
        let mut openssl = Command::new("openssl");
        openssl
            .current_dir(&self.folder)
            .args(["req", "-x509", "-config", "/dev/null", "-days", "365"])
            .args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"])
            .args(["-noenc", "-subj", subject])
            .args(["-keyout", &format!("{name}.key")])
            .args(["-out", &format!("{name}.crt")]);
        openssl
    }
}
