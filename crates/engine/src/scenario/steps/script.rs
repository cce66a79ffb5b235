//! The `script` step says when and how fake containers, Ray jobs and Serve applications end.

use chipless_core::{
    action::{Action, Script, Scripted},
    input::{Document, InputError},
    manifest::ScriptedExit,
    ray::{ApplicationStatus, JobStatus},
    units::HumanDuration,
};
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const SCRIPT: StepType =
    StepType { verb: "script", schema: ScriptFields::json_schema, read };

/// Sets how the containers of some pods, some Ray jobs or some Serve applications behave, from
/// their next start on. In each pattern, `*` matches anything.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Script")]
struct ScriptFields {
    /// The names of the pods.
    pods: Option<String>,
    /// The entrypoints of the Ray jobs.
    entrypoint: Option<String>,
    /// The names of the Serve applications.
    applications: Option<String>,
    /// How long the containers or the jobs run. If you leave it out, they never end.
    run_for: Option<HumanDuration>,
    /// The code that they exit with. The default is 0.
    exit_code: Option<u8>,
    /// The jobs are stopped after this long.
    stopped_after: Option<HumanDuration>,
    /// The applications are healthy this long after their replicas are placed.
    healthy_after: Option<HumanDuration>,
    /// The applications fail to deploy this long after their replicas are placed.
    fails_after: Option<HumanDuration>,
    /// If true, it is not a failure when nothing matches.
    optional: Option<bool>,
}

fn read(_: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    Ok(Instruction::Act(Action::Script(read_script(body)?)))
}

/// Reads what follows `script:` in a step.
pub fn read_script(body: &Document) -> Result<Script, InputError> {
    let fields: ScriptFields = body.parse()?;
    if fields.exit_code.is_some() && fields.run_for.is_none() {
        return Err(body.get_or_ancestor("exitCode").error("`exitCode` needs `runFor`"));
    }
    let code = fields.exit_code.unwrap_or(0);
    let (pattern, behaviour) = match (&fields.pods, &fields.entrypoint, &fields.applications) {
        (Some(pods), None, None) => {
            check_endings("pods", &["runFor"], body)?;
            let exit = fields.run_for.map(|HumanDuration(after)| ScriptedExit { after, code });
            (pods, Scripted::Pods(exit))
        }
        (None, Some(entrypoint), None) => {
            check_endings("entrypoint", &["runFor", "stoppedAfter"], body)?;
            let exits = fields.run_for.map(|after| (after.0, JobStatus::after_exit(code)));
            let stops = fields.stopped_after.map(|after| (after.0, JobStatus::Stopped));
            (entrypoint, Scripted::Jobs(exits.or(stops)))
        }
        (None, None, Some(applications)) => {
            check_endings("applications", &["healthyAfter", "failsAfter"], body)?;
            let runs = fields.healthy_after.map(|after| (after.0, ApplicationStatus::Running));
            let fails = fields.fails_after.map(|after| (after.0, ApplicationStatus::DeployFailed));
            (applications, Scripted::Applications(runs.or(fails)))
        }
        _ => return Err(body.error("give one of `pods`, `entrypoint` and `applications`")),
    };
    let is_optional = fields.optional.unwrap_or(false);
    Ok(Script { pattern: WildMatch::new(pattern), behaviour, is_optional })
}

/// Checks that a script has at most one ending, and that it is one of those for its `target`.
fn check_endings(target: &str, allowed: &[&str], body: &Document) -> Result<(), InputError> {
    let endings = ["runFor", "stoppedAfter", "healthyAfter", "failsAfter"];
    let given = endings.into_iter().filter_map(|field| Some((field, body.get(field)?)));
    match given.enumerate().find(|(index, (field, _))| *index > 0 || !allowed.contains(field)) {
        Some((_, (_, at))) => {
            Err(at.error(format!("`{target}` takes `{}`", allowed.join("` or `"))))
        }
        None => Ok(()),
    }
}
