//! Which `script` steps no container has started under, so that they did nothing.

use chipless_core::observation::{Change, Phase, World};
use wildmatch::WildMatch;

use crate::report::StepRef;

/// Each script in order, with its step for as long as that is owed a pod.
#[derive(Default)]
pub struct UnusedScripts(Vec<(WildMatch, Option<StepRef>)>);

impl UnusedScripts {
    /// An optional one is owed nothing, but may still override others.
    pub fn add(&mut self, pods: &WildMatch, required_by: Option<StepRef>) {
        self.0.push((pods.clone(), required_by));
    }

    pub fn observe(&mut self, before: &World, change: &Change) {
        let (Change::Pod(pod), [_, ..]) = (change, &*self.0) else { return };
        let starts = before.pods.get(&pod.name).is_none_or(|old| {
            let is_back = pod.restarts > 0 && pod.ready && !old.ready;
            old.phase != Phase::Running || pod.restarts > old.restarts || is_back
        });
        if pod.phase == Phase::Running
            && starts
            && let Some((_, step)) = self.0.iter_mut().rfind(|(pods, _)| pods.matches(&pod.name))
        {
            *step = None;
        }
    }

    pub fn first(&self) -> Option<(&StepRef, &WildMatch)> {
        self.0.iter().find_map(|(pods, step)| Some((step.as_ref()?, pods)))
    }
}
