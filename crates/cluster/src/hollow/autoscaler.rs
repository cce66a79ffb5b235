//! An [`Autoscaler`] runs Ray's real autoscaler one round at a time. `autoscaler.py` pauses it
//! between rounds.

use std::{collections::BTreeMap, env, io, path::Path, time::Duration};

use chipless_core::{
    driver::{Attempt, Error},
    stack::CONTROLLER_FOLDER,
};
use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1 as core};
use kube::{Api, Client, api::PostParams};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{ChildStdin, ChildStdout},
};

use super::{
    gcs::GcsServer,
    process::{Component, Process},
    sandbox::{ApiEndpoint, GCS_SOCKET, ProcessSandbox, SandboxSpec},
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

/// No kubelet renews the token, so it must outlast any scenario.
const TOKEN_SECONDS: u32 = u32::MAX;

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
    input: ChildStdin,
    output: ChildStdout,
}

impl Autoscaler {
    /// Starts the process, which waits for its first round.
    pub async fn start(
        component: Component,
        api: &ApiEndpoint,
        config: &AutoscalerConfig<'_>,
        gcs: GcsServer,
    ) -> Result<(Self, Process), Error> {
        let mut sandbox = ProcessSandbox::new(api)?;
        sandbox.servers.spawn(gcs.clone().serve(sandbox.listen(GCS_SOCKET)?));

        // The autoscaler starts by waiting for the GCS with `ray health-check`. The fake GCS is up
        // already, and a second Python would take seconds to say so.
        let files = [(Path::new(CONTROLLER_FOLDER).join("ray"), "#!/bin/sh\n".into())].into();
        let path = format!("{CONTROLLER_FOLDER}:{}", env::var("PATH").unwrap_or_default());
        let own = ENV.into_iter().chain([("PATH", &*path), ("RAY_HEAD_POD_NAME", config.head)]);
        let mut env = config.env.clone();
        env.extend(own.map(|(name, value)| (name.into(), value.into())));
        let command = ["-c", include_str!("autoscaler.py"), "kuberay-autoscaler"];
        let cluster = ["--cluster-name", config.cluster, "--cluster-namespace", config.namespace];
        let spec = SandboxSpec {
            program: config.python.into(),
            args: command.into_iter().chain(cluster).map(String::from).collect(),
            env,
            files,
            ..SandboxSpec::default()
        };
        let mut process = sandbox.spawn(component, spec, &token(&api.client, config).await?)?;
        let pipes = process.child.stdin.take().zip(process.child.stdout.take());
        let (input, output) = pipes.ok_or("it has no pipes").trying_to("start the autoscaler")?;
        Ok((Self { gcs, input, output }, process))
    }

    /// Lets the autoscaler run until it next goes to sleep. Fails if it exits.
    pub async fn run_round(&mut self, wall_time: Duration) -> io::Result<()> {
        self.input.write_all(format!("{}\n", wall_time.as_nanos()).as_bytes()).await?;
        self.output.read_u8().await.map(drop)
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
        json!({"metadata": {}, "spec": {"audiences": [], "expirationSeconds": TOKEN_SECONDS}}),
    )
    .trying_to(what)?;
    let accounts = Api::<core::ServiceAccount>::namespaced(client.clone(), config.namespace);
    let granted = accounts
        .create_token_request(&account, &PostParams::default(), &request)
        .await
        .trying_to(what)?;
    granted.status.map(|status| status.token).ok_or("the answer has no token").trying_to(what)
}
