//! Finds the first node that a pod fits on.

use std::sync::Arc;

use chipless_core::{
    catalogue::keys,
    fleet::Node,
    manifest::PodRequirements,
    observation::{Pod, PodGroup, World},
    units::Name,
};
use chipless_fakes::Vacancies;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

#[derive(Default)]
pub struct NodeSearch {
    /// The nodes in the order in which they are tried. A node that is replaced keeps its place.
    nodes: Vec<Option<Arc<Node>>>,
    places: HashMap<Name, usize>,
    node_pools: HashMap<Name, Vec<usize>>,
    vacancies: Vacancies<PodKind, usize>,
    /// The node pools that a pod group may have given up since the last cycle.
    freed_pools: HashSet<Name>,
}

/// Pods of one kind fit on the same nodes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PodKind {
    pub requirements: Arc<PodRequirements>,
    /// Whether the pod's group needs a node pool to itself.
    pub is_exclusive: bool,
}

/// The node pool that a pod group has to itself.
pub struct OwnPool {
    pub name: Name,
    /// The next search begins at this index in the pool, since the nodes before it are likely full.
    last_chosen: usize,
}

impl NodeSearch {
    /// The system node comes first, then these nodes by name, and then any that are added later.
    pub fn new(nodes: &[Arc<Node>]) -> Self {
        let mut search = Self::default();
        for node in nodes.iter().sorted_by_key(|node| (!node.host.pool.is_system(), &node.name)) {
            search.place_of(node);
        }
        search
    }

    pub fn set(&mut self, node: &Arc<Node>) {
        let place = self.place_of(node);
        self.nodes[place] = Some(node.clone());
        self.vacancies.open(place);
    }

    pub fn remove(&mut self, node: &Name) {
        let place = self.places[node];
        self.nodes[place] = None;
        self.vacancies.remove(&place);
    }

    /// Notes that a pod has left a node, and perhaps its pod group the whole node pool.
    pub fn reopen(&mut self, node: &Node, with_its_pool: bool) {
        match node_pool(node).filter(|_| with_its_pool) {
            Some(pool) => _ = self.freed_pools.insert(pool.clone()),
            None => self.vacancies.open(self.places[&node.name]),
        }
    }

    pub fn reopen_pools(&mut self) {
        for pool in std::mem::take(&mut self.freed_pools) {
            for &place in &self.node_pools[&pool] {
                self.vacancies.open(place);
            }
        }
    }

    /// Chooses the first node that fits or, with a number to `scatter` by, any that does.
    pub fn choose(
        &mut self,
        kind: &PodKind,
        scatter: Option<usize>,
        world: &World,
    ) -> Option<Arc<Node>> {
        let Self { nodes, node_pools, vacancies, .. } = self;
        let is_free = |pool: &Name| {
            let nodes = node_pools[pool].iter().flat_map(|&place| &nodes[place]);
            let mut pods = nodes.flat_map(|node| world.pods.on_node(&node.name));
            pods.all(|pod| world.exclusive_pod_group(pod).is_none())
        };
        let has_room = |&place: &usize| {
            nodes[place].as_ref().is_some_and(|node| {
                fits(&kind.requirements, node, world)
                    && (!kind.is_exclusive || node_pool(node).is_some_and(is_free))
            })
        };
        let first = vacancies.find(kind, None, has_room)?;
        let scattered = scatter.and_then(|number| {
            let start = first + number % (nodes.len() - first);
            vacancies.find(kind, start.checked_sub(1).as_ref(), has_room)
        });
        nodes[scattered.unwrap_or(first)].clone()
    }

    pub fn choose_in(&self, pool: &mut OwnPool, pod: &Pod, world: &World) -> Option<Arc<Node>> {
        let places = &self.node_pools[&pool.name];
        let (index, node) = (pool.last_chosen..places.len())
            .chain(0..pool.last_chosen)
            .filter_map(|index| Some((index, self.nodes[places[index]].as_ref()?)))
            .find(|(_, node)| fits(&pod.requirements, node, world))?;
        pool.last_chosen = index;
        Some(node.clone())
    }

    fn place_of(&mut self, node: &Node) -> usize {
        *self.places.entry(node.name.clone()).or_insert_with(|| {
            let place = self.nodes.len();
            self.nodes.push(None);
            if let Some(pool) = node_pool(node) {
                self.node_pools.entry(pool.clone()).or_default().push(place);
            }
            place
        })
    }
}

impl OwnPool {
    pub fn of(group: &PodGroup, world: &World) -> Option<Self> {
        let running = world.pods.in_pod_group(group).filter(|pod| !pod.has_ended());
        running.filter_map(|pod| world.node_of(pod)).find_map(|node| Self::around(node))
    }

    pub fn around(node: &Node) -> Option<Self> {
        Some(Self { name: node_pool(node)?.clone(), last_chosen: 0 })
    }
}

pub fn node_pool(node: &Node) -> Option<&Name> {
    node.labels.get(keys::NODE_POOL)
}

fn fits(requirements: &PodRequirements, node: &Node, world: &World) -> bool {
    node.unschedulable_reason(requirements, world.pods.requests_on(&node.name)).is_none()
}
