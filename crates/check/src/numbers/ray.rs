//! Compares what Ray is told of its GPUs with what its pods have, and what a RayJob or a RayService
//! asks of its cluster with what a pod offers.

use chipless_core::{
    input::Document,
    manifest::{FoundTemplate, Manifest, PodTemplate, ray_spec_path},
    ray,
    ray::{ServeConfig, raylet},
    units::{Resources, counted},
};

use super::{gpus_of, warn};
use crate::{Code, Problem, Review};

/// Checks the head or a worker group, whose pod claims `by_dra` GPUs.
pub fn check_group(object: &Document, pods: &FoundTemplate<'_>, by_dra: u64, review: &mut Review) {
    let Some((_, group)) = pods.layout else { return };
    let Some(container) = pods.template.list("spec.containers").first() else { return };
    let limits = container.fields("resources.limits");
    let of_others =
        limits.iter().filter(|(name, _)| name.ends_with("gpu")).filter_map(|(_, it)| it.as_count());
    let gpus = gpus_of(container).max(of_others.max().unwrap_or(0)).saturating_add(by_dra);
    let name = &pods.name;
    let set_it = format!("set num-gpus to \"{gpus}\" in its rayStartParams");
    let spec = object.text("kind").and_then(ray_spec_path).and_then(|path| object.get(path));
    let is_autoscaled =
        spec.and_then(|spec| spec.get("enableInTreeAutoscaling")).is_some_and(Document::is_true);
    let has_unknown_claims = by_dra == 0 && pods.template.get("spec.resourceClaims").is_some();
    match group.get("rayStartParams.num-gpus").or(group.get("resources.GPU")) {
        Some(at) if !has_unknown_claims => {
            // A group may hide its GPUs from Ray on purpose.
            if let Some(told) = at.as_count().filter(|&told| told != gpus && told != 0) {
                let cause = format!(
                    "Ray is told of {}, and a pod of {name} has {gpus}",
                    counted(told, "GPU")
                );
                warn(at, cause, format!("{set_it}, or change its GPUs"), review);
            }
        }
        None if by_dra > 0 => {
            let cause = format!(
                "neither KubeRay nor Ray's autoscaler counts the GPUs that {name} gets by DRA"
            );
            warn(pods.template.get_or_ancestor("spec.resourceClaims"), cause, set_it, review);
        }
        None if is_autoscaled => {
            if let Some((resource, at)) = limits.iter().find(|(name, _)| ray::is_a_mig_device(name))
            {
                warn(
                    at,
                    format!("Ray's autoscaler does not count {resource} as GPUs"),
                    set_it,
                    review,
                );
            }
        }
        _ => {}
    }
}

/// Checks the work of a RayJob or a RayService, because sim does not play that.
pub fn check_ray_work(manifest: &Manifest, review: &mut Review) {
    let Some(cluster) = &manifest.ray_cluster else { return };
    let spec = manifest.document.get_or_ancestor("spec");
    // Ray may find GPUs that come by DRA, though nothing declares them.
    let has_claims = spec.has_key_at_any_depth("resourceClaims");
    let hosts = cluster.templates().filter_map(|template| template.ray_resources.get(ray::GPU));
    let most = hosts.map(|gpus| gpus.as_f64()).fold(0.0, f64::max);
    if let Some(wanted) = spec
        .get("entrypointNumGpus")
        .filter(|gpus| gpus.value().as_f64() > Some(most) && !has_claims)
    {
        let cause = format!("the entrypoint runs in one pod, and none has more than {most} GPUs");
        review.add_problem(Problem::error(
            Code::GpuCount,
            wanted,
            cause,
            "ask for fewer, or give a group more",
        ));
    }
    for field in ["entrypointNumCpus", "entrypointResources"] {
        if spec.get(field).is_some() {
            review.add_assumption(format!("what `{field}` asks for fits on the cluster"));
        }
    }
    let Some(at) = spec.get("serveConfigV2") else { return };
    review.add_assumption("the cluster has room for all the replicas of `serveConfigV2`");
    let applications = match ServeConfig::of(&manifest.document) {
        Ok(config) => config.applications,
        Err(why) => return review.mark_unchecked(Code::NotModelled, why.message()),
    };
    for deployment in applications.iter().flat_map(|application| application.deployments()) {
        let wanted = deployment
            .request()
            .resources
            .only(|name| is_declared_in_full(name) && !(has_claims && name == ray::GPU));
        // A deployment that the config leaves out has its numbers in code.
        let is_stated = deployment.states_its_resources();
        if is_stated && !cluster.templates().any(|template| could_hold(template, &wanted)) {
            let cause = format!(
                "a replica of {} needs {wanted}, and no pod of the cluster has that",
                deployment.name
            );
            warn(at, cause, "ask for less, or give a group more", review);
        }
    }
}

/// Ray adds resources of its own for the type of an accelerator, and for a TPU slice.
fn is_declared_in_full(resource: &str) -> bool {
    !raylet::is_an_accelerator_resource(resource)
        && !resource.starts_with("TPU-")
        && !resource.starts_with("node:")
}

fn could_hold(template: &PodTemplate, wanted: &Resources) -> bool {
    wanted.iter().all(|(name, amount)| match template.ray_resources.get(name) {
        Some(&offered) => amount <= offered,
        // Ray detects the machine's own.
        None => [ray::CPU, ray::MEMORY].contains(&name.as_str()),
    })
}
