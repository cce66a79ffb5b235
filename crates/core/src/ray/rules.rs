//! The Ray objects that the API server takes, and that never start: KubeRay refuses them, or Ray's
//! autoscaler raises an exception on them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    declared::custom,
    spec::{GroupSpec, Spec, V2_SWITCH, Version},
};
use crate::{
    input::{Document, InputError},
    manifest::{Kind, RestartPolicy, annotation, check_labels, is_dns_label},
};

pub const LONGEST_CLUSTER_NAME: usize = 53;
/// KubeRay adds six characters, to name the cluster of a RayJob or a RayService.
const LONGEST_OWNER_NAME: usize = LONGEST_CLUSTER_NAME - 6;

/// Whether a rule is broken, the field to blame, and what KubeRay refuses.
type Rule<'a> = (bool, &'a str, &'a str);

/// Whether a RayCluster, a RayJob or a RayService has its GCS kept outside the head.
pub fn is_fault_tolerant(object: &Document, spec: &Document) -> bool {
    let annotation = fault_tolerance_annotation(object).unwrap_or_default();
    spec.get("gcsFaultToleranceOptions").is_some() || annotation.eq_ignore_ascii_case("true")
}

pub(super) fn check_name(object: &Document, longest: usize) -> Result<(), InputError> {
    let name = object.near("metadata.name");
    let is_valid = |name: &str| {
        is_dns_label(name)
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.len() <= longest
    };
    match name.as_str().is_some_and(is_valid) {
        true => Ok(()),
        false => Err(name.error(format!(
            "KubeRay takes a name of a lower-case letter, then letters, digits and dashes, {longest} at most"
        ))),
    }
}

/// The rules for a RayJob or a RayService itself.
pub(crate) fn check_owner(kind: &Kind, object: &Document) -> Result<(), InputError> {
    if kind.is("RayCluster") {
        return Ok(());
    }
    check_name(object, LONGEST_OWNER_NAME)?;
    let spec = object.near("spec");
    let is_on = |path| spec.get(path).is_some_and(Document::is_true);
    let is_positive = |path| spec.get(path).is_some_and(|it| it.value().as_i64() > Some(0));
    let stays_up = kind.is("RayJob") && !is_on("shutdownAfterJobFinishes");
    let (mode, selects) = (spec.text("submissionMode"), !spec.fields("clusterSelector").is_empty());
    let is_sidecar = mode == Some("SidecarMode");
    let has_own_submitter =
        spec.get("submitterPodTemplate").or(spec.get("submitterConfig")).is_some();
    let head_service = "rayClusterConfig.headGroupSpec.headService.metadata.name";
    first_broken(
        spec,
        &[
            (
                stays_up && is_on("suspend"),
                "suspend",
                "a suspended RayJob without `shutdownAfterJobFinishes: true`",
            ),
            (
                stays_up && is_positive("ttlSecondsAfterFinished"),
                "ttlSecondsAfterFinished",
                "a time-to-live without `shutdownAfterJobFinishes: true`",
            ),
            (
                selects && (is_on("suspend") || is_sidecar),
                "clusterSelector",
                "`clusterSelector` with `suspend` or SidecarMode",
            ),
            (
                (selects || mode == Some("InteractiveMode")) && is_positive("backoffLimit"),
                "backoffLimit",
                "retries with `clusterSelector` or InteractiveMode",
            ),
            (
                is_sidecar && has_own_submitter,
                "submissionMode",
                "SidecarMode with a submitter's template or settings",
            ),
            (
                spec.get(head_service).is_some(),
                head_service,
                "a name for the head service of a RayService",
            ),
        ],
    )
}

