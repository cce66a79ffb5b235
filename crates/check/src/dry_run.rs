//! Plays a workload on sim: a fixed one at its size, and an autoscaled one up and down.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    action::Action,
    catalogue::keys,
    fleet,
    fleet::{API_VERSION, Fleet, REPLICA_CAP},
    input::{Document, InputError},
    manifest::{Manifest, Template},
    observation::{Phase, World},
    ray::{Autoscaling, RayCluster, WorkerGroup},
    units::{HumanDuration, Quantity, counted},
};
use chipless_engine::{
    backend::Backend,
    invariants::Invariant,
    player::{Play, hints},
    report::{Outcome, Verdict},
    scenario::{Scenario, Verb},
};
use chipless_sim::{backend::Sim, model::Policy};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{Finding, Review, given_fleet};

/// A server may load its model for a long time before it is first probed.
const LONGEST_START: Duration = Duration::from_hours(2);
const LONGEST_WAIT: Duration = Duration::from_hours(300 * 24);

pub fn play(object: Document, fleet: Option<&Fleet>, review: &mut Review) {
    if let Err(error) =
        Manifest::new(object).and_then(|manifest| try_to_play(&manifest, fleet, review))
    {
        review.unchecked(format!("it could not be played: {}", error.message()));
    }
}

fn try_to_play(
    manifest: &Manifest,
    given: Option<&Fleet>,
    review: &mut Review,
) -> Result<(), InputError> {
    let fleet = match given {
        Some(fleet) => fleet.clone(),
        None => fleet::derive(&[at_its_largest(manifest)])?.0,
    };
    for pool in fleet.pools.iter().filter(|_| given.is_none()) {
        review.tell("needs", format!("{}: {pool}", pool.spec.name));
    }

    let (scenario, sim) = (scenario(manifest, &fleet)?, Sim::new(Policy::Ray));
    let driver = sim.driver_despite_gaps(&scenario, 0).map_err(InputError::new)?;
    let mut play = Play::new(&scenario, driver, Outcome::new(&scenario, sim.name(), 0));
    let mut pods_at_first = None;
    while let Some(step) = play.step() {
        if !matches!(step.verb, Verb::Settle { .. }) {
            continue;
        }
        if let Some(cause) = stuck(play.world()) {
            review.add(Finding::error(manifest.document.near("spec"), cause, given_fleet::FIX));
            return Ok(());
        }
        pods_at_first.get_or_insert(play.world().pods.iter().count());
    }
    let outcome = play.finish_unjudged();
    if !matches!(outcome.verdict, Verdict::Passed | Verdict::Known) {
        return Err(InputError::new(
            outcome.failure.map(|it| it.seen).or(outcome.reason).unwrap_or_default(),
        ));
    }
    match pods_at_first.unwrap_or(0) {
        0 => review.tell("plays", "it starts no pod"),
        1 => review.tell("plays", "1 pod is placed and ready"),
        pods => review.tell("plays", format!("{pods} pods are placed and ready")),
    }
    for (group, end) in manifest.ray_cluster.iter().flat_map(|it| growing(it)).filter_map(|group| {
        Some((group, outcome.groups.iter().find(|it| it.group == *group.name)?))
    }) {
        let down = match end.replicas {
            left if left == group.min => {
                format!("and back after {} of idleness", HumanDuration(group.idle_timeout))
            }
            left => format!("and stays at {left}"),
        };
        let cap = if top(group) < group.max { ", where the check stops," } else { "," };
        review.tell(
            "plays",
            format!(
                "{} grows from {} to {}{cap} {down}",
                group.name,
                group.min,
                counted(top(group), "replica")
            ),
        );
    }
    Ok(())
}

/// Without an autoscaler, `maxReplicas` says nothing of the hardware that a cluster needs.
fn at_its_largest(manifest: &Manifest) -> Manifest {
    let mut manifest = manifest.clone();
    if let Some(cluster) = manifest.ray_cluster.as_mut().filter(|it| it.autoscaling.is_none()) {
        Arc::make_mut(cluster)
            .groups
            .iter_mut()
            .for_each(|group| group.max = group.desired_replicas());
    }
    manifest
}

