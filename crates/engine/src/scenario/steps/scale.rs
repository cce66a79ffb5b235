//! The `scale` step changes the size or the bounds of a worker group.

use std::collections::BTreeMap;

use chipless_core::{
    action::Action,
    input::Document,
    manifest::{Kind, Manifest},
    ray::Scale,
    units::Name,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const SCALE: StepType =
    StepType { verb: "scale", schema: ScaleGroup::json_schema, read };

/// Edits a worker group of a RayCluster, or the bounds of a node type in a launcher file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ScaleGroup {
    /// The worker group. You can leave it out if there is only one.
    group: Option<Name>,
    /// The RayCluster. You can leave it out if there is only one.
    cluster: Option<Name>,
    /// The group's new `replicas`.
    replicas: Option<u32>,
    /// The group's new `minReplicas`.
    min_replicas: Option<u32>,
    /// The group's new `maxReplicas`.
    max_replicas: Option<u32>,
}

fn read(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let ScaleGroup { group, cluster, replicas, min_replicas, max_replicas } = body.parse()?;
    let id = reader.objects.worker_group(cluster.as_ref(), group.as_ref(), body)?;
    let scale = Scale { replicas, min_replicas, max_replicas };
    if scale == Scale::default() {
        return Err(body.error("give `replicas`, `minReplicas` or `maxReplicas`").into());
    }
    let scaled = reader.objects.ray_cluster(Some(&id.cluster), body)?.scaled(&id.group, scale);
    if let Some(group) = scaled.group(&id.group)
        && group.min > group.max
    {
        let message =
            format!("this leaves minReplicas at {} and maxReplicas at {}", group.min, group.max);
        return Err(body.error(message).into());
    }
    let Some(manifest) = reader.objects.get(&Kind::named("RayCluster"), &id.cluster).cloned()
    else {
        let message = "only a RayCluster can be scaled, and not one inside another object";
        return Err(body.error(message).into());
    };
    if manifest.launcher().is_some() {
        if let Some(replicas) = body.get("replicas") {
            let message = "a node type has no such setting: give `minReplicas`, or create demand";
            return Err(replicas.error(message).into());
        }
        let bounds = [("min_workers", min_replicas), ("max_workers", max_replicas)];
        let bounds: BTreeMap<_, _> = bounds.into_iter().filter(|(_, it)| it.is_some()).collect();
        let edited = manifest.patched(&json!({"available_node_types": {&*id.group: bounds}}));
        let edited = edited.map_err(|error| body.error(error.message()))?;
        reader.objects.update(edited.clone());
        return Ok(Instruction::Act(Action::Apply(vec![edited])));
    }
    reader.objects.update(Manifest { ray_cluster: Some(scaled.into()), ..manifest });
    Ok(Instruction::Act(Action::Scale(id, scale)))
}
