//! Places what is pending: bundles first, and then actors and tasks.

use std::{cmp::Reverse, collections::BinaryHeap};

use chipless_core::{
    ray::{
        AllocationKind, AllocationState, BundleChoice, PlacementGroup, PlacementStrategy, Request,
    },
    units::Name,
};
use itertools::Itertools;

use super::{Capacity, Gcs, packing};

impl Gcs {
    pub(super) fn place_anywhere(&mut self) {
        self.place(&self.nodes.keys().cloned().collect_vec());
    }

    /// Actors and tasks are tried only on `candidates`, the nodes that have gained free resources.
    pub(super) fn place(&mut self, candidates: &[Name]) {
        if self.is_up {
            self.place_bundles();
            self.place_inside_bundles();
            self.place_on_nodes(candidates);
        }
    }

    fn place_bundles(&mut self) {
        for (placement_group, names) in std::mem::take(&mut self.waiting_bundles) {
            if let Some(pods) = self.hosts_for(&placement_group, &self.requests_of(&names)) {
                for (name, pod) in names.iter().zip(pods) {
                    self.grant_on_node(name, &pod);
                }
            } else {
                self.waiting_bundles.insert(placement_group, names);
            }
        }
    }

    fn hosts_for(&self, group: &PlacementGroup, bundles: &[Request]) -> Option<Vec<Name>> {
        let spreads = group.strategy == PlacementStrategy::StrictSpread;
        if spreads && self.nodes.len() < bundles.len() {
            return None;
        }
        let is_excluded = |node| spreads && self.placement_groups_on(node).contains(group);
        let open = self.nodes().filter(|(_, node)| !node.draining && !is_excluded(node));
        let (pods, hosts): (Vec<_>, _) =
            open.map(|(pod, node)| (pod, (node.capacity.clone(), &*node.offer.labels))).unzip();
        let chosen = packing::fit(group.strategy, bundles, hosts)?;
        Some(chosen.into_iter().map(|index| pods[index].clone()).collect())
    }

    /// Places each waiting actor or task on the least loaded of the candidates that it fits on.
    fn place_on_nodes(&mut self, candidates: &[Name]) {
        for (request, mut queue) in std::mem::take(&mut self.waiting) {
            // Serve spreads its replicas from the start.
            let spreads = queue.front().is_some_and(|name| {
                self.allocations[name].allocation.kind == AllocationKind::Other
            });
            let load = |gcs: &Self, pod: &Name| {
                let node = gcs.nodes.get(pod).filter(|node| node.can_take(&request))?;
                Some(if spreads { node.allocations.len() as i64 } else { node.utilization() })
            };
            let mut best: BinaryHeap<_> = candidates
                .iter()
                .filter_map(|pod| Some(Reverse((load(self, pod)?, pod))))
                .collect();
            while let Some(Reverse((_, pod))) = best.pop()
                && let Some(name) = queue.pop_front()
            {
                self.grant_on_node(&name, pod);
                best.extend(load(self, pod).map(|load| Reverse((load, pod))));
            }
            if !queue.is_empty() {
                self.waiting.insert(request, queue);
            }
        }
    }

    fn place_inside_bundles(&mut self) {
        for ((choice, request), mut queue) in std::mem::take(&mut self.waiting_inside) {
            for bundle in self.bundles_in(&choice) {
                while self.has_room_in(&bundle, &request)
                    && let Some(name) = queue.pop_front()
                {
                    self.grant_in_bundle(&name, &bundle);
                }
            }
            if !queue.is_empty() {
                self.waiting_inside.insert((choice, request), queue);
            }
        }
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
            tracked.inner = Some(Capacity::new(resources));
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
