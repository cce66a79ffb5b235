//! Evicts pods from nodes with `NoExecute` taints, once their `tolerationSeconds` have run out.
//! Kubernetes does this too, but on the real clock.

use chipless_core::{
    manifest,
    manifest::Taint,
    observation::{Change, Pod, World},
    units::{Name, Time},
};

use crate::{Deletion, Effect, EventQueue};

pub struct Evictions(EventQueue<(Name, Reason)>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Reason {
    NodeIsLost,
    PoolIsTainted,
}

impl Evictions {
    pub fn new() -> Self {
        Self(EventQueue::new(0))
    }

    pub fn next_due(&self) -> Option<Time> {
        self.0.next_due()
    }

    pub fn observe(&mut self, now: Time, before: &World, change: &Change) {
        match change {
            Change::Node(node)
                if before.nodes.get(&node.name).is_some_and(|old| old.ready != node.ready) =>
            {
                for pod in before.pods.on_node(&node.name) {
                    if node.ready {
                        self.0.cancel(&(pod.name.clone(), Reason::NodeIsLost));
                    } else {
                        self.plan(now, pod, &Taint::UNREACHABLE, Reason::NodeIsLost);
                    }
                }
            }
            Change::Pod(pod) if before.pods.get(&pod.name).is_none_or(|old| old.node.is_none()) => {
                let taints =
                    before.node_of(pod).into_iter().flat_map(|node| &node.host.pool.spec.taints);
                for taint in taints.filter(|taint| taint.effect == manifest::TaintEffect::NoExecute)
                {
                    self.plan(now, pod, taint, Reason::PoolIsTainted);
                }
            }
            Change::PodGone(name) => {
                self.0.cancel(&(name.clone(), Reason::NodeIsLost));
                self.0.cancel(&(name.clone(), Reason::PoolIsTainted));
            }
            _ => {}
        }
    }

    /// The eviction that is due next, if its pod is still there.
    pub fn advance(&mut self, world: &World) -> Option<Effect> {
        let (_, (name, _)) = self.0.pop()?;
        world.pods.get(&name)?.is_live().then(|| Effect::DeletePod(name, Deletion::Eviction))
    }

    fn plan(&mut self, now: Time, pod: &Pod, taint: &Taint, reason: Reason) {
        if let Some(delay) = pod.requirements.evicted_after(taint).filter(|_| pod.is_workload()) {
            self.0.plan(now + delay, (pod.name.clone(), reason));
        }
    }
}
