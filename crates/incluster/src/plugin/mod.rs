//! The device plugin makes the node that it runs on look like one host of a fleet.

mod gpu;
mod health;
mod holders;
mod node;
mod registration;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod runc_tests;
mod service;
#[cfg(test)]
mod tests;

#[allow(clippy::unwrap_used, clippy::all, reason = "generated")]
pub mod api {
    tonic::include_proto!("v1beta1");

    pub mod pod_resources {
        tonic::include_proto!("v1");
    }
}

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use chipless_core::{catalogue::keys, fleet::Fleet};
use futures::{StreamExt, future::try_join_all};
use gpu::{DcgmGauges, DriverFiles, Gpus};
use health::Health;
pub use holders::{HOLDERS_ANNOTATION, Holders};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use service::Service;
use tokio::{net::TcpListener, sync::watch};
use tonic::transport::{Channel, Endpoint};

use crate::api::objects;

pub struct Settings {
    pub node: String,
    pub fleet: Fleet,
    pub kubelet_folder: PathBuf,
    pub driver_folder: PathBuf,
    pub address: SocketAddr,
}

/// Runs until an error that a retry cannot fix.
pub async fn serve(client: Client, settings: Settings) -> anyhow::Result<()> {
    let address = settings.address;
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("could not listen on {address}"))?;
    let gauges = DcgmGauges::new(&settings.node);
    let health = Arc::new(Health::new(gauges.clone()));
    tokio::select! {
        ended = health.clone().serve(listener) => Ok(ended?),
        ended = run_on_node(client, settings, health, gauges) => ended,
    }
}

async fn run_on_node(
    client: Client,
    settings: Settings,
    health: Arc<Health>,
    gauges: DcgmGauges,
) -> anyhow::Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    let own = watcher::Config::default().fields(&format!("metadata.name={}", settings.node));
    let versions = watcher(nodes.clone(), own).default_backoff().applied_objects().filter_map(
        async |version| {
            version.inspect_err(|error| tracing::warn!("could not watch the node: {error}")).ok()
        },
    );
    let mut versions = pin!(versions);

    let (mut node, name) = loop {
        let node = versions.next().await.context("the watch on the node ended")?;
        match node.labels().get(keys::HOST).cloned() {
            Some(name) => break (node, name),
            None => tracing::debug!("leaving the node alone, as it has no label {}", keys::HOST),
        }
    };
    let host = settings.fleet.host(&name).with_context(|| {
        format!(
            "node {} is labelled {}={name}, and the fleet has no such host: \
             `chipless nodes` lists them",
            settings.node,
            keys::HOST
        )
    })?;
    tracing::info!("node {} acts as the host {name}, {}", settings.node, host.pool.hardware);
    let sets = host.devices();
    for set in &sets {
        health.add(set);
    }
    let driver_files = DriverFiles(settings.driver_folder);
    let gpus = Gpus::install(&host, &driver_files, &gauges)?;

    let (sender, disruptions) = watch::channel(objects::disruptions(&node));
    let keep_reconciled = async {
        while node.labels().get(keys::HOST) == Some(&name) {
            let latest = objects::disruptions(&node);
            sender.send_if_modified(|known| std::mem::replace(known, latest.clone()) != latest);
            match node::reconcile_node(&nodes, &node, &host).await {
                Ok(is_reconciled) => health.set_reconciled(is_reconciled),
                // The devices stay on offer while the API server is away.
                Err(error) => {
                    tracing::warn!("could not patch the node: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
            }
            node = versions.next().await.context("the watch on the node ended")?;
        }
        Err::<(), _>(anyhow::anyhow!("the node's label {} is no longer {name}", keys::HOST))
    };
    let plugins = settings.kubelet_folder.join("device-plugins");
    let advertise = try_join_all(sets.iter().map(|set| {
        let service = Service {
            set: set.clone(),
            health: health.clone(),
            disruptions: disruptions.clone(),
            driver_files: driver_files.clone(),
        };
        registration::advertise(service, &plugins)
    }));
    let (holders_sender, holders) = watch::channel(Vec::new());
    let report_holders = async {
        if !sets.is_empty() {
            holders::publish(&nodes, &settings.node, &settings.kubelet_folder, holders_sender)
                .await;
        }
        Ok(())
    };
    let advertise = async {
        advertise.await.with_context(|| format!("could not serve in {}", plugins.display()))
    };
    let follow_gpus = async {
        match gpus {
            Some(gpus) => gpus.follow(client, &settings.node, holders, disruptions.clone()).await,
            None => Ok(()),
        }
    };
    tokio::try_join!(keep_reconciled, advertise, report_holders, follow_gpus)?;
    Ok(())
}

/// Connects to one of the kubelet's sockets.
async fn connect(socket: &Path) -> Result<Channel, tonic::transport::Error> {
    Endpoint::from_shared(format!("unix://{}", socket.display()))?
        .timeout(Duration::from_secs(15))
        .connect()
        .await
}
