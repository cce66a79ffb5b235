use clap::Args;
use itertools::Itertools;

use super::{
    flags::{self, Existing},
    output::{print, table},
};
use crate::{
    backend::{Error, kind::Record, kubernetes::Cluster},
    catalogue::keys,
    input::InputError,
};

/// Show the clusters that chipless made, or one that it is installed on
#[derive(Args)]
pub struct Status {
    /// Only this cluster
    #[arg(long, value_parser = flags::cluster_name, conflicts_with = "existing")]
    name: Option<String>,

    #[command(flatten)]
    existing: Existing,
}

impl Status {
    pub fn run(self) -> anyhow::Result<()> {
        if let Some(address) = self.existing.address() {
            return print(nodes(&Cluster::connect(&address)?)?);
        }
        let records = match &self.name {
            Some(name) => vec![
                Record::named(name)?
                    .ok_or_else(|| InputError::new(format!("chipless made no cluster `{name}`")))?,
            ],
            None => Record::all()?,
        };
        if records.is_empty() {
            return print("No cluster is up. `chipless up FILE` makes one.\n");
        }
        let mut silent = Vec::new();
        for record in &records {
            print(format_args!(
                "cluster {} on {}, kubeconfig {}\n",
                record.name,
                record.engine.name(),
                record.kubeconfig().display()
            ))?;
            match Cluster::connect(&record.address()).and_then(|cluster| nodes(&cluster)) {
                Ok(nodes) => print(nodes)?,
                Err(Error::Interrupted) => return Err(Error::Interrupted.into()),
                Err(error) => silent.push(format!("{}: {error}", record.name)),
            }
        }
        anyhow::ensure!(
            silent.is_empty(),
            "{}\n`chipless down --name NAME` clears a cluster away",
            silent.join("\n")
        );
        Ok(())
    }
}

/// A table of the fleet's hosts, and the nodes that play them.
pub fn nodes(cluster: &Cluster) -> Result<String, Error> {
    let world = cluster.snapshot()?;
    let rows = cluster.installation.fleet.hosts().map(|host| {
        let (name, hardware) = (host.name.to_string(), host.pool.hardware.to_string());
        let Some(node) = world.nodes().find(|node| node.host.name == host.name) else {
            return [name, "-".into(), "no node".into(), hardware, String::new()];
        };
        let devices = keys::DEVICES.into_iter().filter(|resource| node.allocatable.has(resource));
        let in_use = devices.map(|resource| {
            format!(
                "{}/{} {resource}",
                world.used(&node.name).get(resource),
                node.allocatable.get(resource)
            )
        });
        [
            name,
            node.name.to_string(),
            if node.is_whole() { "ready" } else { "not ready" }.into(),
            hardware,
            in_use.format(", ").to_string(),
        ]
    });
    Ok(table(["HOST", "NODE", "STATE", "HARDWARE", "DEVICES IN USE"], rows))
}
