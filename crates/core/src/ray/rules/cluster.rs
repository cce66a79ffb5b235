//! KubeRay's rules for the spec of a RayCluster.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::refuse;
use crate::{
    input::{Document, InputError},
    manifest::{RestartPolicy, annotation, check_labels, is_dns_label},
    ray::{
        RayVersion,
        spec::{AutoscalerVersion, GroupSpec, RayClusterSpec, V2_ENV_VAR},
    },
};

const HEAD_CONTAINERS: &str = "headGroupSpec.template.spec.containers";

/// Checks a cluster's spec. `document` is what `spec` was parsed from, and `object` contains it.
pub(crate) fn check_cluster(
    spec: &RayClusterSpec,
    document: &Document,
    object: &Document,
) -> Result<(), InputError> {
    let head = document.get_or_ancestor("headGroupSpec");
    let mut groups = document.list("workerGroupSpecs").iter().chain([head]);
    if object.text("apiVersion") == Some("ray.io/v1alpha1")
        && let Some(group) = groups.find(|group| group.get("rayStartParams").is_none())
    {
        return Err(group.error("ray.io/v1alpha1 needs `rayStartParams` in every group"));
    }
    check_group(spec, &spec.head_group_spec, head)?;
    let has_switch = spec.head_env(V2_ENV_VAR).is_some();
    let is_autoscaled = spec.enable_in_tree_autoscaling;
    if is_autoscaled && has_switch && spec.autoscaler_options.version.is_some() {
        return refuse(
            document.get_or_ancestor("autoscalerOptions.version"),
            "`version` together with the head's RAY_enable_autoscaler_v2",
        );
    }
    if has_v2_switched_on(spec) && !is_autoscaled {
        return refuse(
            document.get_or_ancestor(HEAD_CONTAINERS),
            "RAY_enable_autoscaler_v2 without `enableInTreeAutoscaling: true`",
        );
    }
    check_fault_tolerance(spec, document, object)?;
    if document.text("authOptions.mode") == Some("token") && !ray_version_is_at_least(spec, [2, 52])
    {
        return refuse(
            document.get_or_ancestor("authOptions.mode"),
            "token authentication without a `rayVersion` of 2.52 or later",
        );
    }

    check_worker_groups(spec, document)
}

fn check_fault_tolerance(
    spec: &RayClusterSpec,
    document: &Document,
    object: &Document,
) -> Result<(), InputError> {
    let has_options = document.get("gcsFaultToleranceOptions").is_some();
    let has_variable = |name| spec.head_env(name).is_some();
    let has_flag = |name| spec.head_group_spec.ray_start_params.contains_key(name);
    let sets_redis = has_variable("RAY_REDIS_ADDRESS")
        || has_variable("REDIS_PASSWORD")
        || has_flag("redis-password");
    if has_variable("RAY_REDIS_ADDRESS") && !is_fault_tolerant(object, document) {
        return refuse(
            document.get_or_ancestor(HEAD_CONTAINERS),
            "RAY_REDIS_ADDRESS without GCS fault tolerance",
        );
    }
    if has_options && sets_redis {
        return refuse(
            document.get_or_ancestor("gcsFaultToleranceOptions"),
            "these options together with Redis's address or password on the head",
        );
    }
    if has_options && fault_tolerance_annotation(object).is_some() {
        return refuse(
            document.get_or_ancestor("gcsFaultToleranceOptions"),
            "these options together with the annotation ray.io/ft-enabled",
        );
    }
    if has_variable("REDIS_USERNAME") || has_flag("redis-username") {
        return refuse(
            document.get_or_ancestor("headGroupSpec"),
            "Redis's user name anywhere but in `gcsFaultToleranceOptions`",
        );
    }
    Ok(())
}

