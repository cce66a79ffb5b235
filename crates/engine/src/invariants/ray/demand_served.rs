//! `demand-served`: no request stays pending that a free host, or one more replica, would serve.

use std::sync::Arc;

use chipless_core::{
    observation::World,
    ray::{RayCluster, ReplicaHostIndex, WorkerGroup, labels, raylet},
    units::Name,
};
use itertools::Itertools;

use super::{demand, demand::PendingDemand};
use crate::invariants::{Breach, BuiltIn, Check, Context, Judgements, capacity};

pub const INVARIANT: BuiltIn = BuiltIn { name: "demand-served", new: || Box::new(DemandServed) };

struct DemandServed;

impl Check for DemandServed {
    fn settled(&self, Context { world, .. }: &Context<'_>, judgements: &mut Judgements) {
        for cluster in world.ray.clusters().filter(|cluster| cluster.autoscaling.is_some()) {
            let has_had_demand =
                world.ray.allocations().any(|allocation| allocation.cluster == cluster.name)
                    || !world.ray.requested_resources(&cluster.name).is_empty();
            if has_had_demand {
                judge_cluster(world, cluster, judgements);
            }
        }
    }
}

fn judge_cluster(world: &World, cluster: &RayCluster, judgements: &mut Judgements) {
    if let Some(demand) = demand::placeable(world, &cluster.name) {
        return judgements.judge(Some(unserved(
            &demand,
            cluster.name.clone(),
            "its hosts have room",
        )));
    }
    judgements.judge(None);
    for group in &cluster.groups {
        let id = cluster.id_of(group);
        if !judgements.is_blamed(&id)
            && let Some(breach) = failure_to_grow(world, cluster, group)
        {
            return judgements.judge_group(&id, Some(breach));
        }
    }
}

fn failure_to_grow(world: &World, cluster: &RayCluster, group: &WorkerGroup) -> Option<Breach> {
    let id = cluster.id_of(group);
    let pods = world.pods.in_group(&id).len().max(cluster.desired_pods(group));
    let demands = demand::pending(world, &cluster.name);
    if demands.is_empty()
        || cluster.suspended
        || cluster.is_full()
        || world.is_refused_machines(&id)
        || pods + group.hosts as usize > group.pods_for(group.max)
    {
        return None;
    }
    let free_node = || capacity::node_for(world, &group.template.requirements, group.hosts, &[]);
    let pool = cluster.pool_of(&group.name).or_else(|| Some(&free_node()?.host.pool))?;
    let offer = |host| {
        let index = ReplicaHostIndex { replica: 0, host };
        let mut offer = raylet::offer(&group.template, &pool.hardware, &group.name, index);
        // No autoscaler can know the name that a new slice will get.
        Arc::make_mut(&mut offer.labels).remove(labels::TPU_SLICE_NAME);
        offer
    };
    let offers = (0..group.hosts).map(offer).collect_vec();
    let demand = demands.iter().find(|demand| demand.fits(world, &cluster.name, &offers))?;
    let room = format!(
        "{id} is at {} of {} replicas, and the fleet has room for another",
        group.desired_replicas(),
        group.max
    );
    Some(unserved(demand, id.to_string().into(), &room))
}

fn unserved(demand: &PendingDemand<'_>, owner: Name, room_for_it: &str) -> Breach {
    let names = demand.allocations().iter().map(|allocation| allocation.name.clone());
    Breach {
        expected: "no request to stay pending that a free host or one more replica would serve"
            .into(),
        seen: format!("{demand}, though {room_for_it}"),
        objects: std::iter::once(owner).chain(names).collect(),
    }
}
