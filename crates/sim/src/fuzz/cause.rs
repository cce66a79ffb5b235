//! Why a case fails, told by playing it on the model with some of the known defects fixed.
//! Every failing case is also played with all of them fixed, so that none can hide a new one.

use std::fmt;

use chipless_core::{driver::Error, stack::Stack};
use chipless_engine::{
    backend::Backend,
    invariants::Invariant,
    player,
    report::{Outcome, Verdict},
    scenario::Scenario,
};
use itertools::Itertools;

use super::Case;
use crate::{
    backend::Sim,
    model::{Defect, Defects},
};

/// How many seeds sim gets, to do what the real software did.
const SEEDS: u64 = 8;

/// The invariant that broke. Without one, a step failed: the cluster never settled, or had no head.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Symptom(pub Option<Invariant>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    New(Symptom),
    /// The real software did what sim does with none of its seeds.
    Disagreement,
    Known(Defect, Symptom),
}

/// What is to be run in place of a case's own stack.
type Restack<'a> = &'a dyn Fn(Stack) -> Stack;

/// Where cases are played.
pub struct Runner<'a> {
    pub sim: Sim,
    /// The real software.
    pub real: Option<(&'a mut dyn Backend, Restack<'a>)>,
    /// Whether to look for disagreements between the two, in place of failures.
    pub is_differential: bool,
    /// Tells whether the user has pressed Ctrl-C.
    pub was_interrupted: fn() -> bool,
}

/// What came of a case.
pub struct Trial {
    pub outcome: Outcome,
    pub causes: Vec<Cause>,
}

impl Symptom {
    pub fn of(outcome: &Outcome) -> Option<Self> {
        outcome.failure.as_ref().map(|failure| Self(failure.invariant.clone()))
    }
}

impl Runner<'_> {
    pub(super) fn play(&mut self, case: &Case) -> Result<Trial, Error> {
        let scenario = case.scenario();
        let Some(outcome) = self.play_for_real(&scenario, case.seed)? else {
            return Ok(trial(self.sim, &scenario, case.seed));
        };
        let seeds = (case.seed..).take(SEEDS as usize);
        let mut predictions = seeds.map(|seed| trial(self.sim, &scenario, seed));
        let alike = predictions.find(|predicted| agree(&predicted.outcome, &outcome));
        let causes = match alike {
            None if self.is_differential => vec![Cause::Disagreement],
            None => Symptom::of(&outcome).map(Cause::New).into_iter().collect(),
            Some(_) if self.is_differential => Vec::new(),
            Some(predicted) => predicted.causes.into_iter().take(1).collect(),
        };
        Ok(Trial { outcome, causes })
    }

    pub(super) fn play_for_real(
        &mut self,
        scenario: &Scenario,
        seed: u64,
    ) -> Result<Option<Outcome>, Error> {
        let Some((backend, restack)) = &mut self.real else { return Ok(None) };
        let scenario = Scenario { stack: restack(scenario.stack.clone()), ..scenario.clone() };
        let outcome = player::play(&scenario, *backend, seed);
        match outcome.verdict {
            Verdict::Passed | Verdict::Failed => Ok(Some(outcome)),
            _ => Err(Error::Environment(outcome.reason.unwrap_or_default())),
        }
    }
}

/// The cause of the failure that ended the run comes first.
pub fn trial(sim: Sim, scenario: &Scenario, seed: u64) -> Trial {
    let play = |defects| player::play(scenario, &mut sim.with(defects), seed);
    let outcome = play(sim.defects);
    let Some(symptom) = Symptom::of(&outcome) else { return Trial { outcome, causes: Vec::new() } };
    let new = match sim.defects {
        Defects::NONE => Some(symptom.clone()),
        _ => Symptom::of(&play(Defects::NONE)),
    };
    let suffice = |defects: &Defects| Symptom::of(&play(*defects)).as_ref() == Some(&symptom);
    let blame = || {
        let drop_if_needless =
            |left: Defects, defect| Some(left.without(defect)).filter(suffice).unwrap_or(left);
        let is_needed = |&defect: &Defect| !suffice(&sim.defects.without(defect));
        let fewest = sim.defects.iter().map(Defects::only).find(suffice);
        let fewest =
            fewest.unwrap_or_else(|| sim.defects.iter().fold(sim.defects, drop_if_needless));
        fewest.iter().exactly_one().ok().or_else(|| fewest.iter().find_or_first(is_needed))
    };
    let known = (new.as_ref() != Some(&symptom)).then(blame).flatten();
    let known = known.map(|defect| Cause::Known(defect, symptom.clone()));
    Trial { outcome, causes: known.into_iter().chain(new.map(Cause::New)).collect_vec() }
}

/// A run that fails stops short of settling, so its counts are of no account.
fn agree(one: &Outcome, other: &Outcome) -> bool {
    Symptom::of(one) == Symptom::of(other) && (one.failure.is_some() || one.groups == other.groups)
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(invariant) => invariant.fmt(f),
            None => f.write_str("never-settles"),
        }
    }
}
