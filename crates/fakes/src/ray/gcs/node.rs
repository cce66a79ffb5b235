//! Tracks a Ray node that is alive, as the GCS sees it.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    ray,
    ray::{Offer, Request},
    units::{Name, SmallSet, Time},
};

use super::Capacity;

/// Ray packs a node until it is this full, in thousandths, and then turns to the emptiest.
const SPREAD_THRESHOLD: i64 = 500;

pub struct Raylet {
    pub offer: Arc<Offer>,
    pub capacity: Capacity,
    /// Whether its pod is being deleted. It then takes no more work, and stops once it has none.
    pub draining: bool,
    pub(super) allocations: SmallSet<Name>,
    pub(super) last_busy: Time,
}

impl Raylet {
    pub(super) fn new(now: Time, offer: Arc<Offer>) -> Self {
        let capacity = Capacity::new(&offer.resources);
        Self { offer, capacity, draining: false, allocations: SmallSet::Empty, last_busy: now }
    }

    pub fn idle_since(&self) -> Option<Time> {
        self.allocations.is_empty().then_some(self.last_busy)
    }

    pub fn idle_for(&self, now: Time) -> Duration {
        self.idle_since().map_or(Duration::ZERO, |since| now - since)
    }

    pub(super) fn can_take(&self, request: &Request) -> bool {
        !self.draining
            && self.capacity.has_room_for(&request.resources)
            && request.selector.matches(&self.offer.labels)
    }

    /// Returns the utilization in thousandths, by CPU and memory alone, as Ray measures it.
    /// Anything below the spread threshold counts as zero.
    pub(super) fn utilization(&self) -> i64 {
        let share = |name| {
            let total = self.offer.resources.get(name).as_f64();
            if total > 0.0 {
                (1000.0 * (1.0 - self.capacity.available.get(name).as_f64() / total)) as i64
            } else {
                0
            }
        };
        let utilization = share(ray::CPU).max(share(ray::MEMORY));
        if utilization < SPREAD_THRESHOLD { 0 } else { utilization }
    }
}
