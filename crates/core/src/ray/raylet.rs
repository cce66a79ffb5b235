//! What a Ray node advertises.

use super::ReplicaHostIndex;
use crate::{
    catalogue::Shape,
    fleet::Host,
    manifest::Template,
    ray,
    units::{Name, Quantity, Resources},
};

/// The resources of the Ray node in a pod made from `template`, once it runs on `host`.
pub fn resources(
    template: &Template,
    host: &Host,
    group: &str,
    host_index: ReplicaHostIndex,
) -> Resources {
    let hardware = &host.pool.hardware;
    let detected = [
        (ray::CPU, Quantity::whole(hardware.machine.vcpus.into())),
        (ray::MEMORY, hardware.machine.memory()),
    ];
    let detected = detected.into_iter().map(|(name, amount)| (Name::from(name), amount));
    let mut resources: Resources = detected.chain(template.ray_resources.clone()).collect();

    if let Some(shape) = hardware.shape.filter(|_| template.requirements.wants_tpus()) {
        let (slice_type, one) = (slice_type(shape), Quantity::whole(1));
        let generation = slice_type.split('-').next().unwrap_or_default().to_uppercase();
        resources.set(format!("accelerator_type:TPU-{generation}"), one);
        resources.set(host_index.tpu_name(group), one);
        if host_index.host == 0 {
            resources.set(head_resource(shape), one);
        }
    }
    resources
}

/// The resource that marks the first host of a slice, such as `TPU-v6e-16-head`.
pub fn head_resource(shape: Shape) -> String {
    format!("TPU-{}-head", slice_type(shape))
}

pub fn asks_for_a_head(request: &Resources) -> bool {
    request.iter().any(|(name, _)| name.starts_with("TPU-") && name.ends_with("-head"))
}

fn slice_type(shape: Shape) -> String {
    shape.accelerator_type().replace("tpu7x", "v7x").replace("v5lite-", "v5litepod-")
}
