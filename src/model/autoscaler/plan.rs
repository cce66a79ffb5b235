//! Which hosts to add and remove: minimums, maximums, demand of three kinds, and then idleness.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use itertools::Itertools;

use super::{
    Autoscaler, Instance, Status,
    packing::{Bin, Demand},
};
use crate::{
    catalogue::{Generation, Shape, keys},
    fake::{
        gcs::{Gcs, Raylet},
        raylet,
    },
    manifest::{Group, RayCluster, ray},
    model::Defect,
    observation::{Bundles, Gang, Phase, Pod, Strategy, World},
    units::{Name, Quantity, Resources, Time},
};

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
    group: Option<&'a Group>,
    /// The index of its instance, unless it is to be launched.
    instance: Option<usize>,
    pod: Option<&'a Pod>,
    ray: Option<&'a Raylet>,
    total: &'a Resources,
    /// What is left for pending demand.
    room: Cow<'a, Resources>,
    idle: Duration,
    is_needed: bool,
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
struct Draft<'a> {
    hosts: Vec<Host<'a>>,
    /// For each group, a new host and how many more of those it may have.
    allowance: Vec<(Host<'a>, usize)>,
}

impl Autoscaler {
    pub(super) fn plan(&self, now: Time, world: &World, cluster: &RayCluster, gcs: &Gcs) -> Plan {
        let mut remove = BTreeSet::new();
        let assumed = cluster.groups.iter().map(assumed_resources).collect_vec();
        let head = world.head(&cluster.name).and_then(|head| gcs.node(&head.name));
        let head = head.map(|ray| Host::new(None, &ray.total).running(ray, now));
        let mut draft = Draft { hosts: Vec::from_iter(head), allowance: Vec::new() };
        let unit =
            |group: &Group, defect| if self.defects.has(defect) { 1 } else { group.hosts as usize };

        for (group, total) in cluster.groups.iter().zip(&assumed) {
            let new = Host::new(Some(group), total);
            let mut hosts = existing(now, &self.instances, &new, world, gcs);
            hosts.resize(hosts.len().max(group.pods_for(group.min)), new.clone());
            let mut allowed = group.pods_for(group.max).saturating_sub(hosts.len());
            hosts.sort_by(Host::first_to_go);
            let mut over = hosts.len().saturating_sub(group.pods_for(group.max));
            for unit in in_units(hosts, unit(group, Defect::MaximumPerHost)) {
                match over {
                    0 => draft.hosts.extend(unit),
                    _ => {
                        over = over.saturating_sub(unit.len());
                        remove.extend(unit.iter().filter_map(|host| host.instance));
                    }
                }
            }
            if !self.defects.has(Defect::WaitsOnPending) {
                for host in
                    draft.hosts.iter_mut().filter(|host| host.is_of(group) && host.is_stuck())
                {
                    (host.total, host.room, allowed) = (Resources::NONE, Cow::default(), 0);
                }
            }
            draft.allowance.push((new, allowed));
        }
        draft.pack_demand(gcs);

        let mut launch = Vec::new();
        for group in &cluster.groups {
            let hosts = draft.hosts.iter().filter(|host| host.is_of(group)).collect_vec();
            let new = hosts.iter().filter(|host| host.instance.is_none()).count();
            let padding =
                hosts.len().next_multiple_of(unit(group, Defect::RoundsDown)) - hosts.len();
            launch.extend(vec![group.name.clone(); if new > 0 { new + padding } else { 0 }]);

            let above_minimum = hosts.len().saturating_sub(group.pods_for(group.min));
            let idle =
                hosts.into_iter().filter(|host| host.idle > group.idle_timeout && !host.is_needed);
            let size = unit(group, Defect::IdlePerHost);
            let whole = in_units(idle.cloned().collect(), size).filter(|unit| unit.len() == size);
            remove.extend(
                whole.take(above_minimum / size).flatten().filter_map(|host| host.instance),
            );
        }
        Plan { launch, remove }
    }
}

