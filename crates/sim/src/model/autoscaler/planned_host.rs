//! Describes a host that a plan counts on.

use std::{borrow::Cow, cmp::Reverse, sync::Arc, time::Duration};

use chipless_core::{
    observation::Pod,
    ray,
    ray::{Offer, WorkerGroup},
    units::{Quantity, Resources, Time},
};
use chipless_fakes::ray::gcs::Raylet;

use super::packing::Bin;

/// A host that exists or is counted on.
#[derive(Clone)]
pub struct PlannedHost<'a> {
    /// The head has no group.
    pub group: Option<&'a WorkerGroup>,
    /// The index of its instance. A host that is yet to be launched has none.
    pub instance: Option<usize>,
    pub pod: Option<&'a Arc<Pod>>,
    pub ray: Option<&'a Raylet>,
    pub offer: &'a Offer,
    /// The resources that are left for pending demand.
    pub free: Cow<'a, Resources>,
    pub idle: Duration,
    /// Whether pending demand is packed onto it.
    pub is_needed: bool,
    /// Whether a part of `request_resources` is packed onto it.
    pub holds_requested_resources: bool,
    /// Whether the autoscaler knows that its pod is unschedulable.
    pub is_stuck: bool,
}

/// The resources of a host that requests are packed against.
#[derive(Clone, Copy, PartialEq)]
pub enum Capacity {
    /// All of its resources, used or not. `request_resources` is packed against these.
    Total,
    Free,
}

impl<'a> PlannedHost<'a> {
    pub fn new(group: Option<&'a WorkerGroup>, offer: &'a Offer) -> Self {
        let free = Cow::Borrowed(&offer.resources);
        Self {
            group,
            instance: None,
            pod: None,
            ray: None,
            offer,
            free,
            idle: Duration::ZERO,
            is_needed: false,
            holds_requested_resources: false,
            is_stuck: false,
        }
    }

    pub fn running(self, ray: &'a Raylet, now: Time) -> Self {
        let free = Cow::Borrowed(&ray.capacity.available);
        Self { ray: Some(ray), offer: &ray.offer, free, idle: ray.idle_for(now), ..self }
    }

    /// Returns the most GPU that one request could really get, if that is less than all that is free.
    pub fn gpus_in_one_piece(&self) -> Option<Quantity> {
        Some(self.ray?.capacity.largest_gpu_request())
            .filter(|&gpus| gpus < self.free.get(ray::GPU))
    }

    pub fn replica_index(&self) -> Option<u32> {
        self.pod?.worker()?.replica_index
    }

    pub fn is_of(&self, group: &WorkerGroup) -> bool {
        self.group.is_some_and(|own| own.name == group.name)
    }

    pub fn bin(&self, capacity: Capacity) -> Bin<'a> {
        let Offer { resources: total, labels } = self.offer;
        let available =
            if capacity == Capacity::Total { Cow::Borrowed(total) } else { self.free.clone() };
        Bin { priority: self.group.map_or(0, |group| group.priority), total, available, labels }
    }

    pub fn fill(&mut self, capacity: Capacity, left: Resources) {
        match capacity {
            Capacity::Total => self.holds_requested_resources = true,
            Capacity::Free => {
                self.is_needed = true;
                self.free = Cow::Owned(left);
            }
        }
    }

    /// Returns a key that sorts hosts in the order that they are removed.
    pub fn removal_order(&self) -> impl Ord + use<> {
        // A share is never negative, so its bits sort as the number does.
        (self.ray.is_some(), Reverse(self.idle), self.bin(Capacity::Free).mean_use().to_bits())
    }
}
