//! Models the Kubernetes scheduler, with the affinities that admission adds. It takes one pod at a
//! time, and chooses the first node that fits.

mod nodes;
mod queue;

use std::sync::Arc;

use chipless_core::{
    fleet::Node,
    observation::{Author, Change, Pod, PodGroup, Role, World},
    units::Name,
};
use foldhash::HashMap;
use nodes::{NodeSearch, OwnPool, PodKind};
use queue::{PodClass, SchedulingQueue};
use rand::rngs::ChaCha8Rng;

pub struct Scheduler {
    nodes: NodeSearch,
    queue: SchedulingQueue,
    /// The node pool, if any, of each pod group that the present cycle has met.
    own_pools: HashMap<PodGroup, Option<OwnPool>>,
}

impl Scheduler {
    pub fn new(nodes: &[Arc<Node>], rng: ChaCha8Rng) -> Self {
        Self {
            nodes: NodeSearch::new(nodes),
            queue: SchedulingQueue::new(rng),
            own_pools: HashMap::default(),
        }
    }

    pub fn observe(&mut self, before: &World, change: &Change) {
        match change {
            Change::Node(node) => {
                self.nodes.set(node);
                self.queue.retry_in_pool_of(node);
            }
            Change::NodeGone(name) => {
                if let Some(node) = before.nodes.get(name) {
                    self.nodes.remove(name);
                    self.queue.retry_in_pool_of(node);
                }
            }
            Change::Pod(pod) if pod.has_ended() => self.note_departure(before, &pod.name),
            Change::PodGone(name) => self.note_departure(before, name),
            // A worker has a node pool to itself only while its group's spec says so.
            Change::RayClusterGone(_) | Change::RayCluster(_, Author::Step) => {
                let pods =
                    before.cluster_of(change).into_iter().flat_map(|it| before.pods.in_cluster(it));
                for pod in pods.filter(|pod| before.exclusive_pod_group(pod).is_some()) {
                    self.note_departure(before, &pod.name);
                }
            }
            _ => {}
        }
    }

    pub fn add(&mut self, pod: Name) {
        self.queue.add(pod);
    }

    /// Begins a cycle, during which free resources only shrink.
    pub fn begin_cycle(&mut self) {
        self.own_pools.clear();
        self.nodes.reopen_pools();
        self.queue.begin_cycle();
    }

    /// Returns the next pod of the cycle, with its node if one fits. The caller binds the pod
    /// before it asks again.
    pub fn next_decision(&mut self, world: &World) -> Option<(Name, Option<Name>)> {
        loop {
            let attempt = self.queue.pop()?;
            let Some(pod) = world.pods.get(&attempt.pod).filter(|pod| pod.node.is_none()) else {
                self.queue.finish(attempt, None);
                continue;
            };
            let group = world.exclusive_pod_group(pod);
            let own_pool = group.as_ref().and_then(|group| {
                let known = self.own_pools.entry(group.clone());
                known.or_insert_with(|| OwnPool::of(group, world)).as_mut()
            });
            let class = PodClass {
                kind: PodKind {
                    requirements: pod.requirements.clone(),
                    is_exclusive: group.is_some(),
                },
                own_pool: own_pool.as_ref().map(|pool| pool.name.clone()),
            };
            let node = match own_pool {
                _ if self.queue.has_failed(&class) => None,
                Some(pool) => self.nodes.choose_in(pool, pod, world),
                None => self.nodes.choose(&class.kind, scatter(pod, &class.kind), world),
            };
            if let (Some(group), Some(node), None) = (group, &node, &class.own_pool) {
                self.queue.retry_next(&attempt, world.pods.in_pod_group(&group));
                self.own_pools.insert(group, OwnPool::around(node));
            }
            self.queue.finish(attempt, node.is_none().then_some(class));
            return Some((pod.name.clone(), node.map(|node| node.name.clone())));
        }
    }

    fn note_departure(&mut self, before: &World, pod: &Name) {
        let Some(pod) = before.pods.get(pod).filter(|pod| !pod.has_ended()) else { return };
        let Some(node) = before.node_of(pod) else { return };
        self.nodes.reopen(node, before.exclusive_pod_group(pod).is_some());
        self.queue.retry_in_pool_of(node);
    }
}

/// The real scheduler breaks ties at random, which scatters a Job that nothing keeps on one slice.
/// For the pod of such a Job, this returns a number that looks random but is the same on every run.
fn scatter(pod: &Pod, kind: &PodKind) -> Option<usize> {
    let is_scattered =
        !kind.is_exclusive && pod.requirements.wants_tpus() && matches!(pod.role, Role::JobPod(_));
    let hash = |hash: usize, byte: u8| hash.wrapping_mul(31).wrapping_add(byte.into());
    is_scattered.then(|| pod.name.bytes().fold(0, hash))
}
