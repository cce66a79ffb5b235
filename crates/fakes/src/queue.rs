//! Orders the events that are planned on a virtual clock.

use std::{collections::BTreeMap, hash::Hash, time::Duration};

use chipless_core::units::Time;
use foldhash::HashMap;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::delays::Delay;

/// A queue of future events. An event that is planned twice happens once, at the earlier time.
pub struct EventQueue<E> {
    queue: BTreeMap<QueueKey, E>,
    keys: HashMap<E, QueueKey>,
    planned: u64,
    rng: ChaCha8Rng,
}

/// An event's time, and a sequence number that keeps events of the same time in planning order.
type QueueKey = (Time, u64);

impl<E: Clone + Eq + Hash> EventQueue<E> {
    /// Creates an empty queue. The seed picks the length of each delay.
    pub fn new(seed: u64) -> Self {
        Self {
            queue: BTreeMap::new(),
            keys: HashMap::default(),
            planned: 0,
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    pub fn plan(&mut self, at: Time, event: E) {
        match self.keys.get(&event) {
            Some(&(earlier, _)) if earlier <= at => return,
            Some(later) => {
                self.queue.remove(later);
            }
            None => {}
        }
        self.planned += 1;
        self.keys.insert(event.clone(), (at, self.planned));
        self.queue.insert((at, self.planned), event);
    }

    pub fn plan_after(&mut self, now: Time, delay: Delay, event: E) {
        let at = now + Duration::from_millis(self.rng.random_range(delay));
        self.plan(at, event);
    }

    /// Moves an event to an earlier time. Does nothing if the event is not planned.
    pub(crate) fn bring_forward(&mut self, to: Time, event: &E) {
        if self.keys.contains_key(event) {
            self.plan(to, event.clone());
        }
    }

    pub fn cancel(&mut self, event: &E) {
        if let Some(key) = self.keys.remove(event) {
            self.queue.remove(&key);
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.queue.first_key_value().map(|((at, _), _)| *at)
    }

    pub fn pop(&mut self) -> Option<(Time, E)> {
        let ((at, _), event) = self.queue.pop_first()?;
        self.keys.remove(&event);
        Some((at, event))
    }
}
