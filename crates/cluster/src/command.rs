//! Runs another program to its end.

use std::{ffi::OsStr, io::ErrorKind, process::Stdio, time::Duration};

use chipless_core::driver::{Attempt, Error};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::runtime;

const LINES_OF_STDERR: usize = 30;

pub struct ExternalCommand {
    command: Command,
    input: String,
    timeout: Duration,
}

/// If the wait for a program is cut short, this ends it and all that it started.
struct Group(Option<Pid>);

impl ExternalCommand {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            command: Command::new(program),
            input: String::new(),
            timeout: Duration::from_mins(6),
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: String) -> Self {
        Self { input, ..self }
    }

    /// For what may pull a large image, or compile chipless.
    pub fn with_long_timeout(self) -> Self {
        Self { timeout: Duration::from_mins(45), ..self }
    }

    /// Returns its standard output, or an error with the end of its standard error.
    pub async fn run(mut self) -> Result<String, Error> {
        let program = self.command.as_std().get_program().display().to_string();
        let line = format!(
            "{program} {}",
            self.command.as_std().get_args().map(OsStr::display).format(" ")
        );
        tracing::debug!("running {line}");
        // In a group of its own, so that Ctrl-C reaches only chipless, which decides what to end.
        let spawned = self
            .command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = match spawned {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::Environment(format!("`{program}` is not on the PATH")));
            }
            spawned => spawned.trying_to(format!("run `{line}`"))?,
        };
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let stdin = child.stdin.take();
        // A program that fails before it has read everything says why on standard error.
        let feed = async { stdin?.write_all(self.input.as_bytes()).await.ok() };
        let finish = async {
            tokio::join!(feed, child.wait_with_output()).1.trying_to(format!("wait for `{line}`"))
        };
        let output = runtime::within(self.timeout, &format!("finish `{line}`"), finish).await?;
        group.0 = None;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(Error::Environment(format!(
                "`{line}` failed:\n{}",
                stderr.lines().tail(LINES_OF_STDERR).format("\n")
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}
