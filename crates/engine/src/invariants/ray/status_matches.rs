//! `status-matches`: the worker counts in a RayCluster's status agree with its spec and its pods.

use chipless_core::{
    observation::{Phase, World},
    ray::{RayCluster, WorkerCounts, WorkerGroup},
};
use itertools::Itertools;

use crate::invariants::{Breach, BuiltIn, Check, Context, Judgements};

pub const INVARIANT: BuiltIn = BuiltIn { name: "status-matches", new: || Box::new(StatusMatches) };

struct StatusMatches;

impl Check for StatusMatches {
    fn settled(&self, Context { world, .. }: &Context<'_>, judgements: &mut Judgements) {
        for cluster in world.ray.clusters().filter(|cluster| cluster.launcher.is_none()) {
            judgements.judge(stale_status(world, cluster));
        }
    }
}

fn stale_status(world: &World, cluster: &RayCluster) -> Option<Breach> {
    let total = |replicas: fn(&WorkerGroup) -> u32| {
        let active = cluster.groups.iter().filter(|group| !group.suspended);
        active
            .map(|group| group.pods_for(replicas(group)))
            .fold(0, usize::saturating_add)
            .min(i32::MAX as usize)
    };
    let workers = world.pods.in_cluster(&cluster.name).filter(|pod| pod.worker().is_some());
    let running = workers.filter(|pod| pod.phase == Phase::Running).collect_vec();
    let expected = WorkerCounts {
        desired: total(WorkerGroup::desired_replicas),
        min: total(|group| group.min),
        max: total(|group| group.max),
        available: running.len(),
        ready: running.iter().filter(|pod| pod.ready).count(),
    };
    let describe = |WorkerCounts { desired, min, max, available, ready }| {
        format!(
            "{desired} desired, {min} min, {max} max, \
             {available} available and {ready} ready workers"
        )
    };
    let status = world.ray.status(&cluster.name);
    (status != Some(expected)).then(|| Breach {
        objects: vec![cluster.name.clone()],
        expected: format!("a status of {}", describe(expected)),
        seen: status.map_or("no status".into(), describe),
    })
}
