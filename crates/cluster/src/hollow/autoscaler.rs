//! An [`Autoscaler`] runs Ray's real autoscaler one round at a time. `autoscaler.py` pauses it
//! between rounds.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    env, io,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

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
    task::AbortHandle,
};

use super::{
    gcs::GcsServer,
    process::{Component, Process},
    sandbox::{ApiEndpoint, GCS_SOCKET, ProcessSandbox, SandboxSpec},
    supervisor::Purpose,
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

/// Each takes as much memory as an autoscaler.
const MOST_SPARES: usize = 3;
/// No kubelet renews the token, so it must outlast any scenario.
const TOKEN_SECONDS: u32 = u32::MAX;

/// The head pod in which an autoscaler would run.
pub struct Head<'a> {
    pub namespace: &'a str,
    pub cluster: &'a str,
    pub pod: &'a str,
}

/// A Python that loads Ray, and has no cluster. Loading takes seconds, so it can begin before a head
/// is up, and the process can serve one cluster after another.
pub struct SpareAutoscaler {
    config: AutoscalerConfig,
    process: Process,
}

/// What an autoscaler is started with, before it knows its cluster.
#[derive(Clone, PartialEq)]
pub struct AutoscalerConfig {
    pub python: PathBuf,
    /// The cluster's own variables. Ray reads them as it loads.
    pub env: Arc<BTreeMap<String, String>>,
}

/// The spare autoscalers of one control plane, the most recent last.
#[derive(Clone, Default)]
pub struct Spares(Rc<RefCell<Vec<SpareAutoscaler>>>);

pub struct Autoscaler {
    pub gcs: GcsServer,
    gcs_task: AbortHandle,
    config: AutoscalerConfig,
    input: ChildStdin,
    output: ChildStdout,
}

impl Spares {
    pub fn take(&self, config: &AutoscalerConfig) -> Option<SpareAutoscaler> {
        self.0.borrow_mut().extract_if(.., |spare| spare.config == *config).next()
    }

    pub fn add(&self, spare: SpareAutoscaler) {
        let mut spares = self.0.borrow_mut();
        if spares.len() == MOST_SPARES {
            spares.remove(0);
        }
        spares.push(spare);
    }

    pub fn clear(&self) {
        self.0.take();
    }
}

impl SpareAutoscaler {
    pub fn spawn(
        api: &ApiEndpoint,
        config: AutoscalerConfig,
        cluster: &Name,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        // The autoscaler starts by waiting for the GCS with `ray health-check`. The fake GCS is up
        // already, and a second Python would take seconds to say so.
        let files = [(Path::new(CONTROLLER_FOLDER).join("ray"), "#!/bin/sh\n".into())].into();
        let path = format!("{CONTROLLER_FOLDER}:{}", env::var("PATH").unwrap_or_default());
        let own = ENV.into_iter().chain([("PATH", &*path)]);
        let own = own.map(|(name, value)| (name.into(), value.into()));
        let spec = SandboxSpec {
            program: config.python.clone(),
            args: vec!["-c".into(), include_str!("autoscaler.py").into()],
            env: BTreeMap::clone(&config.env).into_iter().chain(own).collect(),
            files,
            ..SandboxSpec::default()
        };
        let component = Component::Autoscaler(cluster.clone());
        let process = block_on_with_timeout("start the autoscaler", async {
            let mut sandbox = ProcessSandbox::new(api)?;
            // In scenarios it may go on to serve clusters of other names.
            if purpose == Purpose::Scenarios {
                sandbox.keep_the_log_inside();
            }
            sandbox.spawn(component, &spec.with_credentials(api, ""))
        })?;
        Ok(Self { config, process })
    }

    /// Gives the process its cluster. It then waits for its first round.
    pub async fn assign(
        self,
        client: &Client,
        component: Component,
        head: &Head<'_>,
        gcs: GcsServer,
    ) -> Result<(Autoscaler, Process), Error> {
        let what = "start the autoscaler";
        let Self { config, mut process } = self;
        process.component = component;
        let sandbox = process.sandbox.as_mut().ok_or("it has no sandbox").trying_to(what)?;
        let listener = sandbox.listen(GCS_SOCKET)?;
        let gcs_task = sandbox.servers.spawn(gcs.clone().serve(listener));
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
        Ok((Autoscaler { gcs, gcs_task, config, input, output }, process))
    }
}

impl Autoscaler {
    /// Lets the autoscaler run until it next goes to sleep. Fails if it exits.
    pub async fn run_round(&mut self, wall_time: Duration) -> io::Result<()> {
        self.input.write_all(format!("{}\n", wall_time.as_nanos()).as_bytes()).await?;
        self.output.read_u8().await.map(drop)
    }

    /// Ends the autoscaler between two rounds, and keeps the Python that it was forked from.
    pub async fn release(mut self, mut process: Process) -> io::Result<SpareAutoscaler> {
        self.input.write_all(b"\n").await?;
        self.gcs_task.abort();
        process.child.stdin = Some(self.input);
        process.child.stdout = Some(self.output);
        process.forget_log();
        Ok(SpareAutoscaler { config: self.config, process })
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
