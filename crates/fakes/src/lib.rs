//! What stands in for the hardware and the cloud, as pure logic that every backend shares.

pub mod admission;
mod cloud;
pub mod delays;
mod effect;
mod evictions;
pub mod gcs;
mod kubelet;
mod nodes;
pub mod numbering;
pub mod packing;
mod queue;

mod rounds;
pub mod stand_ins;

use chipless_core::{
    action::{Action, Intervention},
    fleet::Fleet,
    observation::{Change, World},
    units::{Name, Time},
};
use cloud::Cloud;
pub use effect::{Cluster, Deletion, Effect, PodStatusUpdate};
use evictions::Evictions;
use nodes::Nodes;
pub use queue::EventQueue;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rounds::Rounds;

/// All of it together: from changes, actions and time to effects.
pub struct Fakes {
    pub nodes: Nodes,
    pub rounds: Rounds,
    cloud: Cloud,
    evictions: Evictions,
    machines: Machines,
}

/// What a fleet's hosts are played by.
#[derive(Clone, Copy, PartialEq)]
pub enum Machines {
    Fake,
    /// Real kubelets run real containers there, and stay for as long as the cluster does.
    Real,
}

impl Fakes {
    pub fn new(fleet: &Fleet, machines: Machines, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        Self {
            nodes: Nodes::new(rng.random()),
            rounds: Rounds::new(rng.random()),
            cloud: Cloud::new(fleet, machines, rng.random()),
            evictions: Evictions::new(),
            machines,
        }
    }

    /// `before` is the world without this change.
    pub fn observe(&mut self, now: Time, before: &World, change: &Change) {
        self.cloud.observe(now, before, change);
        if self.machines == Machines::Fake {
            self.nodes.observe(now, before, change);
            self.evictions.observe(now, before, change);
            self.rounds.observe(now, change);
        }
    }

    /// Does its part of an action. Objects are for the API server.
    pub fn act(&mut self, now: Time, world: &World, action: &Action) {
        match action {
            Action::Ray(action) => self.nodes.act(now, action),
            Action::Script(pods, exit) => self.nodes.script(pods, *exit),
            Action::Intervene(Intervention::DeletePods { names, force }) => {
                self.nodes.delete(names, *force)
            }
            Action::Intervene(intervention) => self.cloud.act(now, world, intervention),
            Action::Apply(_) | Action::Patch { .. } | Action::Delete { .. } | Action::Scale(..) => {
            }
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        [
            self.cloud.next_due(),
            self.evictions.next_due(),
            self.nodes.next_due(),
            self.rounds.next_due(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Carries out what is due next. If that is an autoscaler's round, returns its cluster.
    pub fn advance(&mut self, world: &World) -> Option<Name> {
        match self.next_due() {
            due if due == self.cloud.next_due() => self.cloud.advance(world),
            due if due == self.evictions.next_due() => {
                self.nodes.effects.extend(self.evictions.advance(world))
            }
            due if due == self.nodes.next_due() => self.nodes.advance(world),
            _ => return self.rounds.begin(),
        }
        None
    }

    /// The next effect of the calls so far. They must be carried out in order.
    pub fn next_effect(&mut self, now: Time) -> Option<Effect> {
        let effect = self.cloud.effects.pop_front().or_else(|| self.nodes.effects.pop_front())?;
        if let Effect::HeadUp { cluster } = &effect {
            self.rounds.start(now, cluster);
        }
        Some(effect)
    }
}
