//! The resources that a Ray node advertises, which are both declared and detected.

use super::ReplicaHostIndex;
use crate::{
    catalogue::{Accelerator, GpuModel, Shape, keys},
    fleet::Host,
    manifest::PodTemplate,
    ray,
    units::{Name, Quantity, Resources},
};

/// Returns the resources of the Ray node in a pod that is made from `template` and runs on `host`.
pub fn resources(
    template: &PodTemplate,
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
        let one = Quantity::whole(1);
        let generation: String = slice_type(shape).chars().take_while(|&c| c != '-').collect();
        resources.set(format!("accelerator_type:TPU-{}", generation.to_uppercase()), one);
        resources.set(host_index.tpu_name(group), one);
        if host_index.host == 0 {
            resources.set(head_resource(shape), one);
        }
    }
    // Ray asks the driver for the type, and only a container that is given GPUs has the driver.
    if let Some(Accelerator::Gpu(model, _)) = hardware.machine.accelerator
        && template.requests.has(keys::GPU)
        && resources.has(ray::GPU)
    {
        resources.set(gpu_type_resource(model), Quantity::whole(1));
    }
    resources
}

/// Returns a resource such as `accelerator_type:A100`, for an `NVIDIA A100-SXM4-40GB`.
fn gpu_type_resource(model: &GpuModel) -> String {
    let mut words = model.product.split([' ', '-']);
    format!("accelerator_type:{}", words.nth(1).unwrap_or(model.product))
}

/// Returns the resource that marks the first host of a slice, such as `TPU-v6e-16-head`.
pub fn head_resource(shape: Shape) -> String {
    format!("TPU-{}-head", slice_type(shape))
}

/// Returns whether a request includes the [`head_resource`] of any slice.
pub fn asks_for_a_head(request: &Resources) -> bool {
    request.iter().any(|(name, _)| name.starts_with("TPU-") && name.ends_with("-head"))
}

/// Returns Ray's name for a slice, which differs from Google's for two kinds of TPU.
fn slice_type(shape: Shape) -> String {
    shape.accelerator_type().replace("tpu7x", "v7x").replace("v5lite-", "v5litepod-")
}
