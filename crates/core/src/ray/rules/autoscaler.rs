//! The specs that KubeRay accepts, and that make Ray's autoscaler raise an exception.

use crate::{
    input::{Document, InputError},
    ray::declared::parse_custom_resources,
};

/// Checks a cluster's spec in the way that the autoscaler of Ray 2.61.0 reads it.
pub(crate) fn check_autoscaler_can_read(spec: &Document) -> Result<(), InputError> {
    let raises =
        |at: &Document, what: &str| Err(at.error(format!("Ray's autoscaler fails on {what}")));
    if spec.get("workerGroupSpecs").is_none() {
        return raises(
            spec.get_or_ancestor("enableInTreeAutoscaling"),
            "a cluster without `workerGroupSpecs`",
        );
    }
    for group in spec.list("workerGroupSpecs").iter().chain(spec.get("headGroupSpec")) {
        let container = group.list("template.spec.containers").first().unwrap_or(group);
        let cpu_settings = [
            group.get("resources.CPU"),
            group.get("rayStartParams.num-cpus"),
            container.get("resources.limits.cpu"),
            container.get("resources.requests.cpu"),
        ];
        if cpu_settings.iter().all(Option::is_none) {
            return raises(
                container,
                "a group with no CPU figure: give its first container a `cpu` request",
            );
        }
        if let Some(flag) = group.get("rayStartParams.resources")
            && flag.as_str().and_then(parse_custom_resources::<i64>).is_none()
        {
            return raises(flag, "a custom resource that is not a whole number");
        }
    }
    Ok(())
}
