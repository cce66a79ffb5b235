//! Tracks how long each host has been without an actor or a bundle.

use std::time::Duration;

use chipless_core::{
    observation::{Change, Observation, Phase, World},
    ray::AllocationState,
    units::{Name, Time},
};
use foldhash::HashMap;

/// Ray starts a new host's idle clock at a moment that cannot be observed, between the start of
/// its container and its joining. Each invariant takes the bound that raises no false alarm.
#[derive(Default)]
pub struct Idleness(HashMap<Name, IdleSince>);

#[derive(Clone, Copy)]
struct IdleSince {
    earliest: Option<Time>,
    latest: Time,
}

impl Idleness {
    pub fn observe(&mut self, before: &World, &Observation { at, ref change }: &Observation) {
        let just_now = IdleSince { earliest: Some(at), latest: at };
        match change {
            Change::Pod(pod)
                if pod.phase == Phase::Running
                    && before.pods.get(&pod.name).is_none_or(|old| old.phase != Phase::Running) =>
            {
                self.0.entry(pod.name.clone()).or_insert(just_now);
            }
            Change::PodGone(pod) => {
                self.0.remove(pod);
            }
            Change::RayNode(node) if !before.ray.is_alive_on(&node.pod) => {
                let Some(pod) = before.pods.get(&node.pod) else { return };
                // A running pod that has no entry here started before the watch began.
                let earliest = (pod.phase != Phase::Running).then_some(at);
                let since = IdleSince { earliest, latest: at };
                self.0.entry(node.pod.clone()).or_insert(since).latest = at;
            }
            Change::RayAllocation(allocation) => {
                if let Some(AllocationState::Alive(pod)) =
                    before.ray.allocation(&allocation.name).map(|old| &old.state)
                    && before.pods.get(pod).is_some()
                {
                    self.0.insert(pod.clone(), just_now);
                }
            }
            _ => {}
        }
    }

    pub fn at_most(&self, pod: &str, now: Time) -> Option<Duration> {
        Some(now.saturating_sub(self.0.get(pod)?.earliest?))
    }

    pub fn at_least(&self, pod: &str, now: Time) -> Duration {
        self.0.get(pod).map_or(Duration::ZERO, |since| now.saturating_sub(since.latest))
    }
}
