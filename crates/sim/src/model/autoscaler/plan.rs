//! Which hosts to add and remove: minimums, maximums, demand of three kinds, and then idleness.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    catalogue::{Generation, Shape},
    observation::{Phase, Pod, World},
    ray,
    ray::{Bundles, PlacementGroup, PlacementStrategy, RayCluster, WorkerGroup, raylet},
    units::{Name, Quantity, Resources, Time},
};
use chipless_fakes::gcs::{Gcs, Raylet};
use itertools::Itertools;

use super::{
    Autoscaler, Instance, InstanceStatus,
    packing::{Bin, Requests},
};
use crate::model::Defect;

pub struct Plan {
    /// A group's name for each host to add.
    pub launch: Vec<Name>,
    /// Indices of instances.
    pub remove: BTreeSet<usize>,
}

/// A host that exists or is counted on.
#[derive(Clone)]
struct Host<'a> {
    /// None for the head.
    group: Option<&'a WorkerGroup>,
    /// The index of its instance, unless it is to be launched.
    instance: Option<usize>,
    pod: Option<&'a Arc<Pod>>,
    ray: Option<&'a Raylet>,
    total: &'a Resources,
    /// What is left for pending demand.
    room: Cow<'a, Resources>,
    idle: Duration,
    is_needed: bool,
    holds_requested_resources: bool,
    /// It fits on no node, and the autoscaler takes note of that.
    is_stuck: bool,
}

/// What requests are packed against.
#[derive(Clone, Copy, PartialEq)]
enum Against {
    /// All that hosts have, as for `request_resources`.
    Totals,
    Room,
}

/// The cluster as it would be if the plan so far were carried out.
#[derive(Clone)]
struct PlannedCluster<'a> {
    hosts: Vec<Host<'a>>,
    /// For each kind of new host, one and how many more of those it may have.
    allowance: Vec<(Host<'a>, usize)>,
}

impl Autoscaler {
    pub(super) fn plan(&self, now: Time, world: &World, cluster: &RayCluster, gcs: &Gcs) -> Plan {
        let mut remove = Vec::new();
        let assumed =
            cluster.groups.iter().map(|group| self.assumed_resources(group)).collect_vec();
        let head = world.pods.ray_head(&cluster.name).and_then(|head| gcs.node(&head.name));
        let head = head.map(|ray| Host::new(None, &ray.total).running(ray, now));
        let mut planned = PlannedCluster { hosts: Vec::from_iter(head), allowance: Vec::new() };

        for (group, [first, other]) in cluster.groups.iter().zip(&assumed) {
            let mut new = Host::new(Some(group), first);
            let mut hosts = self.existing(now, &new, world, gcs);
            hosts.resize(hosts.len().max(group.pods_for(group.min)), new.clone());
            new.is_stuck = hosts.iter().any(|host| host.is_stuck);
            let allowed = group.pods_for(group.max).saturating_sub(hosts.len());
            let (size, mut rest) = (self.unit(group, Defect::EveryHostAHead), new.clone());
            let mut podless = 0..;
            let mut is_first = |host: &Host<'_>| {
                let rank = host.pod.map_or_else(|| podless.next(), |pod| pod.rank());
                (rank.unwrap_or(0) as usize).is_multiple_of(size)
            };
            let on_their_way = hosts.iter_mut().filter(|host| host.ray.is_none());
            for host in on_their_way.filter(|host| !is_first(host)).chain([&mut rest]) {
                (host.total, host.room) = (other, Cow::Borrowed(other));
            }
            planned.allowance.extend([(new, allowed / size), (rest, allowed - allowed / size)]);
            hosts.sort_by_cached_key(Host::worth);
            let mut over = hosts.len().saturating_sub(group.pods_for(group.max));
            for unit in in_units(hosts, self.unit(group, Defect::MaximumPerHost)) {
                let is_over = over > 0;
                over = over.saturating_sub(unit.len());
                if is_over { remove.extend(unit) } else { planned.hosts.extend(unit) }
            }
        }
        planned.pack_demand(gcs);

