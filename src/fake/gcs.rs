//! Ray's view of one cluster: its nodes, its actors, and where they go.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque},
    sync::Arc,
    time::Duration,
};

use crate::{
    manifest::ray,
    observation::{Actor, ActorState, Change, RayNode, RayNodeState},
    scenario::ActorSet,
    units::{Name, Resources, Time},
};

/// Ray packs a node until it is this full, in thousandths, and then turns to the emptiest.
const SPREAD_THRESHOLD: i64 = 500;

/// Its methods record what they change; [`Gcs::changes`] hands that over.
#[derive(Default)]
pub struct Gcs {
    nodes: BTreeMap<Name, Raylet>,
    stopped: BTreeSet<Name>,
    actors: BTreeMap<Name, (Actor, Restarts)>,
    waiting: BTreeMap<Arc<Resources>, VecDeque<Name>>,
    changes: Vec<Change>,
}

pub struct Raylet {
    pub total: Arc<Resources>,
    pub available: Resources,
    actors: BTreeSet<Name>,
    idle_since: Time,
    /// Its pod is being deleted: it takes no more work, and stops once it has none.
    pub draining: bool,
}

#[derive(Clone, Copy)]
struct Restarts {
    max: i32,
    used: i32,
}

impl Raylet {
    pub fn idle_since(&self) -> Option<Time> {
        self.actors.is_empty().then_some(self.idle_since)
    }

    pub fn idle_for(&self, now: Time) -> Duration {
        self.idle_since().map_or(Duration::ZERO, |since| now - since)
    }

    /// By CPU and memory alone, as Ray measures it.
    fn fullness(&self) -> i64 {
        let share = |name| {
            let total = self.total.get(name).as_f64();
            if total > 0.0 {
                (1000.0 * (1.0 - self.available.get(name).as_f64() / total)) as i64
            } else {
                0
            }
        };
        let fullness = share(ray::CPU).max(share(ray::MEMORY));
        if fullness < SPREAD_THRESHOLD { 0 } else { fullness }
    }
}

impl Gcs {
    pub fn changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn node(&self, pod: &str) -> Option<&Raylet> {
        self.nodes.get(pod)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&Name, &Raylet)> {
        self.nodes.iter()
    }

    pub fn stopped(&self) -> impl Iterator<Item = &Name> {
        self.stopped.iter()
    }

    pub fn has_stopped(&self, pod: &str) -> bool {
        self.stopped.contains(pod)
    }

    /// Each request that is pending, and how many times.
    pub fn demand(&self) -> impl Iterator<Item = (&Resources, usize)> {
        self.waiting.iter().map(|(request, actors)| (&**request, actors.len()))
    }

    pub fn join(&mut self, now: Time, pod: &Name, resources: Resources) {
        let total = Arc::new(resources.clone());
        self.changes.push(Change::RayNode(RayNode {
            pod: pod.clone(),
            state: RayNodeState::Alive,
            resources: total.clone(),
        }));
        let raylet = Raylet {
            total,
            available: resources,
            actors: BTreeSet::new(),
            idle_since: now,
            draining: false,
        };
        self.nodes.insert(pod.clone(), raylet);
        self.place(std::slice::from_ref(pod));
    }

    /// What SIGTERM does to a node with actors. Returns whether it has any.
    pub fn drain_if_busy(&mut self, pod: &Name) -> bool {
        self.nodes
            .get_mut(pod)
            .filter(|node| !node.actors.is_empty())
            .map(|node| node.draining = true)
            .is_some()
    }

    /// Ends a node now. Its actors restart if they may.
    pub fn stop(&mut self, pod: &Name) {
        let Some(node) = self.nodes.remove(pod) else { return };
        self.stopped.insert(pod.clone());
        self.changes.push(Change::RayNode(RayNode {
            pod: pod.clone(),
            state: RayNodeState::Stopped,
            resources: node.total,
        }));
        for name in &node.actors {
            let Some((_, restarts)) = self.actors.get_mut(name) else { continue };
            // A drain counts as a preemption, which uses up no restart.
            let may_restart = restarts.max < 0
                || restarts.used < restarts.max
                || (node.draining && restarts.max > 0);
            restarts.used += i32::from(!node.draining);
            self.set_state(name, if may_restart { ActorState::Pending } else { ActorState::Dead });
        }
        if !node.actors.is_empty() {
            self.place_anywhere();
        }
    }

    pub fn create(&mut self, set: &ActorSet) {
        for name in &set.names {
            let (cluster, resources) = (set.cluster.clone(), set.resources.clone());
            let actor =
                Actor { name: name.clone(), cluster, resources, state: ActorState::Pending };
            self.actors.insert(name.clone(), (actor, Restarts { max: set.max_restarts, used: 0 }));
            self.set_state(name, ActorState::Pending);
        }
        self.place_anywhere();
    }

    /// Names that are not this cluster's are passed over.
    pub fn kill(&mut self, now: Time, names: &[Name]) {
        let mut freed = Vec::new();
        for name in names {
            let Some((actor, _)) = self.actors.get(name) else { continue };
            if let ActorState::Alive(pod) = &actor.state
                && let Some(node) = self.nodes.get_mut(pod)
            {
                node.actors.remove(name);
                node.available += &actor.resources;
                node.idle_since = now;
                freed.push(pod.clone());
            }
            self.set_state(name, ActorState::Dead);
        }
        let is_waiting = |name: &Name| self.actors[name].0.state == ActorState::Pending;
        self.waiting.values_mut().for_each(|queue| queue.retain(is_waiting));
        freed.sort();
        freed.dedup();
        for pod in &freed {
            if self.nodes[pod].draining && self.nodes[pod].actors.is_empty() {
                self.stop(pod);
            }
        }
        self.place(&freed);
    }

    /// Without fault tolerance, everything goes with the head.
    pub fn shut_down(&mut self, now: Time) {
        let pods: Vec<Name> = self.nodes.keys().cloned().collect();
        self.actors.values_mut().for_each(|(_, restarts)| restarts.max = 0);
        pods.iter().for_each(|pod| self.stop(pod));
        self.kill(now, &self.waiting.values().flatten().cloned().collect::<Vec<_>>());
    }

    fn place_anywhere(&mut self) {
        self.place(&self.nodes.keys().cloned().collect::<Vec<_>>());
    }

    /// Gives waiting actors to any of `candidates` that have room.
    fn place(&mut self, candidates: &[Name]) {
        for (request, mut queue) in std::mem::take(&mut self.waiting) {
            let open = candidates
                .iter()
                .filter_map(|pod| Some((self.nodes.get(pod).filter(|node| !node.draining)?, pod)));
            let mut best: BinaryHeap<_> =
                open.map(|(node, pod)| Reverse((node.fullness(), pod))).collect();
            while let Some(Reverse((_, pod))) = best.pop() {
                let Some(node) =
                    self.nodes.get_mut(pod).filter(|node| request.fits_in(&node.available))
                else {
                    continue;
                };
                let Some(name) = queue.pop_front() else { break };
                node.available -= &request;
                node.actors.insert(name.clone());
                best.push(Reverse((node.fullness(), pod)));
                self.set_state(&name, ActorState::Alive(pod.clone()));
            }
            if !queue.is_empty() {
                self.waiting.insert(request, queue);
            }
        }
    }

    fn set_state(&mut self, name: &Name, state: ActorState) {
        let Some((actor, _)) = self.actors.get_mut(name) else { return };
        if state == ActorState::Pending {
            self.waiting.entry(actor.resources.clone()).or_default().push_back(name.clone());
        }
        actor.state = state;
        self.changes.push(Change::Actor(actor.clone()));
    }
}
