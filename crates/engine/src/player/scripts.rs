//! Finds the `script` steps that had no effect, because no container started under them.

use chipless_core::observation::{Change, Phase, World};
use wildmatch::WildMatch;

use crate::report::StepRef;

#[derive(Default)]
pub struct UnusedScripts(Vec<ScriptUse>);

struct ScriptUse {
    pods: WildMatch,
    /// The step that still needs a pod to start under this script.
    required_by: Option<StepRef>,
}

impl UnusedScripts {
    /// Adds a script. An optional one has no `required_by`, but it still overrides earlier scripts.
    pub fn add(&mut self, pods: &WildMatch, required_by: Option<StepRef>) {
        self.0.push(ScriptUse { pods: pods.clone(), required_by });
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
            && let Some(script) = self.0.iter_mut().rfind(|script| script.pods.matches(&pod.name))
        {
            script.required_by = None;
        }
    }

    pub fn first(&self) -> Option<(&StepRef, &WildMatch)> {
        self.0.iter().find_map(|script| Some((script.required_by.as_ref()?, &script.pods)))
    }
}
