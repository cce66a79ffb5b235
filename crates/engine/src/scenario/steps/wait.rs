//! The `wait` step lets time pass.

use chipless_core::{input::Document, units::HumanDuration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const WAIT: StepType = StepType { verb: "wait", schema: Wait::json_schema, read };

/// Lets this much time pass.
#[derive(Deserialize, JsonSchema)]
struct Wait(HumanDuration);

fn read(_: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let Wait(HumanDuration(duration)) = body.parse()?;
    Ok(Instruction::Wait(duration))
}
