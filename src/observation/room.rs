//! Does this fit there? The questions about free room that need more than one node to answer.

use std::sync::Arc;

use itertools::Itertools;

use super::{Actor, Pod, World};
use crate::{
    fleet::Node,
    manifest::{Group, ray},
    units::{Name, Resources},
};

impl World {
    /// A node that one more replica of `group` would run on, if the pods in `ignored` were gone.
    pub fn room_for_replica<'a>(
        &'a self,
        group: &Group,
        ignored: &[&Arc<Pod>],
    ) -> Option<&'a Arc<Node>> {
        let ignored =
            ignored.iter().filter_map(|pod| Some((pod.occupies()?, pod))).into_group_map();
        let ignored_on = |node: &Node| ignored.get(&node.name).map_or(&[][..], Vec::as_slice);
        let room = |node: &Node| {
            let used = ignored_on(node)
                .iter()
                .fold(self.used(&node.name).clone(), |used, pod| used.minus(&pod.needs.requests));
            node.room_for(&group.template.needs, &used)
        };
        let holds_it = |nodes: Vec<&'a Arc<Node>>| {
            let mut total = 0u64;
            nodes.into_iter().find(|node| {
                total = total.saturating_add(room(node));
                total >= group.hosts.into()
            })
        };
        if !group.spans_a_slice() {
            return holds_it(self.nodes().collect());
        }
        let is_taken = |node: &Arc<Node>| {
            self.pods_on(&node.name).filter(|pod| pod.needs.wants_tpus()).count()
                > ignored_on(node).len()
        };
        self.slices()
            .filter(|slice| !self.nodes_of_slice(slice).any(is_taken))
            .find_map(|slice| holds_it(self.nodes_of_slice(slice).collect()))
    }

    /// What the Ray node in a pod has left for actors.
    pub fn spare(&self, pod: &Pod) -> Option<Resources> {
        let total = &self
            .ray_node(&pod.name)
            .filter(|_| pod.is_live() && self.runs_ray(&pod.name))?
            .resources;
        Some(self.actors_on(&pod.name).fold(Resources::clone(total), |spare, actor| {
            spare.minus(&ray::footprint(&actor.resources))
        }))
    }

    /// A pending actor, and a host that has room for it now.
    pub fn placeable_actor(&self, cluster: &Name) -> Option<(&Actor, &Arc<Pod>)> {
        let kinds = self.pending_kinds(cluster);
        let mut hosts = self
            .pods()
            .take_while(|_| !kinds.is_empty())
            .filter(|pod| pod.cluster() == Some(cluster));
        hosts.find_map(|pod| {
            let spare = self.spare(pod)?;
            Some((*kinds.iter().find(|actor| actor.resources.fits_in(&spare))?, pod))
        })
    }

    /// One pending actor for each different request.
    pub fn pending_kinds(&self, cluster: &Name) -> Vec<&Actor> {
        let mut kinds: Vec<&Actor> = Vec::new();
        for actor in self.pending_actors(cluster) {
            if kinds.iter().all(|kind| kind.resources != actor.resources) {
                kinds.push(actor);
            }
        }
        kinds
    }
}
