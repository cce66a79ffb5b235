//! The Kubernetes scheduler, with the affinities that admission adds: first fit, one pod at a time.

use std::sync::Arc;

use chipless_core::{
    catalogue::keys,
    fleet::Node,
    observation::{Pod, PodGroup, Role, World},
    units::Name,
};
use foldhash::{HashMap, HashSet};

/// One sweep over the pending pods, during which room only shrinks.
pub struct SchedulingCycle {
    nodes: Vec<Arc<Node>>,
    /// How many nodes each search has ruled out, so that no search starts over.
    ruled_out: HashMap<(usize, Option<Name>), usize>,
    node_pools: HashMap<Name, Vec<Arc<Node>>>,
    /// The node pools that a team has to itself.
    taken: HashSet<Name>,
    homes: HashMap<PodGroup, Name>,
}

impl SchedulingCycle {
    pub fn new(world: &World) -> Self {
        let mut nodes: Vec<_> = world.nodes.iter().cloned().collect();
        nodes.sort_by_key(|node| !node.host.pool.is_system());
        let mut node_pools = HashMap::<_, Vec<_>>::default();
        for node in &nodes {
            node_pool(node)
                .into_iter()
                .for_each(|pool| node_pools.entry(pool.clone()).or_default().push(node.clone()));
        }
        let mut cycle = Self {
            nodes,
            ruled_out: HashMap::default(),
            node_pools,
            taken: HashSet::default(),
            homes: HashMap::default(),
        };
        for pod in world.pods.iter() {
            if let Some(node) = pod.occupied_node().and_then(|name| world.nodes.get(name)) {
                cycle.settle_in(world, pod, node);
            }
        }
        cycle
    }

    /// Chooses a node. The caller binds the pod to it before asking again.
    pub fn choose(&mut self, world: &World, pod: &Pod) -> Option<Arc<Node>> {
        let pod_group = world.exclusive_pod_group(pod);
        let home = pod_group.as_ref().and_then(|pod_group| self.homes.get(pod_group));
        let candidates = home.map_or(&self.nodes, |home| &self.node_pools[home]);
        let is_welcome = |node: &Node| {
            pod_group.is_none()
                || home.is_some()
                || node_pool(node).is_some_and(|pool| !self.taken.contains(pool))
        };
        // Pods of one template share their needs, so the address tells templates apart.
        let ruled_out = self
            .ruled_out
            .entry((Arc::as_ptr(&pod.requirements).addr(), home.cloned()))
            .or_default();
        let fits = |node: &&Arc<Node>| {
            is_welcome(node)
                && node
                    .unschedulable_reason(&pod.requirements, world.pods.requests_on(&node.name))
                    .is_none()
        };
        *ruled_out += candidates[*ruled_out..].iter().take_while(|node| !fits(node)).count();
        let mut left =
            candidates[*ruled_out..].iter().cycle().take(2 * (candidates.len() - *ruled_out));
        // The real one breaks ties at random, which scatters a Job that nothing keeps to one slice.
        if pod_group.is_none()
            && pod.requirements.wants_tpus()
            && matches!(pod.role, Role::JobPod(_))
        {
            let luck = pod
                .name
                .bytes()
                .fold(0usize, |luck, byte| luck.wrapping_mul(31).wrapping_add(byte.into()));
            left.by_ref().take(luck.checked_rem(candidates.len() - *ruled_out)?).for_each(drop);
        }
        let node = left.find(fits)?.clone();
        self.settle_in(world, pod, &node);
        Some(node)
    }

    fn settle_in(&mut self, world: &World, pod: &Pod, node: &Node) {
        if let Some((pod_group, pool)) = world.exclusive_pod_group(pod).zip(node_pool(node)) {
            self.homes.insert(pod_group, pool.clone());
            self.taken.insert(pool.clone());
        }
    }
}

fn node_pool(node: &Node) -> Option<&Name> {
    node.labels.get(keys::NODE_POOL)
}
