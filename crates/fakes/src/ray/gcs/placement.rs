//! Places what is pending: bundles first, and then actors and tasks.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, VecDeque},
    iter::successors,
};

use chipless_core::{
    ray::{
        AllocationKind, AllocationState, BundleChoice, PlacementGroup, PlacementStrategy, Request,
    },
    units::Name,
};
use itertools::Itertools;

use super::{Capacity, Gcs, Raylet, packing};

impl Gcs {
    pub(super) fn place(&mut self) {
        if self.is_up {
            self.place_bundles();
            self.place_inside_bundles();
            self.place_on_nodes();
        }
    }

    fn place_bundles(&mut self) {
        let mut groups = self.waiting_groups.first_in_line();
        while let Some(group) = groups.pop_first() {
            let pods = self.hosts_for(&group);
            let unplaced = pods.iter().filter(|pod| pod.is_none()).count();
            if unplaced > 0 {
                self.waiting_groups.note_shortfall(&group, unplaced);
            } else if let Some((names, next_in_line)) = self.waiting_groups.remove(&group) {
                for (name, pod) in names.iter().zip(pods.iter().flatten()) {
                    self.grant_on_node(name, pod);
                }
                groups.extend(next_in_line);
            }
        }
    }

    /// Returns the node for each waiting bundle of a group, or `None` for one that fits nowhere.
    fn hosts_for(&mut self, group: &PlacementGroup) -> Vec<Option<Name>> {
        let mut vacancies = std::mem::take(&mut self.vacancies);
        let (nodes, bundles) = (&self.nodes, self.waiting_groups.bundles_of(group));
        let host = |pod: &Name| (nodes[pod].capacity.clone(), &*nodes[pod].offer.labels);
        let is_usable = |pod: &Name| match group.strategy {
            PlacementStrategy::StrictSpread => {
                !self.placement_groups_on(&nodes[pod]).contains(group)
            }
            PlacementStrategy::StrictPack => {
                packing::unplaced(group.strategy, bundles, vec![host(pod)]) == 0
            }
            PlacementStrategy::Pack | PlacementStrategy::Spread => true,
        };
        // The bundles go to the first nodes that have room, so no more than these can be chosen.
        let mut pods = BTreeSet::new();
        for request in bundles.iter().unique() {
            let has_room = |pod: &Name| nodes.get(pod).is_some_and(|node| node.can_take(request));
            let first = vacancies.find(request, None, has_room);
            let all = successors(first, |last| vacancies.find(request, Some(last), has_room));
            pods.extend(all.filter(is_usable).take(bundles.len()));
        }
        self.vacancies = vacancies;
        let pods = Vec::from_iter(pods);
        let chosen = packing::fit(group.strategy, bundles, pods.iter().map(host).collect());
        chosen.into_iter().map(|index| Some(pods[index?].clone())).collect()
    }

    fn place_on_nodes(&mut self) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|request, queue| {
            self.place_alike(request, queue);
            !queue.is_empty()
        });
        self.waiting = waiting;
    }

    /// Places each actor or task of a queue on the least loaded node that it fits on.
    fn place_alike(&mut self, request: &Request, queue: &mut VecDeque<Name>) {
        // Serve spreads its replicas from the start.
        let spreads = queue
            .front()
            .is_some_and(|name| self.allocations[name].allocation.kind == AllocationKind::Other);
        let load = |node: &Raylet| {
            if spreads { node.allocations.len() as i64 } else { node.utilization() }
        };
        let mut best = BinaryHeap::new();
        let mut last_seen = None;
        while let Some(name) = queue.front() {
            let has_room = |pod: &Name| self.nodes.get(pod).is_some_and(|it| it.can_take(request));
            // No later node can be better than one that has no load.
            while !matches!(best.peek(), Some(Reverse((0, _))))
                && let Some(pod) = self.vacancies.find(request, last_seen.as_ref(), has_room)
            {
                best.push(Reverse((load(&self.nodes[&pod]), pod.clone())));
                last_seen = Some(pod);
            }
            let Some(Reverse((_, pod))) = best.pop() else { return };
            self.grant_on_node(name, &pod);
            queue.pop_front();
            let node = &self.nodes[&pod];
            if node.can_take(request) {
                best.push(Reverse((load(node), pod)));
            }
        }
    }

    fn place_inside_bundles(&mut self) {
        for group in std::mem::take(&mut self.groups_to_fill) {
            let keys = self.waiting_in(&group).map(|(key, _)| key.clone()).collect_vec();
            for key @ (choice, request) in &keys {
                let Some(mut queue) = self.waiting_inside.remove(key) else { continue };
                for bundle in self.bundles_in(choice) {
                    while self.has_room_in(&bundle, request)
                        && let Some(name) = queue.pop_front()
                    {
                        self.grant_in_bundle(&name, &bundle);
                    }
                }
                if !queue.is_empty() {
                    self.waiting_inside.insert(key.clone(), queue);
                }
            }
        }
    }

    /// Returns each queue of the actors and tasks that wait for room in a placement group.
    pub(super) fn waiting_in(
        &self,
        group: &Name,
    ) -> impl Iterator<Item = (&(BundleChoice, Request), &VecDeque<Name>)> {
        let first = (BundleChoice { group: group.clone(), index: None }, Request::default());
        self.waiting_inside
            .range(first..)
            .take_while(move |((choice, _), _)| choice.group == *group)
    }

    fn bundles_in(&self, choice: &BundleChoice) -> Vec<Name> {
        let all = self.groups.get(&choice.group).map_or(&[][..], Vec::as_slice);
        match choice.index {
            Some(index) => Vec::from_iter(all.get(index).cloned()),
            None => all.to_vec(),
        }
    }

    fn has_room_in(&self, bundle: &Name, request: &Request) -> bool {
        let bundle = &self.allocations[bundle];
        let node = bundle.allocation.pod().and_then(|pod| self.nodes.get(pod));
        node.is_some_and(|node| !node.draining && request.selector.matches(&node.offer.labels))
            && bundle.inner.as_ref().is_some_and(|inner| inner.has_room_for(&request.resources))
    }

    pub(super) fn grant_on_node(&mut self, name: &Name, pod: &Name) {
        let Some(node) = self.nodes.get_mut(pod) else { return };
        let Some(tracked) = self.allocations.get_mut(name) else { return };
        let resources = &tracked.allocation.request.resources;
        tracked.gpu = node.capacity.take(resources);
        if tracked.allocation.kind == AllocationKind::Bundle {
            tracked.inner = Some(Capacity::new(resources).into());
        }
        node.allocations.insert(name.clone());
        self.set_state(name, AllocationState::Alive(pod.clone()));
    }

    fn grant_in_bundle(&mut self, name: &Name, bundle: &Name) {
        let resources = self.allocations[name].allocation.request.resources.clone();
        let Some(holder) = self.allocations.get_mut(bundle) else { return };
        let gpu = holder.inner.as_mut().and_then(|inner| inner.take(&resources));
        let Some(pod) = holder.allocation.pod().cloned() else { return };
        if let Some((tracked, node)) = self.allocations.get_mut(name).zip(self.nodes.get_mut(&pod))
        {
            tracked.gpu = gpu;
            tracked.bundle = Some(bundle.clone());
            node.allocations.insert(name.clone());
        }
        self.set_state(name, AllocationState::Alive(pod));
    }
}
