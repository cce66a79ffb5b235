//! Which `script` steps no container has started under, so that they did nothing.

use wildmatch::WildMatch;

use crate::{
    observation::{Change, Phase, World},
    report::StepRef,
};

#[derive(Default)]
pub struct UnusedScripts(Vec<(StepRef, WildMatch)>);

impl UnusedScripts {
    pub fn add(&mut self, step: StepRef, pods: &WildMatch) {
        self.0.push((step, pods.clone()));
    }

    pub fn observe(&mut self, before: &World, change: &Change) {
        let (Change::Pod(pod), [_, ..]) = (change, &*self.0) else { return };
        let starts = before.pod(&pod.name).is_none_or(|old| {
            let is_back = pod.restarts > 0 && pod.ready && !old.ready;
            old.phase != Phase::Running || pod.restarts > old.restarts || is_back
        });
        if pod.phase == Phase::Running && starts {
            self.0.retain(|(_, pods)| !pods.matches(&pod.name));
        }
    }

    pub fn first(&self) -> Option<&(StepRef, WildMatch)> {
        self.0.first()
    }
}
