//! Whether the real controllers have work in hand, in which case the clock must wait for them.
//!
//! The model is asked only what to wait for. What is judged is what the real ones then do.

use crate::{
    model::{operator, scheduler::Sweep},
    observation::{Phase, World},
};

pub fn controllers_are_busy(world: &World, indexing: bool) -> bool {
    let operator_is_busy = world.clusters().any(|cluster| {
        !operator::reconcile(world, cluster, indexing).is_empty()
            || world.status(&cluster.name) != Some(operator::status(world, cluster))
    });
    operator_is_busy || scheduler_is_busy(world)
}

fn scheduler_is_busy(world: &World) -> bool {
    let mut unbound = world.pods().filter(|pod| pod.node.is_none() && pod.is_live()).peekable();
    if unbound.peek().is_none() {
        return false;
    }
    let mut sweep = Sweep::new(world);
    unbound.any(|pod| pod.phase != Phase::Unschedulable || sweep.choose(world, pod).is_some())
}
