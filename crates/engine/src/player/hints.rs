//! Hints explain why pods and actors are not running, which is often the cause of a failure.

use std::collections::BTreeMap;

use chipless_core::{
    fleet::UnschedulableReason,
    manifest::PodTemplate,
    observation::{Phase, Pod, World},
    ray::{
        AutoscalerVersion, Autoscaling, BlockingLimit, RayAllocation, RayCluster, ReplicaHostIndex,
        Request, WorkerGroup, raylet,
    },
    units::{Name, Resources, short_list},
};
use itertools::Itertools;

use crate::invariants::ray::{demand, demand::PendingDemand};

const MAX_HINTS: usize = 4;

pub fn all(world: &World) -> Vec<String> {
    let demands = world.ray.clusters().flat_map(|cluster| {
        let hint = |demand: PendingDemand<'_>| {
            let why =
                demand.shapes().iter().find_map(|shape| why_waiting(world, cluster, shape))?;
            Some(format!("{demand}, and {why}"))
        };
        demand::pending(world, &cluster.name).into_iter().filter_map(hint)
    });
    let refused = world.ray.clusters().flat_map(|cluster| {
        cluster.groups.iter().filter(|group| cluster.desired_pods(group) > 0).filter_map(|group| {
            Some(format!(
                "GKE refuses the pods of {}: {}",
                cluster.id_of(group),
                group.template.refusal.as_ref()?
            ))
        })
    });
    let blocked = world.nodes.pools().filter_map(|pool| {
        Some(format!("pool {} cannot grow: {}", pool.name, pool.blocked.as_ref()?))
    });
    let over_quota = world.ray.clusters().filter_map(|cluster| {
        Some(format!(
            "a quota refuses the pods of {}: {}",
            cluster.name,
            world.ray.quota_refusal(&cluster.name)?
        ))
    });
    let demands = demands.chain(unclaimed_slices(world)).take(MAX_HINTS);
    itertools::chain!(refused, over_quota, stuck_pods(world), blocked, demands).collect()
}

/// A call that reserves a slice removes its request when it times out, so nothing is left pending.
fn unclaimed_slices(world: &World) -> impl Iterator<Item = String> {
    let ended = world.ray.allocations().filter(|allocation| allocation.has_ended());
    ended.filter_map(|RayAllocation { name, cluster, request, .. }| {
        let is_a_claim =
            raylet::asks_for_a_head(&request.resources) && !request.selector.is_empty();
        let was_met = || world.ray.has_had_a_node_for(request);
        let cluster = world.ray.cluster(cluster).filter(|_| is_a_claim && !was_met())?;
        Some(format!("{name} never got {request}, and {}", why_waiting(world, cluster, request)?))
    })
}

/// Returns a lasting reason why no host serves `request`. A group at its maximum is not reported,
/// because the user chose that limit.
fn why_waiting(world: &World, cluster: &RayCluster, request: &Request) -> Option<String> {
    let offers = |name: &str, template: &PodTemplate| {
        let mut nodes = world.nodes.iter().filter(|node| {
            node.unschedulable_reason(&template.requirements, Resources::NONE).is_none()
        });
        let pool = cluster.pool_of(name).or_else(|| Some(&nodes.next()?.host.pool));
        let offer = pool
            .map(|pool| raylet::offer(template, &pool.hardware, name, ReplicaHostIndex::default()));
        request.fits(&offer.unwrap_or_else(|| raylet::declared_offer(template)))
    };
    let Some(group) = cluster.groups.iter().find(|group| offers(&group.name, &group.template))
    else {
        return (!offers("", &cluster.head)).then(|| "no group's hosts offer that".into());
    };
    let Some(autoscaling) = &cluster.autoscaling else {
        return Some(format!("{} has no autoscaler to add hosts", cluster.name));
    };
    if group.desired_replicas() < group.max && is_unknown_to_the_autoscaler(group, request) {
        return Some(format!(
            "Ray's autoscaler does not know that new hosts of {} would offer that. It knows only \
             the `labels` and `resources` that a group declares",
            cluster.id_of(group)
        ));
    }
    match autoscaling.limit_that_blocks(group) {
        // A launcher asks for a slice as one node, so no limit splits it.
        _ if cluster.launcher.is_some() => None,
        Some(BlockingLimit::ConcurrentLaunches(limit)) => Some(format!(
            "Ray asks for {limit} hosts at a time, less than a replica: \
             raise {} in autoscalerOptions.env",
            Autoscaling::MAX_LAUNCHES
        )),
        // These two limits end once the group has a host.
        Some(BlockingLimit::Conservative | BlockingLimit::Speed(_)) => None,
        None if autoscaling.version == Some(AutoscalerVersion::V1) => None,
        None => rounded_down(world, cluster, group),
    }
}

