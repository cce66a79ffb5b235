//! Finds the demand that a Ray cluster has not served yet, and whether its hosts could serve it.

use std::fmt;

use chipless_core::{
    observation::World,
    ray::{Bundles, Offer, PlacementStrategy, RayAllocation, Request},
    units::{Name, short_list},
};
use itertools::Itertools;

use super::{free_resources, packing};

pub enum PendingDemand<'a> {
    /// Actors or tasks that ask for the same. One host for one of them would be progress.
    Alike(Vec<&'a RayAllocation>),
    /// The bundles of one placement group that have no host.
    PlacementGroup(Vec<&'a RayAllocation>),
    /// The size that `request_resources` asks of the cluster, whether or not it is in use.
    RequestedResources(&'a Bundles),
}

pub fn pending<'a>(world: &'a World, cluster: &Name) -> Vec<PendingDemand<'a>> {
    let allocations = world.ray.pending_allocations(cluster);
    let alike = allocations.into_group_map_by(|allocation| {
        allocation.placement_group.as_ref().ok_or(&allocation.request)
    });
    let mut demands = Vec::new();
    for allocations in alike.into_values().sorted_by_key(|allocations| &allocations[0].name) {
        demands.push(match allocations[0].placement_group {
            Some(_) => PendingDemand::PlacementGroup(allocations),
            None => PendingDemand::Alike(allocations),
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
    packing::left_over(bundles, world.ray_hosts(cluster).map(|(_, offer)| offer.clone()).collect())
}

impl PendingDemand<'_> {
    /// Returns whether a cluster's Ray nodes would serve it, if new ones that offer `more` joined.
    pub fn fits(&self, world: &World, cluster: &Name, more: &[Offer]) -> bool {
        self.fits_without(world, cluster, more, None)
    }

    /// Works like [`Self::fits`], as if the Ray node in the pod `gone` had left.
    pub fn fits_without(
        &self,
        world: &World,
        cluster: &Name,
        more: &[Offer],
        gone: Option<&Name>,
    ) -> bool {
        let hosts = world.ray_hosts(cluster).filter(|(pod, _)| Some(*pod) != gone);
        let more = more.iter().cloned();
        let free = |(pod, offer)| free_resources::on_host(world, pod, offer);
        match self {
            Self::Alike(alike) => {
                more.chain(hosts.map(free)).any(|free| alike[0].request.fits(&free))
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
                let bundles = allocations.iter().map(|bundle| &bundle.request);
                packing::fits(strategy, bundles, hosts.collect())
            }
            Self::RequestedResources(bundles) => {
                let hosts = hosts.map(|(_, offer)| offer.clone()).chain(more);
                packing::left_over(bundles, hosts.collect()) == 0
            }
        }
    }

    pub fn allocations(&self) -> &[&RayAllocation] {
        match self {
            Self::Alike(allocations) | Self::PlacementGroup(allocations) => allocations,
            Self::RequestedResources(_) => &[],
        }
    }

    /// Returns the distinct requests that the demand makes of single hosts.
    pub fn shapes(&self) -> Vec<Request> {
        match self {
            Self::Alike(alike) => vec![alike[0].request.clone()],
            Self::PlacementGroup(bundles) => {
                bundles.iter().map(|bundle| &bundle.request).unique().cloned().collect()
            }
            Self::RequestedResources(bundles) => {
                bundles.iter().unique().cloned().map(Request::from).collect()
            }
        }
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
