//! Waits until Ray can take a step's action.

use chipless_core::{
    observation::World,
    ray::{AllocationSet, RayAction, bundle_name},
    units::{HumanDuration, Name},
};
use itertools::Itertools;

use super::monitor::{Monitor, Stop};

/// Returns the action as the driver needs it, with the real name of its RayCluster.
pub fn wait_for_ray(monitor: &mut Monitor<'_>, action: &RayAction) -> Result<RayAction, Stop> {
    let Some(name) = action.cluster() else {
        for cluster in fault_tolerant_holders(&monitor.world, action) {
            wait_for_head(monitor, &cluster)?;
        }
        return Ok(action.clone());
    };
    wait_for_head(monitor, name)?;
    if let RayAction::Create(AllocationSet { allocations, .. }) = action
        && let Some(choice) = allocations.first().and_then(|first| first.inside.as_ref())
    {
        wait_for_placement_group(monitor, &choice.group)?;
    }
    Ok(action.on_cluster(&monitor.world.ray_cluster_named(name)))
}

/// Returns the clusters in which what an action ends could outlive the head.
fn fault_tolerant_holders(world: &World, action: &RayAction) -> Vec<Name> {
    let RayAction::End(names) = action else { return Vec::new() };
    let live =
        names.iter().filter_map(|name| world.ray.allocation(name)).filter(|it| !it.has_ended());
    let clusters = live.filter_map(|allocation| world.ray.cluster(&allocation.cluster));
    clusters.filter(|it| it.is_fault_tolerant).map(|it| it.name.clone()).unique().collect()
}

fn wait_for_head(monitor: &mut Monitor<'_>, name: &Name) -> Result<(), Stop> {
    let timeout = monitor.driver.info().default_timeout;
    let is_up = |Monitor { world, settle_tracker, .. }: &Monitor<'_>, _: Option<&_>| {
        settle_tracker.is_up(world, &world.ray_cluster_named(name))
    };
    if monitor.observe_until(timeout, is_up)? {
        return Ok(());
    }
    let cluster = monitor.world.ray_cluster_named(name);
    let expected =
        format!("the head of {name}, and any autoscaler, to run within {}", HumanDuration(timeout));
    let seen = match monitor.world.ray.cluster(&cluster) {
        Some(cluster) if cluster.suspended => "the cluster is suspended",
        Some(_) => "it is not running",
        None => "there is no such cluster",
    };
    Err(monitor.fail_blaming_invariants_first(expected, seen.into(), vec![cluster]))
}

/// A slice's placement group is made only after the slice has been claimed.
fn wait_for_placement_group(monitor: &mut Monitor<'_>, group: &Name) -> Result<(), Stop> {
    let timeout = monitor.driver.info().default_timeout;
    let first = bundle_name(group, 0);
    let exists = |monitor: &Monitor<'_>, _: Option<&_>| {
        monitor.world.ray.allocation(&first).is_some_and(|it| !it.has_ended())
    };
    if monitor.observe_until(timeout, exists)? {
        return Ok(());
    }
    let expected =
        format!("the placement group {group} to exist within {}", HumanDuration(timeout));
    Err(monitor.fail_blaming_invariants_first(expected, "it does not".into(), vec![group.clone()]))
}
