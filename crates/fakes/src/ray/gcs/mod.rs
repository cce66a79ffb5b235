//! Fakes the GCS of one Ray cluster. It tracks the cluster's nodes, and places its actors, tasks
//! and placement groups on them.

mod capacity;
mod node;
pub mod packing;
mod placement;
mod waiting_groups;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

pub use capacity::Capacity;
use capacity::SharedGpu;
use chipless_core::{
    observation::{Change, World},
    ray::{
        AllocationKind, AllocationSet, AllocationState, BundleChoice, Bundles, Offer,
        PlacementGroup, RayAllocation, RayNode, RayNodeState, Request,
    },
    units::{Name, OrderedHashMap, Time},
};
use foldhash::HashMap;
use itertools::Itertools;
pub use node::Raylet;
use waiting_groups::WaitingGroups;

use crate::Vacancies;

pub(super) const UNLIMITED_RESTARTS: i32 = -1;

/// The state of one cluster. Its methods record each change, for the caller to take and publish.
#[derive(Default)]
pub struct Gcs {
    /// A fault-tolerant GCS keeps its state while its head is down, but places nothing.
    is_up: bool,
    nodes: OrderedHashMap<Name, Raylet>,
    vacancies: Vacancies<Request, Name>,
    stopped: OrderedHashMap<Name, ()>,
    allocations: OrderedHashMap<Name, TrackedAllocation>,
    /// The bundles of each placement group that has not been removed.
    groups: HashMap<Name, Vec<Name>>,
    /// The actors and tasks that wait for a node.
    waiting: BTreeMap<Request, VecDeque<Name>>,
    /// The actors and tasks that wait for room in a placement group.
    waiting_inside: BTreeMap<(BundleChoice, Request), VecDeque<Name>>,
    /// The placement groups in which something may have room now.
    groups_to_fill: BTreeSet<Name>,
    waiting_groups: WaitingGroups,
    requested_resources: Bundles,
    changes: Vec<Change>,
}

struct TrackedAllocation {
    allocation: Arc<RayAllocation>,
    max_restarts: i32,
    restarts: i32,
    lifetime: Option<Duration>,
    gpu: Option<SharedGpu>,
    /// The bundle that an actor or a task runs in.
    bundle: Option<Name>,
    /// What a placed bundle has left for those.
    inner: Option<Box<Capacity>>,
}

