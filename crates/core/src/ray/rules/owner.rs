//! KubeRay's rules for a RayJob or a RayService, apart from those for the cluster inside it.

use super::{LONGEST_CLUSTER_NAME, check_name, refuse};
use crate::{
    input::{Document, InputError},
    manifest::Kind,
};

/// KubeRay adds six characters, to name the cluster of a RayJob or a RayService.
const LONGEST_OWNER_NAME: usize = LONGEST_CLUSTER_NAME - 6;

/// Checks a RayJob or a RayService. A plain RayCluster always passes.
pub(crate) fn check_owner(kind: &Kind, object: &Document) -> Result<(), InputError> {
    if kind.is("RayCluster") {
        return Ok(());
    }
    check_name(object, LONGEST_OWNER_NAME)?;
    let spec = object.get_or_ancestor("spec");
    let is_on = |path| spec.get(path).is_some_and(Document::is_true);
    let is_positive = |path| spec.get(path).is_some_and(|field| field.value().as_i64() > Some(0));
    let outlives_its_job = kind.is("RayJob") && !is_on("shutdownAfterJobFinishes");
    let mode = spec.text("submissionMode");
    let has_selector = !spec.fields("clusterSelector").is_empty();
    let is_sidecar = mode == Some("SidecarMode");
    let has_own_submitter =
        spec.get("submitterPodTemplate").or(spec.get("submitterConfig")).is_some();
    let head_service = "rayClusterConfig.headGroupSpec.headService.metadata.name";
    if outlives_its_job && is_on("suspend") {
        return refuse(
            spec.get_or_ancestor("suspend"),
            "a suspended RayJob without `shutdownAfterJobFinishes: true`",
        );
    }
    if outlives_its_job && is_positive("ttlSecondsAfterFinished") {
        return refuse(
            spec.get_or_ancestor("ttlSecondsAfterFinished"),
            "a time-to-live without `shutdownAfterJobFinishes: true`",
        );
    }
    if has_selector && (is_on("suspend") || is_sidecar) {
        return refuse(
            spec.get_or_ancestor("clusterSelector"),
            "`clusterSelector` with `suspend` or SidecarMode",
        );
    }
    if (has_selector || mode == Some("InteractiveMode")) && is_positive("backoffLimit") {
        return refuse(
            spec.get_or_ancestor("backoffLimit"),
            "retries with `clusterSelector` or InteractiveMode",
        );
    }
    if is_sidecar && has_own_submitter {
        return refuse(
            spec.get_or_ancestor("submissionMode"),
            "SidecarMode with a submitter's template or settings",
        );
    }
    if spec.get(head_service).is_some() {
        return refuse(
            spec.get_or_ancestor(head_service),
            "a name for the head service of a RayService",
        );
    }
    Ok(())
}
