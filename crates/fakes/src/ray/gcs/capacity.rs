//! Tracks what a Ray node or a bundle has left. A share of a GPU must fit on one device.

use chipless_core::{
    ray,
    units::{Quantity, Resources},
};

/// One GPU, in thousandths.
const WHOLE: i64 = 1000;

#[derive(Clone)]
pub struct Capacity {
    /// This adds up the GPUs, as Ray does for its autoscaler.
    pub available: Resources,
    /// What is left of each GPU that has been given out in shares.
    shared_gpus: Vec<i64>,
}

/// The device that a share of a GPU is on.
#[derive(Clone, Copy)]
pub struct SharedGpu(u32);

impl Capacity {
    pub fn new(total: &Resources) -> Self {
        // A bundle may itself hold only a share.
        Self { available: total.clone(), shared_gpus: Vec::from_iter(share_in(total)) }
    }

    pub fn has_room_for(&self, request: &Resources) -> bool {
        request.fits_in(&self.available) && request.get(ray::GPU) <= self.largest_gpu_request()
    }

    /// Returns the most GPU that one request could get.
    pub fn largest_gpu_request(&self) -> Quantity {
        let leftovers = self.shared_gpus.iter().copied().filter(|&left| left < WHOLE);
        let unused = self.available.get(ray::GPU).milli() - leftovers.clone().sum::<i64>();
        Quantity::from_milli(leftovers.fold(unused, i64::max))
    }

    /// Takes a request that there is room for. A share goes to the fullest GPU that it fits on.
    pub fn take(&mut self, request: &Resources) -> Option<SharedGpu> {
        self.available -= request;
        let share = share_in(request)?;
        let fitting = self.shared_gpus.iter().enumerate().filter(|(_, left)| **left >= share);
        let fullest = fitting.min_by_key(|(_, left)| **left).map(|(index, _)| index);
        let index = fullest.unwrap_or_else(|| {
            self.shared_gpus.push(WHOLE);
            self.shared_gpus.len() - 1
        });
        self.shared_gpus[index] -= share;
        Some(SharedGpu(index as u32))
    }

    pub fn give_back(&mut self, request: &Resources, gpu: Option<SharedGpu>) {
        self.available += request;
        if let Some(SharedGpu(index)) = gpu {
            self.shared_gpus[index as usize] += request.get(ray::GPU).milli();
        }
    }
}

fn share_in(resources: &Resources) -> Option<i64> {
    Some(resources.get(ray::GPU).milli()).filter(|milli| (1..WHOLE).contains(milli))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus(milli: i64) -> Resources {
        Resources::from_iter([(ray::GPU, Quantity::from_milli(milli))])
    }

    #[test]
    fn what_is_left_of_two_gpus_does_not_add_up() {
        let mut node = Capacity::new(&gpus(2000));
        let first = node.take(&gpus(600));
        node.take(&gpus(600));
        assert!(!node.has_room_for(&gpus(600)));
        assert!(node.has_room_for(&gpus(400)));
        node.give_back(&gpus(600), first);
        assert!(node.has_room_for(&gpus(1000)));
    }

    #[test]
    fn a_share_leaves_whole_gpus_whole_if_it_can() {
        let mut node = Capacity::new(&gpus(2000));
        node.take(&gpus(500));
        node.take(&gpus(300));
        assert!(node.has_room_for(&gpus(1000)));
    }
}
