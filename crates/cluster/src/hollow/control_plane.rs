//! A real control plane and the real operator, as child processes on loopback.

use std::{
    fs, io,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use chipless_core::{
    catalogue::stable_hex,
    driver::{Attempt, Error},
    stack::{AddOn, KUBERAY, Stack},
};
use chipless_incluster::{system_namespaces_left_out, webhook};
use futures::future::select_all;
use k8s_openapi::{ByteString, api::admissionregistration::v1::MutatingWebhookConfiguration};
use kube::{Api, Client, Config, api::PostParams};
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinSet,
};

use super::{
    pod::{ApiEndpoint, Pod},
    process::Process,
    work_dir::WorkDir,
};
use crate::{
    addons,
    addons::{Endpoint, Launch},
    kubernetes::{KubeconfigRef, crds, wait_for_path},
    toolchain::Toolchain,
};

const THE_OPERATOR: &str = "the operator";

pub struct ControlPlane {
    pub api: ApiEndpoint,
    stack: Stack,
    operator: Option<PathBuf>,
    _tasks: JoinSet<()>,
    processes: Vec<Process>,
    pods: Vec<Pod>,
    // Last, so that the processes have been killed before their files go.
    folder: WorkDir,
}

impl ControlPlane {
    pub async fn start(toolchain: &Toolchain, stack: &Stack) -> Result<Self, Error> {
        let [etcd, api_server, scheduler, controllers] =
            ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"]
                .map(|name| toolchain.program(name));
        let (etcd, api_server, scheduler, controllers) =
            (etcd?, api_server?, scheduler?, controllers?);
        let (operator, crds, python) =
            (toolchain.operator()?, toolchain.crds()?, toolchain.python(&stack.ray)?);
        stack.add_ons.iter().try_for_each(|&add_on| addons::installed(add_on).map(drop))?;

        let folder = WorkDir::new().trying_to("make a temporary folder")?;
        // Held until the API server has it too, so that no other run can take the port meanwhile.
        let reservation = reserve_port().trying_to("find a free port")?;
        let port = reservation.local_addr().trying_to("find a free port")?.port();
        let (certificate, token) =
            write_credentials(folder.path(), port).trying_to("make credentials")?;
        let start = |name, program: &Path, flags: &str, is_piped| {
            let mut command = Process::command(program, folder.path());
            Process::spawn(name, command.args(flags.split_whitespace()), is_piped)
        };

        let mut etcd = start("etcd", &etcd, ETCD, true)?;
        let flags = format!("{API_SERVER} --secure-port={port}");
        let api_server = start("kube-apiserver", &api_server, &flags, false)?;
        // Without its store, it would keep each request waiting for minutes.
        let mut tasks = JoinSet::from_iter([api_server.ends_with(&mut etcd)]);
        let mut processes = vec![etcd, api_server];
        let client =
            KubeconfigRef { kubeconfig: Some(folder.path().join("kubeconfig")), context: None }
                .client()
                .await?;
        let crds = crds.as_deref().map(crds::read).transpose()?.unwrap_or_default();
        until_one_exits(&mut processes, wait_for_path(&client, "/readyz")).await?;

        processes.push(start("kube-scheduler", &scheduler, SCHEDULER, false)?);
        crds::establish(&client, &crds).await?;
        serve_admission(&client, &mut tasks).await?;
        let api = ApiEndpoint { client, port, certificate, folder: folder.path().into() };
        let mut plane = Self {
            api,
            stack: stack.clone(),
            operator,
            processes,
            pods: Vec::new(),
            _tasks: tasks,
            folder,
        };
        plane.start_operator()?;
        for &add_on in &stack.add_ons {
            plane.add(add_on, &python, &token).await?;
        }
        // Last, since its garbage collector looks for new kinds only twice a minute.
        let mut controllers = Process::command(controllers, plane.folder.path());
        plane.processes.push(Process::spawn(
            "kube-controller-manager",
            controllers.args(CONTROLLERS.split_whitespace()),
            false,
        )?);
        Ok(plane)
    }

    pub fn has_the_add_ons_of(&self, stack: &Stack) -> bool {
        self.stack.add_ons == stack.add_ons
    }

