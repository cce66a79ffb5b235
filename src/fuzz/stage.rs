//! What the moves of a case are played on.

use std::{path::Path, sync::Arc};

use itertools::Itertools;
use serde_json::{Value, json};

use super::rig::Rig;
use crate::{
    catalogue::keys,
    coverage,
    fleet::{self, Fleet},
    input::{self, Document, InputError},
    manifest::{Group, Manifest, RayCluster},
};

#[derive(Debug)]
pub struct Stage {
    pub(super) stack: Option<Value>,
    pub(super) fleet: Fleet,
    pub(super) object: Value,
    pub(super) cluster: Arc<RayCluster>,
}

impl Stage {
    pub(super) fn of(fleet: Fleet, rig: &Rig) -> Self {
        let object = rig.cluster(&fleet);
        let cluster = RayCluster::read(&Document::unplaced("a rig", &object));
        Self {
            stack: rig.stack(),
            fleet,
            object,
            cluster: cluster.expect("every rig is valid").into(),
        }
    }

    /// The one RayCluster in a file, even inside another object. Also returns what was assumed.
    pub fn load(path: &Path, fleet: Option<Fleet>) -> Result<(Self, Vec<String>), InputError> {
        let manifests: Vec<_> = input::read(path)?.into_iter().map(Manifest::new).try_collect()?;
        let found = manifests.iter().filter_map(|manifest| Some((manifest, manifest.ray_spec()?)));
        let Ok((manifest, (cluster, spec))) = found.exactly_one() else {
            return Err(InputError::new(format!(
                "{} must hold exactly one RayCluster, RayJob or RayService",
                path.display()
            )));
        };
        if cluster.groups.is_empty() {
            return Err(spec.error("there is no worker group, so nothing can scale"));
        }
        manifest.refusal_by_the_pinned_stack().map_or(Ok(()), Err)?;
        let gaps = coverage::gaps_in(manifest);
        if !gaps.is_empty() {
            return Err(InputError::new(format!(
                "sim does not model {}",
                gaps.iter().format("; ")
            )));
        }
        let (fleet, notes) = match fleet {
            Some(fleet) => (fleet, Vec::new()),
            None => fleet::derive(std::slice::from_ref(manifest))?,
        };
        // A group may name a later slice of a pool than its first.
        let has_a_host = |group: &Group| {
            group.template.needs.wanted(keys::NODE_POOL).is_some()
                || fleet.all_pools().any(|pool| pool.room_for(&group.template.needs) > 0)
        };
        if !cluster.groups.iter().any(has_a_host) {
            return Err(spec.error("no worker fits on the fleet, so nothing can scale"));
        }
        let mut object = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": cluster.name}, "spec": spec.value()});
        json_patch::merge(&mut object, &json!({"spec": {"suspend": null}}));
        Ok((Self { stack: None, fleet, object, cluster: cluster.clone() }, notes))
    }
}
