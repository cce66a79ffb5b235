//! Runs every invariant over the observations of one run.

use std::time::Duration;

use chipless_core::{
    fleet::FaultKind,
    observation::{Observation, World},
    units::{Name, Time},
};

use super::{
    BUILT_IN, Check, Context, CustomInvariant, Invariant, Judgements,
    custom::CustomCheck,
    ray,
    ray::{AllowedPodCounts, RayHistory},
};

pub struct InvariantChecker {
    pub judgements: Judgements,
    checks: Vec<(Invariant, Box<dyn Check>)>,
    /// These judge the invariants that the scenario defines.
    custom_checks: Vec<CustomCheck>,
    lag: Duration,
    ray: RayHistory,
    /// Someone else drives the cluster, so what they did has to be inferred.
    is_only_watching: bool,
}

impl InvariantChecker {
    /// `lag` is how late the backend may report a change.
    pub fn new(lag: Duration, custom_invariants: &[CustomInvariant]) -> Self {
        let checks = BUILT_IN.iter().map(|built_in| (built_in.new)());
        Self {
            judgements: Judgements::default(),
            checks: Invariant::built_in().zip(checks).collect(),
            custom_checks: custom_invariants.iter().map(CustomCheck::new).collect(),
            lag,
            ray: RayHistory::default(),
            is_only_watching: false,
        }
    }

    /// Makes a checker for a cluster that someone else drives, and that is already in this state.
    pub fn watching(lag: Duration, world: &World) -> Self {
        let ray = RayHistory {
            allowed_pod_counts: AllowedPodCounts::found_in(world),
            ..RayHistory::default()
        };
        Self { ray, is_only_watching: true, ..Self::new(lag, &[]) }
    }

    pub fn invariants(&self) -> impl Iterator<Item = Invariant> {
        Invariant::built_in()
            .chain(self.custom_checks.iter().map(|custom| custom.invariant.clone()))
    }

    /// Notes that these pods are deleted on purpose, and not by the software under test.
    pub fn note_deleted_on_purpose(&mut self, pods: &[Name]) {
        self.ray.removals.note_deleted_on_purpose(pods);
        for (_, check) in &mut self.checks {
            check.pods_deleted_on_purpose();
        }
    }

    /// Judges the invariants that always hold, and applies the change to `world`.
    pub fn observe(&mut self, world: &mut World, observation: &Observation) {
        let &Observation { at: now, ref change } = observation;
        if self.is_only_watching
            && let Some(pod) = ray::deleted_by_others(world, change)
        {
            self.note_deleted_on_purpose(std::slice::from_ref(pod));
        }
        self.ray.observe(world, observation);
        self.judgements.begin_change(now);
        let context = Context { world, now, lag: self.lag, ray: &self.ray };
        for (invariant, check) in &mut self.checks {
            check.observe(&context, change, self.judgements.for_invariant(invariant));
        }
        self.ray.update_idleness(world, observation);
        world.apply(change);
        for custom in &mut self.custom_checks {
            custom.observe(change, &mut self.judgements);
        }
    }

    /// Judges the invariants that hold once the cluster has settled.
    pub fn settled(&mut self, world: &World, now: Time) {
        self.conclude();
        let found = self.find_when_settled(world, now);
        self.judgements.judged.extend(found.judged);
        self.judgements.violations.extend(found.violations);
    }

    /// Returns whether [`Self::settled`] would find nothing wrong.
    pub fn would_pass(&self, world: &World, now: Time) -> bool {
        self.find_when_settled(world, now).violations.is_empty()
    }

    /// Stops waiting for evidence that could shift the blame for a violation.
    pub fn conclude(&mut self) {
        for (invariant, check) in &mut self.checks {
            check.conclude(self.judgements.for_invariant(invariant));
        }
    }

    fn find_when_settled(&self, world: &World, now: Time) -> Judgements {
        let mut judgements = Judgements::default();
        // The software has to recover only after the faults have stopped.
        let mut faults = world.faults();
        if faults.any(|fault| !matches!(fault.kind, FaultKind::SlowStart | FaultKind::StockOut)) {
            return judgements;
        }
        judgements.begin_change(now);
        let context = Context { world, now, lag: self.lag, ray: &self.ray };
        for (invariant, check) in &self.checks {
            check.settled(&context, judgements.for_invariant(invariant));
        }
        for custom in &self.custom_checks {
            custom.judge(&mut judgements);
        }
        judgements
    }
}
