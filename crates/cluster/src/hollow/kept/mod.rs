//! A hollow cluster that outlasts one command. A process of chipless serves it, and takes
//! requests on a socket in the cluster's folder.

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
    action::Intervention,
    driver::{Attempt, DriverInfo, Error},
    fleet::Fleet,
    observation::Change,
    stack::Stack,
    units::Time,
};
use itertools::Itertools;
pub use remote::Remote;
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
    kubernetes::{API_TIMEOUT, KubeconfigRef, check_it_answers, eventually},
    registry::{ClusterEntry, Provisioner},
    runtime,
    toolchain::Toolchain,
};

const ORDERS: &str = "orders.json";
const LOG: &str = "log";
/// Marks a cluster whose kubeconfig is someone else's.
const JOINED: &str = "joined";

/// How long the server gets to end, before it is asked more firmly.
const TIME_TO_STOP: Duration = Duration::from_secs(4);

/// What the server is to make.
#[derive(Serialize, Deserialize)]
struct Orders {
    fleet: Value,
    stack: Stack,
    toolchain: Toolchain,
}

/// One to a line.
#[derive(Serialize, Deserialize)]
enum Request {
    Intervene(Intervention),
    Stop,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Hello { fleet: Value, info: DriverInfo, now: Time, present: Vec<Change> },
    Seen(Time, Change),
    Done(Result<(), String>),
}

/// Starts the server, and returns once its nodes are up. If it `is_tied`, it ends with this process.
pub fn start(
    name: &str,
    fleet: &Fleet,
    stack: &Stack,
    toolchain: &Toolchain,
    join: Option<&KubeconfigRef>,
    is_tied: bool,
) -> Result<ClusterEntry, Error> {
    super::check_fit(fleet)?;
    let kubeconfig = join.map(KubeconfigRef::kubeconfig_of_its_own).transpose()?;
    let entry = ClusterEntry::create(name, Provisioner::Hollow)?;
    let orders =
        Orders { fleet: fleet.to_value(), stack: stack.clone(), toolchain: toolchain.clone() };
    let started = spawn(&entry, &orders, kubeconfig, is_tied).and_then(|mut server| {
        wait_until_up(&entry, &mut server).inspect_err(|_| {
            _ = kill_process(Pid::from_child(&server), Signal::TERM);
            _ = server.wait();
        })
    });
    match started {
        Ok(()) => Ok(entry),
        Err(error) => delete(&entry).and(Err(error)),
    }
}

/// Stops the server if it runs, and clears away what it made.
pub fn delete(entry: &ClusterEntry) -> Result<(), Error> {
    if let Ok(server) = connect(entry) {
        runtime::block_on_uninterruptibly(async {
            stop(server).await.trying_to("stop the cluster's server")
        })?;
    }
    if entry.folder.join(JOINED).exists() {
        runtime::block_on_uninterruptibly(runtime::within(
            API_TIMEOUT,
            "reach the cluster",
            async {
                let client = entry.address().client().await?;
                check_it_answers(&client).await?;
                Kubelets::leave(&client, &mark(entry)?).await
            },
        ))?;
    }
    entry.remove()
}

/// A server that is waiting for its API server reads no request, and one that is stopped takes no
/// signal but the last. Its children die with it.
async fn stop(server: UnixStream) -> io::Result<()> {
    server.set_nonblocking(true)?;
    let mut server = tokio::net::UnixStream::from_std(server)?;
    let process = server.peer_cred()?.pid().and_then(Pid::from_raw);
    _ = server.write_all(line(&Request::Stop).as_bytes()).await;
    for signal in [Signal::TERM, Signal::KILL, Signal::KILL] {
        // The socket closes as its process ends, whether or not it got the request.
        if timeout(TIME_TO_STOP, server.read_to_end(&mut Vec::new())).await.is_ok() {
            return Ok(());
        }
        _ = process.map(|process| kill_process(process, signal));
    }
    Err(io::ErrorKind::TimedOut.into())
}

fn spawn(
    entry: &ClusterEntry,
    orders: &Orders,
    joined: Option<String>,
    is_tied: bool,
) -> Result<Child, Error> {
    let what = "start the cluster's server";
    fs::write(entry.folder.join(ORDERS), line(orders)).trying_to(what)?;
    if let Some(kubeconfig) = joined {
        fs::write(entry.kubeconfig(), kubeconfig).trying_to(what)?;
        // Others may join the same cluster under the same name.
        let nonce = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        fs::write(entry.folder.join(JOINED), format!("{}-{nonce:x}", entry.name))
            .trying_to(what)?;
    }
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", if is_tied { "TERM" } else { "clear" }]);
    command.arg(env::current_exe().trying_to(what)?).args(["serve", "--name", &entry.name]);
    let log = File::create(entry.folder.join(LOG)).trying_to(what)?;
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
    match status.map(|status| status.code()) {
        None => Ok(()),
        Some(Some(2)) => Err(Error::Refused(last_words(entry))),
        Some(_) => Err(Error::Environment(last_words(entry))),
    }
}

fn last_words(entry: &ClusterEntry) -> String {
    let log = fs::read_to_string(entry.folder.join(LOG)).unwrap_or_default();
    log.rsplit_once("error: ")
        .filter(|_| !log.starts_with("error: "))
        .map_or(log.trim_start_matches("error: "), |(_, last)| last)
        .lines()
        .join("\n")
}

/// The value of the label on the nodes that it has added to a cluster.
fn mark(entry: &ClusterEntry) -> Result<String, Error> {
    fs::read_to_string(entry.folder.join(JOINED)).trying_to("read the cluster's record")
}

fn connect(entry: &ClusterEntry) -> Result<UnixStream, Error> {
    at_socket(entry, |path| UnixStream::connect(path))
        .trying_to(format!("reach the server of {}", entry.name))
}

/// The path of a socket has to be short, which that of the folder need not be.
fn at_socket<T>(
    entry: &ClusterEntry,
    open: impl FnOnce(&Path) -> std::io::Result<T>,
) -> std::io::Result<T> {
    let folder = File::open(&entry.folder)?;
    open(&PathBuf::from(format!("/proc/self/fd/{}/socket", folder.as_raw_fd())))
}

fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("every message has only strings for keys") + "\n"
}
