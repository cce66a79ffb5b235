use chipless_cluster::{kept, kubernetes::KubeconfigRef, registry::ClusterEntry};
use chipless_core::{catalogue::keys, driver::Error, fleet::Node, input::InputError};
use chipless_engine::player;
use clap::Args;
use itertools::Itertools;

use super::{
    flags,
    flags::Existing,
    output::{print, table},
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
            return print(nodes(&address)?);
        }
        let entries = match &self.name {
            Some(name) => vec![
                ClusterEntry::named(name)?
                    .ok_or_else(|| InputError::new(format!("chipless made no cluster `{name}`")))?,
            ],
            None => ClusterEntry::all()?,
        };
        if entries.is_empty() {
            return print("No cluster is up. `chipless up FILE` makes one.\n");
        }
        let mut silent = Vec::new();
        for entry in &entries {
            print(format_args!(
                "cluster {} on {}, kubeconfig {}\n",
                entry.name,
                entry.provisioner.name(),
                entry.kubeconfig().display()
            ))?;
            match nodes(&entry.address()) {
                Ok(nodes) => print(nodes)?,
                Err(Error::Interrupted) => return Err(Error::Interrupted.into()),
                Err(error) => silent.push(format!("{}: {error}", entry.name)),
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
pub fn nodes(address: &KubeconfigRef) -> Result<String, Error> {
    let mut cluster = kept::attach(address, false)?;
    let world = player::present(cluster.driver.as_mut())?;
    let present = world.nodes.iter().map(|node| {
        let devices = keys::DEVICES.into_iter().filter(|resource| node.allocatable.has(resource));
        let used = world.pods.requests_on(&node.name);
        let mut in_use =
            devices.map(|it| format!("{}/{} {it}", used.get(it), node.allocatable.get(it)));
        (node.host.clone(), [node.name.to_string(), state(node), in_use.join(", ")])
    });
    // Only real nodes are meant to stay.
    let absent = cluster.fleet.hosts().filter(|host| {
        cluster.backend == "kind" && world.nodes.iter().all(|node| node.host != *host)
    });
    let absent = absent.map(|host| (host, ["-".into(), "no node".into(), String::new()]));
    let hosts = present.chain(absent).sorted_by_key(|(host, _)| {
        (!host.pool.is_system(), host.pool.spec.name.clone(), host.number)
    });
    let rows = hosts.map(|(host, [node, state, in_use])| {
        [host.name.to_string(), node, state, host.pool.hardware.to_string(), in_use]
    });
    let mut text = table(["HOST", "NODE", "STATE", "HARDWARE", "DEVICES IN USE"], rows);
    if !world.cluster_faults.is_empty() {
        text += &format!("cluster-wide faults: {}\n", world.cluster_faults.iter().join(", "));
    }
    Ok(text)
}

fn state(node: &Node) -> String {
    let state = match node.disruptions.drain_reason {
        Some(_) => "draining",
        None if node.is_fully_up() => "ready",
        None => "not ready",
    };
    std::iter::once(state.into())
        .chain(node.disruptions.faults.iter().map(ToString::to_string))
        .join(", ")
}
