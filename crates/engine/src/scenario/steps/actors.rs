//! The `createActors` and `killActors` steps give Ray work, and take it away.

use chipless_core::{
    action::Action,
    input::{Document, InputError},
    ray,
    ray::{AllocationSet, RayAction},
    units::{HumanDuration, Name, Resources},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{
    Instruction,
    reader::{AllocationKind, NameOrNames, StepReader},
};

pub(super) const CREATE_ACTORS: StepType =
    StepType { verb: "createActors", schema: CreateActors::json_schema, read: read_create };

pub(super) const KILL_ACTORS: StepType =
    StepType { verb: "killActors", schema: KillActors::json_schema, read: read_kill };

/// Creates a set of detached actors, named NAME-0, NAME-1 and so on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct CreateActors {
    /// The name of the set.
    name: Name,
    /// The number of actors. The default is 1.
    count: Option<u32>,
    /// What each actor asks for, by Ray's names, such as {CPU: 1, TPU: 4}.
    resources: Resources,
    /// How often an actor may restart. -1 means no limit.
    #[serde(default)]
    #[schemars(range(min = -1))]
    max_restarts: i32,
    /// Each actor exits by itself this long after it starts.
    lifetime: Option<HumanDuration>,
    /// The RayCluster. You can leave it out if there is only one.
    cluster: Option<Name>,
}

/// Kills whole sets of actors, or single actors.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the names are read one by one, so that errors can point at them")]
struct KillActors(NameOrNames);

fn read_create(reader: &mut StepReader<'_>, body: &Document) -> Result<Instruction, ReadError> {
    let CreateActors { name, count, resources, max_restarts, lifetime, cluster } = body.parse()?;
    if max_restarts < -1 {
        let message = "`maxRestarts` is 0 or more, or -1 for no limit";
        return Err(body.get_or_ancestor("maxRestarts").error(message).into());
    }
    check_accelerators(&resources, body.get_or_ancestor("resources"))?;
    let requests = reader.allocations.read_requests(count, Some(resources), None, body)?;
    let allocations = reader.create_allocations(&name, None, requests, cluster.as_ref(), body)?;
    let lifetime = lifetime.map(|lifetime| lifetime.0);
    let set = AllocationSet { allocations, max_restarts, lifetime };
    Ok(Instruction::Act(Action::Ray(RayAction::Create(set))))
}

fn read_kill(reader: &mut StepReader<'_>, body: &Document) -> Result<Instruction, ReadError> {
    let actors = reader.allocations.end(AllocationKind::Actor, body)?;
    Ok(Instruction::Act(Action::Ray(RayAction::End(actors))))
}

/// Refuses the amounts of TPUs and GPUs that Ray does not give to one actor.
fn check_accelerators(resources: &Resources, document: &Document) -> Result<(), InputError> {
    if ![0, 1000, 2000, 4000, 8000].contains(&resources.get(ray::TPU).milli()) {
        return Err(document
            .get_or_ancestor(ray::TPU)
            .error("Ray gives an actor 1, 2, 4 or 8 TPUs"));
    }
    let milli_gpus = resources.get(ray::GPU).milli();
    if milli_gpus > 1000 && milli_gpus % 1000 != 0 {
        let message = "Ray gives an actor whole GPUs, or a share of one";
        return Err(document.get_or_ancestor(ray::GPU).error(message));
    }
    Ok(())
}
