//! Warns of the known defects that a workload would meet. `docs/reference/defects.md` describes
//! each of them.

use chipless_core::{
    catalogue::keys,
    input::Document,
    manifest::{
        Manifest,
        workload::{EXCLUSIVE_TOPOLOGY, Workload},
    },
    ray::{Autoscaling, BlockingLimit, RayCluster, RayVersion, WorkerGroup, raylet},
    units::counted,
};

use crate::{Code, Problem, Review, exclusive};

pub fn check(manifest: &Manifest, review: &mut Review) {
    check_ray_cluster(manifest, review);
    check_job_set(manifest, review);
}

fn check_ray_cluster(manifest: &Manifest, review: &mut Review) {
    let Some((cluster, spec)) = manifest.ray_spec() else { return };
    let Some(autoscaling) = &cluster.autoscaling else { return };
    for (group, at) in cluster.groups.iter().zip(spec.list("workerGroupSpecs")) {
        if group.hosts > 1 && group.max > group.min {
            for problem in
                problems_of_group(cluster, autoscaling, group, at.get_or_ancestor("numOfHosts"))
            {
                review.add_problem(problem);
            }
        }
    }
}

fn check_job_set(manifest: &Manifest, review: &mut Review) {
    let Some(Workload::JobSet(set)) = &manifest.workload else { return };
    let members = set.members.iter().zip(manifest.document.list("spec.replicatedJobs"));
    let on_slices = members.filter(|(member, _)| {
        member.job.template.requirements.slice_hosts().is_some_and(|hosts| hosts > 1)
    });
    let slices: u64 = on_slices.clone().map(|(member, _)| u64::from(member.replicas)).sum();
    if slices <= 1 {
        return;
    }
    for (member, at) in on_slices {
        let is_kept_to_a_slice = member.job.exclusive.is_some()
            || at.has_key_at_any_depth(exclusive::OF_KUEUE)
            || at.has_key_at_any_depth(keys::TPU_SLICE_TOPOLOGY);
        if is_kept_to_a_slice {
            continue;
        }
        review.add_problem(Problem::warning(
            Code::ExclusivePlacement,
            at.get_or_ancestor("replicas"),
            format!(
                "nothing keeps each Job of {} to one of the {slices} slices, \
                 so its pods may be scattered",
                member.name
            ),
            format!("annotate the JobSet with {EXCLUSIVE_TOPOLOGY}: {}", keys::NODE_POOL),
        ));
    }
}

/// Returns the problems of a multi-host group that the autoscaler may resize.
fn problems_of_group(
    cluster: &RayCluster,
    autoscaling: &Autoscaling,
    group: &WorkerGroup,
    at: &Document,
) -> Vec<Problem> {
    let ray = cluster.ray_version.as_deref().and_then(RayVersion::of_manifest).unwrap_or_default();
    let name = &group.name;
    let hosts = counted(group.hosts, "host");
    let is_v2 = ray.runs_v2(autoscaling.version);
    if !is_v2 || !ray.counts_replicas() {
        let scenario = shown_by(if is_v2 {
            "regressions/hosts-written-as-replicas"
        } else {
            "defects/v1-doubles-the-slices"
        });
        let cause = format!(
            "this autoscaler writes a number of hosts as the replicas of {name}, \
             and starts too many {scenario}"
        );
        return vec![Problem::warning(
            Code::KnownDefect,
            at,
            cause,
            "use autoscaler v2, on Ray 2.51 or newer",
        )];
    }
    let cannot_grow = match autoscaling.limit_that_blocks(group) {
        Some(BlockingLimit::ConcurrentLaunches(limit)) => Some((
            format!(
                "Ray asks for {} at a time {}",
                counted(limit, "host"),
                shown_by("defects/sixteen-hosts-never-start")
            ),
            format!(
                "set {} to {} or more in autoscalerOptions.env",
                Autoscaling::MAX_LAUNCHES,
                group.hosts
            ),
        )),
        Some(BlockingLimit::Conservative) => Some((
            "under Conservative upscaling, Ray starts with one host".into(),
            "remove upscalingMode, or set minReplicas to 1".into(),
        )),
        Some(BlockingLimit::Speed(limit)) => Some((
            format!("Ray starts with {} at most", counted(limit, "host")),
            "set minReplicas to 1".into(),
        )),
        None => None,
    };
    let growth = match cannot_grow {
        Some((why, fix)) if group.desired_replicas() < group.max => Problem::error(
            Code::KnownDefect,
            at,
            format!("{name} can never grow on demand: a replica has {hosts}, and {why}"),
            fix,
        ),
        Some((why, fix)) => Problem::warning(
            Code::KnownDefect,
            at,
            format!("once it has gone idle, {name} can never grow again: {why}"),
            fix,
        ),
        None => Problem::warning(
            Code::KnownDefect,
            at,
            format!(
                "demand for fewer than {hosts} at once starts no replica of {name} {}",
                shown_by("defects/one-actor-starts-nothing")
            ),
            "ask for a whole slice with a placement group, or keep it running with minReplicas",
        ),
    };
    let idleness = Problem::warning(
        Code::KnownDefect,
        at,
        format!(
            "one idle host of {name} gets its whole replica deleted, busy hosts included {}",
            shown_by("defects/partly-idle-slice")
        ),
        "put a bundle of a placement group on every host, or keep the slice running with minReplicas",
    );
    [growth, idleness].into_iter().chain(unknown_labels(group, at)).collect()
}

/// Ray's own ways to reserve a slice select labels that its autoscaler does not know.
fn unknown_labels(group: &WorkerGroup, at: &Document) -> Option<Problem> {
    let shape = group.template.requirements.shape()?;
    let accelerator = raylet::accelerator_resource(&raylet::tpu_type(shape));
    let mut cause = format!(
        "slice_placement_group starts no replica of {} {}",
        group.name,
        shown_by("defects/slice-group-starts-nothing")
    );
    let mut fix = "first call request_resources with a bundle for each host".to_owned();
    if !group.template.ray_resources.contains_key(&*accelerator) {
        cause += ", and neither does JaxTrainer";
        fix += &format!(". For JaxTrainer, add {accelerator} to the resources in rayStartParams");
    }
    Some(Problem::warning(Code::KnownDefect, at, cause, fix))
}

pub fn shown_by(scenario: &str) -> String {
    format!("(scenarios/{scenario}.yaml shows it)")
}
