//! The `repair` step and `chipless repair` end faults.

use chipless_core::{
    fleet::{FaultKind, Fleet},
    input::Document,
    units::Name,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{
    DeferredAction, Instruction,
    cloud::{FieldError, field_error, find_host},
    reader::StepReader,
};

pub(super) const REPAIR: StepType =
    StepType { verb: "repair", schema: Option::<Repair>::json_schema, read };

/// Ends lasting faults: all of them, or those of one kind or one host.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repair {
    /// Ends only the faults of this kind.
    pub kind: Option<FaultKind>,
    /// Ends only the faults of this host.
    pub host: Option<Name>,
}

fn read(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let repair = body.parse::<Option<Repair>>()?.unwrap_or_default();
    reader.check_against_fleet(body, |fleet| repair.validate(fleet)).map(Instruction::Deferred)
}

impl Repair {
    /// Checks the repair against the fleet, and returns what to do.
    pub fn validate(self, fleet: &Fleet) -> Result<DeferredAction, FieldError> {
        if let Some(kind) = self.kind
            && kind.is_transient()
        {
            return Err(field_error("kind", format!("{kind} passes by itself")));
        }
        if let Some(name) = &self.host {
            find_host(fleet, name)?;
        }
        Ok(DeferredAction::Repair { kind: self.kind, host: self.host })
    }
}
