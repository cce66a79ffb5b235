//! Fakes the GCS of one Ray cluster. It tracks the cluster's nodes, and places its actors and
//! placement groups on them.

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

use super::packing;

/// Ray packs a node until it is this full, in thousandths, and then turns to the emptiest.
const SPREAD_THRESHOLD: i64 = 500;
const UNLIMITED_RESTARTS: i32 = -1;

/// The state of one cluster. Its methods record each change, for the caller to take and publish.
#[derive(Default)]
pub struct Gcs {
    nodes: OrderedHashMap<Name, Raylet>,
    stopped: OrderedHashMap<Name, ()>,
    allocations: OrderedHashMap<Name, TrackedAllocation>,
    waiting_actors: BTreeMap<Arc<Resources>, VecDeque<Name>>,
    waiting_bundles: BTreeMap<PlacementGroup, Vec<Name>>,
    requested_resources: Bundles,
    changes: Vec<Change>,
}

/// A Ray node that is alive.
pub struct Raylet {
    pub total: Arc<Resources>,
    pub available: Resources,
    allocations: BTreeSet<Name>,
    idle_since: Time,
    /// Whether its pod is being deleted. It then takes no more work, and stops once it has none.
    pub draining: bool,
}

/// An actor or a bundle, with the rules for its restarts.
struct TrackedAllocation {
    allocation: RayAllocation,
    max_restarts: i32,
    restarts: i32,
    lifetime: Option<Duration>,
}

impl Raylet {
    pub fn idle_since(&self) -> Option<Time> {
        self.allocations.is_empty().then_some(self.idle_since)
    }

    pub fn idle_for(&self, now: Time) -> Duration {
        self.idle_since().map_or(Duration::ZERO, |since| now - since)
    }

    /// Returns the utilization in thousandths, by CPU and memory alone, as Ray measures it.
    /// Anything below the spread threshold counts as zero.
    fn utilization(&self) -> i64 {
        let share = |name| {
            let total = self.total.get(name).as_f64();
            if total > 0.0 {
                (1000.0 * (1.0 - self.available.get(name).as_f64() / total)) as i64
            } else {
                0
            }
        };
        let utilization = share(ray::CPU).max(share(ray::MEMORY));
        if utilization < SPREAD_THRESHOLD { 0 } else { utilization }
    }
}