        let mut launch = Vec::new();
        for group in &cluster.groups {
            let hosts = planned.hosts.iter().filter(|host| host.is_of(group)).collect_vec();
            let new = hosts.iter().filter(|host| host.instance.is_none()).count();
            let padding =
                hosts.len().next_multiple_of(self.unit(group, Defect::RoundsDown)) - hosts.len();
            launch.extend(vec![group.name.clone(); if new > 0 { new + padding } else { 0 }]);
            self.release_idle(world, cluster, group, &hosts, &mut remove);
        }
        Plan { launch, remove: remove.iter().filter_map(|host| host.instance).collect() }
    }

    fn release_idle<'a>(
        &self,
        world: &World,
        cluster: &RayCluster,
        group: &WorkerGroup,
        hosts: &[&Host<'a>],
        remove: &mut Vec<Host<'a>>,
    ) {
        let size = self.unit(group, Defect::IdlePerHost);
        let mut spare = hosts.len().saturating_sub(group.pods_for(group.min)) / size;
        let idle = hosts.iter().filter(|host| host.idle > group.idle_timeout && !host.is_needed);
        for unit in in_units(idle.map(|&host| host.clone()).collect(), size) {
            // The packing scatters the floor over replicas, and so cannot say which of them it needs.
            let short = |more: &[Host<'_>]| {
                let gone: BTreeSet<_> =
                    remove.iter().chain(more).filter_map(|host| Some(&host.pod?.name)).collect();
                let staying = world.ray_hosts(&cluster.name).filter(|(pod, _)| !gone.contains(pod));
                let rooms = staying.map(|(_, total)| total.clone()).collect();
                chipless_fakes::packing::unplaced(
                    PlacementStrategy::Pack,
                    world.ray.requested_resources(&cluster.name),
                    rooms,
                )
            };
            let holds_requested_resources = match size {
                1 => unit[0].holds_requested_resources,
                _ => {
                    !world.ray.requested_resources(&cluster.name).is_empty()
                        && short(&unit) > short(&[])
                }
            };
            if spare > 0 && unit.len() == size && !holds_requested_resources {
                spare -= 1;
                remove.extend(unit);
            }
        }
    }

    /// How many hosts it treats as one, in the matter that a defect concerns.
    pub(super) fn unit(&self, group: &WorkerGroup, defect: Defect) -> usize {
        if self.defects.has(defect) { 1 } else { group.hosts as usize }
    }

    fn existing<'a>(
        &self,
        now: Time,
        new: &Host<'a>,
        world: &'a World,
        gcs: &'a Gcs,
    ) -> Vec<Host<'a>> {
        let is_ours =
            |instance: &Instance| new.group.is_some_and(|group| group.name == instance.group);
        let of_group = self.instances.iter().enumerate().filter(|(_, instance)| is_ours(instance));
        let hosts = of_group.filter_map(|(index, instance)| {
            let pod = instance.pod.as_ref().and_then(|pod| world.pods.get(pod));
            let is_stuck = !self.defects.has(Defect::WaitsOnPending)
                && pod.is_some_and(|pod| pod.phase == Phase::Unschedulable);
            let on_its_way = Host { instance: Some(index), pod, is_stuck, ..new.clone() };
            match instance.status {
                InstanceStatus::Queued | InstanceStatus::Requested | InstanceStatus::Allocated => {
                    Some(on_its_way)
                }
                InstanceStatus::Running => {
                    Some(on_its_way.running(gcs.node(instance.pod.as_ref()?)?, now))
                }
                InstanceStatus::Rejected | InstanceStatus::Doomed | InstanceStatus::Terminating => {
                    None
                }
            }
        });
        hosts.collect()
    }

    /// What it expects of the first host of a new replica, and of any other.
    fn assumed_resources(&self, group: &WorkerGroup) -> [Resources; 2] {
        let other = Resources::from(group.template.ray_resources.clone());
        let mut resources = other.clone();
        let is_known = |shape: &Shape| {
            shape.host.generation != Generation::V3 || !self.defects.has(Defect::NoV3Head)
        };
        if let Some(shape) = group
            .template
            .requirements
            .shape()
            .filter(|shape| is_known(shape) && resources.has(ray::TPU))
        {
            resources.set(raylet::head_resource(shape), Quantity::whole(1));
        }
        [resources, other]
    }
}

