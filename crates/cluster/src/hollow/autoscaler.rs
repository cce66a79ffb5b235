//! An [`Autoscaler`] runs Ray's real autoscaler one round at a time. `clock.py` pauses it between
//! rounds.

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
    gcs::GcsServer,
    process::{Component, Process, Streams},
    sandbox::{ApiEndpoint, ProcessSandbox},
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

/// Which autoscaler to run, and for which RayCluster.
pub struct AutoscalerConfig<'a> {
    pub python: &'a Path,
    pub namespace: &'a str,
    pub cluster: &'a str,
    pub head: &'a str,
    pub env: &'a BTreeMap<String, String>,
}

pub struct Autoscaler {
    pub gcs: GcsServer,
    pub process: Process,
    started_at: Time,
    is_asleep: bool,
    _sandbox: ProcessSandbox,
}

impl Autoscaler {
    /// Starts the process. Its first round begins at once, so `gcs` must be ready for that.
    pub async fn start(
        now: Time,
        api: &ApiEndpoint,
        config: &AutoscalerConfig<'_>,
        gcs: GcsServer,
    ) -> Result<Self, Error> {
        let mut sandbox = ProcessSandbox::new(api, &token(&api.client, config).await?)?;
        sandbox.servers.spawn(gcs.clone().serve(sandbox.listen("gcs.sock")?));

        // The autoscaler starts by running `ray health-check`.
        let system = env::var_os("PATH").unwrap_or_default();
        let python_folder = config.python.parent().map(Path::to_owned);
        let folders = python_folder.into_iter().chain(env::split_paths(&system));
        let path = env::join_paths(folders).trying_to("extend the PATH")?;
        let mut command = sandbox.command(config.python, config.python);
        command.envs(config.env).envs(ENV).env("PATH", path).env("RAY_HEAD_POD_NAME", config.head);
        command.args(["-c", include_str!("clock.py"), "kuberay-autoscaler"]);
        command.args(["--cluster-name", config.cluster, "--cluster-namespace", config.namespace]);
        let process = Process::spawn(Component::Autoscaler, &mut command, Streams::Piped)?;
        Ok(Self { gcs, process, started_at: now, is_asleep: false, _sandbox: sandbox })
    }

    /// Lets the autoscaler run until it next goes to sleep.
    pub async fn run_round(&mut self, now: Time) -> Result<(), Error> {
        let child = &mut self.process.child;
        let run = async {
            if self.is_asleep {
                let seconds = format!("{}\n", (now - self.started_at).as_secs_f64());
                child.stdin.as_mut()?.write_all(seconds.as_bytes()).await.ok()?;
            }
            child.stdout.as_mut()?.read_u8().await.ok()
        };
        run.await.ok_or_else(|| self.process.exit_error())?;
        self.is_asleep = true;
        Ok(())
    }

    /// Returns the last exception in the log, with the function that raised it.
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

/// Returns a token of the head pod's service account, so that the operator's RBAC is tested too.
async fn token(client: &Client, config: &AutoscalerConfig<'_>) -> Result<String, Error> {
    let what = "get the head's token";
    let head = Api::<core::Pod>::namespaced(client.clone(), config.namespace)
        .get(config.head)
        .await
        .trying_to(what)?;
    let account = head.spec.and_then(|spec| spec.service_account_name);
    let account = account.ok_or("the head pod has no service account").trying_to(what)?;
    let request = TokenRequest::deserialize(
        json!({"metadata": {}, "spec": {"audiences": [], "expirationSeconds": 86_400}}),
    )
    .trying_to(what)?;
    let accounts = Api::<core::ServiceAccount>::namespaced(client.clone(), config.namespace);
    let granted = accounts
        .create_token_request(&account, &PostParams::default(), &request)
        .await
        .trying_to(what)?;
    granted.status.map(|status| status.token).ok_or("the answer has no token").trying_to(what)
}
