//! `chipless plugin` runs the device plugin, in a pod of its DaemonSet.

use std::{net::SocketAddr, path::PathBuf};

use chipless_core::fleet::Fleet;
use chipless_incluster::plugin;
use clap::Args;

use super::in_pod;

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

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:2112")]
    listen: SocketAddr,
}

impl PluginArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let fleet = Fleet::load(&self.fleet)?;
        let settings = plugin::Settings {
            node: self.node,
            fleet,
            kubelet_folder: self.kubelet_dir,
            address: self.listen,
        };
        in_pod::run(async |client| plugin::serve(client, settings).await)
    }
}
