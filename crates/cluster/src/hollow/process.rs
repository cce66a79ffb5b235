//! A [`Process`] is a child that runs until it is dropped. It dies with chipless, even after
//! SIGKILL.

use std::{
    ffi::OsStr,
    fmt, fs,
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use chipless_core::{
    driver::{Attempt, Crash, Error, Evidence},
    units::Name,
};
use itertools::Itertools;
use rustix::process::Pid;
use tokio::process::{Child, Command};

use super::{
    clock::ProcessClock,
    sandbox::{KILLED_BY_SIGNAL, ProcessSandbox},
    threads::{self, State, Thread},
    tracebacks,
};
use crate::kubernetes::API_TIMEOUT;

const LINES_OF_LOG: usize = 15;

pub struct Process {
    pub child: Child,
    pub id: Pid,
    pub component: Component,
    /// This is absent if the process reads the real clock, or is told the time in another way.
    pub clock: Option<ProcessClock>,
    /// Whether the process has yet to notice that its clock has moved.
    pub must_be_woken: bool,
    pub sandbox: Option<ProcessSandbox>,
    log: PathBuf,
    /// The log up to here is about earlier scenarios, or an earlier process.
    log_start: u64,
}

/// The part of a cluster that a process runs. It is displayed as messages name it.
#[derive(Clone, PartialEq)]
pub enum Component {
    ControlPlane(&'static str),
    Operator,
    /// An add-on, or one of the user's own controllers.
    Controller(String),
    /// The autoscaler of this RayCluster.
    Autoscaler(Name),
    /// `ray up` or `ray down`.
    RayCommand(&'static str),
}

impl Component {
    pub const API_SERVER: Self = Self::ControlPlane("kube-apiserver");

    pub fn log_name(&self) -> String {
        match self {
            Self::ControlPlane(name) => format!("{name}.log"),
            Self::Operator => "operator.log".into(),
            Self::Controller(name) => format!("{name}.log"),
            Self::Autoscaler(cluster) => format!("{}.autoscaler.log", cluster.replace('/', ".")),
            Self::RayCommand(verb) => format!("ray-{verb}.log"),
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ControlPlane(name) => f.write_str(name),
            Self::Operator => f.write_str("the operator"),
            Self::Controller(name) => write!(f, "the controller {name}"),
            Self::Autoscaler(cluster) => write!(f, "the autoscaler of {cluster}"),
            Self::RayCommand(verb) => write!(f, "`ray {verb}`"),
        }
    }
}

impl Process {
    /// Returns a command that runs in `folder`, with none of the caller's environment but PATH.
    pub fn command(program: impl AsRef<OsStr>, folder: &Path) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(program).current_dir(folder).process_group(0);
        command
            .env_clear()
            .envs([("HOME", folder.as_os_str()), ("TZ", "UTC".as_ref())])
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// Starts a process, whose log goes into `folder`. Ray's input and output are pipes.
    ///
    /// The kernel kills a child when the *thread* that made it ends, so call this on the main one.
    pub fn spawn(
        component: Component,
        command: &mut Command,
        folder: &Path,
    ) -> Result<Self, Error> {
        let log = folder.join(component.log_name());
        let file = || {
            File::options()
                .create(true)
                .append(true)
                .open(&log)
                .trying_to(format!("write {}", log.display()))
        };
        match component {
            Component::Autoscaler(_) | Component::RayCommand(_) => {
                command.stdin(Stdio::piped()).stdout(Stdio::piped())
            }
            _ => command.stdin(Stdio::null()).stdout(file()?),
        };
        let log_start = length_of(&log);
        let what = format!("start {component} with util-linux's setpriv");
        let child = command.stderr(file()?).spawn().trying_to(&what)?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or("it has no process id").trying_to(what)?;
        Ok(Self {
            child,
            id,
            component,
            clock: None,
            must_be_woken: false,
            sandbox: None,
            log,
            log_start,
        })
    }

    /// Waits until `setpriv` and any sandbox have started `program`, and returns the process that runs it.
    pub fn wait_for(&mut self, program: &Path) -> Result<Pid, Error> {
        let program = program.canonicalize().trying_to(format!("find {}", program.display()))?;
        let runs_it =
            |id: &Pid| fs::read_link(format!("/proc/{id}/exe")).is_ok_and(|path| path == program);
        let began = Instant::now();
        while began.elapsed() < API_TIMEOUT {
            if let Some(id) = threads::family(self.id).into_iter().find(runs_it) {
                return Ok(id);
            }
            self.check_running()?;
            thread::sleep(Duration::from_micros(200));
        }
        Err(Error::Environment(format!("could not see {} start: use --real-time", self.component)))
    }

    /// Fails if the process has exited.
    pub fn check_running(&mut self) -> Result<(), Error> {
        let Some(status) = self.child.try_wait().trying_to("check on a process")? else {
            return Ok(());
        };
        let has_failed = status.code().is_some_and(|code| (1..KILLED_BY_SIGNAL).contains(&code));
        // A program that never reached the API server has seen none of the scenario's objects.
        let has_started = self.sandbox.as_ref().is_some_and(ProcessSandbox::has_reached_the_api);
        let disk_has_room = || fs::write(self.log.with_extension("trial"), "trial").is_ok();
        if has_failed && has_started && disk_has_room() {
            return Err(self.crash());
        }
        Err(self.exit_error())
    }

    /// Returns the error for a process that the scenario made fail.
    pub fn crash(&self) -> Error {
        let log = self.log();
        let log = tracebacks::last_crash(&log).unwrap_or_else(|| end_of(&log, LINES_OF_LOG));
        Error::Crashed(Crash { component: self.component.to_string(), log })
    }

    /// Returns the error for a process that ended through no fault of the scenario.
    pub fn exit_error(&self) -> Error {
        let log = end_of(&self.log(), LINES_OF_LOG);
        Error::Environment(format!("{} has exited:\n{log}", self.component))
    }

    /// Returns the name and the content of the process's file in a failed run's evidence.
    pub fn evidence(&self) -> (String, String) {
        (self.component.log_name(), end_of(&self.log(), Evidence::LINES))
    }

    pub fn is_stopped(&self) -> bool {
        let mut family = threads::family(self.id).into_iter();
        family.any(|id| Thread::main_of(id).state() == State::Stopped)
    }

    pub fn has(&self, id: Pid) -> bool {
        threads::family(self.id).contains(&id)
    }

    /// Returns what the process has logged in this scenario.
    pub fn log(&self) -> String {
        let bytes = fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(bytes.get(self.log_start as usize..).unwrap_or_default()).into()
    }

    pub fn forget_log(&mut self) {
        self.log_start = length_of(&self.log);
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

fn end_of(log: &str, lines: usize) -> String {
    log.lines().tail(lines).join("\n")
}

fn length_of(file: &Path) -> u64 {
    fs::metadata(file).map_or(0, |file| file.len())
}
