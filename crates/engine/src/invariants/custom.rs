//! A scenario can define an invariant of its own, with a query.

use chipless_core::observation::{Change, World};

use super::{Breach, Invariant, Judgements};
use crate::query::{Answer, Query, QueryTracker};

#[derive(Clone, Debug)]
pub struct CustomInvariant {
    pub invariant: Invariant,
    /// If this is false, it is judged only when the cluster has settled.
    pub is_always: bool,
    pub query: Query,
}

/// Judges one such invariant throughout one run.
pub(super) struct CustomCheck {
    pub invariant: Invariant,
    is_always: bool,
    tracker: QueryTracker,
}

impl CustomCheck {
    pub fn new(custom: &CustomInvariant) -> Self {
        let tracker = QueryTracker::new(&custom.query, &World::default());
        Self { invariant: custom.invariant.clone(), is_always: custom.is_always, tracker }
    }

    pub fn observe(&mut self, change: &Change, judgements: &mut Judgements) {
        if self.tracker.observe(change) && self.is_always {
            self.judge(judgements);
            // Only the first breach is reported, and to describe one may take every object.
            self.is_always = self.tracker.answer != Answer::Fails;
        }
    }

    pub fn judge(&self, judgements: &mut Judgements) {
        let breach = match self.tracker.answer {
            Answer::NoObjectsToTest | Answer::HoldsOfNothing => return,
            Answer::Holds => None,
            Answer::Fails => {
                let (seen, objects) = self.tracker.seen();
                Some(Breach { objects, expected: self.tracker.query.to_string(), seen })
            }
        };
        judgements.for_invariant(&self.invariant).judge(breach);
    }
}
