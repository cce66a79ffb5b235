//! `chipless pool` resizes the node pools of a hollow cluster that is up.

use chipless_core::{
    action::{Action, Intervention},
    driver::{BackendName, Error},
    observation::World,
    units::Name,
};
use chipless_engine::{backend::check_size, scenario::cloud::Resize};
use clap::Subcommand;

use super::{cluster_handle::ClusterHandle, flags::TargetFlags};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum PoolCommand {
    /// Give a pool another size
    ///
    /// As gcloud does, it returns once the new nodes have registered, or the old ones have gone.
    /// New nodes are Ready a little later, and offer their devices later still.
    #[group(skip)]
    Resize {
        #[command(flatten)]
        resize: Resize,
        #[command(flatten)]
        target: TargetFlags,
    },
}

impl PoolCommand {
    pub fn run(self) -> anyhow::Result<()> {
        let Self::Resize { resize, target } = self;
        let mut cluster = ClusterHandle::attach(&target.kubeconfig_ref()?)?;
        let intervention = cluster.validate(|fleet| resize.validate(fleet))?;
        if let Intervention::Resize { pool, size } = &intervention {
            check_size(BackendName::Hollow, hosts_after(&cluster, pool, *size))?;
        }
        cluster.act(&Action::Intervene(intervention))?;
        cluster.wait_until(|world| resize_has_ended(world, &resize.pool))?;
        if let Some(status) = cluster.world.nodes.pool(&resize.pool)
            && let Some(why) = &status.blocked
        {
            let message = format!("pool {} cannot grow yet: {why}", resize.pool);
            return Err(Error::Environment(message).into());
        }
        Ok(())
    }
}

/// Returns whether the pool has grown as far as it can, and has no node left to drain.
fn resize_has_ended(world: &World, pool: &Name) -> bool {
    let has_grown = world
        .nodes
        .pool(pool)
        .is_some_and(|status| status.provisioning == 0 || status.blocked.is_some());
    let mut nodes = world.nodes.iter().filter(|node| node.host.pool.spec.name == *pool);
    has_grown && nodes.all(|node| node.disruptions.drain_reason.is_none())
}

/// Counts the hosts of all the pools, once the pool `resized` has its new size.
fn hosts_after(cluster: &ClusterHandle, resized: &Name, size: u32) -> u64 {
    let hosts = cluster.fleet().pools.iter().map(|pool| {
        if pool.spec.name == *resized {
            pool.hosts_at(size)
        } else if let Some(status) = cluster.world.nodes.pool(&pool.spec.name) {
            pool.hosts_at(status.size as u32)
        } else {
            pool.hosts()
        }
    });
    hosts.sum()
}
