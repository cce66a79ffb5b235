//! The `requestResources` step asks Ray's autoscaler for a minimum capacity.

use chipless_core::{
    action::Action,
    input::Document,
    ray::RayAction,
    units::{Name, Resources},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const REQUEST_RESOURCES: StepType =
    StepType { verb: "requestResources", schema: RequestResources::json_schema, read };

/// Calls Ray's `request_resources`. `{}` withdraws the request.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RequestResources {
    /// The number of equal bundles. The default is 1.
    count: Option<u32>,
    /// What each bundle asks for, by Ray's names, such as {CPU: 1, TPU: 4}.
    resources: Option<Resources>,
    /// A list of bundles, in place of `count` and `resources`.
    bundles: Option<Vec<Resources>>,
    /// The RayCluster, RayJob or RayService. You can leave it out if there is only one.
    cluster: Option<Name>,
}

fn read(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let RequestResources { count, resources, bundles, cluster } = body.parse()?;
    let cluster = reader.objects.ray_cluster(cluster.as_ref(), body)?.name.clone();
    let bundles = reader.allocations.read_requests(count, resources, bundles, body)?;
    Ok(Instruction::Act(Action::Ray(RayAction::RequestResources { cluster, bundles })))
}
