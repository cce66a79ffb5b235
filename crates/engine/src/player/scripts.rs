//! Finds the scripts that had no effect, because no container started under them.

use chipless_core::{
    action::Script,
    observation::{Change, Phase, World},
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
        let Change::Pod(pod) = change else { return };
        if self.0.is_empty() {
            return;
        }
        let starts = before.pods.get(&pod.name).is_none_or(|old| {
            let is_back = pod.restarts > 0 && pod.ready && !old.ready;
            old.phase != Phase::Running || pod.restarts > old.restarts || is_back
        });
        if pod.phase == Phase::Running
            && starts
            && let Some(entry) = self.0.iter_mut().rfind(|it| it.script.applies_to(&pod.name))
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
