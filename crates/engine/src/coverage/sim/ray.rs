//! These are sim's gaps in a RayCluster, a RayJob or a RayService. The lists name the fields that
//! sim models, and any other field is a gap.

use std::path::Path;

use chipless_core::{
    input,
    input::Document,
    manifest::{Manifest, annotation},
    ray,
    ray::{AutoscalerVersion, Autoscaling, RayCluster, RayJob},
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
    "gcsFaultToleranceOptions",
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

const RAY_JOB_FIELDS: &[&str] = &[
    "rayClusterSpec",
    "clusterSelector",
    "entrypoint",
    "entrypointNumCpus",
    "entrypointNumGpus",
    "entrypointResources",
    "runtimeEnvYAML",
    "metadata",
    "jobId",
    "submissionMode",
    "submitterConfig",
    "submitterPodTemplate",
    "suspend",
    "backoffLimit",
    "activeDeadlineSeconds",
    "preRunningDeadlineSeconds",
    "shutdownAfterJobFinishes",
    "ttlSecondsAfterFinished",
    // This is a gap only if the job can end.
    "deletionStrategy",
];
const RAY_SERVICE_FIELDS: &[&str] = &[
    "rayClusterConfig",
    "serveConfigV2",
    "serveService",
    "suspend",
    "upgradeStrategy",
    "rayClusterDeletionDelaySeconds",
    "excludeHeadPodFromServeSvc",
    "serviceUnhealthySecondThreshold",
    "deploymentUnhealthySecondThreshold",
];

pub(super) fn in_cluster(cluster: &RayCluster, spec: &Document, gaps: &mut Gaps) {
    gaps.add_fields_except(CLUSTER_FIELDS, Some(spec));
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

/// Finds the gaps of a RayJob or a RayService, apart from those of the cluster inside it.
/// `is_disturbed` says whether a step scripts or breaks anything.
pub(super) fn in_cluster_owner(
    Manifest { kind, document, .. }: &Manifest,
    is_disturbed: bool,
    gaps: &mut Gaps,
) {
    if kind.is("RayJob") {
        if is_disturbed || RayJob::read(document).is_ok_and(|job| job.can_end_by_itself()) {
            gaps.add_field_if_set(document, "spec.deletionStrategy");
        }
        gaps.add_fields_except(RAY_JOB_FIELDS, document.get("spec"));
        if let Some(environment) = document.get("spec.runtimeEnvYAML")
            && !environment.as_str().is_some_and(is_a_yaml_map)
        {
            gaps.add(environment.place(), "a `runtimeEnvYAML` that cannot be read");
        }
        if let Some(template) = document.get("spec.submitterPodTemplate") {
            in_template(template, gaps);
        }
    } else if kind.is("RayService") {
        gaps.add_fields_except(RAY_SERVICE_FIELDS, document.get("spec"));
        if annotation(document, "ray.io/initializing-timeout").is_some() {
            let at = document.get_or_ancestor("metadata.annotations");
            gaps.add(at.place(), "a RayService's initializing time-out");
        }
    }
}

fn is_a_yaml_map(text: &str) -> bool {
    let documents = input::parse(Path::new("runtimeEnvYAML"), text.into());
    documents.is_ok_and(|documents| documents.iter().all(Document::is_map))
}
