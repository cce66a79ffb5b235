//! Finds the demand that a Ray cluster has not served yet, and whether its hosts could serve it.

use std::{fmt, sync::Arc};

use chipless_core::{
    observation::World,
    ray,
    ray::{Bundles, PlacementStrategy, RayAllocation},
    units::{Name, Resources, short_list},
};
use itertools::Itertools;

use super::packing;

pub enum PendingDemand<'a> {
    /// Actors that ask for the same resources. One host for one of them would be progress.
    Actors(Vec<&'a RayAllocation>),
    /// The bundles of one placement group that have no host.
    PlacementGroup(Vec<&'a RayAllocation>),
    /// The size that `request_resources` asks of the cluster, whether or not it is in use.
    RequestedResources(&'a Bundles),
}

pub fn pending<'a>(world: &'a World, cluster: &Name) -> Vec<PendingDemand<'a>> {
    let allocations = world.ray.pending_allocations(cluster);
    let alike = allocations.into_group_map_by(|allocation| {
        (&allocation.placement_group, allocation.is_actor().then_some(&allocation.resources))
    });
    let mut demands = Vec::new();
    for allocations in alike.into_values().sorted_by_key(|allocations| &allocations[0].name) {
        demands.push(if allocations[0].is_actor() {
            PendingDemand::Actors(allocations)
        } else {
            PendingDemand::PlacementGroup(allocations)
        });
    }
    if unmet_requests(world, cluster) > 0 {
        demands.push(PendingDemand::RequestedResources(world.ray.requested_resources(cluster)));
    }
    demands
}

/// Returns demand that a cluster has room for now, and so is about to serve.
pub fn placeable<'a>(world: &'a World, cluster: &Name) -> Option<PendingDemand<'a>> {
    pending(world, cluster).into_iter().find(|demand| demand.fits(world, cluster, &[]))
}

/// Returns how many bundles of `request_resources` a cluster is too small for.
pub fn unmet_requests(world: &World, cluster: &Name) -> usize {
    let bundles = world.ray.requested_resources(cluster);
    if bundles.is_empty() {
        return 0;
    }
    let hosts = world.ray_hosts(cluster).map(|(_, total)| total.clone());
    packing::left_over(bundles, hosts.collect())
}

impl PendingDemand<'_> {
    /// Returns whether a cluster's Ray nodes would serve it, if new ones that offer `more` joined.
    pub fn fits(&self, world: &World, cluster: &Name, more: &[Resources]) -> bool {
        let hosts = world.ray_hosts(cluster);
        let more = more.iter().cloned();
        let free = |(pod, total): (&Name, &Resources)| {
            let mut free = total.clone();
            for allocation in world.ray.allocations_on(pod) {
                free -= &ray::footprint(&allocation.resources);
            }
            free
        };
        match self {
            Self::Actors(actors) => {
                more.chain(hosts.map(free)).any(|free| actors[0].resources.fits_in(&free))
            }
            Self::PlacementGroup(allocations) => {
                let group = &allocations[0].placement_group;
                let strategy = group.as_ref().expect("a bundle has a placement group").strategy;
                let is_taken = |pod: &Name| {
                    strategy == PlacementStrategy::StrictSpread
                        && world
                            .ray
                            .allocations_on(pod)
                            .any(|other| other.placement_group == *group)
                };
                let hosts = hosts.filter(|(pod, _)| !is_taken(pod)).map(free).chain(more);
                let bundles: Vec<Arc<Resources>> =
                    allocations.iter().map(|bundle| bundle.resources.clone()).collect();
                packing::fits(strategy, &bundles, hosts.collect())
            }
            Self::RequestedResources(bundles) => {
                let hosts = hosts.map(|(_, total)| total.clone()).chain(more);
                packing::left_over(bundles, hosts.collect()) == 0
            }
        }
    }

    pub fn allocations(&self) -> &[&RayAllocation] {
        match self {
            Self::Actors(allocations) | Self::PlacementGroup(allocations) => allocations,
            Self::RequestedResources(_) => &[],
        }
    }

    /// Returns the distinct sets of resources that the demand asks of single hosts.
    pub fn shapes(&self) -> Vec<&Resources> {
        let shapes = match self {
            Self::Actors(actors) => vec![&actors[0].resources],
            Self::PlacementGroup(allocations) => {
                allocations.iter().map(|allocation| &allocation.resources).collect()
            }
            Self::RequestedResources(bundles) => bundles.iter().collect(),
        };
        shapes.into_iter().map(|shape| &**shape).unique().collect()
    }
}

impl fmt::Display for PendingDemand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = match self {
            Self::RequestedResources(_) => "request_resources".into(),
            _ => short_list(self.allocations().iter().map(|allocation| &allocation.name)),
        };
        write!(f, "{names} still pending for {}", short_list(self.shapes()))
    }
}