/// Hosts of the same replica, `size` at a time. A unit comes when its last host does.
fn in_units(hosts: Vec<Host<'_>>, size: usize) -> impl Iterator<Item = Vec<Host<'_>>> {
    let (mut whole, mut partial) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for host in hosts {
        let replica = host.pod.filter(|_| size > 1).and_then(|pod| pod.worker()?.replica_index);
        let unit = partial.entry(replica).or_default();
        unit.push(host);
        if unit.len() == size {
            whole.push(std::mem::take(unit));
        }
    }
    partial.into_values().filter(|unit| !unit.is_empty()).chain(whole)
}

impl PlannedCluster<'_> {
    fn pack_demand(&mut self, gcs: &Gcs) {
        if !gcs.requested_resources().is_empty() {
            self.pack_all_or_none(Requests::of(gcs.requested_resources()), Against::Totals, |_| {
                false
            });
        }
        let is_strict = |placement_group: &PlacementGroup| {
            matches!(
                placement_group.strategy,
                PlacementStrategy::StrictPack | PlacementStrategy::StrictSpread
            )
        };
        let hardest_first = |(placement_group, bundles): &(&PlacementGroup, Bundles)| {
            Reverse((if is_strict(placement_group) { bundles.len() } else { 0 }, bundles.len()))
        };
        for (placement_group, bundles) in gcs.placement_groups().sorted_by_key(hardest_first) {
            self.pack_placement_group(placement_group, &bundles, gcs);
        }
        self.pack(&mut Requests::new(gcs.demand()), Against::Room, |host| host.is_stuck);
    }

    fn pack_placement_group(
        &mut self,
        placement_group: &PlacementGroup,
        bundles: &Bundles,
        gcs: &Gcs,
    ) {
        let all: Resources = bundles.iter().map(|bundle| &**bundle).sum();
        let demand = match placement_group.strategy {
            PlacementStrategy::Pack | PlacementStrategy::Spread => Requests::of(bundles),
            PlacementStrategy::StrictPack => Requests::new(std::iter::once((&all, 1))),
            PlacementStrategy::StrictSpread => Requests::of(bundles).one_to_a_host(),
        };
        self.pack_all_or_none(demand, Against::Room, |host| {
            placement_group.strategy == PlacementStrategy::StrictSpread
                && host
                    .ray
                    .is_some_and(|ray| gcs.placement_groups_on(ray).contains(placement_group))
        });
    }

    fn pack_all_or_none(
        &mut self,
        mut demand: Requests<'_>,
        against: Against,
        is_barred: impl Fn(&Host<'_>) -> bool,
    ) {
        let mut attempt = self.clone();
        // A host that is stuck is counted on only for what no other could take.
        let mut pack_on = |are_stuck| {
            attempt.pack(&mut demand, against, |host| host.is_stuck != are_stuck || is_barred(host))
        };
        if pack_on(false) || pack_on(true) {
            *self = attempt;
        }
    }

    /// Fills the hosts that there are, and then new ones. Returns whether all of it fitted.
    fn pack(
        &mut self,
        demand: &mut Requests<'_>,
        against: Against,
        is_barred: impl Fn(&Host<'_>) -> bool,
    ) -> bool {
        if demand.is_met() {
            return true;
        }
        let open = self.hosts.iter().enumerate().filter(|(_, host)| !is_barred(host));
        let alike = open.map(|(index, host)| (host.bin(against), index)).into_group_map();
        let (supply, mut classes): (Vec<_>, Vec<_>) = alike
            .into_iter()
            .sorted_by_key(|(_, class)| class[0])
            .map(|(bin, class)| ((bin, class.len()), class.into_iter()))
            .unzip();
        for (class, left) in demand.pack(&supply) {
            if let Some(index) = classes[class].next() {
                self.hosts[index].fill(against, left);
            }
        }
        let supply = self
            .allowance
            .iter()
            .map(|(new, count)| (new.bin(against), if is_barred(new) { 0 } else { *count }));
        for (group, left) in demand.pack(&supply.collect_vec()) {
            let (new, count) = &mut self.allowance[group];
            *count -= 1;
            let mut host = new.clone();
            host.fill(against, left);
            self.hosts.push(host);
        }
        demand.is_met()
    }
}

impl<'a> Host<'a> {
    fn new(group: Option<&'a WorkerGroup>, total: &'a Resources) -> Self {
        let room = Cow::Borrowed(total);
        Self {
            group,
            instance: None,
            pod: None,
            ray: None,
            total,
            room,
            idle: Duration::ZERO,
            is_needed: false,
            holds_requested_resources: false,
            is_stuck: false,
        }
    }

    fn running(self, ray: &'a Raylet, now: Time) -> Self {
        let room = Cow::Borrowed(&ray.available);
        Self { ray: Some(ray), total: &ray.total, room, idle: ray.idle_for(now), ..self }
    }

    fn is_of(&self, group: &WorkerGroup) -> bool {
        self.group.is_some_and(|own| own.name == group.name)
    }

    fn bin(&self, against: Against) -> Bin<'_> {
        let available = if against == Against::Totals { self.total } else { &self.room };
        Bin { priority: self.group.map_or(0, |group| group.priority), total: self.total, available }
    }

    fn fill(&mut self, against: Against, left: Resources) {
        match against {
            Against::Totals => self.holds_requested_resources = true,
            Against::Room => (self.is_needed, self.room) = (true, Cow::Owned(left)),
        }
    }

    /// Those worth the least are the first to go.
    fn worth(&self) -> impl Ord + use<> {
        // A share is never negative, so its bits are in its order.
        (self.ray.is_some(), Reverse(self.idle), self.bin(Against::Room).mean_use().to_bits())
    }
}
