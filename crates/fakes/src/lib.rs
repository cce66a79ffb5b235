//! This crate fakes the hardware and the cloud: node pools, kubelets, admission and Ray's nodes.
//!
//! It is pure logic that every backend shares. A backend gives [`Fakes`] each change and action
//! with its time, and carries out the [`Effect`]s that come back. For a cluster that has no
//! Kubernetes, [`project`] puts Google's APIs in front of the same fakes.

pub mod admission;
mod cloud;
pub mod delays;
mod effect;
mod kubelet;
mod nodes;
pub mod project;
mod queue;
pub mod ray;
mod scripts;
pub mod stand_ins;
mod vacancies;

use chipless_core::{
    action::{Action, Intervention},
    fleet::Fleet,
    observation::{Change, World},
    units::{Name, Time},
};
use cloud::Cloud;
pub use effect::{Deletion, Effect, EffectTarget, PodStatusUpdate};
pub use kubelet::SIGTERM_EXIT_CODE;
use nodes::FakeNodes;
pub use queue::EventQueue;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use ray::AutoscalerRounds;
pub use vacancies::Vacancies;

/// All the fakes of one cluster. They turn changes, actions and time into effects.
pub struct Fakes {
    pub nodes: FakeNodes,
    pub rounds: AutoscalerRounds,
    cloud: Cloud,
    machines: Machines,
}

/// The kind of machines that a fleet's nodes run on.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Machines {
    Fake,
    /// Real kubelets run real containers. The nodes stay for as long as the cluster does.
    #[default]
    Real,
    /// Ray's cluster launcher creates and deletes the machines, which have no kubelets.
    Vms,
}

impl Fakes {
    pub fn new(fleet: &Fleet, machines: Machines, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        Self {
            nodes: FakeNodes::new(rng.random()),
            rounds: AutoscalerRounds::new(rng.random()),
            cloud: Cloud::new(fleet, machines, rng.random()),
            machines,
        }
    }

    /// Reacts to a change. `before` is the world without that change.
    pub fn observe(&mut self, now: Time, before: &World, change: &Change) {
        self.cloud.observe(now, before, change);
        if self.machines != Machines::Real {
            self.nodes.observe_for_ray(now, before, change);
            if self.machines == Machines::Fake {
                self.nodes.observe_for_kubelets(now, before, change);
            }
            self.rounds.observe(now, change);
        }
    }

    /// Carries out the fakes' part of an action. Writes to objects are left to the API server.
    pub fn act(&mut self, now: Time, world: &World, action: &Action) {
        match action {
            Action::Ray(action) => self.nodes.act_on_ray(now, action),
            Action::Script(script) => self.nodes.kubelets.scripts.add(script.clone()),
            Action::Intervene(Intervention::DeletePods { names, force }) => {
                let how = if *force { Deletion::Immediate } else { Deletion::Graceful };
                for name in names {
                    self.nodes.delete_pod(name.clone(), how);
                }
            }
            Action::Intervene(intervention) => self.cloud.act(now, world, intervention),
            Action::Apply(_) | Action::Patch { .. } | Action::Delete { .. } | Action::Scale(..) => {
            }
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        [self.cloud.next_due(), self.nodes.next_due(), self.rounds.next_due()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Carries out what is due next. If that is an autoscaler's round, returns the name of its
    /// cluster, and the caller runs the round.
    pub fn advance(&mut self, world: &World) -> Option<Name> {
        let due = self.next_due();
        if due == self.cloud.next_due() {
            self.cloud.advance(world);
        } else if due == self.nodes.next_due() {
            self.nodes.advance(world);
        } else {
            return self.rounds.begin();
        }
        None
    }

    /// Takes the next effect. The caller must carry out effects in this order.
    pub fn next_effect(&mut self, now: Time) -> Option<Effect> {
        let effect =
            self.cloud.effects.pop_front().or_else(|| self.nodes.queues.effects.pop_front())?;
        if let Effect::HeadUp { cluster } = &effect {
            self.rounds.start(now, cluster);
        }
        Some(effect)
    }
}
