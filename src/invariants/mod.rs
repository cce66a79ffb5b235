//! What should be true of a cluster, judged from observations alone.

mod churn;
mod findings;
mod growth;
mod idleness;
mod invariant;
mod placement;
mod removals;
mod resizes;
mod rule;
mod settled;
mod surplus;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use findings::{Findings, Violation};
pub use invariant::Invariant;
pub use rule::Rule;

use crate::{
    fleet::FaultKind,
    observation::{Change, Observation, World},
    units::{Name, Time},
};

/// Follows a run, remembering what the invariants need of its past.
pub struct Judge {
    pub findings: Findings,
    rules: Vec<Rule>,
    /// Others drive the cluster, so what they did has to be inferred.
    is_bystander: bool,
    idleness: idleness::Idleness,
    removals: removals::Removals,
    growth: growth::Growth,
    churn: churn::Churn,
    surplus: surplus::Surplus,
}

impl Judge {
    /// `lag` is how late the backend may report a change.
    pub fn new(lag: Duration, rules: Vec<Rule>) -> Self {
        Self {
            findings: Findings::default(),
            rules,
            is_bystander: false,
            idleness: idleness::Idleness::default(),
            removals: removals::Removals::new(lag),
            growth: growth::Growth::new(lag),
            churn: churn::Churn::default(),
            surplus: surplus::Surplus::default(),
        }
    }

    /// For a cluster that others drive, and that has come to `world` unseen.
    pub fn bystander(lag: Duration, world: &World) -> Self {
        Self {
            is_bystander: true,
            surplus: surplus::Surplus::found_in(world),
            ..Self::new(lag, Vec::new())
        }
    }

    pub fn invariants(&self) -> impl Iterator<Item = Invariant> {
        Invariant::BUILT_IN.into_iter().chain(self.rules.iter().map(|rule| rule.invariant.clone()))
    }

    /// Notes that these pods are deleted on purpose, and not by the software under test.
    pub fn excuse(&mut self, pods: &[Name]) {
        self.removals.excuse(pods);
        self.churn.forget();
    }

    /// Judges the invariants that always hold, as it brings `world` up to date.
    pub fn observe(&mut self, world: &mut World, observation: &Observation) {
        let change = &observation.change;
        if self.is_bystander
            && let Some(pod) = removals::deleted_by_others(world, change)
        {
            self.excuse(std::slice::from_ref(pod));
        }
        let findings = &mut self.findings;
        findings.now = observation.at;
        placement::observe(world, change, findings);
        resizes::observe(world, change, findings);
        self.removals.observe(world, observation, &self.idleness, findings);
        self.growth.observe(world, observation, findings);
        self.churn.observe(world, change, findings);
        self.idleness.observe(world, observation);
        self.surplus.observe(world, change);

        world.apply(change);
        let kind = match change {
            Change::Object(object) => &object.kind,
            Change::ObjectGone(kind, _) => kind,
            _ => return,
        };
        let rules = self.rules.iter().filter(|rule| rule.is_always && rule.query.kind == *kind);
        rules.for_each(|rule| rule.judge(world, findings));
    }

    /// Judges the invariants that hold once the cluster has settled.
    pub fn settled(&mut self, world: &World, now: Time) {
        self.conclude();
        let found = self.find_at_rest(world, now);
        self.findings.judged.extend(found.judged);
        self.findings.violations.extend(found.violations);
    }

    /// Whether [`Judge::settled`] would find nothing wrong.
    pub fn would_pass(&self, world: &World, now: Time) -> bool {
        self.find_at_rest(world, now).violations.is_empty()
    }

    /// Gives up waiting for evidence that would shift the blame for a violation.
    pub fn conclude(&mut self) {
        self.removals.blame_suspects(Time::MAX, &mut self.findings);
        self.growth.judge_raises(Time::MAX, &mut self.findings);
    }

    fn find_at_rest(&self, world: &World, now: Time) -> Findings {
        let mut findings = Findings { now, ..Findings::default() };
        // The software is held to recover once the faults stop, and not before.
        let is_harmless = |kind| matches!(kind, FaultKind::SlowStart | FaultKind::StockOut);
        if world.faults().all(|(fault, _)| is_harmless(fault.kind)) {
            let past = settled::Past {
                idleness: &self.idleness,
                removals: &self.removals,
                surplus: &self.surplus,
            };
            settled::judge(world, &past, &mut findings);
            self.rules.iter().for_each(|rule| rule.judge(world, &mut findings));
        }
        findings
    }
}