    pub fn take_the_gates_of(&mut self, stack: &Stack) -> Result<(), Error> {
        if self.stack.gates() == stack.gates() {
            return Ok(());
        }
        self.stack.feature_gates.clone_from(&stack.feature_gates);
        self.start_operator()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    pub fn pause_operator(&self, is_paused: bool) -> Result<(), Error> {
        let mut operator = self.processes.iter().filter(|process| process.name == THE_OPERATOR);
        operator.try_for_each(|operator| {
            operator.signal(if is_paused { Signal::STOP } else { Signal::CONT })
        })
    }

    fn start_operator(&mut self) -> Result<(), Error> {
        let Some(program) = &self.operator else { return Ok(()) };
        self.processes.retain(|process| process.name != THE_OPERATOR);
        let mut command = Process::command(program, self.folder.path());
        command.arg("--kubeconfig=kubeconfig").args(KUBERAY.flags);
        command.arg(format!("--feature-gates={}", self.stack.gates_flag()));
        self.processes.push(Process::spawn(THE_OPERATOR, &mut command, false)?);
        Ok(())
    }

    /// Each runs as a pod would, since some have fixed ports and paths.
    async fn add(&mut self, add_on: AddOn, python: &Path, token: &str) -> Result<(), Error> {
        let (installed, mut pod) = (addons::installed(add_on)?, Pod::new(&self.api, token)?);
        let port = pod.expose_webhook().await?;
        let Launch { flags, files, paths } = addons::register(
            &self.api.client,
            add_on,
            &installed,
            &self.stack,
            &Endpoint::Loopback(port),
        )
        .await?;
        for (folder, (name, content)) in itertools::iproduct!(addons::FOLDERS, &files) {
            pod.write(&format!(".{folder}/{name}"), content)?;
        }
        let mut command = pod.command(python, &installed.program());
        self.processes.push(Process::spawn(
            add_on.controller().title,
            command.args(flags).envs(addons::ENV),
            false,
        )?);
        self.pods.push(pod);

        // This asks only whether it answers. The API server is what checks who it is.
        let url = format!("https://127.0.0.1:{port}").parse().trying_to("make a URL")?;
        let mut config = Config::new(url);
        config.accept_invalid_certs = true;
        let webhook = Client::try_from(config).trying_to("make a client")?;
        for path in &paths {
            until_one_exits(&mut self.processes, wait_for_path(&webhook, path)).await?;
        }
        Ok(())
    }

    pub fn processes(&self) -> impl Iterator<Item = (String, &Process)> {
        self.processes.iter().map(|process| (process.name.replace("the ", ""), process))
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
// Hollow nodes come with the taints that they should have, which saves a write for each.
const API_SERVER: &str = "--etcd-servers=unix://clients:0 --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
    --permit-port-sharing --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 \
    --tls-cert-file=ca.crt --tls-private-key-file=tls.key --token-auth-file=tokens --authorization-mode=RBAC \
    --allow-privileged --disable-admission-plugins=TaintNodesByCondition \
    --service-account-issuer=chipless --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key";
const SCHEDULER: &str = "--config=scheduler.json --secure-port=0";
// The TTL controller annotates every node, for kubelets that are not there.
const CONTROLLERS: &str = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --root-ca-file=ca.crt \
    --kube-api-qps=500 --kube-api-burst=1000 --node-monitor-period=1s --node-monitor-grace-period=2m \
    --controllers=*,-ttl-controller";

fn reserve_port() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    // Only after binding, or the kernel could pick a port that another run shares.
    socket.set_reuseport(true)?;
    Ok(socket)
}

/// Returns the API server's certificate, and an administrator's token.
fn write_credentials(folder: &Path, port: u16) -> anyhow::Result<(String, String)> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let accounts = rcgen::KeyPair::generate()?;
    let token = stable_hex(&rcgen::KeyPair::generate()?.serialize_pem(), 64);
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "hollow", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": ByteString(identity.cert.pem().into())}}],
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
    Ok((identity.cert.pem(), token))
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
    Err(processes[index].exit_error())
}

/// The webhook of `kind/webhook.yaml`, served from this process.
async fn serve_admission(client: &Client, tasks: &mut JoinSet<()>) -> Result<(), Error> {
    let what = "set up admission";
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.trying_to(what)?;
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../manifests/webhook.yaml"))
            .trying_to(what)?;
    let mut config = objects
        .into_iter()
        .find(|object| object["kind"] == "MutatingWebhookConfiguration")
        .unwrap_or_default();
    config["webhooks"][0]["clientConfig"] =
        json!({"url": format!("https://{}/", listener.local_addr().trying_to(what)?)});
    config["webhooks"][0]["namespaceSelector"] = system_namespaces_left_out();
    // So that it can refuse these at once, and say why.
    let resources = ["pods/exec", "pods/attach", "pods/portforward"];
    let connect = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CONNECT"], "resources": resources});
    config["webhooks"][0]["rules"]
        .as_array_mut()
        .into_iter()
        .for_each(|rules| rules.push(connect.clone()));
    let config = MutatingWebhookConfiguration::deserialize(config).trying_to(what)?;
    Api::all(client.clone()).create(&PostParams::default(), &config).await.trying_to(what)?;

    let client = client.clone();
    tasks.spawn(async move {
        if let Err(error) = webhook::serve(client, None, listener, "127.0.0.1").await {
            tracing::warn!("admission stopped: {error:#}");
        }
    });
    Ok(())
}
