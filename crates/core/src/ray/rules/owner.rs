//! KubeRay's rules for a RayJob or a RayService, apart from those for the cluster inside it.

use super::{LONGEST_CLUSTER_NAME, check_name, refuse};
use crate::{
    input::{Document, InputError},
    manifest::Kind,
    ray::kuberay,
};

/// KubeRay adds six characters, to name the cluster of a RayJob or a RayService.
const LONGEST_OWNER_NAME: usize = LONGEST_CLUSTER_NAME - 6;

/// Whether a rule is broken, the field that breaks it, and what KubeRay refuses.
type Rule = (bool, &'static str, &'static str);

/// Checks a RayJob or a RayService. A plain RayCluster always passes.
pub(crate) fn check_owner(kind: &Kind, object: &Document) -> Result<(), InputError> {
    if kind.is("RayCluster") {
        return Ok(());
    }
    check_name(object, LONGEST_OWNER_NAME)?;
    let spec = object.get_or_ancestor("spec");
    let rules = if kind.is("RayJob") { job_rules(spec) } else { service_rules(spec) };
    match rules.into_iter().find(|(is_broken, ..)| *is_broken) {
        Some((_, field, what)) => refuse(spec.get_or_ancestor(field), what),
        None => Ok(()),
    }
}

fn job_rules(spec: &Document) -> Vec<Rule> {
    let has = |path| spec.get(path).is_some();
    let is_on = |path| spec.get(path).is_some_and(Document::is_true);
    let number = |path| spec.get(path)?.value().as_i64();
    let shuts_down = is_on("shutdownAfterJobFinishes");
    let mode = spec.text("submissionMode").unwrap_or("K8sJobMode");
    let is_sidecar = mode == "SidecarMode";
    let selector = spec.get("clusterSelector").filter(|it| !it.entries().is_empty());
    let has_deletion_rules = !spec.list("deletionStrategy.deletionRules").is_empty();
    let policies = [has("deletionStrategy.onSuccess"), has("deletionStrategy.onFailure")];
    let head_restarts = "rayClusterSpec.headGroupSpec.template.spec.restartPolicy";
    let submitter_restarts = "submitterPodTemplate.spec.restartPolicy";
    let token = "rayClusterSpec.authOptions.enableK8sTokenAuth";
    vec![
        (
            !shuts_down && is_on("suspend"),
            "suspend",
            "a suspended RayJob without `shutdownAfterJobFinishes: true`",
        ),
        (
            !shuts_down && number("ttlSecondsAfterFinished") > Some(0),
            "ttlSecondsAfterFinished",
            "a time-to-live without `shutdownAfterJobFinishes: true`",
        ),
        (
            shuts_down && has_deletion_rules,
            "deletionStrategy",
            "`deletionRules` with `shutdownAfterJobFinishes: true`",
        ),
        (
            has("deletionStrategy") && policies != [!has_deletion_rules; 2],
            "deletionStrategy",
            "a strategy unless it has either `deletionRules`, or `onSuccess` and `onFailure`",
        ),
        (
            selector.is_some_and(|it| it.child(kuberay::CLUSTER).is_none()),
            "clusterSelector",
            "a `clusterSelector` without the key `ray.io/cluster`",
        ),
        (
            selector.is_some() && (is_on("suspend") || is_sidecar),
            "clusterSelector",
            "`clusterSelector` with `suspend` or SidecarMode",
        ),
        (
            (selector.is_some() || mode == "InteractiveMode") && number("backoffLimit") > Some(0),
            "backoffLimit",
            "retries with `clusterSelector` or InteractiveMode",
        ),
        (
            is_sidecar && (has("submitterPodTemplate") || has("submitterConfig")),
            "submissionMode",
            "SidecarMode with a submitter's template or settings",
        ),
        (
            is_sidecar && matches!(spec.text(head_restarts), Some("Always" | "OnFailure")),
            head_restarts,
            "SidecarMode with a head that restarts",
        ),
        (
            mode == "K8sJobMode"
                && has("submitterPodTemplate")
                && matches!(spec.text(submitter_restarts), None | Some("Always")),
            submitter_restarts,
            "to start a submitter without `restartPolicy: Never` or `OnFailure`, as a Job needs",
        ),
        (number("activeDeadlineSeconds") == Some(0), "activeDeadlineSeconds", "a deadline of 0"),
        (
            number("preRunningDeadlineSeconds") == Some(0),
            "preRunningDeadlineSeconds",
            "a deadline of 0",
        ),
        (is_on(token), token, "Kubernetes' tokens in a RayJob"),
    ]
}

fn service_rules(spec: &Document) -> Vec<Rule> {
    let head_service = "rayClusterConfig.headGroupSpec.headService.metadata.name";
    let token = "rayClusterConfig.authOptions.enableK8sTokenAuth";
    let strategies = ["NewCluster", "NewClusterWithIncrementalUpgrade", "None"];
    vec![
        (
            spec.get(head_service).is_some(),
            head_service,
            "a name for the head service of a RayService",
        ),
        (
            spec.get(token).is_some_and(Document::is_true),
            token,
            "Kubernetes' tokens in a RayService",
        ),
        (
            spec.text("upgradeStrategy.type").is_some_and(|it| !strategies.contains(&it)),
            "upgradeStrategy.type",
            "any type but NewCluster, NewClusterWithIncrementalUpgrade and None",
        ),
    ]
}
