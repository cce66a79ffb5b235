//! The `settle` step waits until the cluster stops changing.

use chipless_core::{input::Document, units::HumanDuration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const SETTLE: StepType =
    StepType { verb: "settle", schema: Option::<Settle>::json_schema, read };

/// Waits until the cluster has settled, and then checks the invariants.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settle {
    /// How long to wait before the step fails. The default is 10m, or 15m on kind and 30m on VMs.
    within: Option<HumanDuration>,
}

fn read(_: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let Settle { within } = body.parse::<Option<Settle>>()?.unwrap_or_default();
    Ok(Instruction::Settle { within: within.map(|within| within.0) })
}
