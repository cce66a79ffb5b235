//! Models the controller that evicts pods from nodes with `NoExecute` taints, once their
//! `tolerationSeconds` have run out.

use chipless_core::{
    manifest::{Taint, TaintEffect},
    observation::{Change, Pod, World},
    units::{Name, Time},
};
use chipless_fakes::EventQueue;

pub struct Evictions {
    queue: EventQueue<(Name, EvictionReason)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum EvictionReason {
    NodeUnreachable,
    PoolTaint,
}

impl Default for Evictions {
    fn default() -> Self {
        // Evictions have no random delays, so the seed does not matter.
        Self { queue: EventQueue::new(0) }
    }
}

impl Evictions {
    pub fn next_due(&self) -> Option<Time> {
        self.queue.next_due()
    }

    pub fn observe(&mut self, now: Time, before: &World, change: &Change) {
        match change {
            Change::Node(node)
                if before.nodes.get(&node.name).is_some_and(|old| old.ready != node.ready) =>
            {
                for pod in before.pods.on_node(&node.name) {
                    if node.ready {
                        self.queue.cancel(&(pod.name.clone(), EvictionReason::NodeUnreachable));
                    } else {
                        self.plan(now, pod, &Taint::UNREACHABLE, EvictionReason::NodeUnreachable);
                    }
                }
            }
            Change::Pod(pod) if before.pods.get(&pod.name).is_none_or(|old| old.node.is_none()) => {
                let Some(node) = before.node_of(pod) else { return };
                for taint in &node.host.pool.spec.taints {
                    if taint.effect == TaintEffect::NoExecute {
                        self.plan(now, pod, taint, EvictionReason::PoolTaint);
                    }
                }
            }
            Change::PodGone(name) => {
                self.queue.cancel(&(name.clone(), EvictionReason::NodeUnreachable));
                self.queue.cancel(&(name.clone(), EvictionReason::PoolTaint));
            }
            _ => {}
        }
    }

    /// Takes the eviction that is due next. Returns its pod, if that is still live.
    pub fn advance(&mut self, world: &World) -> Option<Name> {
        let (_, (name, _)) = self.queue.pop()?;
        world.pods.get(&name)?.is_live().then_some(name)
    }

    fn plan(&mut self, now: Time, pod: &Pod, taint: &Taint, reason: EvictionReason) {
        if pod.is_workload()
            && let Some(delay) = pod.requirements.evicted_after(taint)
        {
            self.queue.plan(now + delay, (pod.name.clone(), reason));
        }
    }
}
