//! The `createSlicePlacementGroup` and `startJaxTrainer` steps reserve whole TPU slices.

use std::num::NonZeroU32;

use chipless_core::{
    action::Action,
    catalogue::{Generation, Shape, Topology},
    input::{Document, InputError},
    ray,
    ray::{
        ACCELERATOR_MARK, PlacementGroup, PlacementStrategy, RayAction, SliceCaller,
        SliceReservation, raylet,
    },
    units::{Name, Quantity, Resources},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const CREATE_SLICE_PLACEMENT_GROUP: StepType = StepType {
    verb: "createSlicePlacementGroup",
    schema: ReserveSlices::json_schema,
    read: |reader, body| read(reader, body, SliceCaller::SlicePlacementGroup),
};

pub(super) const START_JAX_TRAINER: StepType = StepType {
    verb: "startJaxTrainer",
    schema: ReserveSlices::json_schema,
    read: |reader, body| read(reader, body, SliceCaller::JaxTrainer),
};

/// Reserves whole TPU slices with one bundle for each host, as Ray's `slice_placement_group` or
/// its `JaxTrainer` does. `removePlacementGroup` ends either.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReserveSlices {
    /// The name of the placement group.
    name: Name,
    /// The generation of TPU.
    tpu: Generation,
    /// The topology of each slice, such as 4x4.
    topology: Topology,
    /// The number of slices. The default is 1.
    slices: Option<NonZeroU32>,
    /// The RayCluster, RayJob or RayService. You can leave it out if there is only one.
    cluster: Option<Name>,
}

fn read(
    reader: &mut StepReader,
    body: &Document,
    caller: SliceCaller,
) -> Result<Instruction, ReadError> {
    let ReserveSlices { name, tpu, topology, slices, cluster } = body.parse()?;
    let shape = shape_that_ray_assumes(tpu, topology, body)?;
    let mut bundle = Resources::default();
    bundle.set(ray::CPU, Quantity::whole(1));
    bundle.set(ray::TPU, Quantity::whole(shape.host.chips.into()));
    let strategy = match caller {
        SliceCaller::SlicePlacementGroup => PlacementStrategy::Spread,
        SliceCaller::JaxTrainer => {
            bundle.set(raylet::accelerator_resource(&raylet::tpu_type(shape)), ACCELERATOR_MARK);
            PlacementStrategy::Pack
        }
    };
    let call = SliceReservation {
        cluster: reader.objects.ray_cluster(cluster.as_ref(), body)?.name.clone(),
        caller,
        group: PlacementGroup { name, strategy },
        shape,
        slices: slices.map_or(1, NonZeroU32::get),
        bundle: bundle.into(),
    };
    reader.allocations.check_room_for(call.bundle_count(), "slices", body)?;
    let requests = vec![call.bundle.clone().into(); call.bundle_count()];
    reader.allocations.add(&call.group.name, &call.group.bundles(&call.cluster, requests), body)?;
    Ok(Instruction::Act(Action::Ray(RayAction::ReserveSlices(call))))
}

/// Where a topology comes as one large host or as several small ones, Ray assumes the one.
fn shape_that_ray_assumes(
    generation: Generation,
    topology: Topology,
    body: &Document,
) -> Result<Shape, InputError> {
    let shapes = generation.shapes().iter().filter(|shape| shape.topology == topology);
    let largest = shapes.max_by_key(|shape| shape.host.chips).map(|shape| &*shape.machine.name);
    Shape::find(generation, topology, largest)
        .map_err(|error| body.get_or_ancestor("topology").error(error))
}
