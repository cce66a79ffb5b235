//! Plans which hosts to add and remove. It considers minimums and maximums first, then demand, and
//! then idleness.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use chipless_core::{
    observation::{Phase, World},
    ray,
    ray::{PlacementStrategy, RayCluster, Request, WorkerGroup},
    units::{Name, Time},
};
use chipless_fakes::ray::gcs::{Capacity, Gcs, packing};
use itertools::Itertools;

use super::{
    Instance, InstanceStatus, RayAutoscaler, assumptions::AssumedOffers,
    planned_cluster::PlannedCluster, planned_host::PlannedHost,
};
use crate::model::Defect;

pub struct Plan {
    /// The group of each host to add.
    pub launch: Vec<Name>,
    /// The indices of the instances to remove.
    pub remove: BTreeSet<usize>,
}

impl RayAutoscaler {
    pub(super) fn plan(&self, now: Time, world: &World, cluster: &RayCluster, gcs: &Gcs) -> Plan {
        let head = world.pods.ray_head(&cluster.name).and_then(|head| gcs.node(&head.name));
        let head = head.map(|ray| PlannedHost::new(None, &ray.offer).running(ray, now));
        let mut planned = PlannedCluster { hosts: Vec::from_iter(head), launchable: Vec::new() };
        let mut over_maximum = Vec::new();

        for (group, assumed) in cluster.groups.iter().zip(&self.assumptions.offers) {
            let new = PlannedHost::new(Some(group), &assumed.first_host);
            let mut hosts = self.existing(now, &new, world, gcs);
            hosts.resize(hosts.len().max(group.pods_for(group.min)), new);
            self.assume_one_head_per_slice(group, assumed, &mut hosts);
            planned.launchable.extend(self.launchable(group, assumed, &hosts));
            self.enforce_maximum(group, hosts, &mut planned.hosts, &mut over_maximum);
        }
        let mut wants_gpus = false;
        for request in gcs.pending_requests() {
            self.assumptions.note_defects_for(request);
            wants_gpus |= request.resources.has(ray::GPU);
        }
        for host in planned.hosts.iter_mut().filter(|_| wants_gpus) {
            if let Some(gpus) = host.gpus_in_one_piece()
                && !self.defects.strikes(Defect::GpuSharesAddUp)
            {
                host.free.to_mut().set(ray::GPU, gpus);
            }
        }
        planned.pack_demand(gcs);

        let mut launch = Vec::new();
        let mut remove = Vec::from_iter(&over_maximum);
        for group in &cluster.groups {
            let hosts = planned.hosts.iter().filter(|host| host.is_of(group)).collect_vec();
            launch.extend(vec![group.name.clone(); self.launch_count(group, &hosts)]);
            self.release_idle(world, cluster, group, &hosts, &mut remove);
        }
        Plan { launch, remove: remove.iter().filter_map(|host| host.instance).collect() }
    }

    /// Returns how many hosts the autoscaler treats as one unit. That is a whole replica, or one
    /// host if the model has `defect`.
    fn unit_size(&self, group: &WorkerGroup, defect: Defect) -> usize {
        if self.defects.has(defect) { 1 } else { group.hosts as usize }
    }

