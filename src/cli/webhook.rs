//! `chipless webhook` runs the admission webhook, in a pod of its Deployment.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Context;
use chipless_core::{input, stack::NAMESPACE};
use chipless_incluster::webhook;
use clap::Args;
use tokio::net::TcpListener;

use super::in_pod;

#[derive(Args)]
pub struct WebhookArgs {
    /// The images to swap, as `chipless manifests` writes them
    #[arg(long, value_name = "FILE")]
    images: PathBuf,

    /// Where to serve
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
}

impl WebhookArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let images = input::single_document(&self.images, &input::read(&self.images)?)?.parse()?;
        in_pod::run(async |client| {
            let listener = TcpListener::bind(self.listen)
                .await
                .with_context(|| format!("could not listen on {}", self.listen))?;
            let dns_name = format!("chipless-webhook.{NAMESPACE}.svc");
            webhook::serve(client, Some(images), listener, &dns_name).await
        })
    }
}
