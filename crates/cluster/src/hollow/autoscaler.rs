//! Ray's real autoscaler, run one round at a time. `clock.py` is its other half.

use std::{collections::BTreeMap, env, path::Path};

use chipless_core::{
    driver::{Attempt, Error},
    units::Time,
};
use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1 as core};
use kube::{Api, Client, api::PostParams};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{
    gcs::Server,
    pod::{ApiEndpoint, Pod},
    process::Process,
};

const ENV: [(&str, &str); 6] = [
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
    pub process: Process,
    began: Time,
    is_asleep: bool,
    _pod: Pod,
}

impl Autoscaler {
    /// Its first round is under way when this returns, so `gcs` must be ready for it.
    pub async fn start(
        now: Time,
        api: &ApiEndpoint,
        sidecar: &Sidecar<'_>,
        gcs: Server,
    ) -> Result<Self, Error> {
        let mut pod = Pod::new(api, &token(&api.client, sidecar).await?)?;
        pod.servers.spawn(gcs.clone().serve(pod.listen("gcs.sock")?));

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
        .trying_to("extend the PATH")?;
        let mut command = pod.command(sidecar.python, sidecar.python);
        command
            .envs(sidecar.env)
            .envs(ENV)
            .env("PATH", path)
            .env("RAY_HEAD_POD_NAME", sidecar.head);
        command.args(["-c", include_str!("clock.py"), "kuberay-autoscaler"]);
        command.args(["--cluster-name", sidecar.cluster, "--cluster-namespace", sidecar.namespace]);
        let process = Process::spawn("the autoscaler", &mut command, true)?;
        Ok(Self { gcs, process, began: now, is_asleep: false, _pod: pod })
    }

    /// Lets it run until it next goes to sleep.
    pub async fn round(&mut self, now: Time) -> Result<(), Error> {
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
        run.await.ok_or_else(|| self.process.exit_error())?;
        self.is_asleep = true;
        Ok(())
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
async fn token(client: &Client, sidecar: &Sidecar<'_>) -> Result<String, Error> {
    let what = "get the head's token";
    let head = Api::<core::Pod>::namespaced(client.clone(), sidecar.namespace)
        .get(sidecar.head)
        .await
        .trying_to(what)?;
    let account = head.spec.and_then(|spec| spec.service_account_name).unwrap_or_default();
    let request = TokenRequest::deserialize(
        json!({"metadata": {}, "spec": {"audiences": [], "expirationSeconds": 86_400}}),
    )
    .trying_to(what)?;
    let accounts = Api::<core::ServiceAccount>::namespaced(client.clone(), sidecar.namespace);
    let granted = accounts
        .create_token_request(&account, &PostParams::default(), &request)
        .await
        .trying_to(what)?;
    Ok(granted.status.map(|status| status.token).unwrap_or_default())
}
