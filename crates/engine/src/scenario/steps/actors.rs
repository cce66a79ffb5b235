//! The `createActors` and `killActors` steps give Ray work, and take it away.

use chipless_core::{
    action::Action,
    input::Document,
    ray::{AllocationKind, AllocationSet, RayAction},
    units::HumanDuration,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ReadError, StepType,
    work::{Work, restart_limit},
};
use crate::scenario::{
    Instruction,
    reader::{NameOrNames, StepReader},
};

pub(super) const CREATE_ACTORS: StepType =
    StepType { verb: "createActors", schema: Work::<CreateActors>::json_schema, read: read_create };

pub(super) const KILL_ACTORS: StepType =
    StepType { verb: "killActors", schema: KillActors::json_schema, read: read_kill };

/// Creates a set of detached actors, named NAME-0, NAME-1 and so on.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CreateActors {
    /// How often an actor may restart. -1 means no limit.
    #[serde(default)]
    #[schemars(range(min = -1))]
    max_restarts: i32,
    /// Each actor exits by itself this long after it starts.
    lifetime: Option<HumanDuration>,
}

/// Kills whole sets of actors, or single actors.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the names are read one by one, so that errors can point at them")]
struct KillActors(NameOrNames);

fn read_create(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let Work { common, own: CreateActors { max_restarts, lifetime } } = Work::parse(body)?;
    let set = AllocationSet {
        max_restarts: restart_limit(max_restarts, "maxRestarts", body)?,
        allocations: common.create(reader, AllocationKind::Actor, body)?,
        lifetime: lifetime.map(|lifetime| lifetime.0),
    };
    Ok(Instruction::Act(Action::Ray(RayAction::Create(set))))
}

fn read_kill(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let actors = reader.allocations.end(AllocationKind::Actor, body)?;
    Ok(Instruction::Act(Action::Ray(RayAction::End(actors))))
}
