//! A child that runs until it is dropped, and that not even SIGKILL of chipless leaves behind.

use std::{
    ffi::OsStr,
    fs,
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::Duration,
};

use chipless_core::driver::{Attempt, Error};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

const LINES_OF_LOG: usize = 15;

pub struct Process {
    pub child: Child,
    pub name: &'static str,
    log: PathBuf,
}

impl Process {
    /// It runs in `folder`, with nothing of the caller's environment but the PATH.
    pub fn command(program: impl AsRef<OsStr>, folder: &Path) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(program).current_dir(folder).process_group(0);
        command
            .env_clear()
            .env("HOME", folder)
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// The kernel kills a child when the *thread* that made it ends, so call this on the main one.
    pub fn spawn(name: &'static str, command: &mut Command, is_piped: bool) -> Result<Self, Error> {
        let log = command
            .as_std()
            .get_current_dir()
            .unwrap_or(Path::new("."))
            .join(format!("{name}.log"));
        let file = || {
            File::options()
                .create(true)
                .append(true)
                .open(&log)
                .trying_to(format!("write {}", log.display()))
        };
        match is_piped {
            true => command.stdin(Stdio::piped()).stdout(Stdio::piped()),
            false => command.stdin(Stdio::null()).stdout(file()?),
        };
        let child = command
            .stderr(file()?)
            .spawn()
            .trying_to(format!("start {name} with util-linux's setpriv"))?;
        Ok(Self { child, name, log })
    }

    pub fn check(&mut self) -> Result<(), Error> {
        match self.child.try_wait() {
            Ok(None) => Ok(()),
            _ => Err(self.exit_error()),
        }
    }

    pub fn signal(&self, signal: Signal) -> Result<(), Error> {
        let sent = self.id().map_or(Ok(()), |id| kill_process(id, signal));
        sent.trying_to(format!("signal {}", self.name))
    }

    /// A task that kills this process once the other, which must be piped, has exited.
    pub fn ends_with(&self, other: &mut Self) -> impl Future<Output = ()> + use<> {
        let both = self.id().zip(other.child.stdout.take());
        async move {
            if let Some((id, mut output)) = both {
                _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
                _ = kill_process(id, Signal::KILL);
            }
        }
    }

    fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.child.id()?.try_into().ok()?)
    }

    pub fn exit_error(&self) -> Error {
        Error::Environment(format!(
            "{} has exited:\n{}",
            self.name,
            self.log().lines().tail(LINES_OF_LOG).format("\n")
        ))
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

/// Waits for the end, so that nothing writes in a folder that is being removed.
impl Drop for Process {
    fn drop(&mut self) {
        if self.child.start_kill().is_ok() {
            while matches!(self.child.try_wait(), Ok(None)) {
                thread::sleep(Duration::from_millis(2));
            }
        }
    }
}
