//! A real control plane and the real operator, as child processes on loopback.

use std::{fs, io, net::Ipv4Addr, os::unix::fs::PermissionsExt, path::Path};

use futures::future::{select_all, try_join_all};
use k8s_openapi::{
    api::admissionregistration::v1::MutatingWebhookConfiguration,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::PostParams,
    runtime::wait::{await_condition, conditions::is_crd_established},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinSet,
};

use super::{Tools, process::Process};
use crate::{
    backend::{
        Attempt, Error,
        kubernetes::{Address, eventually},
    },
    catalogue::stable_hex,
    fake::admission::Images,
    incluster::webhook,
    input,
};

pub struct ControlPlane {
    pub client: Client,
    pub port: u16,
    pub certificate: String,
    /// The operator's feature gates.
    pub gates: String,
    processes: Vec<Process>,
    _webhook: JoinSet<()>,
    // Last, so that the processes have been killed before their files go.
    pub folder: TempDir,
}

impl ControlPlane {
    pub async fn start(tools: &Tools, gates: String) -> Result<Self, Error> {
        let [etcd, api_server, scheduler, controllers] =
            ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"]
                .map(|name| tools.program(name));
        let (etcd, api_server, scheduler, controllers, operator) =
            (etcd?, api_server?, scheduler?, controllers?, tools.operator()?);
        let crds = input::yaml_files(&tools.crds()?).trying_to("list the CRDs")?;

        let folder = private_folder().trying_to("make a temporary folder")?;
        // Held until the API server has it too, so that no other run can take the port meanwhile.
        let reservation = reserve_port().trying_to("find a free port")?;
        let port = reservation.local_addr().trying_to("find a free port")?.port();
        let certificate = write_credentials(folder.path(), port).trying_to("make credentials")?;
        let start = |name, program: &Path, flags: &str| {
            Process::spawn(
                name,
                Process::command(program, folder.path()).args(flags.split_whitespace()),
                false,
            )
        };

        let mut processes = vec![
            start("etcd", &etcd, ETCD)?,
            start("kube-apiserver", &api_server, &format!("{API_SERVER} --secure-port={port}"))?,
        ];
        let client = Address { kubeconfig: Some(folder.path().join("kubeconfig")), context: None }
            .client()
            .await?;
        let crds: Vec<_> = crds.iter().map(|file| read_crd(file)).collect::<Result<_, _>>()?;
        let is_ready = eventually("reach the API server", async || {
            let request =
                hyper::Request::get("/readyz").body(Vec::new()).trying_to("make a request")?;
            client.request_text(request).await.map(drop).trying_to("see it ready")
        });
        until_one_exits(&mut processes, is_ready).await?;

        processes.extend([
            start("kube-scheduler", &scheduler, SCHEDULER)?,
            start("kube-controller-manager", &controllers, CONTROLLERS)?,
        ]);
        try_join_all(crds.iter().map(|crd| establish(&client, crd))).await?;
        processes.push(start(
            "the operator",
            &operator,
            &format!("{OPERATOR} --feature-gates={gates}"),
        )?);
        let webhook = serve_admission(&client).await?;
        Ok(Self { client, port, certificate, gates, processes, _webhook: webhook, folder })
    }

    /// Fails if a process has exited.
    pub fn check(&mut self) -> Result<(), Error> {
        self.processes.iter_mut().try_for_each(Process::check)
    }
}

// etcd listens on sockets in the private folder, and only the API server on a port.
const ETCD: &str = "--data-dir=etcd --listen-client-urls=unix://clients:0 --advertise-client-urls=unix://clients:0 \
    --listen-peer-urls=unix://peers:0 --initial-advertise-peer-urls=unix://peers:0 --initial-cluster=default=unix://peers:0 \
    --heartbeat-interval=10 --election-timeout=100 --unsafe-no-fsync";
