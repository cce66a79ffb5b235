//! Follows the pods of a Job whose end is yet to be counted.

use std::collections::{BTreeMap, BTreeSet};

use chipless_core::{observation::Pod, units::Name};

#[derive(Default)]
pub struct ActivePods {
    pods: BTreeMap<Name, ActivePod>,
    /// Those that have finished, or that someone is deleting.
    ended: BTreeSet<Name>,
    pub ready: usize,
    pub restarts: u32,
}

struct ActivePod {
    index: Option<u32>,
    is_ready: bool,
    restarts: u32,
}

impl ActivePods {
    pub fn count(&self) -> usize {
        self.pods.len()
    }

    pub fn add(&mut self, pod: Name, index: Option<u32>) {
        self.pods.insert(pod, ActivePod { index, is_ready: false, restarts: 0 });
    }

    pub fn observe(&mut self, pod: &Pod, is_gone: bool) {
        let Some(active) = self.pods.get_mut(&pod.name) else { return };
        let is_ready = pod.ready && !is_gone;
        self.ready = self.ready + usize::from(is_ready) - usize::from(active.is_ready);
        self.restarts += pod.restarts - active.restarts;
        *active = ActivePod { is_ready, restarts: pod.restarts, ..*active };
        if is_gone || !pod.is_live() {
            self.ended.insert(pod.name.clone());
        }
    }

    /// Removes the pods that have ended, and returns each with its index.
    pub fn take_ended(&mut self) -> Vec<(Name, Option<u32>)> {
        std::mem::take(&mut self.ended).into_iter().filter_map(|pod| self.remove(pod)).collect()
    }

    /// Removes all but the first pods by name, and returns each with its index.
    pub fn keep_first(&mut self, count: usize) -> Vec<(Name, Option<u32>)> {
        let surplus = self.pods.keys().rev().take(self.count().saturating_sub(count));
        Vec::from_iter(surplus.cloned())
            .into_iter()
            .rev()
            .filter_map(|pod| self.remove(pod))
            .collect()
    }

    fn remove(&mut self, pod: Name) -> Option<(Name, Option<u32>)> {
        let ActivePod { index, is_ready, restarts } = self.pods.remove(&pod)?;
        self.ready -= usize::from(is_ready);
        self.restarts -= restarts;
        Some((pod, index))
    }
}
