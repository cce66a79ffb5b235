//! Pools of machines, the nodes that they amount to, and what fits on those.

mod derive;
mod fault;
mod host;
mod node;
mod pool;

use std::{collections::BTreeMap, path::Path, sync::Arc};

pub use derive::{DeriveError, REPLICA_CAP, derive, derive_for};
pub use fault::{ClusterFaults, DrainReason, Fault, FaultKind, NodeDisruptions};
pub use host::Host;
pub use node::{Node, UnschedulableReason};
pub use pool::{Bounds, Pool, PoolSpec};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    catalogue::keys,
    input,
    input::{Document, InputError, unknown},
    manifest::Manifest,
    units::Name,
};

/// The `apiVersion` of chipless's own files.
pub const API_VERSION: &str = "chipless.test/v1";

pub const MAX_HOSTS: u64 = 200_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fleet {
    pub pools: Vec<Arc<Pool>>,
    /// The most accelerators of each resource that the pools may have together, if it is listed.
    pub quota: BTreeMap<Name, u32>,
}

/// A fleet: the pools of machines that a cluster has.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(dead_code, reason = "the fields are declared to be checked, not read")]
pub struct FleetFile {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<Metadata>,
    pools: Vec<PoolSpec>,
    #[serde(default)]
    quota: BTreeMap<Name, u32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    pub name: Option<String>,
    #[expect(dead_code, reason = "for people to read in the file")]
    description: Option<String>,
}

impl Fleet {
    /// From a `Fleet` document, or from the `fleet` of a scenario.
    pub fn read(document: &Document) -> Result<Self, InputError> {
        if document.get("kind").is_some() {
            expect_kind(document, "Fleet")?;
        }
        let mut fleet = Self { quota: document.parse::<FleetFile>()?.quota, pools: Vec::new() };
        for pool in document.list("pools") {
            fleet.add(Pool::read(pool)?).map_err(|message| pool.error(message))?;
        }
        if let Some(name) =
            fleet.quota.keys().find(|name| ![keys::TPU, keys::GPU].contains(&&***name))
        {
            let message = format!("a quota counts {} or {}, and not {name}", keys::TPU, keys::GPU);
            return Err(document.near("quota").error(message));
        }
        match fleet.exceeded_quota(fleet.pools.iter().map(|pool| (&**pool, pool.count() as usize)))
        {
            Some(why) => {
                Err(document.near("quota").error(format!("the pools begin over the {why}")))
            }
            None => Ok(fleet),
        }
    }

    /// From a file that holds one fleet and nothing else.
    pub fn load(path: &Path) -> Result<Self, InputError> {
        Self::read_file(path, &input::read(path)?)
    }

    fn read_file(path: &Path, documents: &[Document]) -> Result<Self, InputError> {
        let document = input::only(path, documents)?;
        expect_kind(document, "Fleet")?;
        Self::read(document)
    }

    /// From a fleet file, or derived from a file of manifests, with what that assumed.
    pub fn read_or_derive(
        path: &Path,
        documents: Vec<Document>,
    ) -> Result<(Self, Vec<String>), InputError> {
        let is_ours = |document: &Document| {
            document.get("pools").is_some() || document.text("kind") == Some("Fleet")
        };
        if documents.iter().any(is_ours) {
            return Ok((Self::read_file(path, &documents)?, Vec::new()));
        }
        let manifests = documents.into_iter().map(Manifest::new).collect::<Result<Vec<_>, _>>()?;
        if manifests
            .iter()
            .all(|it| it.ray_cluster.is_none() && it.workload.is_none() && it.pod_sets.is_empty())
        {
            return Err(InputError::new(format!(
                "{} holds neither a Fleet nor a workload that one can be derived from",
                path.display()
            )));
        }
        derive(&manifests)
    }

    /// As a `Fleet` document.
    pub fn to_value(&self) -> Value {
        let mut value = json!({"apiVersion": API_VERSION, "kind": "Fleet"});
        json_patch::merge(&mut value, &self.to_inline_value());
        value
    }

    /// As the `fleet` of a scenario.
    pub fn to_inline_value(&self) -> Value {
        let pools: Vec<_> = self.pools.iter().map(|pool| &pool.spec).collect();
        match self.quota.is_empty() {
            true => json!({"pools": pools}),
            false => json!({"pools": pools, "quota": self.quota}),
        }
    }

    /// The system host, then every host that the pools begin with.
    pub fn hosts(&self) -> impl Iterator<Item = Host> {
        self.all_pools().flat_map(|pool| {
            (0..pool.count()).flat_map(move |number| Host::of_unit(pool.clone(), number))
        })
    }

    /// Also one that its pool has yet to grow to.
    pub fn host(&self, name: &str) -> Option<Host> {
        self.all_pools().find_map(|pool| Host::named(pool, name))
    }

    pub fn pool(&self, name: &str) -> Result<&Arc<Pool>, String> {
        let names = self.pools.iter().map(|pool| &*pool.spec.name);
        self.pools
            .iter()
            .find(|pool| &*pool.spec.name == name)
            .ok_or_else(|| unknown("pool", name, names))
    }

    /// The quota that pools of these sizes would be over, in words.
    pub fn exceeded_quota<'a>(
        &self,
        sizes: impl Iterator<Item = (&'a Pool, usize)> + Clone,
    ) -> Option<String> {
        self.quota.iter().find_map(|(name, &limit)| {
            let chips =
                |(pool, size): (&Pool, usize)| pool.accelerators().get(name).units() * size as i64;
            (sizes.clone().map(chips).sum::<i64>() > limit.into())
                .then(|| format!("quota of {limit} {name}"))
        })
    }

    /// The system pool, then those of the file.
    pub fn all_pools(&self) -> impl Iterator<Item = Arc<Pool>> {
        std::iter::once(Arc::new(Pool::system())).chain(self.pools.iter().cloned())
    }

    /// The hosts of the pools, the system host aside.
    pub fn size(&self) -> u64 {
        self.pools.iter().map(|pool| pool.hosts()).sum()
    }

    fn add(&mut self, pool: Pool) -> Result<(), String> {
        // Hosts and slices are named by adding numbers to their pool's name.
        let extends = |long: &str, short: &str| {
            let rest = long.strip_prefix(short);
            rest.is_some_and(|rest| {
                rest.split('-').enumerate().all(|(n, part)| match n {
                    0 => part.is_empty(),
                    _ => part.parse::<u32>().is_ok(),
                })
            })
        };
        let (name, mut others) =
            (&*pool.spec.name, self.pools.iter().map(|other| &*other.spec.name));
        if let Some(other) = others.find(|other| extends(name, other) || extends(other, name)) {
            return Err(format!(
                "the hosts of the pools `{other}` and `{name}` could have the same names: rename one"
            ));
        }
        let largest = |pool: &Pool| pool.hosts_at(pool.largest_count());
        if self.pools.iter().map(|pool| largest(pool)).sum::<u64>() + largest(&pool) > MAX_HOSTS {
            return Err(format!("this pool takes the fleet past the limit of {MAX_HOSTS} hosts"));
        }
        self.pools.push(pool.into());
        Ok(())
    }
}

/// Checks the `apiVersion` and `kind` of one of chipless's own documents.
pub fn expect_kind(document: &Document, kind: &str) -> Result<(), InputError> {
    for (field, wanted) in [("kind", kind), ("apiVersion", API_VERSION)] {
        if document.text(field) != Some(wanted) {
            return Err(document.near(field).error(format!("expected `{field}: {wanted}`")));
        }
    }
    Ok(())
}