impl Gcs {
    pub(super) fn take_changes(&mut self) -> Vec<Change> {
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

    /// Returns each distinct request of the pending actors, with the number of actors that make it.
    pub fn demand(&self) -> impl Iterator<Item = (&Resources, usize)> {
        self.waiting_actors.iter().map(|(request, actors)| (&**request, actors.len()))
    }

    /// Returns each pending placement group, with its bundles that have no node.
    pub fn placement_groups(&self) -> impl Iterator<Item = (&PlacementGroup, Bundles)> {
        self.waiting_bundles
            .iter()
            .map(|(placement_group, names)| (placement_group, self.bundles(names)))
    }

    pub fn placement_groups_on<'a>(
        &'a self,
        node: &'a Raylet,
    ) -> impl Iterator<Item = &'a PlacementGroup> {
        node.allocations
            .iter()
            .filter_map(|name| self.allocations[name].allocation.placement_group.as_ref())
    }

    pub fn requested_resources(&self) -> &Bundles {
        &self.requested_resources
    }

    /// Returns how long an actor runs each time that it starts.
    pub(super) fn lifetime(&self, actor: &str) -> Option<Duration> {
        self.allocations.get(actor)?.lifetime
    }

    pub(super) fn join(&mut self, now: Time, pod: &Name, resources: Resources) {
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

    /// Starts to drain a node if it is in use, as SIGTERM does. Returns whether it is in use.
    pub(super) fn drain_if_busy(&mut self, pod: &Name) -> bool {
        let Some(node) = self.nodes.get_mut(pod) else { return false };
        let is_busy = !node.allocations.is_empty();
        if is_busy {
            node.draining = true;
        }
        is_busy
    }

    /// Ends a node now. Its actors restart if they may, and its bundles always do.
    pub(super) fn stop(&mut self, pod: &Name, state: RayNodeState) {
        self.stop_together(std::slice::from_ref(pod), state);
    }

    /// Ends several nodes at once, so that nothing moves from one of them to another.
    pub(super) fn stop_together(&mut self, pods: &[Name], state: RayNodeState) {
        let displaced: usize = pods.iter().map(|pod| self.remove(pod, state)).sum();
        if displaced > 0 {
            self.place_anywhere();
        }
    }

    /// Removes a node, and returns how many actors and bundles it held.
    fn remove(&mut self, pod: &Name, state: RayNodeState) -> usize {
        let Some(node) = self.nodes.remove(pod) else { return 0 };
        self.stopped.insert(pod.clone(), ());
        self.changes.push(Change::RayNode(RayNode {
            pod: pod.clone(),
            state,
            resources: node.total,
        }));
        for name in &node.allocations {
            let Some(tracked) = self.allocations.get_mut(name) else { continue };
            // A drain counts as a preemption, which uses up no restart.
            let may_restart = tracked.max_restarts == UNLIMITED_RESTARTS
                || tracked.restarts < tracked.max_restarts
                || (node.draining && tracked.max_restarts > 0);
            if !node.draining {
                tracked.restarts += 1;
            }
            let state = if may_restart { AllocationState::Pending } else { AllocationState::Dead };
            self.set_state(name, state);
        }
        node.allocations.len()
    }

    pub(super) fn act(&mut self, now: Time, action: &RayAction) {
        match action {
            &RayAction::Create(AllocationSet { ref allocations, max_restarts, lifetime }) => {
                for allocation in allocations {
                    let max_restarts =
                        if allocation.is_actor() { max_restarts } else { UNLIMITED_RESTARTS };
                    let tracked = TrackedAllocation {
                        allocation: allocation.clone(),
                        max_restarts,
                        restarts: 0,
                        lifetime,
                    };
                    self.allocations.insert(allocation.name.clone(), tracked);
                    self.set_state(&allocation.name, AllocationState::Pending);
                }
                self.place_anywhere();
            }
            RayAction::End(names) => self.end(now, names),
            RayAction::RequestResources { cluster, bundles } => {
                self.requested_resources.clone_from(bundles);
                self.changes.push(Change::RequestedResources {
                    cluster: cluster.clone(),
                    bundles: bundles.clone(),
                });
            }
        }
    }

    /// Ends actors and bundles. Ignores the names that belong to other clusters.
    fn end(&mut self, now: Time, names: &[Name]) {
        let mut freed = BTreeSet::new();
        for name in names {
            let Some(TrackedAllocation { allocation, .. }) = self.allocations.get(name) else {
                continue;
            };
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
        let is_waiting =
            |name: &Name| self.allocations[name].allocation.state == AllocationState::Pending;
        for queue in self.waiting_actors.values_mut() {
            queue.retain(is_waiting);
        }
        self.waiting_bundles.retain(|_, bundles| bundles.iter().all(is_waiting));
        for pod in &freed {
            if self.nodes[pod].draining && self.nodes[pod].allocations.is_empty() {
                self.stop(pod, RayNodeState::Stopped);
            }
        }
        self.place(&Vec::from_iter(freed));
    }

    /// Ends every node and actor. Without GCS fault tolerance, nothing outlives the head.
    pub(super) fn shut_down(&mut self, now: Time) {
        let allocations = self.allocations.keys().cloned().collect_vec();
        for name in &allocations {
            if let Some(tracked) = self.allocations.get_mut(name) {
                tracked.max_restarts = 0;
            }
        }
        for pod in self.nodes.keys().cloned().collect_vec() {
            self.stop(&pod, RayNodeState::Lost);
        }
        self.end(now, &allocations);
    }

    fn place_anywhere(&mut self) {
        self.place(&self.nodes.keys().cloned().collect_vec());
    }

    /// Places what is pending. Actors are tried only on `candidates`, the nodes that have gained
    /// free resources.
    fn place(&mut self, candidates: &[Name]) {
        self.place_bundles();
        self.place_actors(candidates);
    }

    fn place_bundles(&mut self) {
        for (placement_group, names) in std::mem::take(&mut self.waiting_bundles) {
            if let Some(pods) = self.hosts_for(&placement_group, &self.bundles(&names)) {
                for (name, pod) in names.iter().zip(pods) {
                    self.grant(name, &pod);
                }
            } else {
                self.waiting_bundles.insert(placement_group, names);
            }
        }
    }

    /// Places each waiting actor on the least utilized of the candidates that it fits on.
    fn place_actors(&mut self, candidates: &[Name]) {
        for (request, mut queue) in std::mem::take(&mut self.waiting_actors) {
            let open = candidates
                .iter()
                .filter_map(|pod| Some((self.nodes.get(pod).filter(|node| !node.draining)?, pod)));
            let mut best: BinaryHeap<_> =
                open.map(|(node, pod)| Reverse((node.utilization(), pod))).collect();
            while let Some(Reverse((_, pod))) = best.pop() {
                if request.fits_in(&self.nodes[pod].available) {
                    let Some(name) = queue.pop_front() else { break };
                    self.grant(&name, pod);
                    best.push(Reverse((self.nodes[pod].utilization(), pod)));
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
        let is_excluded =
            |node| spreads && self.placement_groups_on(node).contains(placement_group);
        let open = self.nodes().filter(|(_, node)| !node.draining && !is_excluded(node));
        let (pods, free): (Vec<_>, _) =
            open.map(|(pod, node)| (pod, node.available.clone())).unzip();
        let chosen = packing::fit(placement_group.strategy, bundles, free)?;
        Some(chosen.into_iter().map(|index| pods[index].clone()).collect())
    }

    fn bundles(&self, names: &[Name]) -> Bundles {
        names.iter().map(|name| self.allocations[name].allocation.resources.clone()).collect()
    }

    fn grant(&mut self, name: &Name, pod: &Name) {
        if let Some(node) = self.nodes.get_mut(pod) {
            node.available -= &self.allocations[name].allocation.resources;
            node.allocations.insert(name.clone());
            self.set_state(name, AllocationState::Alive(pod.clone()));
        }
    }

    fn set_state(&mut self, name: &Name, state: AllocationState) {
        let Some(TrackedAllocation { allocation, .. }) = self.allocations.get_mut(name) else {
            return;
        };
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
