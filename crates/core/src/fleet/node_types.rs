//! The fleet of a launcher file has one pool for each node type. Ray's autoscaler sizes them.

use std::sync::Arc;

use super::{Fleet, Pool};
use crate::{
    catalogue::Generation,
    input::{Document, InputError},
    ray::launcher::Launcher,
};

/// The other fields of a pool describe what only Kubernetes has, or its size.
const FIELDS_FOR_VMS: [&str; 6] =
    ["name", "tpu", "topology", "machineType", "gpus", "provisioningDelay"];

impl Fleet {
    /// Adds a launcher's pools. Each keeps the `provisioningDelay` of the pool that it replaces.
    pub fn add_node_types(&mut self, launcher: &Launcher) {
        for pool in launcher.pools.values() {
            let mut pool = Pool::clone(pool);
            match self.pools.iter_mut().find(|other| other.spec.name == pool.spec.name) {
                Some(other) => {
                    pool.spec.provisioning_delay = other.spec.provisioning_delay;
                    *other = pool.into();
                }
                None => self.pools.push(pool.into()),
            }
        }
    }

    /// Checks that a fleet's `document` says nothing that these pools of node types would ignore.
    pub fn check_for_node_types(
        document: &Document,
        pools: Vec<Arc<Pool>>,
    ) -> Result<(), InputError> {
        let node_types = Self { pools, ..Self::default() };
        for written in document.list("pools") {
            let pool = Pool::read(written)?;
            let own = node_types.pool(&pool.spec.name).map_err(|why| {
                written
                    .get_or_ancestor("name")
                    .error(format!("a launcher has a pool for each node type: {why}"))
            })?;
            if own.hardware != pool.hardware {
                return Err(
                    written.error(format!("this pool's node type runs on {}", own.hardware))
                );
            }
            for (field, value) in written.entries() {
                let agrees = match field.as_str() {
                    "slices" | "nodes" => value.value() == 0,
                    "spot" => pool.spec.spot == own.spec.spot,
                    field => FIELDS_FOR_VMS.contains(&field),
                };
                if !agrees {
                    let error =
                        value.error(format!("the launcher file decides this pool's `{field}`"));
                    return Err(
                        error.with_fix("give only its hardware and its `provisioningDelay`")
                    );
                }
            }
        }
        Ok(())
    }

    /// Checks that a fleet's `document` has no hardware that comes only as TPU VMs.
    pub fn check_for_kubernetes(document: &Document) -> Result<(), InputError> {
        for generation in document.list("pools").iter().filter_map(|pool| pool.get("tpu")) {
            if generation.parse::<Generation>()? == Generation::V2 {
                return Err(
                    generation.error("GKE has no TPU v2: only Ray's cluster launcher can use one")
                );
            }
        }
        Ok(())
    }
}
