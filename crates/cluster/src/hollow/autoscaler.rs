//! An [`Autoscaler`] runs Ray's real autoscaler one round at a time. `autoscaler.py` pauses it
//! between rounds.

use std::{collections::BTreeMap, env, io, path::Path, time::Duration};

use chipless_core::{
    driver::{Attempt, Error},
    stack::CONTROLLER_FOLDER,
    units::Name,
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
use crate::kubernetes::block_on_with_timeout;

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

/// The head pod in which an autoscaler would run.
pub struct Head<'a> {
    pub namespace: &'a str,
    pub cluster: &'a str,
    pub pod: &'a str,
}

/// A Python that is loading Ray, and has no cluster yet. Loading takes seconds, so it can begin
/// before the head is up.
pub struct SpareAutoscaler {
    /// The cluster's own variables. Ray reads them as it loads.
    env: BTreeMap<String, String>,
    process: Process,
}

pub struct Autoscaler {
    pub gcs: GcsServer,
    input: ChildStdin,
    output: ChildStdout,
}

impl SpareAutoscaler {
    pub fn spawn(
        api: &ApiEndpoint,
        python: &Path,
        cluster: &Name,
        env: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        // The autoscaler starts by waiting for the GCS with `ray health-check`. The fake GCS is up
        // already, and a second Python would take seconds to say so.
        let files = [(Path::new(CONTROLLER_FOLDER).join("ray"), "#!/bin/sh\n".into())].into();
        let path = format!("{CONTROLLER_FOLDER}:{}", env::var("PATH").unwrap_or_default());
        let own = ENV.into_iter().chain([("PATH", &*path)]);
        let own = own.map(|(name, value)| (name.into(), value.into()));
        let spec = SandboxSpec {
            program: python.into(),
            args: vec!["-c".into(), include_str!("autoscaler.py").into()],
            env: env.clone().into_iter().chain(own).collect(),
            files,
            ..SandboxSpec::default()
        };
        let component = Component::Autoscaler(cluster.clone());
        let process = block_on_with_timeout("start the autoscaler", async {
            ProcessSandbox::new(api)?.spawn(component, &spec.with_credentials(api, ""))
        })?;
        Ok(Self { env: env.clone(), process })
    }

    pub fn is_for(&self, cluster: &Name, env: &BTreeMap<String, String>) -> bool {
        self.process.component == Component::Autoscaler(cluster.clone()) && self.env == *env
    }

    /// Gives the process its cluster. It then waits for its first round.
    pub async fn assign(
        self,
        client: &Client,
        head: &Head<'_>,
        gcs: GcsServer,
    ) -> Result<(Autoscaler, Process), Error> {
        let what = "start the autoscaler";
        let mut process = self.process;
        let sandbox = process.sandbox.as_mut().ok_or("it has no sandbox").trying_to(what)?;
        let listener = sandbox.listen(GCS_SOCKET)?;
        sandbox.servers.spawn(gcs.clone().serve(listener));
        let pipes = process.child.stdin.take().zip(process.child.stdout.take());
        let (mut input, output) = pipes.ok_or("it has no pipes").trying_to(what)?;
        let assignment = json!({
            "namespace": head.namespace,
            "cluster": head.cluster,
            "head": head.pod,
            "token": token(client, head).await?,
        });
        // If the process has exited, its first round says why.
        _ = input.write_all(format!("{assignment}\n").as_bytes()).await;
        Ok((Autoscaler { gcs, input, output }, process))
    }
}

impl Autoscaler {
    /// Lets the autoscaler run until it next goes to sleep. Fails if it exits.
    pub async fn run_round(&mut self, wall_time: Duration) -> io::Result<()> {
        self.input.write_all(format!("{}\n", wall_time.as_nanos()).as_bytes()).await?;
        self.output.read_u8().await.map(drop)
    }
}

/// Returns a token of the head pod's service account, so that the operator's RBAC is tested too.
async fn token(client: &Client, head: &Head<'_>) -> Result<String, Error> {
    let what = "get the head's token";
    let pod = Api::<core::Pod>::namespaced(client.clone(), head.namespace)
        .get(head.pod)
        .await
        .trying_to(what)?;
    let account = pod.spec.and_then(|spec| spec.service_account_name);
    let account = account.ok_or("the head pod has no service account").trying_to(what)?;
    let request = TokenRequest::deserialize(
        json!({"metadata": {}, "spec": {"audiences": [], "expirationSeconds": TOKEN_SECONDS}}),
    )
    .trying_to(what)?;
    let accounts = Api::<core::ServiceAccount>::namespaced(client.clone(), head.namespace);
    let granted = accounts
        .create_token_request(&account, &PostParams::default(), &request)
        .await
        .trying_to(what)?;
    granted.status.map(|status| status.token).ok_or("the answer has no token").trying_to(what)
}
