use chipless_core::{
    action::{Action, Intervention},
    driver::{BackendName, Error},
    observation::World,
};
use chipless_engine::{backend::check_size, scenario::cloud::Resize};
use clap::{Args, Subcommand};

use super::{flags::Target, intervene::ClusterHandle};

/// Change the node pools of a hollow cluster that is up
#[derive(Args)]
pub struct Pool {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Give a pool another size
    ///
    /// As gcloud does, it returns once the new nodes have registered, or the old ones have gone.
    /// New nodes are Ready a little later, and offer their devices later still.
    #[group(skip)]
    Resize {
        #[command(flatten)]
        resize: Resize,
        #[command(flatten)]
        target: Target,
    },
}

impl Pool {
    pub fn run(self) -> anyhow::Result<()> {
        let Verb::Resize { resize, target } = self.verb;
        let mut cluster = ClusterHandle::on(&target)?;
        let intervention = cluster.read(|fleet| resize.on(fleet))?;
        if let Intervention::Resize { pool, size } = &intervention {
            check_size(BackendName::Hollow, hosts_after(&cluster, pool, *size))?;
        }
        cluster.act(&Action::Intervene(intervention))?;
        let is_done = |world: &World| {
            let mut nodes =
                world.nodes.iter().filter(|node| node.host.pool.spec.name == resize.pool);
            world
                .nodes
                .pool(&resize.pool)
                .is_some_and(|pool| pool.coming == 0 || pool.blocked.is_some())
                && nodes.all(|node| node.disruptions.drain_reason.is_none())
        };
        cluster.wait_until(is_done)?;
        match cluster.world.nodes.pool(&resize.pool).and_then(|pool| pool.blocked.as_ref()) {
            Some(why) => {
                Err(Error::Environment(format!("pool {} cannot grow yet: {why}", resize.pool))
                    .into())
            }
            None => Ok(()),
        }
    }
}

/// The hosts of all the pools, once one of them has a new size.
fn hosts_after(cluster: &ClusterHandle, resized: &str, size: u32) -> u64 {
    let hosts =
        cluster.fleet().pools.iter().map(|pool| match cluster.world.nodes.pool(&pool.spec.name) {
            _ if *pool.spec.name == *resized => pool.hosts_at(size),
            Some(status) => pool.hosts_at(status.size as u32),
            None => pool.hosts(),
        });
    hosts.sum()
}
