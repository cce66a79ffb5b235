//! These are the two commands that run in pods. Both `chipless` and `chipless-plugin` have them.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Context;
use chipless_core::{fleet::Fleet, input, stack::NAMESPACE};
use clap::{Args, Subcommand};
use kube::{Client, Config};
use tokio::{
    net::TcpListener,
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};

use crate::{plugin, webhook};

#[derive(Subcommand)]
pub enum PodCommand {
    /// Inside a cluster: serve a node's fake devices to its kubelet
    Plugin(PluginArgs),
    /// Inside a cluster: admit pods as GKE would, and shrink them to fit
    Webhook(WebhookArgs),
}

#[derive(Args)]
pub struct PluginArgs {
    /// The fleet whose host this node plays
    #[arg(long, value_name = "FILE")]
    fleet: PathBuf,

    /// This node
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node: String,

    /// The kubelet's root folder
    #[arg(long, value_name = "FOLDER", default_value = "/var/lib/kubelet")]
    kubelet_dir: PathBuf,

    /// Where to keep the fake GPU driver. It must have this path on the node too
    #[arg(long, value_name = "FOLDER", default_value = "/var/lib/chipless")]
    driver_dir: PathBuf,

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:2112")]
    listen: SocketAddr,
}

#[derive(Args)]
pub struct WebhookArgs {
    /// The images to swap, as `chipless manifests` writes them
    #[arg(long, value_name = "FILE")]
    images: PathBuf,

    /// Where to serve
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
}

impl PodCommand {
    /// Serves until an error, or until the kubelet stops the pod.
    pub fn run(self) -> anyhow::Result<()> {
        Builder::new_current_thread().enable_all().build()?.block_on(async {
            // The first process of a container ignores any signal that it does not handle.
            let mut terminated = signal(SignalKind::terminate())?;
            tokio::select! {
                ended = self.serve() => ended,
                _ = terminated.recv() => Ok(()),
            }
        })
    }

    async fn serve(self) -> anyhow::Result<()> {
        match self {
            Self::Plugin(args) => {
                let settings = plugin::Settings {
                    node: args.node,
                    fleet: Fleet::load(&args.fleet)?,
                    kubelet_folder: args.kubelet_dir,
                    driver_folder: args.driver_dir,
                    address: args.listen,
                };
                plugin::serve(client()?, settings).await
            }
            Self::Webhook(WebhookArgs { images, listen }) => {
                let images = input::single_document(&images, &input::read(&images)?)?.parse()?;
                let client = client()?;
                let listener = TcpListener::bind(listen)
                    .await
                    .with_context(|| format!("could not listen on {listen}"))?;
                let dns_name = format!("chipless-webhook.{NAMESPACE}.svc");
                webhook::serve(client, Some(images), listener, &dns_name).await
            }
        }
    }
}

/// Returns a client for the pod's service account.
fn client() -> anyhow::Result<Client> {
    let config =
        Config::incluster().context("this command runs in a pod: see `chipless manifests`")?;
    Client::try_from(config).context("could not make a client")
}
