//! Models the Kubernetes scheduler, with the affinities that admission adds. It takes one pod at a
//! time, and chooses the first node that fits.

use std::sync::Arc;

use chipless_core::{
    catalogue::keys,
    fleet::Node,
    observation::{Pod, PodGroup, Role, World},
    units::Name,
};
use foldhash::{HashMap, HashSet};

/// One run of the scheduler over the pending pods, during which free resources only shrink.
pub struct SchedulingCycle {
    nodes: Vec<Arc<Node>>,
    /// How many nodes are known not to fit, for each pod template and each pod group's own node
    /// pool. The next search skips them.
    ruled_out: HashMap<(usize, Option<Name>), usize>,
    node_pools: HashMap<Name, Vec<Arc<Node>>>,
    /// The node pools that a pod group has to itself.
    exclusive_pools: HashSet<Name>,
    pool_of_group: HashMap<PodGroup, Name>,
}

impl SchedulingCycle {
    pub fn new(world: &World) -> Self {
        let mut nodes: Vec<_> = world.nodes.iter().cloned().collect();
        nodes.sort_by_key(|node| !node.host.pool.is_system());
        let mut node_pools = HashMap::<_, Vec<_>>::default();
        for node in &nodes {
            if let Some(pool) = node_pool(node) {
                node_pools.entry(pool.clone()).or_default().push(node.clone());
            }
        }
        let mut cycle = Self {
            nodes,
            ruled_out: HashMap::default(),
            node_pools,
            exclusive_pools: HashSet::default(),
            pool_of_group: HashMap::default(),
        };
        for pod in world.pods.iter() {
            if let Some(node) = pod.occupied_node().and_then(|name| world.nodes.get(name)) {
                cycle.record_binding(world, pod, node);
            }
        }
        cycle
    }

    /// Chooses a node. The caller binds the pod to it before asking again.
    pub fn choose(&mut self, world: &World, pod: &Pod) -> Option<Arc<Node>> {
        let pod_group = world.exclusive_pod_group(pod);
        let own_pool = pod_group.as_ref().and_then(|pod_group| self.pool_of_group.get(pod_group));
        let candidates = own_pool.map_or(&self.nodes, |own_pool| &self.node_pools[own_pool]);
        let is_allowed = |node: &Node| {
            pod_group.is_none()
                || own_pool.is_some()
                || node_pool(node).is_some_and(|pool| !self.exclusive_pools.contains(pool))
        };
        // Pods of one template share their requirements, so the address identifies the template.
        let ruled_out = self
            .ruled_out
            .entry((Arc::as_ptr(&pod.requirements).addr(), own_pool.cloned()))
            .or_default();
        let fits = |node: &&Arc<Node>| {
            is_allowed(node)
                && node
                    .unschedulable_reason(&pod.requirements, world.pods.requests_on(&node.name))
                    .is_none()
        };
        *ruled_out += candidates[*ruled_out..].iter().take_while(|node| !fits(node)).count();
        let left = &candidates[*ruled_out..];
        // The real scheduler breaks ties at random, which scatters a Job that nothing keeps on one
        // slice.
        let is_scattered = pod_group.is_none()
            && pod.requirements.wants_tpus()
            && matches!(pod.role, Role::JobPod(_));
        let start = if is_scattered { hash(&pod.name).checked_rem(left.len())? } else { 0 };
        let node = left[start..].iter().chain(&left[..start]).find(fits)?.clone();
        self.record_binding(world, pod, &node);
        Some(node)
    }

    fn record_binding(&mut self, world: &World, pod: &Pod, node: &Node) {
        if let Some((pod_group, pool)) = world.exclusive_pod_group(pod).zip(node_pool(node)) {
            self.pool_of_group.insert(pod_group, pool.clone());
            self.exclusive_pools.insert(pool.clone());
        }
    }
}

fn node_pool(node: &Node) -> Option<&Name> {
    node.labels.get(keys::NODE_POOL)
}

/// Returns a number that looks random, but is the same on every run.
fn hash(name: &str) -> usize {
    name.bytes().fold(0, |hash: usize, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
}