/// `document` is that of `spec`, in `object`.
pub(super) fn check_cluster(
    spec: &Spec,
    document: &Document,
    object: &Document,
) -> Result<(), InputError> {
    let head = document.near("headGroupSpec");
    let mut groups = document.list("workerGroupSpecs").iter().chain([head]);
    if object.text("apiVersion") == Some("ray.io/v1alpha1")
        && let Some(group) = groups.find(|group| group.get("rayStartParams").is_none())
    {
        return Err(group.error("ray.io/v1alpha1 needs `rayStartParams` in every group"));
    }
    check_group(spec, &spec.head_group_spec, head)?;
    let switch = spec.head_variable(V2_SWITCH);
    let is_switched_on = switch.is_some_and(|it| matches!(it.value.as_deref(), Some("1" | "true")));
    let is_autoscaled = spec.enable_in_tree_autoscaling;
    let has_options = document.get("gcsFaultToleranceOptions").is_some();
    let has_variable = |name| spec.head_variable(name).is_some();
    let has_flag = |name| spec.head_group_spec.ray_start_params.contains_key(name);
    let sets_redis = has_variable("RAY_REDIS_ADDRESS")
        || has_variable("REDIS_PASSWORD")
        || has_flag("redis-password");
    let containers = "headGroupSpec.template.spec.containers";
    first_broken(
        document,
        &[
            (
                is_autoscaled && switch.is_some() && spec.autoscaler_options.version.is_some(),
                "autoscalerOptions.version",
                "`version` together with the head's RAY_enable_autoscaler_v2",
            ),
            (
                is_switched_on && !is_autoscaled,
                containers,
                "RAY_enable_autoscaler_v2 without `enableInTreeAutoscaling: true`",
            ),
            (
                has_variable("RAY_REDIS_ADDRESS") && !is_fault_tolerant(object, document),
                containers,
                "RAY_REDIS_ADDRESS without GCS fault tolerance",
            ),
            (
                has_options && sets_redis,
                "gcsFaultToleranceOptions",
                "these options together with Redis's address or password on the head",
            ),
            (
                has_options && fault_tolerance_annotation(object).is_some(),
                "gcsFaultToleranceOptions",
                "these options together with the annotation ray.io/ft-enabled",
            ),
            (
                has_variable("REDIS_USERNAME") || has_flag("redis-username"),
                "headGroupSpec",
                "Redis's user name anywhere but in `gcsFaultToleranceOptions`",
            ),
            (
                document.text("authOptions.mode") == Some("token") && !says_at_least(spec, [2, 52]),
                "authOptions.mode",
                "token authentication without a `rayVersion` of 2.52 or later",
            ),
        ],
    )?;

    let is_v2 = is_switched_on || spec.autoscaler_options.version == Some(Version::V2);
    let mut names = BTreeSet::new();
    for (group, document) in spec.worker_group_specs.iter().zip(document.list("workerGroupSpecs")) {
        check_group(spec, group, document)?;
        let is_named_well = group.group_name.to_lowercase().split('.').all(is_dns_label);
        first_broken(
            document,
            &[
                (
                    !is_named_well,
                    "groupName",
                    "a worker group without a `groupName` of letters, digits and dashes, since its pods are named after it",
                ),
                (
                    !names.insert(&group.group_name),
                    "groupName",
                    "this: another worker group has this name",
                ),
                (group.num_of_hosts == Some(0), "numOfHosts", "this: `numOfHosts` is 1 or more"),
                (
                    group.max_replicas.is_some_and(|max| group.min_replicas > max),
                    "minReplicas",
                    "this: `minReplicas` is more than `maxReplicas`",
                ),
                (
                    group.suspend && is_autoscaled,
                    "suspend",
                    "to suspend a worker group under autoscaling",
                ),
                (
                    group.idle_timeout_seconds.is_some() && !is_v2,
                    "idleTimeoutSeconds",
                    "a group's own time-out without `autoscalerOptions.version: v2`",
                ),
                (
                    group.priority != 0 && !(is_v2 && says_at_least(spec, [2, 56])),
                    "priority",
                    "a `priority` without both `autoscalerOptions.version: v2` and a `rayVersion` of 2.56 or later",
                ),
            ],
        )?;
    }
    Ok(())
}

/// As Ray 2.61.0 reads the spec of a cluster that it is to scale.
pub(crate) fn check_as_the_autoscaler(spec: &Document) -> Result<(), InputError> {
    let raises =
        |at: &Document, what: &str| Err(at.error(format!("Ray's autoscaler fails on {what}")));
    if spec.get("workerGroupSpecs").is_none() {
        return raises(
            spec.near("enableInTreeAutoscaling"),
            "a cluster without `workerGroupSpecs`",
        );
    }
    for group in spec.list("workerGroupSpecs").iter().chain(spec.get("headGroupSpec")) {
        let container = group.list("template.spec.containers").first().unwrap_or(group);
        let figures = [
            group.get("resources.CPU"),
            group.get("rayStartParams.num-cpus"),
            container.get("resources.limits.cpu"),
            container.get("resources.requests.cpu"),
        ];
        if figures.iter().all(Option::is_none) {
            return raises(
                container,
                "a group with no CPU figure: give its first container a `cpu` request",
            );
        }
        if let Some(flag) = group.get("rayStartParams.resources")
            && flag.as_str().and_then(custom::<i64>).is_none()
        {
            return raises(flag, "a custom resource that is not a whole number");
        }
    }
    Ok(())
}

/// The rules that the head and the workers share.
fn check_group(spec: &Spec, group: &GroupSpec, document: &Document) -> Result<(), InputError> {
    group.template.spec.check(document.near("template"))?;
    check_labels(document.fields("labels"))?;
    let has_flag = |flag: &&str| group.ray_start_params.contains_key(*flag);
    let twice =
        ["num-cpus", "num-gpus", "memory", "resources"].into_iter().filter(has_flag).join(", ");
    let must_never_restart = spec.enable_in_tree_autoscaling
        && spec.autoscaler_options.version == Some(Version::V2)
        && !says_at_least(spec, [2, 56]);
    let restarts = group.template.spec.restart_policy.is_some_and(|it| it != RestartPolicy::Never);
    first_broken(
        document,
        &[
            (
                !group.resources.is_empty() && !twice.is_empty(),
                "resources",
                &format!("`resources` together with {twice} in `rayStartParams`"),
            ),
            (
                has_flag(&"labels"),
                "rayStartParams.labels",
                "`labels` in `rayStartParams`: give them as the group's own `labels`",
            ),
            (
                must_never_restart && restarts,
                "template.spec.restartPolicy",
                "a `restartPolicy` other than Never under autoscaler v2, without a `rayVersion` of 2.56 or later",
            ),
        ],
    )
}

fn first_broken(document: &Document, rules: &[Rule<'_>]) -> Result<(), InputError> {
    match rules.iter().find(|(is_broken, ..)| *is_broken) {
        Some((_, field, what)) => {
            Err(document.near(field).error(format!("KubeRay refuses {what}")))
        }
        None => Ok(()),
    }
}

fn fault_tolerance_annotation(object: &Document) -> Option<&str> {
    annotation(object, "ray.io/ft-enabled")
}

/// KubeRay reads the leading numbers of `rayVersion`, as in `2.56.0-py312`.
fn says_at_least(spec: &Spec, release: [u32; 2]) -> bool {
    let version = spec.ray_version.as_deref().unwrap_or_default().trim().trim_start_matches('v');
    let numbers = version.split(|c: char| !c.is_ascii_digit()).map_while(|it| it.parse().ok());
    numbers.take(2).collect_array().is_some_and(|written| written >= release)
}
