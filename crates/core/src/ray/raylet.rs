//! The resources and labels that a Ray node advertises, which are both declared and detected.

use super::{Offer, ReplicaHostIndex, labels};
use crate::{
    catalogue::{GpuModel, Hardware, Shape, keys},
    manifest::PodTemplate,
    ray,
    units::{Labels, Name, Quantity, Resources},
};

/// Ray gives this share of a container's memory to its object store, up to a limit in bytes.
const OBJECT_STORE_PERCENT: i64 = 30;
const LARGEST_OBJECT_STORE: i64 = 200_000_000_000;

/// Returns what the Ray node offers in a pod that is made from `template` and runs on `hardware`.
pub fn offer(
    template: &PodTemplate,
    hardware: &Hardware,
    group: &str,
    host_index: ReplicaHostIndex,
) -> Offer {
    let detected = [
        (ray::CPU, Quantity::whole(hardware.machine.vcpus().into())),
        (ray::MEMORY, hardware.machine.memory()),
    ];
    let detected = detected.into_iter().map(|(name, amount)| (Name::from(name), amount));
    let mut resources: Resources = detected.chain(template.ray_resources.clone()).collect();
    let store = resources.get(ray::MEMORY).whole_rounded_up() / 100 * OBJECT_STORE_PERCENT;
    resources.set(ray::OBJECT_STORE_MEMORY, Quantity::whole(store.min(LARGEST_OBJECT_STORE)));

    let one = Quantity::whole(1);
    let mut detected: Vec<(&str, Name)> = vec![(labels::NODE_GROUP, group.into())];
    let mut accelerator_type = None;
    if let Some(shape) = hardware.shape.filter(|_| template.requirements.wants_tpus()) {
        let slice = Name::from(host_index.tpu_name(group));
        accelerator_type = Some(tpu_type(shape));
        resources.set(slice.clone(), one);
        if host_index.host == 0 {
            resources.set(head_resource(shape), one);
        }
        detected.extend([
            (labels::TPU_SLICE_NAME, slice),
            (labels::TPU_WORKER_ID, host_index.host.to_string().into()),
            (labels::TPU_TOPOLOGY, shape.topology.to_string().into()),
            (labels::TPU_POD_TYPE, pod_type(shape).into()),
        ]);
    }
    // Ray asks the driver for the type, and only a container that is given GPUs has the driver.
    if let Some(model) = hardware.machine.gpu_model()
        && template.requests.accelerators().any(|(name, _)| {
            keys::is_an_nvidia_gpu(name) || name.starts_with(keys::DEVICE_CLASS_PREFIX)
        })
        && resources.has(ray::GPU)
    {
        accelerator_type = Some(gpu_type(model).into());
    }
    if let Some(name) = accelerator_type {
        resources.set(accelerator_resource(&name), one);
        detected.push((labels::ACCELERATOR_TYPE, name));
    }
    let detected = detected.into_iter().map(|(key, value)| (Name::new_static(key), value));
    let labels: Labels = detected.chain(template.ray_labels.clone()).collect();
    Offer { resources, labels: labels.into() }
}

/// Returns what a group says that its nodes offer, which is all that the autoscaler knows of them
/// before they join.
pub fn declared_offer(template: &PodTemplate) -> Offer {
    let resources = template.ray_resources.clone().into();
    Offer { resources, labels: template.ray_labels.clone().into() }
}

/// Returns the resource that marks a type of accelerator, such as `accelerator_type:A100`.
pub fn accelerator_resource(accelerator_type: &str) -> String {
    format!("accelerator_type:{accelerator_type}")
}

/// Returns whether a resource is the [`accelerator_resource`] of any type.
pub fn is_an_accelerator_resource(name: &str) -> bool {
    name.starts_with("accelerator_type:")
}

/// Returns a type such as `A100`, for an `NVIDIA A100-SXM4-40GB`.
fn gpu_type(model: &GpuModel) -> &str {
    model.product.split([' ', '-']).nth(1).unwrap_or(&model.product)
}

/// Returns a type such as `TPU-V6E`.
pub fn tpu_type(shape: Shape) -> Name {
    let generation: String = pod_type(shape).chars().take_while(|&c| c != '-').collect();
    format!("TPU-{}", generation.to_uppercase()).into()
}

/// Returns the resource that marks the first host of a slice, such as `TPU-v6e-16-head`.
pub fn head_resource(shape: Shape) -> String {
    format!("TPU-{}-head", pod_type(shape))
}

/// Returns whether a request includes the [`head_resource`] of any slice.
pub fn asks_for_a_head(request: &Resources) -> bool {
    request.iter().any(|(name, _)| name.starts_with("TPU-") && name.ends_with("-head"))
}

/// Returns Ray's name for a slice, which differs from Google's for two kinds of TPU.
pub fn pod_type(shape: Shape) -> String {
    shape.accelerator_type().replace("tpu7x", "v7x").replace("v5lite-", "v5litepod-")
}
