//! Holds the hosts that a plan counts on, and packs pending demand onto them.

use std::{borrow::Cow, cmp::Reverse, sync::Arc, time::Duration};

use chipless_core::{
    observation::Pod,
    ray,
    ray::{Offer, PlacementGroup, PlacementStrategy, Request, WorkerGroup},
    units::{Resources, Time},
};
use chipless_fakes::ray::gcs::{Gcs, Raylet};
use foldhash::fast::RandomState;
use itertools::Itertools;

use super::packing::{Bin, Requests};

/// A host that exists or is counted on.
#[derive(Clone)]
pub struct PlannedHost<'a> {
    /// The head has no group.
    pub group: Option<&'a WorkerGroup>,
    /// The index of its instance. A host that is yet to be launched has none.
    pub instance: Option<usize>,
    pub pod: Option<&'a Arc<Pod>>,
    pub ray: Option<&'a Raylet>,
    pub offer: &'a Offer,
    /// The resources that are left for pending demand.
    pub free: Cow<'a, Resources>,
    pub idle: Duration,
    /// Whether pending demand is packed onto it.
    pub is_needed: bool,
    /// Whether a part of `request_resources` is packed onto it.
    pub holds_requested_resources: bool,
    /// Whether the autoscaler knows that its pod is unschedulable.
    pub is_stuck: bool,
}

/// The resources of a host that requests are packed against.
#[derive(Clone, Copy, PartialEq)]
enum Capacity {
    /// All of its resources, used or not. `request_resources` is packed against these.
    Total,
    Free,
}

/// The cluster as it would be if the plan so far were carried out.
#[derive(Clone)]
pub struct PlannedCluster<'a> {
    pub hosts: Vec<PlannedHost<'a>>,
    /// Each kind of host that can be launched, and how many more of it are allowed.
    pub launchable: Vec<(PlannedHost<'a>, usize)>,
}

