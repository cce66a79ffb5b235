//! Why pods are not running, which is so often the cause of a failure.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    fleet::Obstacle,
    observation::{Phase, Pod, Role, World},
    units::some_of,
};

const MOST_HINTS: usize = 4;

/// One hint for each run of pods that are stuck in the same way.
pub fn stuck_pods(world: &World) -> Vec<String> {
    let ours = world.pods().filter(|pod| pod.role != Role::Foreign && !pod.terminating);
    let stuck = ours.filter(|pod| pod.phase == Phase::Unschedulable || pod.trouble.is_some());
    let alike = stuck.chunk_by(|pod| (&pod.needs, &pod.trouble));
    let hints = alike.into_iter().take(MOST_HINTS).map(|((_, trouble), pods)| {
        let pods = pods.collect_vec();
        let names = some_of(pods.iter().map(|pod| &pod.name));
        match trouble {
            Some(trouble) => format!("{names}: {trouble}"),
            None => format!("no node fits {names}\n  {}", why_pending(world, pods[0]).join("\n  ")),
        }
    });
    hints.collect()
}

/// For each pool, what keeps the pod off the node that comes closest to taking it.
fn why_pending(world: &World, pod: &Pod) -> Vec<String> {
    let closeness = |obstacle: &Option<Obstacle<'_>>| match obstacle {
        Some(Obstacle::Label { .. } | Obstacle::Taint(_) | Obstacle::TooSmall { .. }) => 0,
        Some(Obstacle::Full { .. }) => 1,
        None => 2,
    };
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for node in world.nodes() {
        pools
            .entry(&node.host.pool.spec.name)
            .or_default()
            .push(node.obstacle(&pod.needs, world.used(&node.name)));
    }
    let group = pod.worker().and_then(|worker| world.group(&worker.group));
    let reasons = pools.into_iter().map(|(pool, obstacles)| {
        match obstacles.into_iter().max_by_key(closeness).flatten() {
            Some(obstacle) => format!("pool {pool}: {obstacle}"),
            None if group.is_some_and(|(_, group)| group.spans_a_slice()) => {
                format!(
                    "pool {pool}: a node is free, but a replica must keep to one slice of its own"
                )
            }
            None => format!(
                "pool {pool}: a node is free, and no selector, taint or resource rules it out"
            ),
        }
    });
    reasons.collect()
}
