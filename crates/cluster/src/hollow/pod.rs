//! Runs a program as a pod would see it, with no route out. `pod.py` is its other half.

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

/// Nothing in them outlives their first process.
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

/// What it takes to run pods against one control plane.
#[derive(Clone)]
pub struct ApiEndpoint {
    pub client: Client,
    pub port: u16,
    pub certificate: String,
    pub folder: PathBuf,
}

/// The folder of one such program, and what serves it from outside.
pub struct Pod {
    pub servers: JoinSet<()>,
    folder: TempDir,
}

impl Pod {
    pub fn new(api: &ApiEndpoint, token: &str) -> Result<Self, Error> {
        let folder = tempfile::tempdir_in(&api.folder).trying_to("make a pod's folder")?;
        let mut pod = Self { servers: JoinSet::new(), folder };
        pod.write("token", token)?;
        pod.write("ca.crt", &api.certificate)?;
        let (listener, port) = (pod.listen("api.sock")?, api.port);
        // The API server's port does not exist in the pod's network namespace; a socket file does.
        pod.servers.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                tokio::spawn(async move {
                    let mut far = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
                    far.set_nodelay(true)?;
                    copy_bidirectional(&mut near, &mut far).await
                });
            }
        });
        Ok(pod)
    }

    /// What is written under `etc` is all that the program finds in `/etc`.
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
            while let Ok((mut near, _)) = listener.accept().await {
                let far = UnixStream::connect(socket.clone());
                tokio::spawn(async move {
                    near.set_nodelay(true)?;
                    copy_bidirectional(&mut near, &mut far.await?).await
                });
            }
        });
        Ok(port)
    }

    /// `python` sets the pod up. Arguments that are added go to `program`.
    pub fn command(&self, python: &Path, program: &Path) -> Command {
        let mut command = Process::command("unshare", self.folder.path());
        command.args(NAMESPACES).arg(python).args(["-c", include_str!("pod.py")]).arg(program);
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        command.envs(
            ["KUBERNETES_SERVICE_PORT", "KUBERNETES_SERVICE_PORT_HTTPS"].map(|name| (name, "443")),
        );
        command
    }
}
