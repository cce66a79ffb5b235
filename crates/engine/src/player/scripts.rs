//! Finds the scripts that had no effect, because nothing started under them.

use chipless_core::{
    action::{Program, Script},
    observation::{Change, Phase, Pod, World},
    ray::{ApplicationStatus, DashboardChange, JobStatus},
};

use crate::report::StepRef;

#[derive(Default)]
pub struct UnusedScripts(Vec<ScriptUse>);

struct ScriptUse {
    script: Script,
    /// A script from the command line has no step.
    step: Option<StepRef>,
    is_used: bool,
}

impl UnusedScripts {
    /// An optional script must be added too, since it overrides earlier ones.
    pub fn add(&mut self, script: &Script, step: Option<StepRef>) {
        self.0.push(ScriptUse { script: script.clone(), step, is_used: false });
    }

    pub fn observe(&mut self, before: &World, change: &Change) {
        if !self.0.is_empty()
            && let Some(program) = started_by(before, change)
            && let Some(entry) = self.0.iter_mut().rfind(|it| it.script.applies_to(program))
        {
            entry.is_used = true;
        }
    }

    /// Returns the scripts that had to be used and were not.
    pub fn iter(&self) -> impl Iterator<Item = (&Script, Option<&StepRef>)> {
        let unused = self.0.iter().filter(|entry| !entry.is_used && !entry.script.is_optional);
        unused.map(|entry| (&entry.script, entry.step.as_ref()))
    }
}

fn started_by<'a>(before: &World, change: &'a Change) -> Option<Program<'a>> {
    match change {
        Change::Pod(pod) if starts(before, pod) => Some(Program::Pod(&pod.name)),
        Change::Dashboard { change: DashboardChange::Job(job), .. }
            if job.status == JobStatus::Pending =>
        {
            Some(Program::Job { entrypoint: &job.entrypoint })
        }
        Change::Dashboard { change: DashboardChange::Application(application), .. }
            if application.status == ApplicationStatus::Deploying =>
        {
            Some(Program::Application(&application.name))
        }
        _ => None,
    }
}

fn starts(before: &World, pod: &Pod) -> bool {
    pod.phase == Phase::Running
        && before.pods.get(&pod.name).is_none_or(|old| {
            let is_back = pod.restarts > 0 && pod.ready && !old.ready;
            old.phase != Phase::Running || pod.restarts > old.restarts || is_back
        })
}
