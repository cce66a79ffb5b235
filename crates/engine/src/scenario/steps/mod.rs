//! The steps that a scenario can have.
//!
//! Each step is one file that defines a [`StepType`], and one line of [`STEP_TYPES`]. Editors show
//! the doc comments of the types that derive `JsonSchema`, so those comments are written for users.

mod actors;
mod apply;
mod delete;
mod delete_pods;
mod expect;
pub mod fault;
mod patch;
mod placement_groups;
pub mod repair;
mod request_resources;
pub mod resize;
mod scale;
pub(super) mod script;
mod settle;
mod slices;
mod tasks;
mod wait;
mod work;

use chipless_core::input::{Document, InputError};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::Map;

use super::{Instruction, reader::StepReader};

/// Error messages list the verbs in this order.
pub const STEP_TYPES: &[StepType] = &[
    apply::APPLY,
    patch::PATCH,
    delete::DELETE,
    scale::SCALE,
    script::SCRIPT,
    actors::CREATE_ACTORS,
    actors::KILL_ACTORS,
    tasks::SUBMIT_TASKS,
    placement_groups::CREATE_PLACEMENT_GROUP,
    slices::CREATE_SLICE_PLACEMENT_GROUP,
    slices::START_JAX_TRAINER,
    placement_groups::REMOVE_PLACEMENT_GROUP,
    request_resources::REQUEST_RESOURCES,
    delete_pods::DELETE_PODS,
    resize::RESIZE,
    fault::FAULT,
    repair::REPAIR,
    expect::EXPECT,
    expect::HOLD,
    wait::WAIT,
    settle::SETTLE,
];

/// One type of step. A step is written as `verb: body`.
pub struct StepType {
    pub verb: &'static str,
    /// Returns the JSON Schema of the body.
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    /// Checks the body against the earlier steps, and returns what the player must do.
    pub read: fn(&mut StepReader, &Document) -> Result<Instruction, ReadError>,
}

/// The reason why a step was not read.
pub enum ReadError {
    Invalid(InputError),
    /// The fleet has not been derived yet. The step will be read again when it has been.
    NeedsFleet,
}

impl From<InputError> for ReadError {
    fn from(error: InputError) -> Self {
        Self::Invalid(error)
    }
}

pub fn verbs() -> impl Iterator<Item = &'static str> + Clone {
    STEP_TYPES.iter().map(|step_type| step_type.verb)
}

/// Returns the JSON Schema of a list of steps, each of which has exactly one verb.
pub fn schema(generator: &mut SchemaGenerator) -> Schema {
    let mut bodies = Map::new();
    for step_type in STEP_TYPES {
        bodies.insert(step_type.verb.into(), (step_type.schema)(generator).into());
    }
    json_schema!({
        "type": "array",
        "items": {
            "type": "object",
            "properties": bodies,
            "additionalProperties": false,
            "minProperties": 1,
            "maxProperties": 1,
        },
    })
}
