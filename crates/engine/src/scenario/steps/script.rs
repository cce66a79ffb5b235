//! The `script` step says when and how fake containers exit.

use chipless_core::{
    action::{Action, Script},
    input::{Document, InputError},
    manifest::ScriptedExit,
    units::HumanDuration,
};
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const SCRIPT: StepType =
    StepType { verb: "script", schema: ScriptFields::json_schema, read };

/// Sets when and how the containers of some pods exit, from their next start on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Script")]
struct ScriptFields {
    /// The names of the pods. `*` matches anything.
    pods: String,
    /// How long the containers run. If you leave it out, they never exit.
    run_for: Option<HumanDuration>,
    /// The code that the containers exit with. The default is 0.
    exit_code: Option<u8>,
    /// If true, it is not a failure when no pod matches.
    optional: Option<bool>,
}

fn read(_: &mut StepReader<'_>, body: &Document) -> Result<Instruction, ReadError> {
    Ok(Instruction::Act(Action::Script(read_script(body)?)))
}

/// Reads what follows `script:` in a step.
pub fn read_script(body: &Document) -> Result<Script, InputError> {
    let ScriptFields { pods, run_for, exit_code, optional } = body.parse()?;
    if exit_code.is_some() && run_for.is_none() {
        return Err(body.get_or_ancestor("exitCode").error("`exitCode` needs `runFor`"));
    }
    let exit =
        run_for.map(|HumanDuration(after)| ScriptedExit { after, code: exit_code.unwrap_or(0) });
    Ok(Script { pods: WildMatch::new(&pods), exit, is_optional: optional.unwrap_or(false) })
}
