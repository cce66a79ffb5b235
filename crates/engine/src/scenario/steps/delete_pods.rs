//! The `deletePods` step deletes pods, which are chosen when the step is played.

use std::num::NonZeroU32;

use chipless_core::{input::Document, units::Name};
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{ReadError, StepType};
use crate::scenario::{DeferredAction, Instruction, deferred::PodSelector, reader::StepReader};

pub(super) const DELETE_PODS: StepType =
    StepType { verb: "deletePods", schema: DeletePods::json_schema, read };

/// Deletes the live pods of a worker group, or those with a matching name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DeletePods {
    /// The names of the pods. `*` matches anything.
    name: Option<String>,
    /// The worker group. You can leave it out if there is only one.
    group: Option<Name>,
    /// The RayCluster. You can leave it out if there is only one.
    cluster: Option<Name>,
    /// How many pods to delete, in the order of their names. The default is all that match.
    count: Option<NonZeroU32>,
    /// If true, it is not a failure when too few pods match.
    #[serde(rename = "optional")]
    _optional: Option<bool>,
}

fn read(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let DeletePods { name, group, cluster, count, .. } = body.parse()?;
    let selects_by_name_only = name.is_some() && group.is_none() && cluster.is_none();
    let group = if selects_by_name_only {
        None
    } else {
        Some(reader.objects.worker_group(cluster.as_ref(), group.as_ref(), body)?)
    };
    let pods = PodSelector {
        group,
        name: name.as_deref().map(WildMatch::new),
        count: count.map(|count| count.get() as usize),
    };
    Ok(Instruction::Deferred(DeferredAction::DeletePods { pods, force: false }))
}
