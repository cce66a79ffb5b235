//! A rule is an invariant that a scenario defines with a query.

use chipless_core::observation::World;

use super::{Breach, Invariant, Judgements};
use crate::query::{Answer, Query};

#[derive(Clone, Debug)]
pub struct CustomInvariant {
    pub invariant: Invariant,
    /// If this is false, the rule is judged only when the cluster has settled.
    pub is_always: bool,
    pub query: Query,
}

impl CustomInvariant {
    pub(super) fn judge(&self, world: &World, judgements: &mut Judgements) {
        let breach = match self.query.ask(world) {
            Answer::NoObjectsToTest | Answer::HoldsOfNothing => return,
            Answer::Holds => None,
            Answer::Fails { seen, objects } => {
                Some(Breach { objects, expected: self.query.to_string(), seen })
            }
        };
        judgements.for_invariant(&self.invariant).judge(breach);
    }
}
