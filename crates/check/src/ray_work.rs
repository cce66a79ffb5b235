//! Checks what a RayJob or a RayService asks of its own cluster, because sim does not play that.

use chipless_core::{manifest::Manifest, ray};

use crate::{Problem, Review};

pub fn check(manifest: &Manifest, review: &mut Review) {
    let Some(cluster) = &manifest.ray_cluster else { return };
    let spec = manifest.document.get_or_ancestor("spec");
    let hosts = cluster.templates().filter_map(|template| template.ray_resources.get(ray::GPU));
    let most = hosts.map(|gpus| gpus.as_f64()).fold(0.0, f64::max);
    if let Some(wanted) =
        spec.get("entrypointNumGpus").filter(|gpus| gpus.value().as_f64() > Some(most))
    {
        review.add_problem(Problem::error(
            wanted,
            format!("the entrypoint runs in one pod, and none has more than {most} GPUs"),
            "ask for fewer, or give a group more",
        ));
    }
    for field in ["serveConfigV2", "entrypointNumCpus", "entrypointResources"] {
        if spec.get(field).is_some() {
            review.add_assumption(format!("what `{field}` asks for fits on the cluster"));
        }
    }
}