    /// Returns the hosts that the instances of `new`'s group stand for. Each starts as a copy of
    /// `new`.
    fn existing<'a>(
        &self,
        now: Time,
        new: &PlannedHost<'a>,
        world: &'a World,
        gcs: &'a Gcs,
    ) -> Vec<PlannedHost<'a>> {
        let is_ours =
            |instance: &Instance| new.group.is_some_and(|group| group.name == instance.group);
        let of_group = self.instances.iter().enumerate().filter(|(_, instance)| is_ours(instance));
        let hosts = of_group.filter_map(|(index, instance)| {
            let pod = instance.pod.as_ref().and_then(|pod| world.pods.get(pod));
            let is_stuck = pod.is_some_and(|pod| pod.phase == Phase::Unschedulable)
                && !self.defects.strikes(Defect::WaitsOnPending);
            let on_its_way = PlannedHost { instance: Some(index), pod, is_stuck, ..new.clone() };
            match instance.status {
                InstanceStatus::Queued | InstanceStatus::Requested | InstanceStatus::Allocated => {
                    Some(on_its_way)
                }
                InstanceStatus::Running => {
                    Some(on_its_way.running(gcs.node(instance.pod.as_ref()?)?, now))
                }
                InstanceStatus::Rejected
                | InstanceStatus::ToTerminate
                | InstanceStatus::Terminating => None,
            }
        });
        hosts.collect()
    }

    /// Takes the head resource from each host that has not joined and is not first in its slice.
    fn assume_one_head_per_slice<'a>(
        &self,
        group: &WorkerGroup,
        assumed: &'a AssumedOffers,
        hosts: &mut [PlannedHost<'a>],
    ) {
        let size = self.unit_size(group, Defect::EveryHostAHead);
        // Hosts that have no pod yet are numbered in order.
        let mut next_rank = 0..;
        for host in hosts.iter_mut().filter(|host| host.ray.is_none()) {
            let rank = match host.pod {
                Some(pod) => pod.rank(),
                None => next_rank.next(),
            };
            if !(rank.unwrap_or(0) as usize).is_multiple_of(size) {
                host.offer = &assumed.other_hosts;
                host.free = Cow::Borrowed(&assumed.other_hosts.resources);
            }
        }
    }

    /// Returns how many first hosts and other hosts a group may launch beside its `hosts`.
    fn launchable<'a>(
        &self,
        group: &'a WorkerGroup,
        assumed: &'a AssumedOffers,
        hosts: &[PlannedHost<'_>],
    ) -> [(PlannedHost<'a>, usize); 2] {
        // If one pod of the group is unschedulable, a new one would be too.
        let is_stuck = hosts.iter().any(|host| host.is_stuck);
        let new = |offer| PlannedHost { is_stuck, ..PlannedHost::new(Some(group), offer) };
        let allowed = group.pods_for(group.max).saturating_sub(hosts.len());
        let first_hosts = allowed / self.unit_size(group, Defect::EveryHostAHead);
        [
            (new(&assumed.first_host), first_hosts),
            (new(&assumed.other_hosts), allowed - first_hosts),
        ]
    }

    /// Divides a group's hosts into those to keep and those that are over `maxReplicas`.
    fn enforce_maximum<'a>(
        &self,
        group: &WorkerGroup,
        mut hosts: Vec<PlannedHost<'a>>,
        keep: &mut Vec<PlannedHost<'a>>,
        remove: &mut Vec<PlannedHost<'a>>,
    ) {
        let mut surplus = hosts.len().saturating_sub(group.pods_for(group.max));
        if surplus == 0 {
            return keep.append(&mut hosts);
        }
        if group.hosts > 1 {
            self.defects.strikes(Defect::MaximumPerHost);
        }
        hosts.sort_by_cached_key(PlannedHost::removal_order);
        // Of the hosts that are in no replica, the last make the incomplete unit, which goes first.
        // So those must be the ones that are best to remove.
        let size = self.unit_size(group, Defect::MaximumPerHost);
        let odd = hosts.iter().filter(|host| host.replica_index().is_none()).count() % size;
        let odd =
            hosts.extract_if(.., |host| host.replica_index().is_none()).take(odd).collect_vec();
        for unit in in_units(hosts.iter().chain(&odd), size) {
            let list = if surplus > 0 { &mut *remove } else { &mut *keep };
            surplus = surplus.saturating_sub(unit.len());
            list.extend(unit.into_iter().cloned());
        }
    }

    /// Returns how many of a group's planned hosts are new, with any more that complete a replica.
    fn launch_count(&self, group: &WorkerGroup, hosts: &[&PlannedHost<'_>]) -> usize {
        let new = hosts.iter().filter(|host| host.instance.is_none()).count();
        if new == 0 {
            return 0;
        }
        let rounded_up = hosts.len().next_multiple_of(group.hosts as usize);
        self.defects.choose(Defect::RoundsDown, new, new + rounded_up - hosts.len())
    }

    /// Adds to `remove` the hosts that have been idle for too long and that nothing needs.
    fn release_idle<'a>(
        &self,
        world: &World,
        cluster: &RayCluster,
        group: &WorkerGroup,
        hosts: &[&'a PlannedHost<'a>],
        remove: &mut Vec<&'a PlannedHost<'a>>,
    ) {
        let size = self.unit_size(group, Defect::IdlePerHost);
        let mut above_minimum = hosts.len().saturating_sub(group.pods_for(group.min)) / size;
        let idle = hosts.iter().filter(|host| host.idle > group.idle_timeout && !host.is_needed);
        let idle = idle.copied().sorted_by_key(|host| Reverse(host.idle));
        if idle.len() > 0
            && (group.hosts > 1 || !world.ray.requested_resources(&cluster.name).is_empty())
        {
            self.defects.strikes(Defect::IdlePerHost);
        }
        for unit in in_units(idle, size) {
            let is_requested = (size == 1 && unit[0].holds_requested_resources)
                || (!self.defects.has(Defect::IdlePerHost)
                    && is_needed_for_requested_resources(world, cluster, &unit, remove));
            if above_minimum > 0 && unit.len() == size && !is_requested {
                above_minimum -= 1;
                remove.extend(unit);
            }
        }
    }
}

/// Returns whether less of `request_resources` would fit without `replica`. The plan's own packing
/// cannot tell, because it scatters the bundles over replicas.
fn is_needed_for_requested_resources(
    world: &World,
    cluster: &RayCluster,
    replica: &[&PlannedHost<'_>],
    removed: &[&PlannedHost<'_>],
) -> bool {
    let bundles = world.ray.requested_resources(&cluster.name);
    let bundles = bundles.iter().cloned().map(Request::from).collect_vec();
    let unplaced_without = |hosts: &[&PlannedHost<'_>]| {
        let gone: BTreeSet<_> =
            removed.iter().chain(hosts).filter_map(|host| Some(&host.pod?.name)).collect();
        let staying = world.ray_hosts(&cluster.name).filter(|(pod, _)| !gone.contains(pod));
        let empty = staying.map(|(_, offer)| (Capacity::new(&offer.resources), &*offer.labels));
        packing::unplaced(PlacementStrategy::Pack, &bundles, empty.collect())
    };
    !bundles.is_empty() && unplaced_without(replica) > unplaced_without(&[])
}

/// Groups the hosts of each replica into units of `size`. Incomplete units come first, and then
/// whole units in the order of their last hosts.
fn in_units<'a, 'h>(
    hosts: impl Iterator<Item = &'a PlannedHost<'h>>,
    size: usize,
) -> impl Iterator<Item = Vec<&'a PlannedHost<'h>>>
where
    'h: 'a,
{
    let mut whole = Vec::new();
    let mut partial = BTreeMap::<_, Vec<_>>::new();
    for host in hosts {
        let replica = host.replica_index().filter(|_| size > 1);
        let unit = partial.entry(replica).or_default();
        unit.push(host);
        if unit.len() == size {
            whole.push(std::mem::take(unit));
        }
    }
    partial.into_values().filter(|unit| !unit.is_empty()).chain(whole)
}
