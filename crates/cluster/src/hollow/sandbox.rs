//! A [`ProcessSandbox`] runs a program in Linux namespaces that look like the inside of a pod, with
//! no route out. `sandbox.py` sets it up from the inside.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use chipless_core::driver::{Attempt, Error};
use kube::Client;
use tempfile::TempDir;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    process::Command,
    task::JoinSet,
};

use super::process::Process;

/// These are flags of `unshare`. Nothing in the namespaces outlives their first process.
const NAMESPACES: [&str; 8] = [
    "--user",
    "--map-root-user",
    "--net",
    "--mount",
    "--uts",
    "--pid",
    "--kill-child",
    "--mount-proc",
];

/// What a sandbox needs in order to reach one control plane.
#[derive(Clone)]
pub struct ApiEndpoint {
    pub client: Client,
    pub port: u16,
    pub certificate: String,
    pub folder: PathBuf,
}

/// A sandboxed program's folder, and the tasks that serve its sockets from outside.
pub struct ProcessSandbox {
    pub servers: JoinSet<()>,
    folder: TempDir,
}

impl ProcessSandbox {
    pub fn new(api: &ApiEndpoint, token: &str) -> Result<Self, Error> {
        let folder = tempfile::tempdir_in(&api.folder).trying_to("make a pod's folder")?;
        let mut sandbox = Self { servers: JoinSet::new(), folder };
        sandbox.write("token", token)?;
        sandbox.write("ca.crt", &api.certificate)?;
        let listener = sandbox.listen("api.sock")?;
        let port = api.port;
        // The sandbox cannot reach the API server's port, but it can reach a socket file.
        sandbox.servers.spawn(async move {
            while let Ok((mut incoming, _)) = listener.accept().await {
                tokio::spawn(async move {
                    let mut outgoing = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
                    outgoing.set_nodelay(true)?;
                    copy_bidirectional(&mut incoming, &mut outgoing).await
                });
            }
        });
        Ok(sandbox)
    }

    /// Writes a file. If any are under `etc`, they replace the whole of `/etc` for the program.
    pub fn write(&self, path: &str, content: &str) -> Result<(), Error> {
        let path = self.folder.path().join(path);
        let folder = path.parent().unwrap_or(self.folder.path());
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, content))
            .trying_to("write a pod's files")
    }

    pub fn listen(&self, socket: &str) -> Result<UnixListener, Error> {
        UnixListener::bind(self.folder.path().join(socket)).trying_to("make a pod's socket")
    }

    /// Returns a port on loopback that leads to the program's webhook.
    pub async fn expose_webhook(&mut self) -> Result<u16, Error> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.trying_to("find a free port")?;
        let port = listener.local_addr().trying_to("find a free port")?.port();
        let socket = self.folder.path().join("webhook.sock");
        self.servers.spawn(async move {
            while let Ok((mut incoming, _)) = listener.accept().await {
                let outgoing = UnixStream::connect(socket.clone());
                tokio::spawn(async move {
                    incoming.set_nodelay(true)?;
                    copy_bidirectional(&mut incoming, &mut outgoing.await?).await
                });
            }
        });
        Ok(port)
    }

    /// Returns the command that runs `program`, after `python` has set the sandbox up. Further
    /// arguments go to `program`.
    pub fn command(&self, python: &Path, program: &Path) -> Command {
        let mut command = Process::command("unshare", self.folder.path());
        command.args(NAMESPACES).arg(python).args(["-c", include_str!("sandbox.py")]).arg(program);
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        command.envs(
            ["KUBERNETES_SERVICE_PORT", "KUBERNETES_SERVICE_PORT_HTTPS"].map(|name| (name, "443")),
        );
        command
    }
}
