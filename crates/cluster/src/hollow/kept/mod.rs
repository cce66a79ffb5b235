//! A kept hollow cluster outlives the command that made it. A server process runs it, and takes
//! requests on a socket in the cluster's folder. This module starts and stops that server.

mod remote;
mod server;

use std::{
    env, fs,
    fs::File,
    io,
    os::{
        fd::AsRawFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use chipless_core::{
    action::{Intervention, Script},
    driver::{Attempt, DriverInfo, Error},
    fleet::Fleet,
    observation::Change,
    stack::Stack,
    units::{Time, indented},
};
pub(crate) use remote::RemoteDriver;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use server::serve;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::kubelets::Kubelets;
use crate::{
    kubernetes::{API_TIMEOUT, KubeconfigRef, block_on_with_timeout, check_responds, eventually},
    registry::{ClusterEntry, Provisioner},
    runtime,
    toolchain::Toolchain,
};

const CONFIG_FILE: &str = "config.json";
const LOG_FILE: &str = "log";
/// A server that fails writes its error to this file, for the command that started it.
const ERROR_FILE: &str = "error";
/// chipless exits with this status when the user's input is at fault.
const BAD_INPUT_STATUS: i32 = 2;
/// This file exists if the nodes joined another cluster. It holds the value of the nodes' label.
const JOINED_FILE: &str = "joined";

/// How long the server gets to exit, before it is sent a stronger signal.
const TIME_TO_STOP: Duration = Duration::from_secs(4);

/// The cluster that the server must make.
#[derive(Serialize, Deserialize)]
struct ServerConfig {
    fleet: Value,
    stack: Stack,
    omits_kuberay: bool,
    toolchain: Toolchain,
    scripts: Vec<Script>,
}

/// A client's request. Each request and each reply is one line of JSON.
#[derive(Serialize, Deserialize)]
enum ClientRequest {
    Intervene(Intervention),
    Stop,
}

#[derive(Serialize, Deserialize)]
enum ServerMessage {
    Hello { fleet: Value, info: DriverInfo, now: Time, present: Vec<Change> },
    Seen(Time, Change),
    Done(Result<(), InterventionError>),
}

#[derive(Serialize, Deserialize)]
enum InterventionError {
    /// The user asked for what the cluster cannot do.
    Refused(String),
    Failed(String),
}

/// Starts the server, and waits for its nodes. With `ends_with_parent`, the server exits when this
/// process does.
pub fn start(
    name: &str,
    fleet: &Fleet,
    stack: &Stack,
    toolchain: &Toolchain,
    scripts: &[Script],
    join: Option<&KubeconfigRef>,
    ends_with_parent: bool,
) -> Result<ClusterEntry, Error> {
    super::check_supported(fleet)?;
    let kubeconfig = join.map(KubeconfigRef::minified).transpose()?;
    // Nodes that may have joined must leave before their entry goes, which needs an answer.
    if let Some(cluster) = join {
        let responds = async { check_responds(&cluster.client().await?).await };
        block_on_with_timeout("reach the cluster", responds)?;
    }
    let entry = ClusterEntry::create(name, Provisioner::Hollow)?;
    let config = ServerConfig {
        fleet: fleet.to_value(),
        stack: stack.clone(),
        omits_kuberay: stack.omits_kuberay,
        toolchain: toolchain.clone(),
        scripts: scripts.into(),
    };
    let started = spawn(&entry, &config, kubeconfig, ends_with_parent).and_then(|mut server| {
        let result = wait_until_up(&entry, &mut server);
        if result.is_err() {
            _ = kill_process(Pid::from_child(&server), Signal::TERM);
            _ = server.wait();
        }
        result
    });
    match started {
        Ok(()) => Ok(entry),
        Err(error) => delete(&entry).and(Err(error)),
    }
}

/// Stops the server if it runs, and clears away what it made.
pub(crate) fn delete(entry: &ClusterEntry) -> Result<(), Error> {
    if let Ok(server) = connect(entry) {
        runtime::block_on_uninterruptibly(async {
            stop(server).await.trying_to("stop the cluster's server")
        })?;
    }
    if entry.folder.join(JOINED_FILE).exists() {
        let leave = async {
            let client = entry.kubeconfig_ref().client().await?;
            check_responds(&client).await?;
            Kubelets::leave(&client, &joined_label(entry)?).await
        };
        let leave = runtime::within(API_TIMEOUT, "reach the cluster", leave);
        runtime::block_on_uninterruptibly(leave).map_err(|error| {
            let folder = entry.folder.display();
            Error::Environment(format!("{error}\nIf that cluster is gone, remove {folder}"))
        })?;
    }
    entry.remove()
}

/// Asks the server to stop, and then signals it. A server that is waiting for its API server reads
/// no request, and a suspended one obeys only SIGKILL. Its children die with it.
async fn stop(server: UnixStream) -> io::Result<()> {
    server.set_nonblocking(true)?;
    let mut server = tokio::net::UnixStream::from_std(server)?;
    let process = server.peer_cred()?.pid().and_then(Pid::from_raw);
    _ = server.write_all(json_line(&ClientRequest::Stop).as_bytes()).await;
    for signal in [Signal::TERM, Signal::KILL, Signal::KILL] {
        // The socket closes as its process ends, whether or not it got the request.
        if timeout(TIME_TO_STOP, server.read_to_end(&mut Vec::new())).await.is_ok() {
            return Ok(());
        }
        if let Some(process) = process {
            _ = kill_process(process, signal);
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

fn spawn(
    entry: &ClusterEntry,
    config: &ServerConfig,
    joined: Option<String>,
    ends_with_parent: bool,
) -> Result<Child, Error> {
    let what = "start the cluster's server";
    fs::write(entry.folder.join(CONFIG_FILE), json_line(config)).trying_to(what)?;
    if let Some(kubeconfig) = joined {
        fs::write(entry.kubeconfig(), kubeconfig).trying_to(what)?;
        // Others may join the same cluster under the same name.
        let nonce = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        fs::write(entry.folder.join(JOINED_FILE), format!("{}-{nonce:x}", entry.name))
            .trying_to(what)?;
    }
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", if ends_with_parent { "TERM" } else { "clear" }]);
    command.arg(env::current_exe().trying_to(what)?).args(["serve", "--name", &entry.name]);
    let log = File::create(entry.folder.join(LOG_FILE)).trying_to(what)?;
    command
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log)
        .spawn()
        .trying_to(what)
}

fn wait_until_up(entry: &ClusterEntry, server: &mut Child) -> Result<(), Error> {
    let mut status = None;
    runtime::block_on(eventually("see the cluster come up", async || {
        status = server.try_wait().trying_to("wait for its server")?;
        if status.is_some() { Ok(()) } else { connect(entry).map(drop) }
    }))?;
    let Some(status) = status else { return Ok(()) };
    let message = server_error(entry)?;
    if status.code() == Some(BAD_INPUT_STATUS) {
        Err(Error::Refused(message))
    } else {
        Err(Error::Environment(message))
    }
}

/// Returns why the server exited. One that crashed has left only its log.
fn server_error(entry: &ClusterEntry) -> Result<String, Error> {
    if let Ok(error) = fs::read_to_string(entry.folder.join(ERROR_FILE)) {
        return Ok(indented(&error, 2));
    }
    let log = fs::read_to_string(entry.folder.join(LOG_FILE)).trying_to("read the server's log")?;
    Ok(log.trim_end().into())
}

/// Returns the value of the label on the nodes that joined another cluster.
fn joined_label(entry: &ClusterEntry) -> Result<String, Error> {
    fs::read_to_string(entry.folder.join(JOINED_FILE)).trying_to("read the cluster's record")
}

fn connect(entry: &ClusterEntry) -> Result<UnixStream, Error> {
    with_socket_path(entry, |path| UnixStream::connect(path))
        .trying_to(format!("reach the server of {}", entry.name))
}

/// Calls `open` with a short path to the cluster's socket, since a socket's path has a size limit.
fn with_socket_path<T>(
    entry: &ClusterEntry,
    open: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(&entry.folder)?;
    open(&PathBuf::from(format!("/proc/self/fd/{}/socket", folder.as_raw_fd())))
}

fn json_line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("every message has only strings for keys") + "\n"
}
