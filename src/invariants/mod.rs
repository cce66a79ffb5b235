//! What should be true of a cluster, judged from observations alone.

mod churn;
mod findings;
mod growth;
mod idleness;
mod invariant;
mod placement;
mod removals;
mod settled;
mod surplus;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use findings::{Findings, Violation};
pub use invariant::Invariant;

use crate::{
    observation::{Observation, World},
    units::Time,
};

/// Follows a run, remembering what the invariants need of its past.
pub struct Judge {
    pub findings: Findings,
    idleness: idleness::Idleness,
    removals: removals::Removals,
    growth: growth::Growth,
    churn: churn::Churn,
    surplus: surplus::Surplus,
}

impl Judge {
    /// `lag` is how late the backend may report a change.
    pub fn new(lag: Duration) -> Self {
        Self {
            findings: Findings::default(),
            idleness: idleness::Idleness::default(),
            removals: removals::Removals::new(lag),
            growth: growth::Growth::new(lag),
            churn: churn::Churn::default(),
            surplus: surplus::Surplus::default(),
        }
    }

    /// Judges the invariants that always hold. `before` is the world without this observation.
    pub fn observe(&mut self, before: &World, observation: &Observation) {
        let (change, findings) = (&observation.change, &mut self.findings);
        findings.now = observation.at;
        placement::observe(before, change, findings);
        self.removals.observe(before, observation, &self.idleness, findings);
        self.growth.observe(before, observation, findings);
        self.churn.observe(before, change, findings);
        self.idleness.observe(before, observation);
        self.surplus.observe(before, change);
    }

    /// Judges the invariants that hold once the cluster has settled.
    pub fn settled(&mut self, world: &World, now: Time) {
        self.conclude();
        let found = settled::judge(world, &self.past(), now);
        self.findings.judged.extend(found.judged);
        self.findings.violations.extend(found.violations);
    }

    /// Whether [`Judge::settled`] would find nothing wrong.
    pub fn would_pass(&self, world: &World, now: Time) -> bool {
        settled::judge(world, &self.past(), now).violations.is_empty()
    }

    fn past(&self) -> settled::Past<'_> {
        settled::Past { idleness: &self.idleness, removals: &self.removals, surplus: &self.surplus }
    }

    /// Gives up waiting for evidence that would shift the blame for a violation.
    pub fn conclude(&mut self) {
        self.removals.blame_suspects(Time::MAX, &mut self.findings);
        self.growth.judge_raises(Time::MAX, &mut self.findings);
    }
}
