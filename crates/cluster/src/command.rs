//! An [`ExternalCommand`] runs another program until it exits, and returns its output.

use std::{ffi::OsStr, fs::File, io::ErrorKind, process::Stdio, time::Duration};

use chipless_core::driver::{Attempt, Error};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::runtime;

const LINES_OF_STDERR: usize = 30;

pub struct ExternalCommand {
    command: Command,
    input: Vec<u8>,
    output: Stdio,
    timeout: Duration,
}

/// Kills a program and all that it started, if the wait for the program is cancelled.
struct ProcessGroupGuard(Option<Pid>);

impl ExternalCommand {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            command: Command::new(program),
            input: Vec::new(),
            output: Stdio::piped(),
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

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn output_to(self, file: File) -> Self {
        Self { output: file.into(), ..self }
    }

    /// Allows enough time to pull a large image, or to compile chipless.
    pub fn with_long_timeout(self) -> Self {
        Self { timeout: Duration::from_mins(45), ..self }
    }

    /// Returns the program's standard output, or an error with the end of its standard error.
    pub async fn run(mut self) -> Result<String, Error> {
        let program = self.command.as_std().get_program().display().to_string();
        let command_line = format!(
            "{program} {}",
            self.command.as_std().get_args().map(OsStr::display).format(" ")
        );
        tracing::debug!("running {command_line}");
        // The program gets its own process group, so that Ctrl-C reaches only chipless.
        let spawned = self
            .command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(self.output)
            .stderr(Stdio::piped())
            .spawn();
        let mut child = match spawned {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::Environment(format!("`{program}` is not on the PATH")));
            }
            spawned => spawned.trying_to(format!("run `{command_line}`"))?,
        };
        let mut group =
            ProcessGroupGuard(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let stdin = child.stdin.take();
        // A program that fails before it has read everything says why on standard error.
        let write_input = async { stdin?.write_all(&self.input).await.ok() };
        let finish = async {
            let (_, output) = tokio::join!(write_input, child.wait_with_output());
            output.trying_to(format!("wait for `{command_line}`"))
        };
        let output =
            runtime::within(self.timeout, &format!("finish `{command_line}`"), finish).await?;
        group.0 = None;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(Error::Environment(format!(
                "`{command_line}` failed:\n{}",
                stderr.lines().tail(LINES_OF_STDERR).format("\n")
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            _ = kill_process_group(group, Signal::KILL);
        }
    }
}