fn is_unknown_to_the_autoscaler(group: &WorkerGroup, request: &Request) -> bool {
    let declared = raylet::declared_offer(&group.template);
    let lacks =
        |name: &Name| raylet::is_an_accelerator_resource(name) && !declared.resources.has(name);
    !request.selector.matches(&declared.labels)
        || request.resources.iter().any(|(name, _)| lacks(name))
}

/// Names the likely defect if a multi-host group could grow, and has no pod on its way.
fn rounded_down(world: &World, cluster: &RayCluster, group: &WorkerGroup) -> Option<String> {
    let id = cluster.id_of(group);
    let ready = world.pods.in_group(&id).filter(|pod| pod.ready).count();
    let could_grow = group.desired_replicas() < group.max && !cluster.suspended;
    (group.hosts > 1 && could_grow && ready == cluster.desired_pods(group)).then(|| {
        format!(
            "Ray has added no replica of {id}. Its known defect rounds-down does that, \
             when a round plans fewer than the {} hosts of a replica",
            group.hosts
        )
    })
}

/// Returns one hint for each series of pods that are stuck in the same way.
fn stuck_pods(world: &World) -> Vec<String> {
    let workloads = world.pods.iter().filter(|pod| pod.is_workload() && !pod.terminating);
    let stuck =
        workloads.filter(|pod| pod.phase == Phase::Unschedulable || pod.error_message.is_some());
    let alike = stuck.chunk_by(|pod| (&pod.requirements, &pod.error_message));
    let hints = alike.into_iter().take(MAX_HINTS).map(|((_, error_message), pods)| {
        let pods = pods.collect_vec();
        let names = short_list(pods.iter().map(|pod| &pod.name));
        match error_message {
            Some(error_message) => format!("{names}: {error_message}"),
            None => format!("no node fits {names}\n{}", why_pending(world, pods[0])),
        }
    });
    hints.collect()
}

/// Says, for each pool, what keeps the pod off the node that comes closest to taking it.
pub(super) fn why_pending(world: &World, pod: &Pod) -> String {
    let closeness = |reason: &Option<UnschedulableReason<'_>>| match reason {
        Some(
            UnschedulableReason::Label { .. }
            | UnschedulableReason::Taint(_)
            | UnschedulableReason::TooSmall { .. },
        ) => 0,
        Some(UnschedulableReason::Full { .. } | UnschedulableReason::OutOfService) => 1,
        None => 2,
    };
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for node in world.nodes.iter() {
        pools
            .entry(&node.host.pool.spec.name)
            .or_default()
            .push(node.unschedulable_reason(&pod.requirements, world.pods.requests_on(&node.name)));
    }
    let mut lines = pools.into_iter().map(|(pool, reasons)| {
        let why = match reasons.into_iter().max_by_key(closeness).flatten() {
            Some(reason) => reason.to_string(),
            None if world.exclusive_pod_group(pod).is_some() => {
                "a node is free, but its replica or Job must keep to a node pool of its own".into()
            }
            None => "a node is free, and no selector, taint or resource rules it out".into(),
        };
        format!("  pool {pool}: {why}")
    });
    lines.join("\n")
}
