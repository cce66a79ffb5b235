//! Plays a case on sim or on the real software, and compares the two.

use chipless_core::{driver::Error, stack::Stack};
use chipless_engine::{
    backend::Backend,
    player,
    report::{Outcome, Verdict},
    scenario::Scenario,
};

use super::{
    Case,
    cause::{Diagnosis, Experiment, FailureCause, Symptom},
};
use crate::backend::Sim;

/// sim gets this many seeds to reproduce what the real software did.
const SEEDS: u64 = 8;

/// Maps a case's own stack to the stack that is run in its place.
type StackOverride<'a> = &'a dyn Fn(Stack) -> Stack;

/// The backends that cases are played on.
pub struct Runner<'a> {
    pub sim: Sim,
    /// The backend that runs the real software. Without one, cases are played on sim alone.
    pub real: Option<(&'a mut dyn Backend, StackOverride<'a>)>,
    /// Whether to look for disagreements between the two backends, in place of failures.
    pub is_differential: bool,
    /// Tells whether the user has pressed Ctrl-C.
    pub was_interrupted: fn() -> bool,
}

impl Runner<'_> {
    /// Plays a case. The real software cannot run with a defect fixed, so its causes come from a
    /// run on sim that ends in the same way.
    pub(super) fn play(&mut self, case: &Case) -> Result<Diagnosis, Error> {
        let scenario = case.scenario();
        let sim = self.sim;
        let on_sim = |seed| Experiment { sim, scenario: &scenario, seed }.diagnose();
        let Some(outcome) = self.play_for_real(&scenario, case.seed)? else {
            return Ok(on_sim(case.seed));
        };
        // sim has no model of the launcher, so it can neither predict nor blame.
        if scenario.uses_the_launcher() {
            let causes = Vec::from_iter(Symptom::of(&outcome).map(FailureCause::Unexplained));
            return Ok(Diagnosis { outcome, causes });
        }
        let mut predictions = (case.seed..case.seed + SEEDS).map(on_sim);
        let causes = match predictions.find(|predicted| agree(&predicted.outcome, &outcome)) {
            Some(_) if self.is_differential => Vec::new(),
            None if self.is_differential => vec![FailureCause::Disagreement],
            // Any later cause is hidden behind the first, so the real run did not show it.
            Some(predicted) => predicted.causes.into_iter().take(1).collect(),
            None => Vec::from_iter(Symptom::of(&outcome).map(FailureCause::New)),
        };
        Ok(Diagnosis { outcome, causes })
    }

    /// Plays a scenario on the real software. Returns `None` if there is no real backend.
    pub(super) fn play_for_real(
        &mut self,
        scenario: &Scenario,
        seed: u64,
    ) -> Result<Option<Outcome>, Error> {
        let Some((backend, override_stack)) = &mut self.real else { return Ok(None) };
        let scenario =
            Scenario { stack: override_stack(scenario.stack.clone()), ..scenario.clone() };
        let outcome = player::play(&scenario, *backend, seed);
        if matches!(outcome.verdict, Verdict::Passed | Verdict::Failed) {
            return Ok(Some(outcome));
        }
        let reason = outcome.reason.unwrap_or_else(|| "a case neither passed nor failed".into());
        Err(Error::Environment(reason))
    }
}

/// Returns whether two runs ended in the same way. A run that fails stops before it settles, so
/// neither its counts nor the invariants that it judged are compared.
fn agree(one: &Outcome, other: &Outcome) -> bool {
    Symptom::of(one) == Symptom::of(other)
        && (one.failure.is_some()
            || (&one.groups, &one.invariants) == (&other.groups, &other.invariants))
}
