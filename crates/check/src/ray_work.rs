//! What a RayJob or a RayService asks of its own cluster. sim does not play that.

use chipless_core::{manifest::Manifest, ray};

use crate::{Finding, Review};

pub fn check(manifest: &Manifest, review: &mut Review) {
    let (Some(cluster), spec) = (&manifest.ray_cluster, manifest.document.near("spec")) else {
        return;
    };
    let hosts = cluster.templates().filter_map(|template| template.ray_resources.get(ray::GPU));
    let most = hosts.map(|gpus| gpus.as_f64()).fold(0.0, f64::max);
    if let Some(wanted) =
        spec.get("entrypointNumGpus").filter(|it| it.value().as_f64() > Some(most))
    {
        review.add(Finding::error(
            wanted,
            format!("the entrypoint runs in one pod, and none has more than {most} GPUs"),
            "ask for fewer, or give a group more",
        ));
    }
    for field in ["serveConfigV2", "entrypointNumCpus", "entrypointResources"] {
        if spec.get(field).is_some() {
            review.assume(format!("what `{field}` asks for fits on the cluster"));
        }
    }
}
