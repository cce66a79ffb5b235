//! The device plugin as a process, between a real API server and a mock kubelet.

#[allow(dead_code, missing_docs, clippy::all, reason = "generated")]
mod api {
    tonic::include_proto!("v1beta1");
}

use std::{fs, process::Stdio, time::Instant};

use api::{
    Empty, RegisterRequest,
    registration_server::{Registration, RegistrationServer},
};
use tokio::{net::UnixListener, sync::mpsc};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status, transport::Server};

use crate::{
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
    let flags = "--fleet fleet.yaml --node a3-0 --listen 127.0.0.1:0 --kubelet-dir";
    let mut plugin = sandbox.command(&format!("plugin {flags}"));
    plugin.arg(sandbox.path("")).env("KUBECONFIG", kubeconfig(sandbox)).stderr(Stdio::null());
    let mut plugin = plugin.spawn().unwrap();

    let start_kubelet = async || {
        _ = fs::remove_file(&socket);
        let ((sender, mut registered), began) = (mpsc::unbounded_channel(), Instant::now());
        let connections = UnixListenerStream::new(UnixListener::bind(&socket).unwrap());
        let kubelet = RegistrationServer::new(Kubelet(sender));
        tokio::spawn(Server::builder().serve_with_incoming(kubelet, connections));
        registered.recv().await;
        began.elapsed()
    };
    // The first waits for the plugin to start.
    let times: Vec<_> = (0..=RESTARTS).map(|_| runtime.block_on(start_kubelet())).collect();
    let (slowest, peak) = (times[1..].iter().max().unwrap(), peak_megabytes(plugin.id()).unwrap());
    plugin.kill().and_then(|()| plugin.wait()).unwrap();
    format!("registered again within {slowest:.0?} in {RESTARTS} restarts, and {peak} MB at most")
}
