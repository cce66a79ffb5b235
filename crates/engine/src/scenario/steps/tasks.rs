//! The `submitTasks` step gives Ray work that ends by itself.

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
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const SUBMIT_TASKS: StepType =
    StepType { verb: "submitTasks", schema: Work::<SubmitTasks>::json_schema, read };

/// This is Ray's own default.
const MAX_RETRIES: i32 = 3;

/// Submits a set of tasks, named NAME-0, NAME-1 and so on.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SubmitTasks {
    /// How long each task runs.
    run_for: HumanDuration,
    /// How often a task that loses its node runs again. The default is 3, and -1 means no limit.
    #[schemars(range(min = -1))]
    max_retries: Option<i32>,
}

fn read(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let Work { common, own: SubmitTasks { run_for, max_retries } } = Work::parse(body)?;
    let set = AllocationSet {
        max_restarts: restart_limit(max_retries.unwrap_or(MAX_RETRIES), "maxRetries", body)?,
        allocations: common.create(reader, AllocationKind::Task, body)?,
        lifetime: Some(run_for.0),
    };
    Ok(Instruction::Act(Action::Ray(RayAction::Create(set))))
}