/// Hosts of the same replica, `size` at a time. A unit comes when its last host does.
fn in_units(hosts: Vec<Host<'_>>, size: usize) -> impl Iterator<Item = Vec<Host<'_>>> {
    let (mut whole, mut partial) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for host in hosts {
        let replica = host.pod.and_then(Pod::worker).and_then(|worker| worker.replica_index);
        let unit = partial.entry(replica).or_default();
        unit.push(host);
        if unit.len() == size {
            whole.push(std::mem::take(unit));
        }
    }
    partial.into_values().chain(whole)
}

impl Draft<'_> {
    fn pack_demand(&mut self, gcs: &Gcs) {
        if !gcs.floor().is_empty() {
            self.pack_all_or_none(Demand::of(gcs.floor()), Against::Totals, |_| false);
        }
        let is_strict =
            |gang: &Gang| matches!(gang.strategy, Strategy::StrictPack | Strategy::StrictSpread);
        let hardest_first = |(gang, bundles): &(&Gang, Bundles)| {
            Reverse((if is_strict(gang) { bundles.len() } else { 0 }, bundles.len()))
        };
        for (gang, bundles) in gcs.gangs().sorted_by_key(hardest_first) {
            self.pack_gang(gang, &bundles, gcs);
        }
        self.pack(Demand::new(gcs.demand()), Against::Room, |_| false);
    }

    fn pack_gang(&mut self, gang: &Gang, bundles: &Bundles, gcs: &Gcs) {
        let all: Resources = bundles.iter().map(|bundle| &**bundle).sum();
        let demand = match gang.strategy {
            Strategy::Pack | Strategy::Spread => Demand::of(bundles),
            Strategy::StrictPack => Demand::new(std::iter::once((&all, 1))),
            Strategy::StrictSpread => Demand::of(bundles).one_to_a_host(),
        };
        self.pack_all_or_none(demand, Against::Room, |host| {
            gang.strategy == Strategy::StrictSpread
                && host.ray.is_some_and(|ray| gcs.gangs_on(ray).contains(gang))
        });
    }

    fn pack_all_or_none(
        &mut self,
        demand: Demand<'_>,
        against: Against,
        is_barred: impl Fn(&Host<'_>) -> bool,
    ) {
        let mut attempt = self.clone();
        if attempt.pack(demand, against, is_barred) {
            *self = attempt;
        }
    }

    /// Fills the hosts that there are, and then new ones. Returns whether all of it fitted.
    fn pack(
        &mut self,
        mut demand: Demand<'_>,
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
        let supply = self.allowance.iter().map(|(new, count)| (new.bin(against), *count));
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

fn existing<'a>(
    now: Time,
    instances: &[Instance],
    new: &Host<'a>,
    world: &'a World,
    gcs: &'a Gcs,
) -> Vec<Host<'a>> {
    let is_ours = |instance: &Instance| new.group.is_some_and(|group| group.name == instance.group);
    let of_group = instances.iter().enumerate().filter(|(_, instance)| is_ours(instance));
    let hosts = of_group.filter_map(|(index, instance)| {
        let pod = instance.pod.as_ref().and_then(|pod| Some(&**world.pod(pod)?));
        let on_its_way = Host { instance: Some(index), pod, ..new.clone() };
        match instance.status {
            Status::Queued | Status::Requested | Status::Allocated => Some(on_its_way),
            Status::Running => Some(on_its_way.running(gcs.node(instance.pod.as_ref()?)?, now)),
            Status::Rejected | Status::Doomed | Status::Terminating => None,
        }
    });
    hosts.collect()
}

impl<'a> Host<'a> {
    fn new(group: Option<&'a Group>, total: &'a Resources) -> Self {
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
        }
    }

    fn running(self, ray: &'a Raylet, now: Time) -> Self {
        let room = Cow::Borrowed(&ray.available);
        Self { ray: Some(ray), total: &ray.total, room, idle: ray.idle_for(now), ..self }
    }

    fn is_of(&self, group: &Group) -> bool {
        self.group.is_some_and(|own| own.name == group.name)
    }

    fn is_stuck(&self) -> bool {
        self.pod.is_some_and(|pod| pod.phase == Phase::Unschedulable)
    }

    fn bin(&self, against: Against) -> Bin<'_> {
        let available = if against == Against::Totals { self.total } else { &self.room };
        Bin { priority: self.group.map_or(0, |group| group.priority), total: self.total, available }
    }

    fn fill(&mut self, against: Against, left: Resources) {
        self.is_needed = true;
        if against == Against::Room {
            self.room = Cow::Owned(left);
        }
    }

    fn first_to_go(&self, other: &Self) -> std::cmp::Ordering {
        let rank = |host: &Self| (host.ray.is_some(), Reverse(host.idle));
        let usage = |host: &Self| host.bin(Against::Room).mean_use();
        rank(self).cmp(&rank(other)).then_with(|| usage(self).total_cmp(&usage(other)))
    }
}

/// What the autoscaler expects of a new host. It takes every one for the first of its slice.
fn assumed_resources(group: &Group) -> Resources {
    let mut resources = Resources::from(group.template.ray_resources.clone());
    let selected = |label| group.template.needs.selected(label);
    let shape = || {
        let (label, topology) =
            (selected(keys::TPU_ACCELERATOR)?, selected(keys::TPU_TOPOLOGY)?.parse().ok()?);
        let shape = Shape::labelled(label, topology)?;
        (shape.host.generation != Generation::V3).then_some(shape)
    };
    if let Some(shape) = shape().filter(|_| resources.has(ray::TPU)) {
        resources.set(raylet::head_resource(shape), Quantity::whole(1));
    }
    resources
}
