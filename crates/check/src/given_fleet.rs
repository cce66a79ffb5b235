//! Checks a workload against the fleet that `--fleet` gives, without playing it. No other hardware
//! exists then.

use std::sync::Arc;

use chipless_core::{
    fleet::{Fleet, Host, Node, Pool, REPLICA_CAP},
    manifest::{FoundTemplate, Manifest, PodRequirements},
    ray::WorkerGroup,
    units::{Resources, counted},
};
use itertools::Itertools;

use crate::{Problem, Review};

pub const FIX_THE_FLEET: &str = "give the fleet such a pool, or make the one it has larger";

pub fn check_one_pod(
    pods: &FoundTemplate<'_>,
    requirements: &PodRequirements,
    fleet: &Fleet,
    review: &mut Review,
) {
    if capacity_per_host(requirements, fleet).any(|room| room > 0) {
        return;
    }
    // The system pool is the least likely to be meant, so it comes last.
    let pools = fleet.pools.iter().cloned().chain([Arc::new(Pool::system())]);
    let reasons = pools.flat_map(|pool| Host::of_unit(pool, 0).take(1)).map(|host| {
        let node = host.node();
        let reason = node
            .unschedulable_reason(requirements, Resources::NONE)
            .map_or("it has no nodes".into(), |reason| reason.to_string());
        format!("\n  pool {}: {reason}", node.host.pool.spec.name)
    });
    let cause =
        format!("no pool of the fleet can hold the pods of {}{}", pods.name, reasons.format(""));
    review.add_problem(Problem::error(
        pods.template,
        cause,
        "give the fleet such a pool, or change what they ask for",
    ));
}

/// Compares the size of each set of pods with the room that it would have on an empty fleet.
pub fn check_counts(manifest: &Manifest, fleet: &Fleet, review: &mut Review) {
    let shortage = |name: &str, requirements: &PodRequirements, pods: u64| {
        let room = capacity_per_host(requirements, fleet).fold(0, u64::saturating_add);
        (pods > room).then(|| {
            format!("{name} runs {}, and the fleet has room for {room}", counted(pods, "pod"))
        })
    };
    for set in &manifest.pod_sets {
        if let Some(cause) = shortage(&set.name, &set.template.requirements, set.pods()) {
            review.add_problem(Problem::error(
                manifest.document.get_or_ancestor("spec"),
                cause,
                FIX_THE_FLEET,
            ));
        }
    }
    let Some((cluster, spec)) = manifest.ray_spec() else { return };
    for (group, at) in cluster.groups.iter().zip(spec.list("workerGroupSpecs")) {
        let at_size = |replicas| {
            shortage(&group.name, &group.template.requirements, group.pods_for(replicas) as u64)
        };
        if let Some(cause) = at_size(group.desired_replicas()) {
            review.add_problem(Problem::error(
                at.get_or_ancestor("replicas"),
                cause,
                FIX_THE_FLEET,
            ));
        } else if cluster.autoscaling.is_some()
            && has_a_maximum_that_is_not_played(group)
            && let Some(cause) = at_size(group.max)
        {
            let cause = format!("at its maximum, {cause}");
            review.add_problem(Problem::warning(
                at.get_or_ancestor("maxReplicas"),
                cause,
                "lower maxReplicas, or make the pool larger",
            ));
        }
    }
}

fn has_a_maximum_that_is_not_played(group: &WorkerGroup) -> bool {
    (REPLICA_CAP + 1..i32::MAX as u32).contains(&group.max)
}

/// Returns how many such pods each host could take. Every host is asked, because a pod may select
/// single hosts or slices of a pool.
fn capacity_per_host(requirements: &PodRequirements, fleet: &Fleet) -> impl Iterator<Item = u64> {
    largest_nodes(fleet).map(|node| node.capacity_for(requirements, Resources::NONE))
}

/// Returns the nodes of the fleet when every pool is at its largest.
pub fn largest_nodes(fleet: &Fleet) -> impl Iterator<Item = Node> {
    let hosts = fleet.all_pools().flat_map(|pool| {
        (0..pool.largest_count()).flat_map(move |unit| Host::of_unit(pool.clone(), unit))
    });
    hosts.map(|host| host.node())
}
