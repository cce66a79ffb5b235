//! Models what the autoscaler expects a group's hosts to offer, before they join.

use std::sync::Arc;

use chipless_core::{
    catalogue::Generation,
    ray,
    ray::{Offer, ReplicaHostIndex, WorkerGroup, labels, raylet},
    units::Quantity,
};

use super::RayAutoscaler;
use crate::model::Defect;

pub struct AssumedOffers {
    /// The first host of a slice also has the slice's head resource.
    pub first_host: Offer,
    pub other_hosts: Offer,
}

impl RayAutoscaler {
    pub(super) fn assumed_offers(&self, group: &WorkerGroup) -> AssumedOffers {
        let mut first_host = self.assumed_offer(group, 0);
        if let Some(shape) = group.template.requirements.shape()
            && first_host.resources.has(ray::TPU)
            && !(shape.host.generation == Generation::V3 && self.defects.has(Defect::NoV3Head))
        {
            first_host.resources.set(raylet::head_resource(shape), Quantity::whole(1));
        }
        AssumedOffers { first_host, other_hosts: self.assumed_offer(group, 1) }
    }

    fn assumed_offer(&self, group: &WorkerGroup, host: u32) -> Offer {
        let mut offer = raylet::declared_offer(&group.template);
        if !self.defects.has(Defect::UnknownLabels)
            && let Some(pool) =
                self.pools.iter().find(|pool| pool.capacity_for(&group.template.requirements) > 0)
        {
            let index = ReplicaHostIndex { replica: 0, host };
            offer.labels =
                raylet::offer(&group.template, &pool.hardware, &group.name, index).labels;
            Arc::make_mut(&mut offer.labels).remove(labels::TPU_SLICE_NAME);
            if let Some(name) = offer.labels.get(labels::ACCELERATOR_TYPE) {
                offer.resources.set(raylet::accelerator_resource(name), Quantity::whole(1));
            }
        }
        offer
    }
}
