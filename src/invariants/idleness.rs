//! How long each host has had no actor.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    observation::{ActorState, Change, Observation, Phase, World},
    units::{Name, Time},
};

/// Ray starts a new host's idle clock at a moment that cannot be observed, between the start of
/// its container and its joining. Each invariant takes the bound that raises no false alarm.
#[derive(Default)]
pub struct Idleness(BTreeMap<Name, Since>);

#[derive(Clone, Copy)]
struct Since {
    earliest: Time,
    latest: Time,
}

impl Idleness {
    pub fn observe(&mut self, before: &World, &Observation { at, ref change }: &Observation) {
        let just_now = Since { earliest: at, latest: at };
        match change {
            Change::Pod(pod) if pod.phase == Phase::Running => {
                _ = self.0.entry(pod.name.clone()).or_insert(just_now)
            }
            Change::PodGone(pod) => _ = self.0.remove(pod),
            Change::RayNode(node)
                if before.ray_node(&node.pod).is_none() && before.pod(&node.pod).is_some() =>
            {
                self.0.entry(node.pod.clone()).or_insert(just_now).latest = at;
            }
            Change::Actor(actor) => {
                if let Some(ActorState::Alive(pod)) =
                    before.actor(&actor.name).map(|old| &old.state)
                    && let Some(since) = self.0.get_mut(pod)
                {
                    *since = just_now;
                }
            }
            _ => {}
        }
    }

    pub fn at_most(&self, pod: &str, now: Time) -> Duration {
        self.0.get(pod).map_or(Duration::ZERO, |since| now.saturating_sub(since.earliest))
    }

    pub fn at_least(&self, pod: &str, now: Time) -> Duration {
        self.0.get(pod).map_or(Duration::ZERO, |since| now.saturating_sub(since.latest))
    }
}
