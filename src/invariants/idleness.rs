//! How long each host has held no claim.

use std::time::Duration;

use foldhash::HashMap;

use crate::{
    observation::{Change, ClaimState, Observation, Phase, World},
    units::{Name, Time},
};

/// Ray starts a new host's idle clock at a moment that cannot be observed, between the start of
/// its container and its joining. Each invariant takes the bound that raises no false alarm.
#[derive(Default)]
pub struct Idleness(HashMap<Name, Since>);

#[derive(Clone, Copy)]
struct Since {
    earliest: Option<Time>,
    latest: Time,
}

impl Idleness {
    pub fn observe(&mut self, before: &World, &Observation { at, ref change }: &Observation) {
        let just_now = Since { earliest: Some(at), latest: at };
        match change {
            Change::Pod(pod)
                if pod.phase == Phase::Running
                    && before.pod(&pod.name).is_none_or(|old| old.phase != Phase::Running) =>
            {
                _ = self.0.entry(pod.name.clone()).or_insert(just_now)
            }
            Change::PodGone(pod) => _ = self.0.remove(pod),
            Change::RayNode(node) if !before.runs_ray(&node.pod) => {
                let Some(pod) = before.pod(&node.pod) else { return };
                // One that is running and unknown has been so since before the watch began.
                let earliest = (pod.phase != Phase::Running).then_some(at);
                self.0.entry(node.pod.clone()).or_insert(Since { earliest, latest: at }).latest =
                    at;
            }
            Change::Claim(claim) => {
                if let Some(ClaimState::Alive(pod)) =
                    before.claim(&claim.name).map(|old| &old.state)
                    && before.pod(pod).is_some()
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
