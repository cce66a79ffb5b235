//! A [`Process`] is a child that runs until it is dropped. It dies with chipless, even after
//! SIGKILL.

use std::{
    ffi::OsStr,
    fmt, fs,
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::Duration,
};

use chipless_core::driver::{Attempt, Error};
use futures::future::select_all;
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

const LINES_OF_LOG: usize = 15;

pub struct Process {
    pub child: Child,
    pub component: Component,
    log: PathBuf,
}

/// The part of a cluster that a process runs. It is displayed as messages name it.
#[derive(Clone, Copy, PartialEq)]
pub enum Component {
    Operator,
    Autoscaler,
    /// A part of the control plane, or an add-on.
    Named(&'static str),
}

/// Where a process's standard input and output go. Its standard error always goes to its log.
#[derive(Clone, Copy)]
pub enum Streams {
    Piped,
    /// There is no input, and the output goes to the log.
    Logged,
}

impl Component {
    pub fn log_name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Autoscaler => "autoscaler",
            Self::Named(name) => name,
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Operator => "the operator",
            Self::Autoscaler => "the autoscaler",
            Self::Named(name) => name,
        })
    }
}

impl Process {
    /// Returns a command that runs in `folder`, with none of the caller's environment but PATH.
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
    pub fn spawn(
        component: Component,
        command: &mut Command,
        streams: Streams,
    ) -> Result<Self, Error> {
        let folder = command.as_std().get_current_dir().unwrap_or(Path::new("."));
        let log = folder.join(format!("{}.log", component.log_name()));
        let file = || {
            File::options()
                .create(true)
                .append(true)
                .open(&log)
                .trying_to(format!("write {}", log.display()))
        };
        match streams {
            Streams::Piped => command.stdin(Stdio::piped()).stdout(Stdio::piped()),
            Streams::Logged => command.stdin(Stdio::null()).stdout(file()?),
        };
        let child = command
            .stderr(file()?)
            .spawn()
            .trying_to(format!("start {component} with util-linux's setpriv"))?;
        Ok(Self { child, component, log })
    }

    pub fn check(&mut self) -> Result<(), Error> {
        match self.child.try_wait() {
            Ok(None) => Ok(()),
            _ => Err(self.exit_error()),
        }
    }

    pub fn signal(&self, signal: Signal) -> Result<(), Error> {
        let Some(id) = self.id() else { return Ok(()) };
        kill_process(id, signal).trying_to(format!("signal {}", self.component))
    }

    /// Returns a task that kills this process once `other` has exited. `other` must be piped.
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
            self.component,
            self.log().lines().tail(LINES_OF_LOG).format("\n")
        ))
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

/// Dropping waits for the exit, so that nothing writes in a folder that is being removed.
impl Drop for Process {
    fn drop(&mut self) {
        if self.child.start_kill().is_ok() {
            while matches!(self.child.try_wait(), Ok(None)) {
                thread::sleep(Duration::from_millis(2));
            }
        }
    }
}

/// Runs `work`, and fails if one of the processes exits first.
pub async fn unless_one_exits(
    processes: &mut [Process],
    work: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let exits = processes.iter_mut().map(|process| Box::pin(process.child.wait()));
    let index = tokio::select! {
        done = work => return done,
        (_, index, _) = select_all(exits) => index,
    };
    Err(processes[index].exit_error())
}
