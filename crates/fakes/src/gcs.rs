//! Ray's view of one cluster: its nodes, its actors and placement groups, and where they go.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    observation::Change,
    ray,
    ray::{
        AllocationSet, AllocationState, Bundles, PlacementGroup, PlacementStrategy, RayAction,
        RayAllocation, RayNode, RayNodeState,
    },
    units::{Name, OrderedHashMap, Resources, Time},
};
use itertools::Itertools;

use crate::packing;

/// Ray packs a node until it is this full, in thousandths, and then turns to the emptiest.
const SPREAD_THRESHOLD: i64 = 500;
const WITHOUT_LIMIT: i32 = -1;

/// Its methods record what they change; [`Gcs::changes`] hands that over.
#[derive(Default)]
pub struct Gcs {
    nodes: OrderedHashMap<Name, Raylet>,
    stopped: OrderedHashMap<Name, ()>,
    allocations: OrderedHashMap<Name, (RayAllocation, Life)>,
    waiting_actors: BTreeMap<Arc<Resources>, VecDeque<Name>>,
    waiting_bundles: BTreeMap<PlacementGroup, Vec<Name>>,
    requested_resources: Bundles,
    changes: Vec<Change>,
}

pub struct Raylet {
    pub total: Arc<Resources>,
    pub available: Resources,
    allocations: BTreeSet<Name>,
    idle_since: Time,
    /// Its pod is being deleted: it takes no more work, and stops once it has none.
    pub draining: bool,
}

#[derive(Clone, Copy)]
struct Life {
    max_restarts: i32,
    restarts: i32,
    span: Option<Duration>,
}

impl Raylet {
    pub fn idle_since(&self) -> Option<Time> {
        self.allocations.is_empty().then_some(self.idle_since)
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
        self.stopped.keys()
    }

    pub fn has_stopped(&self, pod: &str) -> bool {
        self.stopped.get(pod).is_some()
    }

    /// Each request of actors that is pending, and how many times.
    pub fn demand(&self) -> impl Iterator<Item = (&Resources, usize)> {
        self.waiting_actors.iter().map(|(request, actors)| (&**request, actors.len()))
    }

    /// Each placement group that is pending, with its bundles that have no host.
    pub fn placement_groups(&self) -> impl Iterator<Item = (&PlacementGroup, Bundles)> {
        self.waiting_bundles
            .iter()
            .map(|(placement_group, names)| (placement_group, self.bundles(names)))
    }

