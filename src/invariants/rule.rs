//! The invariants that users write.

use super::{Findings, Invariant, findings::Breach};
use crate::observation::{Finding, Query, World};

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
            Finding::Vacuous | Finding::HoldsOfNothing => return,
            Finding::Holds => None,
            Finding::Fails { seen, objects } => {
                Some(Breach { objects, expected: self.query.to_string(), seen })
            }
        };
        findings.judge(self.invariant.clone(), breach);
    }
}