const API_SERVER: &str = "--etcd-servers=unix://clients:0 --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
    --permit-port-sharing --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 \
    --tls-cert-file=ca.crt --tls-private-key-file=tls.key --token-auth-file=tokens --authorization-mode=RBAC \
    --service-account-issuer=chipless --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key";
const SCHEDULER: &str = "--config=scheduler.json --secure-port=0";
const CONTROLLERS: &str = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --root-ca-file=ca.crt \
    --kube-api-qps=500 --kube-api-burst=1000 --node-monitor-period=1s";
const OPERATOR: &str = "--kubeconfig=kubeconfig --enable-leader-election=false --metrics-addr=0 --health-probe-bind-address=0";

fn private_folder() -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("chipless-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()
}

fn reserve_port() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    // Only after binding, or the kernel could pick a port that another run shares.
    socket.set_reuseport(true)?;
    Ok(socket)
}

/// Returns the API server's certificate.
fn write_credentials(folder: &Path, port: u16) -> anyhow::Result<String> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let accounts = rcgen::KeyPair::generate()?;
    let token = stable_hex(&rcgen::KeyPair::generate()?.serialize_pem(), 64);
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "hollow", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "ca.crt"}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "hollow", "context": {"cluster": "hollow", "user": "admin"}}],
        "current-context": "hollow",
    });
    let scheduler = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "kubeconfig"},
        "leaderElection": {"leaderElect": false},
        // Its back-off runs on the real clock.
        "podMaxBackoffSeconds": 1,
    });
    for (name, content) in [
        ("ca.crt", identity.cert.pem()),
        ("tls.key", identity.signing_key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        ("tokens", format!("{token},admin,admin,system:masters\n")),
        ("kubeconfig", kubeconfig.to_string()),
        ("scheduler.json", scheduler.to_string()),
    ] {
        fs::write(folder.join(name), content)?;
    }
    Ok(identity.cert.pem())
}

async fn until_one_exits(
    processes: &mut [Process],
    work: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let exits = processes.iter_mut().map(|process| Box::pin(process.child.wait()));
    let index = tokio::select! {
        done = work => return done,
        (_, index, _) = select_all(exits) => index,
    };
    Err(processes[index].obituary())
}

fn read_crd(file: &Path) -> Result<CustomResourceDefinition, Error> {
    let text = fs::read_to_string(file).trying_to(format!("read {}", file.display()))?;
    serde_saphyr::from_str(&text)
        .map_err(|error| Error::Refused(format!("{} is no CRD: {error}", file.display())))
}

async fn establish(client: &Client, crd: &CustomResourceDefinition) -> Result<(), Error> {
    let (api, name) = (Api::all(client.clone()), crd.name_any());
    api.create(&PostParams::default(), crd).await.trying_to(format!("create {name}"))?;
    await_condition(api, &name, is_crd_established())
        .await
        .map(drop)
        .trying_to(format!("see {name} established"))
}

/// The webhook of `kind/webhook.yaml`, served from this process.
async fn serve_admission(client: &Client) -> Result<JoinSet<()>, Error> {
    let what = "set up admission";
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.trying_to(what)?;
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../kind/webhook.yaml")).trying_to(what)?;
    let mut config = objects
        .into_iter()
        .find(|object| object["kind"] == "MutatingWebhookConfiguration")
        .unwrap_or_default();
    config["webhooks"][0]["clientConfig"] =
        json!({"url": format!("https://{}/", listener.local_addr().trying_to(what)?)});
    let config = MutatingWebhookConfiguration::deserialize(config).trying_to(what)?;
    Api::all(client.clone()).create(&PostParams::default(), &config).await.trying_to(what)?;

    let (mut task, client) = (JoinSet::new(), client.clone());
    task.spawn(async move {
        // No container runs, so the image is only a name.
        let images = Images { ray: "hollow".into(), ..Images::default() };
        if let Err(error) = webhook::serve(client, images, listener, "127.0.0.1").await {
            tracing::warn!("admission stopped: {error:#}");
        }
    });
    Ok(task)
}
