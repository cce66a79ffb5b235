use std::collections::BTreeMap;

use crate::units::Time;

/// What is yet to happen, in order. An event that is planned twice happens once, at the earlier time.
pub struct Agenda<E> {
    queue: BTreeMap<Turn, E>,
    turns: BTreeMap<E, Turn>,
    planned: u64,
}

/// The count breaks ties, in the order of planning.
type Turn = (Time, u64);

impl<E: Clone + Ord> Agenda<E> {
    pub fn new() -> Self {
        Self { queue: BTreeMap::new(), turns: BTreeMap::new(), planned: 0 }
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

    pub fn next_by(&mut self, deadline: Time) -> Option<(Time, E)> {
        let ((at, _), event) =
            self.queue.first_entry().filter(|first| first.key().0 <= deadline)?.remove_entry();
        self.turns.remove(&event);
        Some((at, event))
    }
}
