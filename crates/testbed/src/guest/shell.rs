//! Root's shell in the guest, over one TCP connection for each command. An SSH handshake would take seconds there.
//!
//! The request is a line with a secret, the command on a line, a line with the size of its input, and that input. The
//! reply is its standard output, a line with the secret and the exit status, its standard error, and the secret again.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use crate::command::sha256;

pub(super) struct Shell {
    port: u16,
    /// Keeps the host's other users, and pods, out.
    secret: String,
}

impl Shell {
    pub(super) fn new(port: u16) -> Result<Self> {
        let mut random = [0; 32];
        fs::File::open("/dev/urandom")
            .and_then(|mut file| file.read_exact(&mut random))
            .context("cannot read /dev/urandom")?;
        let secret = sha256(&random)?;
        Ok(Self { port, secret })
    }

    /// The script that serves one connection.
    pub(super) fn server(&self) -> String {
        let secret = &self.secret;
        format!(
            r#"#!/bin/sh
read -r key && [ "$key" = {secret} ] && read -r command && read -r size || exit
{{ errors=$(head -c "$size" | sh -c "$(printf %b "$command")" 2>&1 >&3 3>&-); }} 3>&1
printf '%s %s\n%s%s' "$key" $? "$errors" "$key"
"#
        )
    }

    /// Returns the standard output of a command that succeeds, and is never silent for longer than `patience`.
    pub(super) fn run(&self, command: &str, input: &[u8], patience: Duration) -> Result<String> {
        let reply = self.exchange(command, input, patience);
        let reply = reply.with_context(|| format!("the guest did not answer `{command}`"))?;
        let reply = String::from_utf8_lossy(&reply);
        let (output, status, errors) = self
            .parse(&reply)
            .with_context(|| format!("the guest hung up during `{command}`"))?;
        ensure!(
            status == "0",
            "`{command}` failed in the guest (exit status: {status}):\n{output}{errors}"
        );
        Ok(output.to_owned())
    }

    /// Copies the output of a command to `sink`, until the guest ends.
    pub(super) fn follow(&self, command: &str, mut sink: fs::File) -> Result<()> {
        let mut stream = self.send(command, 0)?;
        thread::spawn(move || io::copy(&mut stream, &mut sink));
        Ok(())
    }

    fn exchange(&self, command: &str, input: &[u8], patience: Duration) -> io::Result<Vec<u8>> {
        let mut stream = &self.send(command, input.len())?;
        stream.set_read_timeout(Some(patience))?;
        stream.set_write_timeout(Some(patience))?;
        thread::scope(|scope| {
            // A command that stops reading early explains itself through its exit status.
            scope.spawn(move || stream.write_all(input));
            let mut reply = Vec::new();
            match stream.read_to_end(&mut reply) {
                Err(error) if !reply.ends_with(self.secret.as_bytes()) => Err(error),
                _ => Ok(reply),
            }
        })
    }

    fn send(&self, command: &str, input_size: usize) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        let command = command.replace('\\', r"\\").replace('\n', r"\n");
        stream.write_all(format!("{}\n{command}\n{input_size}\n", self.secret).as_bytes())?;
        Ok(stream)
    }

    fn parse<'a>(&self, reply: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
        let (output, rest) = reply
            .strip_suffix(&self.secret)?
            .rsplit_once(&self.secret)?;
        let (status, errors) = rest.split_once('\n')?;
        Some((output, status.trim(), errors))
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::os::fd::OwnedFd;
    use std::process::Command;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    /// Runs the guest's script here, for one connection.
    fn serve_once() -> Shell {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let shell = Shell::new(listener.local_addr().unwrap().port()).unwrap();
        let script = shell.server();
        thread::spawn(move || {
            let socket = OwnedFd::from(listener.accept()?.0);
            let mut sh = Command::new("sh");
            sh.args(["-c", &script]).stdin(socket.try_clone()?);
            sh.stdout(socket).status()
        });
        shell
    }

    #[test]
    fn a_command_and_its_input_arrive_unchanged() {
        let command = "printf '%s\\n' 'a\\nb $c \"é\"'\necho noise >&2\ncat";
        let output = serve_once().run(command, b"no newline", PATIENCE);
        assert_eq!(output.unwrap(), "a\\nb $c \"é\"\nno newline");
    }

    #[test]
    fn a_failure_carries_the_status_and_both_outputs() {
        let failure = serve_once().run("echo out; echo err >&2; exit 3", b"", PATIENCE);
        let message = failure.unwrap_err().to_string();
        assert!(
            message.ends_with("(exit status: 3):\nout\nerr"),
            "{message}"
        );
    }

    #[test]
    fn nothing_runs_without_the_secret() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("ran");
        let stranger = Shell::new(serve_once().port).unwrap();
        let command = format!("touch {}", file.display());
        assert!(stranger.run(&command, b"", PATIENCE).is_err());
        assert!(!file.exists());
    }
}
