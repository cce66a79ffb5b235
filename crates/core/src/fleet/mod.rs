//! A fleet is the pools of machines that a cluster has.
//!
//! Each [`Pool`] has some [`Host`]s of one machine type, and the scheduler sees each host as a
//! [`Node`]. A fleet is read from a file, or is derived from the manifests that are to run on it.

mod derive;
mod fault;
mod file;
mod header;
mod host;
mod node;
mod node_list;
mod node_template;
mod node_types;
mod pool;
mod pool_spec;

use std::{collections::BTreeMap, sync::Arc};

pub use derive::{DeriveError, REPLICA_CAP, derive, derive_beside, derive_for, gpus_that_fit};
pub use fault::{ClusterFaults, DrainReason, Fault, FaultKind, NodeDisruptions, slow_start};
pub use file::FleetFile;
pub use header::{API_VERSION, Metadata, expect_kind};
pub use host::Host;
pub use node::{Node, UnschedulableReason};
pub use node_template::{NodeLabels, NodeTemplate};
pub use pool::Pool;
pub use pool_spec::{Bounds, PoolSpec};

use crate::{input::unknown_name_message, units::Name};

pub const MAX_HOSTS: u64 = 200_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fleet {
    pub pools: Vec<Arc<Pool>>,
    /// The most accelerators that the pools may have together, by resource name. A resource that is
    /// not listed has no limit.
    pub quota: BTreeMap<Name, u32>,
    /// Whether the pools are the whole cluster, so that the system host takes no pods.
    pub only_pools: bool,
}

impl Fleet {
    /// Returns the system host, and then every host that the pools begin with.
    pub fn hosts(&self) -> impl Iterator<Item = Host> {
        self.all_pools().flat_map(initial_hosts)
    }

    /// Returns the healthy node of each of those hosts.
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.all_pools().flat_map(|pool| {
            let template = NodeTemplate::of(&pool);
            initial_hosts(pool).map(move |host| template.node(host))
        })
    }

    /// Finds a host by name, even if its pool has not yet grown to include it.
    pub fn host(&self, name: &str) -> Option<Host> {
        self.all_pools().find_map(|pool| Host::named(pool, name))
    }

    pub fn pool(&self, name: &str) -> Result<&Arc<Pool>, String> {
        let names = self.pools.iter().map(|pool| &*pool.spec.name);
        self.pools
            .iter()
            .find(|pool| &*pool.spec.name == name)
            .ok_or_else(|| unknown_name_message("pool", name, names))
    }

    /// Describes the first quota that pools of these sizes would exceed.
    pub fn exceeded_quota<'a>(
        &self,
        sizes: impl Iterator<Item = (&'a Pool, usize)> + Clone,
    ) -> Option<String> {
        for (resource, &limit) in &self.quota {
            let chips = |(pool, size): (&Pool, usize)| {
                pool.accelerators().get(resource).whole_rounded_up() * size as i64
            };
            if sizes.clone().map(chips).sum::<i64>() > limit.into() {
                return Some(format!("quota of {limit} {resource}"));
            }
        }
        None
    }

    pub fn system(&self) -> Pool {
        if self.only_pools { Pool::closed_system() } else { Pool::system() }
    }

    /// Returns the system pool, and then the user's pools.
    pub fn all_pools(&self) -> impl Iterator<Item = Arc<Pool>> {
        std::iter::once(Arc::new(self.system())).chain(self.pools.iter().cloned())
    }

    /// Returns the number of hosts that the pools begin with, not counting the system host.
    pub fn initial_host_count(&self) -> u64 {
        self.pools.iter().map(|pool| pool.hosts()).sum()
    }

    pub fn uses_dra(&self) -> bool {
        self.pools.iter().any(|pool| pool.hardware.machine.uses_dra)
    }

    fn add(&mut self, pool: Pool) -> Result<(), String> {
        let pool = Arc::new(pool);
        let name = &pool.spec.name;
        for other in self.all_pools() {
            if let Some(host) = host_in_both(&pool, &other).or_else(|| host_in_both(&other, &pool))
            {
                return Err(format!("two pools could have a host named `{host}`: rename one"));
            }
        }
        for other in self.pools.iter().map(|other| &other.spec.name) {
            if could_name_a_host_of(name, other) || could_name_a_host_of(other, name) {
                return Err(format!(
                    "the hosts of the pools `{other}` and `{name}` could have the same names: \
                     rename one"
                ));
            }
        }
        let largest = |pool: &Pool| pool.hosts_at(pool.largest_count());
        if self.pools.iter().map(|pool| largest(pool)).sum::<u64>() + largest(&pool) > MAX_HOSTS {
            return Err(format!("this pool takes the fleet past the limit of {MAX_HOSTS} hosts"));
        }
        self.pools.push(pool);
        Ok(())
    }
}

fn initial_hosts(pool: Arc<Pool>) -> impl Iterator<Item = Host> {
    (0..pool.initial_size()).flat_map(move |number| Host::of_unit(pool.clone(), number))
}

/// Returns a name that `naming` gives one of its hosts, and that `other` could use too.
fn host_in_both<'a>(naming: &'a Pool, other: &Arc<Pool>) -> Option<&'a Name> {
    naming.spec.hosts.as_ref()?.keys().find(|name| Host::named(other.clone(), name).is_some())
}

/// Returns whether `name` is `pool` with zero or more numbers added, as the names of hosts and
/// slices are.
fn could_name_a_host_of(name: &str, pool: &str) -> bool {
    let Some(suffix) = name.strip_prefix(pool) else { return false };
    let mut parts = suffix.split('-');
    parts.next() == Some("") && parts.all(|part| part.parse::<u32>().is_ok())
}
