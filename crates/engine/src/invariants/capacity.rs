//! Works out whether the fleet has room for one more replica or Job, without asking any scheduler.

use std::sync::Arc;

use chipless_core::{
    fleet::Node,
    manifest::PodRequirements,
    observation::{Pod, World},
};
use itertools::Itertools;

/// Returns a node that `size` more such pods would run on, if the pods in `ignored` were gone.
/// Several pods that use TPUs need a slice to themselves.
pub fn node_for<'a>(
    world: &'a World,
    requirements: &PodRequirements,
    size: u32,
    ignored: &[&Arc<Pod>],
) -> Option<&'a Arc<Node>> {
    let ignored =
        ignored.iter().filter_map(|pod| Some((pod.occupied_node()?, pod))).into_group_map();
    let ignored_on = |node: &Node| ignored.get(&node.name).map_or(&[][..], Vec::as_slice);
    let capacity_of = |node: &Node| {
        let mut used = world.pods.requests_on(&node.name).clone();
        for pod in ignored_on(node) {
            used = used.minus(&pod.requirements.requests);
        }
        node.capacity_for(requirements, &used)
    };
    let node_that_completes = |nodes: Vec<&'a Arc<Node>>| {
        let mut total = 0u64;
        for node in nodes {
            total = total.saturating_add(capacity_of(node));
            if total >= size.into() {
                return Some(node);
            }
        }
        None
    };
    if size == 1 || !requirements.wants_tpus() {
        return node_that_completes(world.nodes.iter().collect());
    }
    let is_taken = |node: &&Arc<Node>| {
        world.pods.on_node(&node.name).filter(|pod| pod.requirements.wants_tpus()).count()
            > ignored_on(node).len()
    };
    world.nodes.slices().filter(|nodes| !nodes.iter().any(is_taken)).find_map(node_that_completes)
}
