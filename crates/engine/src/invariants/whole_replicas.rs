//! `whole-replicas`: every pod group that the fleet has room for has all of its hosts.

use std::sync::Arc;

use chipless_core::{
    observation::{Pod, PodGroup, ScalingGroup, World},
    units::{counted, short_list},
};
use itertools::Itertools;

use super::{Breach, BuiltIn, Check, Context, Judgements, group_and_pods};
use crate::invariants::capacity;

pub const INVARIANT: BuiltIn = BuiltIn { name: "whole-replicas", new: || Box::new(WholeReplicas) };

struct WholeReplicas;

impl Check for WholeReplicas {
    fn settled(&self, Context { world, .. }: &Context<'_>, judgements: &mut Judgements) {
        for group in world.scaling_groups() {
            for (replica, pods) in world.pods.pod_groups(Some(&group.id)) {
                if judgements.is_blamed(&group.id) {
                    break;
                }
                judge_replica(world, &group, replica, &pods, judgements);
            }
        }
        for (job, pods) in world.pods.pod_groups(None) {
            judge_job(world, job, &pods, judgements);
        }
    }
}

fn judge_replica(
    world: &World,
    group: &ScalingGroup<'_>,
    replica: &PodGroup,
    pods: &[&Arc<Pod>],
    judgements: &mut Judgements,
) {
    let hosts = if pods.iter().any(|pod| pod.has_a_replica_index()) { group.hosts } else { 1 };
    let names = pods.iter().map(|pod| &pod.name);
    let without_ray = names.filter(|pod| !world.ray.is_alive_on(pod)).collect_vec();
    if pods.len() == hosts as usize && without_ray.is_empty() {
        return judgements.judge(None);
    }
    if capacity::node_for(world, group.requirements, hosts, pods).is_none() {
        return;
    }
    let mut seen = counted(pods.len(), "host");
    if !without_ray.is_empty() {
        seen += &format!(", with no Ray node on {}", short_list(without_ray));
    }
    let expected =
        format!("{replica} to have {}, each with a live Ray node", counted(hosts, "host"));
    let objects = group_and_pods(&group.id, pods.iter().copied());
    judgements.judge_group(&group.id, Some(Breach { objects, expected, seen }));
}

/// A Job, or a group of a LeaderWorkerSet, breaks the invariant if it holds part of a slice, and
/// waits for the rest though the fleet has room for all of it.
fn judge_job(world: &World, job: &PodGroup, pods: &[&Arc<Pod>], judgements: &mut Judgements) {
    let live = pods
        .iter()
        .copied()
        .filter(|pod| pod.is_live() && pod.requirements.wants_tpus())
        .collect_vec();
    if !live.iter().any(|pod| world.node_of(pod).is_some_and(|node| node.host.is_multi_host())) {
        return;
    }
    let waiting = live.iter().filter(|pod| pod.node.is_none()).map(|pod| &pod.name).collect_vec();
    let is_broken = !waiting.is_empty()
        && capacity::node_for(world, &live[0].requirements, live.len() as u32, &live).is_some();
    judgements.judge(is_broken.then(|| Breach {
        objects: std::iter::once(&job.name).chain(waiting.iter().copied()).cloned().collect(),
        expected: format!("{job} to have all of its {}", counted(live.len(), "host")),
        seen: format!("no node for {}", short_list(waiting)),
    }));
}
