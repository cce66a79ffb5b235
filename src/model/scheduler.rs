//! The Kubernetes scheduler, with the affinities that admission adds: first fit, one pod at a time.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{
    catalogue::keys,
    fleet::Node,
    observation::{Pod, Role, Team, World},
    units::Name,
};

/// One sweep over the pending pods, during which room only shrinks.
pub struct Sweep {
    nodes: Vec<Arc<Node>>,
    /// How many nodes each search has ruled out, so that no search starts over.
    ruled_out: HashMap<(usize, Option<Name>), usize>,
    node_pools: HashMap<Name, Vec<Arc<Node>>>,
    /// The node pools that a team has to itself.
    taken: HashSet<Name>,
    homes: HashMap<Team, Name>,
}

impl Sweep {
    pub fn new(world: &World) -> Self {
        let mut nodes: Vec<_> = world.nodes().cloned().collect();
        nodes.sort_by_key(|node| !node.host.pool.is_system());
        let mut node_pools = HashMap::<_, Vec<_>>::default();
        for node in &nodes {
            node_pool(node)
                .into_iter()
                .for_each(|pool| node_pools.entry(pool.clone()).or_default().push(node.clone()));
        }
        let mut sweep = Self {
            nodes,
            ruled_out: HashMap::default(),
            node_pools,
            taken: HashSet::default(),
            homes: HashMap::default(),
        };
        for pod in world.pods() {
            if let Some(node) = pod.occupies().and_then(|name| world.node(name)) {
                sweep.settle_in(world, pod, node);
            }
        }
        sweep
    }

    /// Chooses a node. The caller binds the pod to it before asking again.
    pub fn choose(&mut self, world: &World, pod: &Pod) -> Option<Arc<Node>> {
        let team = world.confined(pod);
        let home = team.as_ref().and_then(|team| self.homes.get(team));
        let candidates = home.map_or(&self.nodes, |home| &self.node_pools[home]);
        let is_welcome = |node: &Node| {
            team.is_none()
                || home.is_some()
                || node_pool(node).is_some_and(|pool| !self.taken.contains(pool))
        };
        // Pods of one template share their needs, so the address tells templates apart.
        let ruled_out =
            self.ruled_out.entry((Arc::as_ptr(&pod.needs).addr(), home.cloned())).or_default();
        let fits = |node: &&Arc<Node>| {
            is_welcome(node) && node.obstacle(&pod.needs, world.used(&node.name)).is_none()
        };
        *ruled_out += candidates[*ruled_out..].iter().take_while(|node| !fits(node)).count();
        let mut left =
            candidates[*ruled_out..].iter().cycle().take(2 * (candidates.len() - *ruled_out));
        // The real one breaks ties at random, which scatters a Job that nothing keeps to one slice.
        if team.is_none() && pod.needs.wants_tpus() && matches!(pod.role, Role::Task(_)) {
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
        if let Some((team, pool)) = world.confined(pod).zip(node_pool(node)) {
            self.homes.insert(team, pool.clone());
            self.taken.insert(pool.clone());
        }
    }
}

fn node_pool(node: &Node) -> Option<&Name> {
    node.labels.get(keys::NODE_POOL)
}