impl PlannedCluster<'_> {
    /// Packs demand in Ray's order: `request_resources`, then placement groups, then actors and
    /// tasks.
    pub fn pack_demand(&mut self, gcs: &Gcs) {
        if !gcs.requested_resources().is_empty() {
            let bundles =
                gcs.requested_resources().iter().cloned().map(Request::from).collect_vec();
            self.pack_all_or_none(Requests::of(&bundles), Capacity::Total, |_| false);
        }
        let is_strict = |placement_group: &PlacementGroup| {
            matches!(
                placement_group.strategy,
                PlacementStrategy::StrictPack | PlacementStrategy::StrictSpread
            )
        };
        let hardest_first = |(placement_group, bundles): &(&PlacementGroup, Vec<Request>)| {
            Reverse((if is_strict(placement_group) { bundles.len() } else { 0 }, bundles.len()))
        };
        for (placement_group, bundles) in gcs.placement_groups().sorted_by_key(hardest_first) {
            self.pack_placement_group(placement_group, &bundles, gcs);
        }
        self.pack(&mut Requests::new(gcs.demand()), Capacity::Free, |host| host.is_stuck);
    }

    fn pack_placement_group(
        &mut self,
        placement_group: &PlacementGroup,
        bundles: &[Request],
        gcs: &Gcs,
    ) {
        let all = Request::combined(bundles);
        let demand = match placement_group.strategy {
            PlacementStrategy::Pack | PlacementStrategy::Spread => Requests::of(bundles),
            PlacementStrategy::StrictPack => Requests::new(std::iter::once((&all, 1))),
            PlacementStrategy::StrictSpread => Requests::of(bundles).one_to_a_host(),
        };
        self.pack_all_or_none(demand, Capacity::Free, |host| {
            placement_group.strategy == PlacementStrategy::StrictSpread
                && host
                    .ray
                    .is_some_and(|ray| gcs.placement_groups_on(ray).contains(placement_group))
        });
    }

    fn pack_all_or_none(
        &mut self,
        mut demand: Requests<'_>,
        capacity: Capacity,
        is_excluded: impl Fn(&PlannedHost<'_>) -> bool,
    ) {
        let mut attempt = self.clone();
        // A host that is stuck is counted on only for what no other could take.
        if attempt.pack(&mut demand, capacity, |host| host.is_stuck || is_excluded(host))
            || attempt.pack(&mut demand, capacity, |host| !host.is_stuck || is_excluded(host))
        {
            *self = attempt;
        }
    }

    /// Fills the existing hosts, and then new ones. Returns whether all of the demand fits.
    fn pack(
        &mut self,
        demand: &mut Requests<'_>,
        capacity: Capacity,
        is_excluded: impl Fn(&PlannedHost<'_>) -> bool,
    ) -> bool {
        if demand.is_met() {
            return true;
        }
        self.fill_existing(demand, capacity, &is_excluded);
        self.fill_new(demand, capacity, &is_excluded);
        demand.is_met()
    }

    fn fill_existing(
        &mut self,
        demand: &mut Requests<'_>,
        capacity: Capacity,
        is_excluded: impl Fn(&PlannedHost<'_>) -> bool,
    ) {
        // Hosts that are alike form a class, which is scored only once.
        let open = self.hosts.iter().enumerate().filter(|(_, host)| !is_excluded(host));
        let alike = open
            .map(|(index, host)| (demand.view_of(host.bin(capacity)), index))
            .into_group_map_with_hasher(RandomState::default());
        let (supply, mut classes): (Vec<_>, Vec<_>) = alike
            .into_iter()
            .sorted_by_key(|(_, class)| class[0])
            .map(|(bin, class)| ((bin, class.len()), class.into_iter()))
            .unzip();
        for (class, left) in demand.pack(&supply) {
            if let Some(index) = classes[class].next() {
                self.hosts[index].fill(capacity, left);
            }
        }
    }

    fn fill_new(
        &mut self,
        demand: &mut Requests<'_>,
        capacity: Capacity,
        is_excluded: impl Fn(&PlannedHost<'_>) -> bool,
    ) {
        let supply = self
            .launchable
            .iter()
            .map(|(new, count)| (new.bin(capacity), if is_excluded(new) { 0 } else { *count }));
        for (kind, left) in demand.pack(&supply.collect_vec()) {
            let (new, count) = &mut self.launchable[kind];
            *count -= 1;
            let mut host = new.clone();
            host.fill(capacity, left);
            self.hosts.push(host);
        }
    }
}

impl<'a> PlannedHost<'a> {
    pub fn new(group: Option<&'a WorkerGroup>, offer: &'a Offer) -> Self {
        let free = Cow::Borrowed(&offer.resources);
        Self {
            group,
            instance: None,
            pod: None,
            ray: None,
            offer,
            free,
            idle: Duration::ZERO,
            is_needed: false,
            holds_requested_resources: false,
            is_stuck: false,
        }
    }

    pub fn running(self, ray: &'a Raylet, now: Time) -> Self {
        let free = Cow::Borrowed(&ray.capacity.available);
        Self { ray: Some(ray), offer: &ray.offer, free, idle: ray.idle_for(now), ..self }
    }

    /// Counts only as much GPU as one request could really get.
    pub fn count_gpus_one_by_one(&mut self) {
        if let Some(gpus) = self.ray.map(|ray| ray.capacity.largest_gpu_request())
            && gpus < self.free.get(ray::GPU)
        {
            self.free.to_mut().set(ray::GPU, gpus);
        }
    }

    pub fn is_of(&self, group: &WorkerGroup) -> bool {
        self.group.is_some_and(|own| own.name == group.name)
    }

    fn bin(&self, capacity: Capacity) -> Bin<'_> {
        let Offer { resources: total, labels } = self.offer;
        let available = if capacity == Capacity::Total { total } else { &self.free };
        Bin { priority: self.group.map_or(0, |group| group.priority), total, available, labels }
    }

    fn fill(&mut self, capacity: Capacity, left: Resources) {
        match capacity {
            Capacity::Total => self.holds_requested_resources = true,
            Capacity::Free => {
                self.is_needed = true;
                self.free = Cow::Owned(left);
            }
        }
    }

    /// Returns a key that sorts hosts in the order that they are removed.
    pub fn removal_order(&self) -> impl Ord + use<> {
        // A share is never negative, so its bits sort as the number does.
        (self.ray.is_some(), Reverse(self.idle), self.bin(Capacity::Free).mean_use().to_bits())
    }
}
