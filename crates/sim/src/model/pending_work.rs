//! Predicts whether the operator or the scheduler is about to do something.
//!
//! hollow waits for the real controllers while this says so. It never affects what is judged.

use chipless_core::{
    fleet::FaultKind,
    observation::{Phase, Pod, World},
    ray::RayCluster,
    stack::Stack,
};

use super::{Defects, operator, scheduler::SchedulingCycle};

/// Returns whether the model of the operator or of the scheduler would change anything.
pub fn controllers_have_work(world: &World, stack: &Stack) -> bool {
    operator_is_busy(world, stack.multi_host_indexing()) || scheduler_is_busy(world)
}

fn operator_is_busy(world: &World, indexing: bool) -> bool {
    let needs_reconcile = |cluster: &RayCluster| {
        !operator::reconcile(world, cluster, indexing, Defects::ALL).is_empty()
            || world.ray.status(&cluster.name) != Some(operator::status(world, cluster))
    };
    let is_orphan = |pod: &Pod| {
        pod.is_live() && pod.cluster().is_some_and(|cluster| world.ray.cluster(cluster).is_none())
    };
    world.pods.iter().any(|pod| is_orphan(pod))
        || (!world.has_fault(FaultKind::OperatorPaused)
            && world.ray.clusters().any(|cluster| needs_reconcile(cluster)))
}

fn scheduler_is_busy(world: &World) -> bool {
    let mut unbound = world
        .pods
        .iter()
        .filter(|pod| pod.node.is_none() && pod.is_live() && pod.is_workload())
        .peekable();
    if unbound.peek().is_none() {
        return false;
    }
    let mut cycle = SchedulingCycle::new(world);
    unbound.any(|pod| pod.phase != Phase::Unschedulable || cycle.choose(world, pod).is_some())
}
