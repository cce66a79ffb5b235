//! Does this fit there? The questions about free room that need more than one node to answer.

use std::{collections::BTreeSet, fmt, sync::Arc};

use itertools::Itertools;

use super::{Bundles, Claim, Pod, Strategy, World};
use crate::{
    fleet::Node,
    manifest::{Needs, ray},
    units::{Name, Resources, some_of},
};

/// Something that a cluster is asked for and has not given.
pub enum Demand<'a> {
    /// Actors that ask for the same. One host for one of them would be progress.
    Actors(Vec<&'a Claim>),
    /// The bundles of one placement group that have no host.
    Gang(Vec<&'a Claim>),
    /// The size that `request_resources` asks of the cluster, in use or not.
    Floor(&'a Bundles),
}

impl World {
    /// A node that a team of `size` more pods would run on, if the pods in `ignored` were gone.
    /// One that uses TPUs needs a slice to itself.
    pub fn room_for_team<'a>(
        &'a self,
        needs: &Needs,
        size: u32,
        ignored: &[&Arc<Pod>],
    ) -> Option<&'a Arc<Node>> {
        let ignored =
            ignored.iter().filter_map(|pod| Some((pod.occupies()?, pod))).into_group_map();
        let ignored_on = |node: &Node| ignored.get(&node.name).map_or(&[][..], Vec::as_slice);
        let room = |node: &Node| {
            let used = ignored_on(node)
                .iter()
                .fold(self.used(&node.name).clone(), |used, pod| used.minus(&pod.needs.requests));
            node.room_for(needs, &used)
        };
        let holds_it = |nodes: Vec<&'a Arc<Node>>| {
            let mut total = 0u64;
            nodes.into_iter().find(|node| {
                total = total.saturating_add(room(node));
                total >= size.into()
            })
        };
        if size == 1 || !needs.wants_tpus() {
            return holds_it(self.nodes().collect());
        }
        let is_taken = |node: &&Arc<Node>| {
            self.pods_on(&node.name).filter(|pod| pod.needs.wants_tpus()).count()
                > ignored_on(node).len()
        };
        self.slices().filter(|nodes| !nodes.iter().any(is_taken)).find_map(holds_it)
    }

    pub fn demands(&self, cluster: &Name) -> Vec<Demand<'_>> {
        let alike = self.pending_claims(cluster).into_group_map_by(|claim| match &claim.gang {
            Some(gang) => Ok(gang),
            None => Err(&claim.resources),
        });
        let pending = alike.into_values().sorted_by_key(|claims| &claims[0].name).map(|claims| {
            if claims[0].is_actor() { Demand::Actors(claims) } else { Demand::Gang(claims) }
        });
        let is_short = self.short_of_floor(cluster, &[]) > 0;
        pending.chain(is_short.then(|| Demand::Floor(self.floor(cluster)))).collect()
    }

    /// Whether a cluster's Ray nodes would serve `demand`, joined by new ones that offer `more`.
    pub fn would_serve(&self, cluster: &Name, demand: &Demand<'_>, more: &[Resources]) -> bool {
        let (hosts, more) = (self.ray_hosts(cluster), more.iter().cloned());
        let spare = |(pod, total): (&Name, &Resources)| {
            self.claims_on(pod)
                .fold(total.clone(), |spare, claim| spare.minus(&ray::footprint(&claim.resources)))
        };
        match demand {
            Demand::Actors(actors) => {
                more.chain(hosts.map(spare)).any(|room| actors[0].resources.fits_in(&room))
            }
            Demand::Gang(claims) => {
                let gang = &claims[0].gang;
                let strategy = gang.as_ref().map(|gang| gang.strategy).unwrap_or_default();
                let is_barred = |pod: &Name| {
                    strategy == Strategy::StrictSpread
                        && self.claims_on(pod).any(|claim| claim.gang == *gang)
                };
                let rooms = hosts.filter(|(pod, _)| !is_barred(pod)).map(spare).chain(more);
                let bundles = claims.iter().map(|claim| claim.resources.clone()).collect_vec();
                strategy.fit(&bundles, rooms.collect()).is_some()
            }
            Demand::Floor(bundles) => {
                let rooms = hosts.map(|(_, total)| total.clone()).chain(more);
                Strategy::Pack.fit(bundles, rooms.collect()).is_some()
            }
        }
    }

    /// How many bundles of its floor a cluster would be too small for, without the pods in `ignored`.
    pub fn short_of_floor(&self, cluster: &Name, ignored: &[&Arc<Pod>]) -> usize {
        let floor = self.floor(cluster);
        if floor.is_empty() {
            return 0;
        }
        let ignored: BTreeSet<_> = ignored.iter().map(|pod| &pod.name).collect();
        let hosts = self.ray_hosts(cluster);
        let rooms = hosts.filter(|(pod, _)| !ignored.contains(pod)).map(|(_, total)| total.clone());
        Strategy::Pack.unplaced(floor, rooms.collect())
    }

    /// Demand that a cluster has room for now, and so is about to serve.
    pub fn placeable(&self, cluster: &Name) -> Option<Demand<'_>> {
        self.demands(cluster).into_iter().find(|demand| self.would_serve(cluster, demand, &[]))
    }

    /// Each pod that Ray can place work in, with all that it offers.
    fn ray_hosts<'a>(
        &'a self,
        cluster: &'a Name,
    ) -> impl Iterator<Item = (&'a Name, &'a Resources)> {
        let pods = self.pods().filter(move |pod| {
            pod.cluster() == Some(cluster) && pod.is_live() && self.runs_ray(&pod.name)
        });
        pods.filter_map(|pod| Some((&pod.name, &*self.ray_node(&pod.name)?.resources)))
    }
}

impl Demand<'_> {
    pub fn claims(&self) -> &[&Claim] {
        match self {
            Self::Actors(claims) | Self::Gang(claims) => claims,
            Self::Floor(_) => &[],
        }
    }

    /// What it asks of single hosts.
    pub fn shapes(&self) -> Vec<&Resources> {
        let shapes = match self {
            Self::Actors(actors) => vec![&actors[0].resources],
            Self::Gang(claims) => claims.iter().map(|claim| &claim.resources).collect(),
            Self::Floor(bundles) => bundles.iter().collect(),
        };
        shapes.into_iter().map(|shape| &**shape).unique().collect()
    }
}

impl fmt::Display for Demand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = match self {
            Self::Floor(_) => "request_resources".into(),
            _ => some_of(self.claims().iter().map(|claim| &claim.name)),
        };
        write!(f, "{names} still pending for {}", some_of(self.shapes()))
    }
}