    pub fn placement_groups_on<'a>(
        &'a self,
        node: &'a Raylet,
    ) -> impl Iterator<Item = &'a PlacementGroup> {
        node.allocations.iter().filter_map(|name| self.allocations[name].0.placement_group.as_ref())
    }

    pub fn requested_resources(&self) -> &Bundles {
        &self.requested_resources
    }

    /// How long an actor runs, each time that it starts.
    pub fn lifetime(&self, actor: &str) -> Option<Duration> {
        self.allocations.get(actor)?.1.span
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
            allocations: BTreeSet::new(),
            idle_since: now,
            draining: false,
        };
        self.stopped.remove(pod);
        self.nodes.insert(pod.clone(), raylet);
        self.place(std::slice::from_ref(pod));
    }

    /// What SIGTERM does to a node that is in use. Returns whether it is.
    pub fn drain_if_busy(&mut self, pod: &Name) -> bool {
        self.nodes
            .get_mut(pod)
            .filter(|node| !node.allocations.is_empty())
            .map(|node| node.draining = true)
            .is_some()
    }

    /// Ends a node now. Its actors restart if they may, and its bundles always do.
    pub fn stop(&mut self, pod: &Name, state: RayNodeState) {
        self.stop_together(std::slice::from_ref(pod), state);
    }

    /// What loses its host does not move to another of these.
    pub fn stop_together(&mut self, pods: &[Name], state: RayNodeState) {
        let displaced: usize = pods.iter().map(|pod| self.remove(pod, state)).sum();
        if displaced > 0 {
            self.place_anywhere();
        }
    }

    /// Returns how many claims it held.
    fn remove(&mut self, pod: &Name, state: RayNodeState) -> usize {
        let Some(node) = self.nodes.remove(pod) else { return 0 };
        self.stopped.insert(pod.clone(), ());
        self.changes.push(Change::RayNode(RayNode {
            pod: pod.clone(),
            state,
            resources: node.total,
        }));
        for name in &node.allocations {
            let Some((_, life)) = self.allocations.get_mut(name) else { continue };
            // A drain counts as a preemption, which uses up no restart.
            let may_restart = life.max_restarts == WITHOUT_LIMIT
                || life.restarts < life.max_restarts
                || (node.draining && life.max_restarts > 0);
            life.restarts += i32::from(!node.draining);
            self.set_state(
                name,
                if may_restart { AllocationState::Pending } else { AllocationState::Dead },
            );
        }
        node.allocations.len()
    }

    pub fn act(&mut self, now: Time, action: &RayAction) {
        match action {
            &RayAction::Create(AllocationSet { ref allocations, max_restarts, lifetime }) => {
                for allocation in allocations {
                    let max_restarts =
                        if allocation.is_actor() { max_restarts } else { WITHOUT_LIMIT };
                    let life = Life { max_restarts, restarts: 0, span: lifetime };
                    self.allocations.insert(allocation.name.clone(), (allocation.clone(), life));
                    self.set_state(&allocation.name, AllocationState::Pending);
                }
                self.place_anywhere();
            }
            RayAction::End(names) => self.end(now, names),
            RayAction::RequestResources { cluster, bundles } => {
                self.requested_resources.clone_from(bundles);
                let (cluster, bundles) = (cluster.clone(), bundles.clone());
                self.changes.push(Change::RequestedResources { cluster, bundles });
            }
        }
    }

    /// Names that are not this cluster's are passed over.
    pub fn end(&mut self, now: Time, names: &[Name]) {
        let mut freed = BTreeSet::new();
        for name in names {
            let Some((allocation, _)) = self.allocations.get(name) else { continue };
            if let AllocationState::Alive(pod) = &allocation.state
                && let Some(node) = self.nodes.get_mut(pod)
            {
                node.allocations.remove(name);
                node.available += &allocation.resources;
                node.idle_since = now;
                freed.insert(pod.clone());
            }
            self.set_state(name, AllocationState::Dead);
        }
        let is_waiting = |name: &Name| self.allocations[name].0.state == AllocationState::Pending;
        self.waiting_actors.values_mut().for_each(|queue| queue.retain(is_waiting));
        self.waiting_bundles.retain(|_, bundles| bundles.iter().all(is_waiting));
        for pod in &freed {
            if self.nodes[pod].draining && self.nodes[pod].allocations.is_empty() {
                self.stop(pod, RayNodeState::Stopped);
            }
        }
        self.place(&Vec::from_iter(freed));
    }

    /// Without fault tolerance, everything goes with the head.
    pub fn shut_down(&mut self, now: Time) {
        let allocations = self.allocations.keys().cloned().collect_vec();
        for name in &allocations {
            self.allocations.get_mut(name).into_iter().for_each(|(_, life)| life.max_restarts = 0);
        }
        for pod in self.nodes.keys().cloned().collect_vec() {
            self.stop(&pod, RayNodeState::Lost);
        }
        self.end(now, &allocations);
    }

    fn place_anywhere(&mut self) {
        self.place(&self.nodes.keys().cloned().collect_vec());
    }

    /// `candidates` are the nodes that have gained room.
    fn place(&mut self, candidates: &[Name]) {
        for (placement_group, names) in std::mem::take(&mut self.waiting_bundles) {
            match self.hosts_for(&placement_group, &self.bundles(&names)) {
                Some(pods) => names.iter().zip(pods).for_each(|(name, pod)| self.grant(name, &pod)),
                None => _ = self.waiting_bundles.insert(placement_group, names),
            }
        }
        for (request, mut queue) in std::mem::take(&mut self.waiting_actors) {
            let open = candidates
                .iter()
                .filter_map(|pod| Some((self.nodes.get(pod).filter(|node| !node.draining)?, pod)));
            let mut best: BinaryHeap<_> =
                open.map(|(node, pod)| Reverse((node.fullness(), pod))).collect();
            while let Some(Reverse((_, pod))) = best.pop() {
                if request.fits_in(&self.nodes[pod].available) {
                    let Some(name) = queue.pop_front() else { break };
                    self.grant(&name, pod);
                    best.push(Reverse((self.nodes[pod].fullness(), pod)));
                }
            }
            if !queue.is_empty() {
                self.waiting_actors.insert(request, queue);
            }
        }
    }

    fn hosts_for(&self, placement_group: &PlacementGroup, bundles: &Bundles) -> Option<Vec<Name>> {
        let spreads = placement_group.strategy == PlacementStrategy::StrictSpread;
        if spreads && self.nodes.len() < bundles.len() {
            return None;
        }
        let is_barred = |node| spreads && self.placement_groups_on(node).contains(placement_group);
        let open = self.nodes().filter(|(_, node)| !node.draining && !is_barred(node));
        let (pods, rooms): (Vec<_>, _) =
            open.map(|(pod, node)| (pod, node.available.clone())).unzip();
        Some(
            packing::fit(placement_group.strategy, bundles, rooms)?
                .into_iter()
                .map(|room| pods[room].clone())
                .collect(),
        )
    }

    fn bundles(&self, names: &[Name]) -> Bundles {
        names.iter().map(|name| self.allocations[name].0.resources.clone()).collect()
    }

    fn grant(&mut self, name: &Name, pod: &Name) {
        if let Some(node) = self.nodes.get_mut(pod) {
            node.available -= &self.allocations[name].0.resources;
            node.allocations.insert(name.clone());
            self.set_state(name, AllocationState::Alive(pod.clone()));
        }
    }

    fn set_state(&mut self, name: &Name, state: AllocationState) {
        let Some((allocation, _)) = self.allocations.get_mut(name) else { return };
        match (&state, &allocation.placement_group) {
            (AllocationState::Pending, Some(placement_group)) => {
                self.waiting_bundles.entry(placement_group.clone()).or_default().push(name.clone())
            }
            (AllocationState::Pending, None) => self
                .waiting_actors
                .entry(allocation.resources.clone())
                .or_default()
                .push_back(name.clone()),
            _ => {}
        }
        allocation.state = state;
        self.changes.push(Change::RayAllocation(allocation.clone()));
    }
}
