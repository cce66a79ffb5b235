//! These are sim's gaps in a RayCluster, a RayJob or a RayService. The lists name the fields that
//! sim models, and any other field is a gap.

use chipless_core::{
    input::Document,
    manifest::Manifest,
    ray,
    ray::{AutoscalerVersion, Autoscaling, RayCluster, is_fault_tolerant},
};

use super::workloads::in_template;
use crate::coverage::Gaps;

const CLUSTER_FIELDS: &[&str] = &[
    "rayVersion",
    "suspend",
    "enableInTreeAutoscaling",
    "autoscalerOptions",
    "headGroupSpec",
    "workerGroupSpecs",
    "authOptions",
    "headServiceAnnotations",
];
/// `command`, `args` and `envFrom` are reported as gaps of the fakes instead.
const AUTOSCALER_FIELDS: &[&str] = &[
    "version",
    "idleTimeoutSeconds",
    "upscalingMode",
    "env",
    "resources",
    "image",
    "imagePullPolicy",
    "securityContext",
    "volumeMounts",
    "command",
    "args",
    "envFrom",
];
const AUTOSCALER_VARIABLES: [&str; 5] = [
    Autoscaling::INTERVAL,
    Autoscaling::MAX_LAUNCHES,
    Autoscaling::REQUEST_TIMEOUT,
    Autoscaling::ALLOCATE_TIMEOUT,
    Autoscaling::REQUEST_RETRIES,
];
const HEAD_GROUP_FIELDS: &[&str] = &[
    "template",
    "rayStartParams",
    "resources",
    "labels",
    "headService",
    "serviceType",
    "enableIngress",
    "ingressOptions",
];
const WORKER_GROUP_FIELDS: &[&str] = &[
    "template",
    "rayStartParams",
    "resources",
    "labels",
    "groupName",
    "replicas",
    "minReplicas",
    "maxReplicas",
    "numOfHosts",
    "suspend",
    "idleTimeoutSeconds",
    "priority",
    "scaleStrategy",
];

pub(super) fn in_cluster(
    object: &Document,
    cluster: &RayCluster,
    spec: &Document,
    gaps: &mut Gaps,
) {
    gaps.add_fields_except(CLUSTER_FIELDS, Some(spec));
    if is_fault_tolerant(object, spec) && spec.get("gcsFaultToleranceOptions").is_none() {
        gaps.add(object.get_or_ancestor("metadata.annotations").place(), "GCS fault tolerance");
    }
    if let Some(options) = &cluster.autoscaling {
        gaps.add_fields_except(AUTOSCALER_FIELDS, spec.get("autoscalerOptions"));
        if options.version == Some(AutoscalerVersion::V1) {
            gaps.add(spec.get_or_ancestor("autoscalerOptions.version").place(), "autoscaler v1");
        }
        for (variable, value) in options.env.iter() {
            let is_modelled = || {
                AUTOSCALER_VARIABLES.contains(&variable.as_str())
                    && options.setting(variable).is_some()
            };
            if variable.contains("AUTOSCALER") && !is_modelled() {
                gaps.add(
                    spec.get_or_ancestor("autoscalerOptions.env").place(),
                    format!("{variable}={value}"),
                );
            }
        }
    }
    let workers = spec.list("workerGroupSpecs").iter().map(|group| (WORKER_GROUP_FIELDS, group));
    for (modelled, group) in
        workers.chain([(HEAD_GROUP_FIELDS, spec.get_or_ancestor("headGroupSpec"))])
    {
        gaps.add_fields_except(modelled, Some(group));
        in_template(group.get_or_ancestor("template"), gaps);
        if cluster.autoscaling.is_some() {
            in_resource_names(group, gaps);
        }
    }
}

fn in_resource_names(group: &Document, gaps: &mut Gaps) {
    for (name, value) in group.fields("resources") {
        if let Some(meant) = ray::standard_resource_name(name)
            && meant != name
        {
            let what = format!(
                "`{name}`, which KubeRay takes for `{meant}` and Ray's autoscaler does not"
            );
            gaps.add(value.place(), what);
        }
    }
}

/// sim runs the cluster of a RayJob or a RayService, but not the job or the service itself.
pub(super) fn in_cluster_owner(owner: &Manifest, has_ray_steps: bool, gaps: &mut Gaps) {
    let spec = owner.document.get_or_ancestor("spec");
    gaps.add_field_if_set(spec, "activeDeadlineSeconds");
    gaps.add_field_if_set(spec, "preRunningDeadlineSeconds");
    gaps.add_field_if_set(spec, "managedBy");
    // The job or service matters only if it can grow the cluster, or take an actor's resources.
    if has_ray_steps || owner.ray_cluster.iter().any(|cluster| cluster.autoscaling.is_some()) {
        for field in
            ["serveConfigV2", "entrypointNumCpus", "entrypointNumGpus", "entrypointResources"]
        {
            gaps.add_field_if_set(spec, field);
        }
    }
}
