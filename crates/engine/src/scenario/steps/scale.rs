//! The `scale` step changes the size or the bounds of a worker group.

use chipless_core::{
    action::Action,
    input::Document,
    manifest::{Kind, Manifest},
    ray::Scale,
    units::Name,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const SCALE: StepType =
    StepType { verb: "scale", schema: ScaleGroup::json_schema, read };

/// Edits a worker group of a RayCluster.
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

fn read(reader: &mut StepReader<'_>, body: &Document) -> Result<Instruction, ReadError> {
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
    reader.objects.update(Manifest { ray_cluster: Some(scaled.into()), ..manifest });
    Ok(Instruction::Act(Action::Scale(id, scale)))
}
