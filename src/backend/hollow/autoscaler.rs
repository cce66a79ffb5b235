//! Ray's real autoscaler, run one round at a time. `launcher.py` is its other half.

use std::{collections::BTreeMap, env, fs, net::Ipv4Addr, path::Path};

use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1 as core};
use kube::{Api, api::PostParams};
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpStream, UnixListener},
    task::JoinSet,
};

use super::{
    control_plane::ControlPlane,
    gcs::{Asked, Server},
    process::Process,
};
use crate::{
    backend::{Attempt, Error},
    units::Time,
};

/// With no route out, and nothing that outlives its first process.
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

const ENV: [(&str, &str); 8] = [
    ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
    ("KUBERNETES_SERVICE_PORT_HTTPS", "443"),
    ("KUBERAY_CRD_VER", "v1"),
    ("RAY_AUTH_MODE", "disabled"),
    ("RAY_USAGE_STATS_ENABLED", "0"),
    // Makes Ray take 127.0.0.1 for its own address, which is where it looks for the GCS.
    ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"),
    ("RAY_TMPDIR", "/run"),
    ("PYTHONUNBUFFERED", "1"),
];

/// Which autoscaler to run, and for whom.
pub struct Sidecar<'a> {
    pub python: &'a Path,
    pub namespace: &'a str,
    pub cluster: &'a str,
    pub head: &'a str,
    pub env: &'a BTreeMap<String, String>,
}

pub struct Autoscaler {
    pub gcs: Server,
    process: Process,
    began: Time,
    is_asleep: bool,
    _servers: JoinSet<()>,
    _folder: TempDir,
}

impl Autoscaler {
    /// Its first round is under way when this returns, so `gcs` must be ready for it.
    pub async fn start(
        now: Time,
        plane: &ControlPlane,
        sidecar: &Sidecar<'_>,
        gcs: Server,
    ) -> Result<Self, Error> {
        let (token, what) = (token(plane, sidecar).await?, "prepare the autoscaler's folder");
        let folder = tempfile::tempdir_in(&plane.folder).trying_to(what)?;
        for (name, content) in [("token", &token), ("ca.crt", &plane.certificate)] {
            fs::write(folder.path().join(name), content).trying_to(what)?;
        }
        let listen = |name| UnixListener::bind(folder.path().join(name)).trying_to(what);
        let mut servers = JoinSet::new();
        servers.spawn(gcs.clone().serve(listen("gcs.sock")?));
        servers.spawn(relay(listen("api.sock")?, plane.port));

        // The autoscaler starts by running `ray health-check`.
        let system = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(
            sidecar
                .python
                .parent()
                .map(Path::to_owned)
                .into_iter()
                .chain(env::split_paths(&system)),
        )
        .trying_to(what)?;
        let mut command = Process::command("unshare", folder.path());
        command
            .envs(sidecar.env)
            .envs(ENV)
            .env("PATH", path)
            .env("RAY_HEAD_POD_NAME", sidecar.head);
        command.args(NAMESPACES).arg(sidecar.python).args([
            "-c",
            include_str!("launcher.py"),
            "kuberay-autoscaler",
        ]);
        command.args(["--cluster-name", sidecar.cluster, "--cluster-namespace", sidecar.namespace]);
        let process = Process::spawn("the autoscaler", &mut command, true)?;
        Ok(Self { gcs, process, began: now, is_asleep: false, _servers: servers, _folder: folder })
    }

    /// Lets it run until it next goes to sleep.
    pub async fn round(&mut self, now: Time) -> Result<Asked, Error> {
        let child = &mut self.process.child;
        let run = async {
            if self.is_asleep {
                child
                    .stdin
                    .as_mut()?
                    .write_all(format!("{}\n", (now - self.began).as_secs_f64()).as_bytes())
                    .await
                    .ok()?;
            }
            child.stdout.as_mut()?.read_u8().await.ok()
        };
        run.await.ok_or_else(|| self.process.obituary())?;
        self.is_asleep = true;
        Ok(self.gcs.end_round())
    }

    /// The last exception in its log, with the line that raised it.
    pub fn last_error(&self) -> Option<String> {
        let log = self.process.log();
        let mut traceback = log.rsplit_once("Traceback (most recent call last):\n")?.1.lines();
        let place = traceback
            .clone()
            .take_while(|line| line.starts_with(' '))
            .filter(|line| line.contains("File "))
            .last()?;
        let exception = traceback.find(|line| !line.starts_with(' '))?;
        Some(format!("{exception}, in {}", place.rsplit(", in ").next()?))
    }
}

/// That of the head's own service account, so that the operator's RBAC is tested too.
async fn token(plane: &ControlPlane, sidecar: &Sidecar<'_>) -> Result<String, Error> {
    let what = "get the head's token";
    let head = Api::<core::Pod>::namespaced(plane.client.clone(), sidecar.namespace)
        .get(sidecar.head)
        .await
        .trying_to(what)?;
    let account = head.spec.and_then(|spec| spec.service_account_name).unwrap_or_default();
    let request = TokenRequest::deserialize(
        json!({"metadata": {}, "spec": {"audiences": [], "expirationSeconds": 86_400}}),
    )
    .trying_to(what)?;
    let accounts = Api::<core::ServiceAccount>::namespaced(plane.client.clone(), sidecar.namespace);
    let granted = accounts
        .create_token_request(&account, &PostParams::default(), &request)
        .await
        .trying_to(what)?;
    Ok(granted.status.map(|status| status.token).unwrap_or_default())
}

/// The API server's port does not exist in the autoscaler's network namespace; a socket file does.
async fn relay(listener: UnixListener, port: u16) {
    while let Ok((mut near, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut far = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            far.set_nodelay(true)?;
            copy_bidirectional(&mut near, &mut far).await
        });
    }
}
