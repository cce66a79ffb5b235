use std::{collections::BTreeMap, hash::Hash, time::Duration};

use chipless_core::units::Time;
use foldhash::HashMap;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::delays::Delay;

/// What is yet to happen, in order. An event that is planned twice happens once, at the earlier time.
pub struct EventQueue<E> {
    queue: BTreeMap<Turn, E>,
    turns: HashMap<E, Turn>,
    planned: u64,
    rng: ChaCha8Rng,
}

/// The count breaks ties, in the order of planning.
type Turn = (Time, u64);

impl<E: Clone + Eq + Hash> EventQueue<E> {
    /// The seed picks the length of each delay.
    pub fn new(seed: u64) -> Self {
        Self {
            queue: BTreeMap::new(),
            turns: HashMap::default(),
            planned: 0,
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    pub fn plan(&mut self, at: Time, event: E) {
        match self.turns.get(&event) {
            Some(&(earlier, _)) if earlier <= at => return,
            Some(later) => _ = self.queue.remove(later),
            None => {}
        }
        self.planned += 1;
        self.turns.insert(event.clone(), (at, self.planned));
        self.queue.insert((at, self.planned), event);
    }

    pub fn plan_after(&mut self, now: Time, delay: Delay, event: E) {
        let at = now + Duration::from_millis(self.rng.random_range(delay));
        self.plan(at, event);
    }

    /// Brings an event forward, if it is planned at all.
    pub fn hasten(&mut self, to: Time, event: &E) {
        if self.turns.contains_key(event) {
            self.plan(to, event.clone());
        }
    }

    pub fn cancel(&mut self, event: &E) {
        self.turns.remove(event).map(|turn| self.queue.remove(&turn));
    }

    pub fn next_due(&self) -> Option<Time> {
        self.queue.first_key_value().map(|((at, _), _)| *at)
    }

    pub fn pop(&mut self) -> Option<(Time, E)> {
        let ((at, _), event) = self.queue.pop_first()?;
        self.turns.remove(&event);
        Some((at, event))
    }
}