impl Gcs {
    pub(super) fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub(super) fn is_up(&self) -> bool {
        self.is_up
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

    /// Returns when the next idle node reaches its group's time-out, or `latest` if that is sooner.
    pub fn next_idle_deadline(&self, now: Time, world: &World, latest: Time) -> Time {
        let deadline = |(pod, raylet): (&Name, &Raylet)| {
            let (_, group) = world.ray.group(&world.pods.get(pod)?.worker()?.group)?;
            Some(raylet.idle_since()? + group.idle_timeout).filter(|&deadline| deadline >= now)
        };
        self.nodes().filter_map(deadline).fold(latest, Time::min)
    }

    /// Returns each distinct request of the pending actors and tasks, with how many make it.
    pub fn demand(&self) -> impl Iterator<Item = (&Request, usize)> {
        self.waiting.iter().map(|(request, names)| (request, names.len()))
    }

    /// Returns each pending placement group, with its bundles that have no node.
    pub fn placement_groups(&self) -> impl Iterator<Item = (&PlacementGroup, &[Request])> {
        self.waiting_groups.iter()
    }

    /// Returns the request of each pending bundle, and those of the pending actors and tasks.
    pub fn pending_requests(&self) -> impl Iterator<Item = &Request> {
        self.placement_groups().flat_map(|(_, bundles)| bundles).chain(self.waiting.keys())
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

    /// Returns how long an actor or a task runs each time that it starts.
    pub(super) fn lifetime(&self, name: &str) -> Option<Duration> {
        self.allocations.get(name)?.lifetime
    }

    pub(super) fn come_up(&mut self) {
        self.is_up = true;
        self.place();
    }

    /// Ends what dies with any head: the tasks, whose driver runs there, and `request_resources`,
    /// which the GCS holds only in memory.
    pub(super) fn go_down(&mut self, now: Time, cluster: &Name) {
        self.is_up = false;
        self.request_resources(cluster, Bundles::new());
        let tasks = self.allocations.values().map(|tracked| &tracked.allocation);
        let tasks = tasks.filter(|allocation| allocation.kind == AllocationKind::Task);
        self.end(now, &tasks.map(|task| task.name.clone()).collect_vec());
    }

    /// Ends every node and all work.
    pub(super) fn shut_down(&mut self, now: Time) {
        let allocations = self.allocations.keys().cloned().collect_vec();
        for name in &allocations {
            if let Some(tracked) = self.allocations.get_mut(name) {
                tracked.max_restarts = 0;
            }
        }
        self.stop(&self.nodes.keys().cloned().collect_vec(), RayNodeState::Lost);
        self.end(now, &allocations);
    }

    pub(super) fn join(&mut self, now: Time, pod: &Name, offer: Arc<Offer>) {
        let node = RayNode { pod: pod.clone(), state: RayNodeState::Alive, offer: offer.clone() };
        self.changes.push(Change::RayNode(node));
        self.stopped.remove(pod);
        self.waiting_groups.note_room(&offer.resources);
        self.nodes.insert(pod.clone(), Raylet::new(now, offer));
        self.vacancies.open(pod.clone());
        self.place();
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

    /// Ends nodes, all at once, so that nothing moves from one of them to another. Their actors
    /// and tasks start again if they may, and their bundles always do.
    pub(super) fn stop(&mut self, pods: &[Name], state: RayNodeState) {
        let displaced: usize = pods.iter().map(|pod| self.remove(pod, state)).sum();
        if displaced > 0 {
            self.place();
        }
    }

    /// Removes a node, and returns how many allocations it held.
    fn remove(&mut self, pod: &Name, state: RayNodeState) -> usize {
        let Some(node) = self.nodes.remove(pod) else { return 0 };
        self.vacancies.remove(pod);
        self.stopped.insert(pod.clone(), ());
        self.changes.push(Change::RayNode(RayNode { pod: pod.clone(), state, offer: node.offer }));
        for name in node.allocations.iter() {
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

    pub(super) fn create(&mut self, set: &AllocationSet) {
        for allocation in &set.allocations {
            let mut max_restarts = set.max_restarts;
            if let Some(group) = &allocation.placement_group {
                max_restarts = UNLIMITED_RESTARTS;
                self.groups.entry(group.name.clone()).or_default().push(allocation.name.clone());
            }
            self.track(allocation.clone(), max_restarts, set.lifetime);
            self.set_state(&allocation.name, AllocationState::Pending);
        }
        self.place();
    }

    /// Runs something that asks for no resources on one node, for a while.
    pub(super) fn run_on(&mut self, pod: &Name, allocation: RayAllocation, lifetime: Duration) {
        if self.nodes.contains_key(pod) {
            let name = allocation.name.clone();
            self.track(allocation, 0, Some(lifetime));
            self.grant_on_node(&name, pod);
        }
    }

    fn track(&mut self, allocation: RayAllocation, max_restarts: i32, lifetime: Option<Duration>) {
        let name = allocation.name.clone();
        let tracked = TrackedAllocation {
            allocation: allocation.into(),
            max_restarts,
            restarts: 0,
            lifetime,
            gpu: None,
            bundle: None,
            inner: None,
        };
        self.allocations.insert(name, tracked);
    }

    pub(super) fn request_resources(&mut self, cluster: &Name, bundles: Bundles) {
        self.requested_resources.clone_from(&bundles);
        self.changes.push(Change::RequestedResources { cluster: cluster.clone(), bundles });
    }

    /// Ends an actor or a task whose time is up.
    pub(super) fn finish(&mut self, now: Time, name: &Name) {
        let Some(tracked) = self.allocations.get(name) else { return };
        let is_a_task = tracked.allocation.kind == AllocationKind::Task;
        let state = if is_a_task { AllocationState::Finished } else { AllocationState::Dead };
        self.end_as(now, std::slice::from_ref(name), &state);
    }

    /// Kills actors and tasks, and removes placement groups along with all that is inside them.
    /// Ignores the names that belong to other clusters.
    pub(super) fn end(&mut self, now: Time, names: &[Name]) {
        let mut inside = Vec::new();
        for name in names {
            let bundle = self.allocations.get(name).map(|tracked| &tracked.allocation);
            if let Some(group) = bundle.and_then(|bundle| bundle.placement_group.as_ref())
                && let Some(bundles) = self.groups.remove(&group.name)
            {
                inside.extend(self.work_inside(&group.name, &bundles));
            }
        }
        self.end_as(now, &[&inside, names].concat(), &AllocationState::Dead);
    }

    fn work_inside(&self, group: &Name, bundles: &[Name]) -> Vec<Name> {
        let pods = bundles.iter().filter_map(|name| self.allocations[name].allocation.pod());
        let running =
            pods.unique().flat_map(|pod| self.nodes[pod].allocations.iter()).filter(|name| {
                self.allocations[*name]
                    .allocation
                    .inside
                    .as_ref()
                    .is_some_and(|it| it.group == *group)
            });
        running.chain(self.waiting_in(group).flat_map(|(_, queue)| queue)).cloned().collect()
    }

    fn end_as(&mut self, now: Time, names: &[Name], state: &AllocationState) {
        let mut drained = Vec::new();
        let mut was_any_waiting = false;
        for name in names {
            match self.allocations.get(name).map(|tracked| tracked.allocation.state.clone()) {
                Some(AllocationState::Alive(pod)) => {
                    self.release(now, name, &pod);
                    if self.nodes[&pod].draining && self.nodes[&pod].allocations.is_empty() {
                        drained.push(pod);
                    }
                }
                Some(AllocationState::Pending) => was_any_waiting = true,
                Some(AllocationState::Finished | AllocationState::Dead) | None => continue,
            }
            self.set_state(name, state.clone());
        }
        if was_any_waiting {
            self.forget_ended();
        }
        for pod in drained.iter().sorted() {
            self.remove(pod, RayNodeState::Stopped);
        }
        self.place();
    }

    /// Gives an allocation's resources back to its bundle, or else to its node.
    fn release(&mut self, now: Time, name: &Name, pod: &Name) {
        let Some(node) = self.nodes.get_mut(pod) else { return };
        node.allocations.remove(name);
        node.last_busy = now;
        self.vacancies.open(pod.clone());
        let TrackedAllocation { allocation, gpu, bundle, .. } = &self.allocations[name];
        let (resources, gpu) = (allocation.request.resources.clone(), *gpu);
        let capacity = match bundle.clone() {
            Some(bundle) => {
                self.allocations.get_mut(&bundle).and_then(|it| it.inner.as_deref_mut())
            }
            None => Some(&mut node.capacity),
        };
        if let Some(capacity) = capacity {
            capacity.give_back(&resources, gpu);
        }
        self.waiting_groups.note_room(&node.capacity.available);
    }

    fn forget_ended(&mut self) {
        let is_waiting = |name: &Name| !self.allocations[name].allocation.has_ended();
        for queue in self.waiting.values_mut().chain(self.waiting_inside.values_mut()) {
            queue.retain(is_waiting);
        }
        self.waiting.retain(|_, queue| !queue.is_empty());
    }

    fn set_state(&mut self, name: &Name, state: AllocationState) {
        let Some(TrackedAllocation { allocation, .. }) = self.allocations.get_mut(name) else {
            return;
        };
        let RayAllocation { request, placement_group, inside, .. } = &**allocation;
        match (&state, placement_group, inside) {
            (AllocationState::Pending, Some(group), _) => {
                let was_placed = allocation.pod().is_some();
                self.waiting_groups.add(group, name, request, was_placed);
            }
            (AllocationState::Pending, None, Some(choice)) => {
                let queue = self.waiting_inside.entry((choice.clone(), request.clone()));
                queue.or_default().push_back(name.clone());
            }
            (AllocationState::Pending, None, None) => {
                self.waiting.entry(request.clone()).or_default().push_back(name.clone());
            }
            (AllocationState::Alive(_), Some(group), _) => {
                self.groups_to_fill.insert(group.name.clone());
            }
            (_, Some(group), _) => _ = self.waiting_groups.remove(group),
            _ => {}
        }
        self.groups_to_fill.extend(inside.as_ref().map(|choice| choice.group.clone()));
        Arc::make_mut(allocation).state = state;
        self.changes.push(Change::RayAllocation(allocation.clone()));
    }
}
