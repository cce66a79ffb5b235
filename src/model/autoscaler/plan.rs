//! Which hosts to add and remove: minimums, maximums, demand, and then idleness.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use itertools::Itertools;

use super::{
    Instance, Status,
    packing::{Bin, Demand},
};
use crate::{
    catalogue::{Generation, Shape, keys},
    fake::{gcs::Gcs, raylet},
    manifest::{Group, RayCluster, ray},
    units::{Name, Quantity, Resources, Time},
};

#[derive(Default)]
pub struct Plan {
    /// A group's name for each host to add.
    pub launch: Vec<Name>,
    /// Indices of instances.
    pub remove: BTreeSet<usize>,
}

/// A host that exists or is counted on.
struct Candidate<'a> {
    /// The index of its instance, unless it is to be launched.
    instance: Option<usize>,
    bin: Bin<'a>,
    runs_ray: bool,
    idle: Duration,
}

pub fn plan(now: Time, instances: &[Instance], cluster: &RayCluster, gcs: &Gcs) -> Plan {
    let mut plan = Plan::default();
    let assumed = cluster.groups.iter().map(assumed_resources).collect_vec();
    let empty = cluster
        .groups
        .iter()
        .zip(&assumed)
        .map(|(group, total)| Bin { group, total, available: total })
        .collect_vec();

    let mut kept = Vec::new();
    let mut allowance = Vec::new();
    for &bin in &empty {
        let group = bin.group;
        let mut hosts = candidates(now, instances, bin, gcs);
        for _ in hosts.len()..group.pods_for(group.min) {
            plan.launch.push(group.name.clone());
            hosts.push(Candidate { instance: None, bin, runs_ray: false, idle: Duration::ZERO });
        }
        allowance.push((bin, group.pods_for(group.max).saturating_sub(hosts.len())));
        hosts.sort_by(|a, b| {
            a.rank().cmp(&b.rank()).then(a.bin.mean_use().total_cmp(&b.bin.mean_use()))
        });
        let over = hosts.len().saturating_sub(group.pods_for(group.max));
        plan.remove.extend(hosts.drain(..over).filter_map(|host| host.instance));
        kept.extend(hosts);
    }

    let mut demand = Demand::new(gcs.demand());
    let alike = kept
        .iter()
        .enumerate()
        .into_group_map_by(|(_, host)| (&host.bin.group.name, host.bin.total, host.bin.available));
    let classes = alike.into_values().sorted_by_key(|class| class[0].0).collect_vec();
    let used =
        demand.pack(&classes.iter().map(|class| (class[0].1.bin, class.len())).collect_vec());
    let needed: BTreeSet<usize> = classes
        .iter()
        .zip(used)
        .flat_map(|(class, used)| class[..used].iter().map(|(index, _)| *index))
        .collect();
    for ((bin, _), count) in allowance.iter().zip(demand.pack(&allowance)) {
        plan.launch.extend(std::iter::repeat_n(bin.group.name.clone(), count));
    }

    for group in &cluster.groups {
        let hosts = kept
            .iter()
            .enumerate()
            .filter(|(_, host)| host.bin.group.name == group.name)
            .collect_vec();
        let coming = plan.launch.iter().filter(|name| **name == group.name).count();
        let existing = hosts.iter().filter(|(_, host)| host.instance.is_some()).count();
        let idle = hosts
            .iter()
            .filter(|(index, host)| host.idle > group.idle_timeout && !needed.contains(index));
        let above_minimum = (existing + coming).saturating_sub(group.pods_for(group.min));
        plan.remove.extend(idle.take(above_minimum).filter_map(|(_, host)| host.instance));
    }
    plan
}

fn candidates<'a>(
    now: Time,
    instances: &[Instance],
    empty: Bin<'a>,
    gcs: &'a Gcs,
) -> Vec<Candidate<'a>> {
    let of_group =
        instances.iter().enumerate().filter(|(_, instance)| instance.group == empty.group.name);
    let hosts = of_group.filter_map(|(index, instance)| {
        let on_its_way =
            Candidate { instance: Some(index), bin: empty, runs_ray: false, idle: Duration::ZERO };
        match instance.status {
            Status::Queued | Status::Requested | Status::Allocated => Some(on_its_way),
            Status::Running => gcs.node(instance.pod.as_ref()?).map(|node| Candidate {
                bin: Bin { total: &node.total, available: &node.available, ..empty },
                runs_ray: true,
                idle: node.idle_for(now),
                ..on_its_way
            }),
            Status::Rejected | Status::Doomed | Status::Terminating => None,
        }
    });
    hosts.collect()
}

impl Candidate<'_> {
    /// The first to go sort first.
    fn rank(&self) -> (bool, Reverse<Duration>) {
        (self.runs_ray, Reverse(self.idle))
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
