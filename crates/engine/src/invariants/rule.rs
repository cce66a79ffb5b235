//! The invariants that users write.

use chipless_core::observation::World;

use super::{Breach, Findings, Invariant};
use crate::query::{Answer, Query};

#[derive(Clone, Debug)]
pub struct Rule {
    pub invariant: Invariant,
    /// Or else only when settled.
    pub is_always: bool,
    pub query: Query,
}

impl Rule {
    pub(super) fn judge(&self, world: &World, findings: &mut Findings) {
        let breach = match self.query.ask(world) {
            Answer::Vacuous | Answer::HoldsOfNothing => return,
            Answer::Holds => None,
            Answer::Fails { seen, objects } => {
                Some(Breach { objects, expected: self.query.to_string(), seen })
            }
        };
        findings.about(&self.invariant).judge(breach);
    }
}
