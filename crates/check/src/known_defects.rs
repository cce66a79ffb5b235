//! The known defects that a workload would meet. `docs/reference/defects.md` tells of each.

use chipless_core::{
    catalogue::keys,
    input::Document,
    manifest::{
        Manifest,
        workload::{EXCLUSIVE_TOPOLOGY, Workload},
    },
    ray::{Autoscaling, LaunchLimit, RayCluster, RayVersion, WorkerGroup},
    units::counted,
};

use crate::{Finding, Review};

pub fn check(manifest: &Manifest, review: &mut Review) {
    if let Some((cluster, spec)) = manifest.ray_spec() {
        for (group, document) in cluster.groups.iter().zip(spec.list("workerGroupSpecs")) {
            let options =
                cluster.autoscaling.as_ref().filter(|_| group.hosts > 1 && group.max > group.min);
            options
                .into_iter()
                .flat_map(|it| of_group(cluster, it, group, document.near("numOfHosts")))
                .for_each(|it| review.add(it));
        }
    }
    let Some(Workload::JobSet(set)) = &manifest.workload else { return };
    let members = set.members.iter().zip(manifest.document.list("spec.replicatedJobs"));
    let on_slices = members.filter(|(it, _)| {
        it.job.template.requirements.slice_hosts().is_some_and(|hosts| hosts > 1)
    });
    let slices: u64 = on_slices.clone().map(|(it, _)| u64::from(it.replicas)).sum();
    let is_placed = |at: &Document| {
        at.has_key("kueue.x-k8s.io/podset-required-topology")
            || at.has_key(keys::TPU_SLICE_TOPOLOGY)
    };
    for (member, at) in
        on_slices.filter(|(it, at)| slices > 1 && it.job.exclusive.is_none() && !is_placed(at))
    {
        review.add(Finding::warning(
            at.near("replicas"),
            format!("nothing keeps each Job of {} to one of the {slices} slices, so its pods may be scattered", member.name),
            format!("annotate the JobSet with {EXCLUSIVE_TOPOLOGY}: {}", keys::NODE_POOL),
        ));
    }
}

fn of_group(
    cluster: &RayCluster,
    options: &Autoscaling,
    group: &WorkerGroup,
    at: &Document,
) -> Vec<Finding> {
    let ray: RayVersion =
        cluster.ray_version.as_ref().and_then(|it| it.parse().ok()).unwrap_or_default();
    let (name, hosts) = (&group.name, counted(group.hosts, "host"));
    let shown = |scenario: &str| format!("(scenarios/{scenario}.yaml shows it)");
    let is_v2 = ray.runs_v2(options.version);
    if !is_v2 || !ray.counts_replicas() {
        let scenario = shown(if is_v2 {
            "regressions/hosts-written-as-replicas"
        } else {
            "defects/v1-doubles-the-slices"
        });
        let cause = format!(
            "this autoscaler writes a number of hosts as the replicas of {name}, and starts too many {scenario}"
        );
        return vec![Finding::warning(at, cause, "use autoscaler v2, on Ray 2.51 or newer")];
    }
    let stuck = match options.launch_limit(group) {
        Some(LaunchLimit::ConcurrentLaunches(limit)) => Some((
            format!(
                "Ray asks for {} at a time {}",
                counted(limit, "host"),
                shown("defects/sixteen-hosts-never-start")
            ),
            format!(
                "set {} to {} or more in autoscalerOptions.env",
                Autoscaling::MAX_LAUNCHES,
                group.hosts
            ),
        )),
        Some(LaunchLimit::Conservative) => Some((
            "under Conservative upscaling, Ray starts with one host".into(),
            "remove upscalingMode, or set minReplicas to 1".into(),
        )),
        Some(LaunchLimit::Speed(limit)) => Some((
            format!("Ray starts with {} at most", counted(limit, "host")),
            "set minReplicas to 1".into(),
        )),
        None => None,
    };
    let growth = match stuck {
        Some((why, fix)) if group.desired_replicas() < group.max => Finding::error(
            at,
            format!("{name} can never grow on demand: a replica has {hosts}, and {why}"),
            fix,
        ),
        Some((why, fix)) => Finding::warning(
            at,
            format!("once it has gone idle, {name} can never grow again: {why}"),
            fix,
        ),
        None => Finding::warning(
            at,
            format!(
                "demand for fewer than {hosts} at once starts no replica of {name} {}",
                shown("defects/one-actor-starts-nothing")
            ),
            "ask for a whole slice with a placement group, or hold it with minReplicas",
        ),
    };
    let idleness = Finding::warning(
        at,
        format!(
            "one idle host takes its whole replica of {name}, busy hosts included {}",
            shown("defects/partly-idle-slice")
        ),
        "keep a bundle of a placement group on every host, or hold the slice with minReplicas",
    );
    vec![growth, idleness]
}