fn stuck(world: &World) -> Option<String> {
    let is_stuck =
        world.pods.iter().any(|pod| pod.phase == Phase::Unschedulable || pod.trouble.is_some())
            || world
                .ray
                .clusters()
                .any(|cluster| world.ray.pending_allocations(&cluster.name).len() > 0);
    is_stuck.then(|| {
        hints::all(world).into_iter().next().unwrap_or("some of its work finds no host".into())
    })
}

/// Those that Ray can grow. `exposure` tells of the rest.
fn growing(cluster: &RayCluster) -> impl Iterator<Item = &WorkerGroup> {
    cluster.groups.iter().filter(|group| {
        let is_able = |options: &Autoscaling| options.launch_limit(group).is_none();
        cluster.autoscaling.as_ref().is_some_and(is_able) && top(group) > group.min
    })
}

fn top(group: &WorkerGroup) -> u32 {
    // A node pool is one slice, so a group that names its pool stops there.
    let is_pinned =
        group.spans_a_slice() && group.template.requirements.wanted(keys::NODE_POOL).is_some();
    let cap = if is_pinned { 1 } else { REPLICA_CAP };
    group.max.min(cap.max(group.desired_replicas()))
}

fn scenario(manifest: &Manifest, fleet: &Fleet) -> Result<Scenario, InputError> {
    let settle = || json!({"settle": {"within": HumanDuration(LONGEST_START)}});
    let mut steps = vec![json!({"apply": manifest.document.value()}), settle()];
    let groups = manifest.ray_cluster.iter().flat_map(|it| growing(it)).collect_vec();
    let mut sets = Vec::new();
    for (group, replica) in
        groups.iter().flat_map(|&group| (0..top(group)).map(move |it| (group, it)))
    {
        sets.push(format!("{}-replica{replica}", group.name));
        steps.push(json!({"createActors": {"name": sets.last(), "count": group.hosts, "resources": {marker_resource(group): 1}}}));
        steps.extend((replica + 1 >= group.min).then(settle));
    }
    if let Some(longest) = groups.iter().map(|group| group.idle_timeout).max() {
        steps.extend([
            json!({"killActors": sets}),
            json!({"wait": HumanDuration(longest.min(LONGEST_WAIT) + Duration::from_mins(1))}),
        ]);
    }
    // `exposure` warns of what breaks them, and says more.
    let known = Invariant::built_in()
        .map(|it| json!({"invariant": it, "reason": "", "sideEffect": true}))
        .collect_vec();
    let file: Value = json!({"apiVersion": API_VERSION, "kind": "Scenario", "fleet": fleet.to_inline_value(), "knownFailures": known, "steps": steps});
    let mut scenario = Scenario::read(&Document::unplaced("a rehearsal", &file))?;
    let ray_cluster = manifest.ray_cluster.as_deref().map(|it| with_marker_resources(it).into());
    scenario.steps[0].verb =
        Verb::Act(Action::Apply(vec![Manifest { ray_cluster, ..manifest.clone() }]));
    Ok(scenario)
}

/// A resource that each host of one group has once, so that demand can be aimed at it.
fn marker_resource(group: &WorkerGroup) -> String {
    format!("a-host-of-{}", group.name)
}

/// Each group that will be grown begins at its minimum.
fn with_marker_resources(cluster: &RayCluster) -> RayCluster {
    let mut marked = cluster.clone();
    for group in
        marked.groups.iter_mut().filter(|group| growing(cluster).any(|it| it.name == group.name))
    {
        let name = marker_resource(group);
        let template: &mut Template = Arc::make_mut(&mut group.template);
        template.ray_resources.insert(name.into(), Quantity::whole(1));
        group.replicas = group.min;
    }
    marked
}
