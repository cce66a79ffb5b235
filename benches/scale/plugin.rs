//! This benchmark runs the device plugin between a real API server and a mock kubelet.

use std::{
    fs,
    process::{Command, Stdio},
    time::Instant,
};

use chipless_incluster::plugin::api::{
    Empty, RegisterRequest,
    registration_server::{Registration, RegistrationServer},
};
use itertools::Itertools;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::Value;
use tokio::{net::UnixListener, sync::mpsc};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status, transport::Server};

use crate::{
    common::Sandbox,
    hollow::{Cluster, kubeconfig},
    peak_megabytes,
};

const RESTARTS: usize = 20;

struct Kubelet(mpsc::UnboundedSender<()>);

#[tonic::async_trait]
impl Registration for Kubelet {
    async fn register(&self, _: Request<RegisterRequest>) -> Result<Response<Empty>, Status> {
        _ = self.0.send(());
        Ok(Empty {}.into())
    }
}

pub fn kubelet_restarts() -> String {
    let Cluster { sandbox, runtime, .. } = &Cluster::up(1);
    let socket = sandbox.path("device-plugins/kubelet.sock");
    fs::create_dir(sandbox.path("device-plugins")).unwrap();
    let mut plugin = as_in_a_pod(sandbox).stderr(Stdio::null()).spawn().unwrap();

    let start_kubelet = async || {
        _ = fs::remove_file(&socket);
        let (sender, mut registered) = mpsc::unbounded_channel();
        let began = Instant::now();
        let connections = UnixListenerStream::new(UnixListener::bind(&socket).unwrap());
        let kubelet = RegistrationServer::new(Kubelet(sender));
        tokio::spawn(Server::builder().serve_with_incoming(kubelet, connections));
        registered.recv().await;
        began.elapsed()
    };
    // The first time includes the plugin's own start, so it is left out.
    let times: Vec<_> = (0..=RESTARTS).map(|_| runtime.block_on(start_kubelet())).collect();
    let slowest = times[1..].iter().max().unwrap();
    let peak = peak_megabytes(plugin.id()).unwrap();
    let image = image_bytes(plugin.id()).div_ceil(1_000_000);
    plugin.kill().and_then(|()| plugin.wait()).unwrap();
    format!(
        "registered again within {slowest:.0?} in {RESTARTS} restarts, {peak} MB resident at most, and {image} MB in its image"
    )
}

/// Returns the size of the plugin's image, which holds only the executable and its libraries.
fn image_bytes(id: u32) -> u64 {
    let maps = fs::read_to_string(format!("/proc/{id}/maps")).unwrap();
    let files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    files.unique().map(|file| fs::metadata(file).unwrap().len()).sum()
}

/// Returns a command that runs the plugin with a service account, the only credentials it takes.
fn as_in_a_pod(sandbox: &Sandbox) -> Command {
    const SCRIPT: &str = r#"account=/run/secrets/kubernetes.io/serviceaccount
        mount -t tmpfs tmpfs /run && mkdir -p $account && cp token ca.crt namespace $account &&
        exec "$0" plugin --fleet fleet.yaml --node a3-0 --listen 127.0.0.1:0 \
            --kubelet-dir "$PWD" --driver-dir "$PWD""#;
    let config: Value = serde_json::from_slice(&fs::read(kubeconfig(sandbox)).unwrap()).unwrap();
    let cluster = &config["clusters"][0]["cluster"];
    sandbox.write("token", config["users"][0]["user"]["token"].as_str().unwrap());
    sandbox.write(
        "ca.crt",
        ByteString::deserialize(&cluster["certificate-authority-data"]).unwrap().0,
    );
    sandbox.write("namespace", "default");
    let port = cluster["server"].as_str().unwrap().rsplit(':').next().unwrap();

    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", SCRIPT]);
    command.arg(env!("CARGO_BIN_EXE_chipless-plugin"));
    command.envs([("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", port)]);
    command.current_dir(sandbox.path(""));
    command
}