fn check_worker_groups(spec: &RayClusterSpec, document: &Document) -> Result<(), InputError> {
    let is_autoscaled = spec.enable_in_tree_autoscaling;
    let is_v2 =
        has_v2_switched_on(spec) || spec.autoscaler_options.version == Some(AutoscalerVersion::V2);
    let mut names = BTreeSet::new();
    for (group, document) in spec.worker_group_specs.iter().zip(document.list("workerGroupSpecs")) {
        check_group(spec, group, document)?;
        let is_named_well = group.group_name.to_lowercase().split('.').all(is_dns_label);
        if !is_named_well {
            return refuse(
                document.get_or_ancestor("groupName"),
                "a worker group without a `groupName` of letters, digits and dashes, since its \
                 pods are named after it",
            );
        }
        if !names.insert(&group.group_name) {
            return refuse(
                document.get_or_ancestor("groupName"),
                "this: another worker group has this name",
            );
        }
        if group.num_of_hosts == Some(0) {
            return refuse(
                document.get_or_ancestor("numOfHosts"),
                "this: `numOfHosts` is 1 or more",
            );
        }
        if group.max_replicas.is_some_and(|max| group.min_replicas > max) {
            return refuse(
                document.get_or_ancestor("minReplicas"),
                "this: `minReplicas` is more than `maxReplicas`",
            );
        }
        if group.suspend && is_autoscaled {
            return refuse(
                document.get_or_ancestor("suspend"),
                "to suspend a worker group under autoscaling",
            );
        }
        if group.idle_timeout_seconds.is_some() && !is_v2 {
            return refuse(
                document.get_or_ancestor("idleTimeoutSeconds"),
                "a group's own time-out without `autoscalerOptions.version: v2`",
            );
        }
        if group.priority != 0 && !(is_v2 && ray_version_is_at_least(spec, [2, 56])) {
            return refuse(
                document.get_or_ancestor("priority"),
                "a `priority` without both `autoscalerOptions.version: v2` and a `rayVersion` of \
                 2.56 or later",
            );
        }
    }
    Ok(())
}

/// Returns whether a RayCluster, a RayJob or a RayService stores its GCS data outside the head.
pub fn is_fault_tolerant(object: &Document, spec: &Document) -> bool {
    let is_annotated =
        fault_tolerance_annotation(object).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    spec.get("gcsFaultToleranceOptions").is_some() || is_annotated
}

/// Checks the rules that apply to both the head and the workers.
fn check_group(
    spec: &RayClusterSpec,
    group: &GroupSpec,
    document: &Document,
) -> Result<(), InputError> {
    group.template.spec.check(document.get_or_ancestor("template"))?;
    check_labels(document.fields("labels"))?;
    let has_flag = |flag: &&str| group.ray_start_params.contains_key(*flag);
    let resource_flags =
        ["num-cpus", "num-gpus", "memory", "resources"].into_iter().filter(has_flag).join(", ");
    let must_never_restart = spec.enable_in_tree_autoscaling
        && spec.autoscaler_options.version == Some(AutoscalerVersion::V2)
        && !ray_version_is_at_least(spec, [2, 56]);
    let restarts =
        group.template.spec.restart_policy.is_some_and(|policy| policy != RestartPolicy::Never);
    if !group.resources.is_empty() && !resource_flags.is_empty() {
        return refuse(
            document.get_or_ancestor("resources"),
            &format!("`resources` together with {resource_flags} in `rayStartParams`"),
        );
    }
    if has_flag(&"labels") {
        return refuse(
            document.get_or_ancestor("rayStartParams.labels"),
            "`labels` in `rayStartParams`: give them as the group's own `labels`",
        );
    }
    if must_never_restart && restarts {
        return refuse(
            document.get_or_ancestor("template.spec.restartPolicy"),
            "a `restartPolicy` other than Never under autoscaler v2, without a `rayVersion` of \
             2.56 or later",
        );
    }
    Ok(())
}

/// Reads the head's variable as KubeRay does, which accepts fewer spellings than Ray.
fn has_v2_switched_on(spec: &RayClusterSpec) -> bool {
    let switch = spec.head_env(V2_ENV_VAR);
    switch.is_some_and(|switch| matches!(switch.value.as_deref(), Some("1" | "true")))
}

fn fault_tolerance_annotation(object: &Document) -> Option<&str> {
    annotation(object, "ray.io/ft-enabled")
}

fn ray_version_is_at_least(spec: &RayClusterSpec, [major, minor]: [u32; 2]) -> bool {
    let written = spec.ray_version.as_deref().and_then(RayVersion::of_manifest);
    written.is_some_and(|version| version.is_at_least([major, minor, 0]))
}
