//! A [`ProcessSandbox`] runs a program in Linux namespaces that look like the inside of a pod, with
//! no route out. `inside` is the first process in them.

#[cfg(target_os = "linux")]
mod inside;
mod relay;
#[cfg(target_os = "linux")]
mod root;

use std::{
    collections::BTreeMap,
    env, fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use chipless_core::{
    driver::{Attempt, Error},
    stack::{CONTROLLER_FOLDER, NAMESPACE},
};
#[cfg(target_os = "linux")]
pub use inside::run;
use kube::Client;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, UnixListener},
    task::JoinSet,
};

use super::{
    control_plane::kubeconfig,
    process::{Component, Process},
};

/// These are flags of `unshare`. Nothing in the namespaces outlives their first process.
pub const NAMESPACES: [&str; 8] = [
    "--user",
    "--map-root-user",
    "--net",
    "--mount",
    "--uts",
    "--pid",
    "--kill-child",
    "--mount-proc",
];
/// As in a shell, a sandbox exits with this status plus the signal that killed its program.
pub const KILLED_BY_SIGNAL: i32 = 128;

// The sandbox cannot reach a port outside it, but it can reach a socket file in its folder.
const API_SOCKET: &str = "api.sock";
pub const GCS_SOCKET: &str = "gcs.sock";
pub const PROXY_SOCKET: &str = "proxy.sock";
const WEBHOOK_SOCKET: &str = "webhook.sock";
const API_PORT: u16 = 443;
pub const PROXY_PORT: u16 = 8265;
const SPEC_FILE: &str = "sandbox.json";
const SERVICE_ACCOUNT: &str = "/run/secrets/kubernetes.io/serviceaccount";

/// What a sandbox needs in order to reach one control plane.
#[derive(Clone)]
pub struct ApiEndpoint {
    pub client: Client,
    pub port: u16,
    pub certificate: String,
    pub folder: PathBuf,
}

/// What runs in a sandbox, and what it finds there.
#[derive(Default, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub working_dir: Option<PathBuf>,
    /// The content of files, by absolute path. Each hides the machine's own top-level folder.
    pub files: BTreeMap<PathBuf, String>,
    pub webhook_port: Option<u16>,
    /// If this is set, the program sees only these paths of the machine, and not all its folders.
    pub visible_paths: Option<Vec<PathBuf>>,
}

/// A sandboxed program's folder, and the tasks that serve its sockets from outside.
pub struct ProcessSandbox {
    pub servers: JoinSet<()>,
    /// The folder for the program's log.
    logs: PathBuf,
    has_reached_the_api: Arc<AtomicBool>,
    folder: TempDir,
}

impl ProcessSandbox {
    /// Makes a sandbox inside `folder` that can reach nothing.
    pub fn closed(folder: &Path) -> Result<Self, Error> {
        Ok(Self {
            servers: JoinSet::new(),
            logs: folder.into(),
            has_reached_the_api: Arc::default(),
            folder: tempfile::tempdir_in(folder).trying_to("make a sandbox's folder")?,
        })
    }

    /// Makes a sandbox that can reach an API server.
    pub fn new(api: &ApiEndpoint) -> Result<Self, Error> {
        let mut sandbox = Self::closed(&api.folder)?;
        let listener = sandbox.listen(API_SOCKET)?;
        let has_reached_the_api = sandbox.has_reached_the_api.clone();
        let on_accept = move || has_reached_the_api.store(true, Ordering::Relaxed);
        sandbox.servers.spawn(relay::socket_to_port(listener, api.port, on_accept));
        Ok(sandbox)
    }

    pub fn has_reached_the_api(&self) -> bool {
        self.has_reached_the_api.load(Ordering::Relaxed)
    }

    /// Makes the program's log a file of its own, whatever other programs have its name.
    pub fn keep_the_log_inside(&mut self) {
        self.logs = self.folder.path().into();
    }

    /// Listens on a socket, in place of any earlier listener.
    pub fn listen(&self, socket: &str) -> Result<UnixListener, Error> {
        let path = self.folder.path().join(socket);
        _ = fs::remove_file(&path);
        UnixListener::bind(path).trying_to("make a pod's socket")
    }

    /// Returns a port on loopback that leads to the program's webhook.
    pub async fn expose_webhook(&mut self) -> Result<u16, Error> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.trying_to("find a free port")?;
        let port = listener.local_addr().trying_to("find a free port")?.port();
        let socket = self.folder.path().join(WEBHOOK_SOCKET);
        self.servers.spawn(relay::port_to_socket(listener, socket));
        Ok(port)
    }

    pub fn spawn(self, component: Component, spec: &SandboxSpec) -> Result<Process, Error> {
        let what = format!("start {component}");
        let json = serde_json::to_vec(spec).trying_to(&what)?;
        fs::write(self.folder.path().join(SPEC_FILE), json).trying_to(&what)?;
        let mut command = Process::command("unshare", self.folder.path());
        command.args(NAMESPACES).arg(env::current_exe().trying_to(what)?).arg("sandbox");
        let mut process = Process::spawn(component, &mut command, &self.logs)?;
        process.sandbox = Some(self);
        Ok(process)
    }
}

impl SandboxSpec {
    /// Gives the program what a pod has, and a kubeconfig too. It then calls `api` with `token`.
    pub fn with_credentials(mut self, api: &ApiEndpoint, token: &str) -> Self {
        let certificate = &api.certificate;
        for (name, content) in [("token", token), ("ca.crt", certificate), ("namespace", NAMESPACE)]
        {
            self.files.insert(Path::new(SERVICE_ACCOUNT).join(name), content.into());
        }
        let path = format!("{CONTROLLER_FOLDER}/.kube/config");
        self.files.insert(path.clone().into(), kubeconfig(API_PORT, certificate, token));
        for (name, value) in [
            ("HOME", CONTROLLER_FOLDER.into()),
            ("KUBECONFIG", path),
            ("KUBERNETES_SERVICE_HOST", Ipv4Addr::LOCALHOST.to_string()),
            ("KUBERNETES_SERVICE_PORT", API_PORT.to_string()),
            ("KUBERNETES_SERVICE_PORT_HTTPS", API_PORT.to_string()),
        ] {
            self.env.insert(name.into(), value);
        }
        self
    }
}
