//! Finds out why a case fails, by playing it on the model with some of the known defects fixed.

use std::fmt;

use chipless_core::driver::Error;
use chipless_engine::{
    backend::Backend, invariants::Invariant, player, report::Outcome, scenario::Scenario,
};

use crate::{
    backend::Sim,
    model::{Defect, Defects},
};

/// How a case fails.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    /// A step failed, because the cluster never settled or had no head.
    NeverSettles,
    Breaks(Invariant),
}

/// Why a case fails.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureCause {
    /// No known defect explains the symptom.
    New(Symptom),
    /// The real software did something that sim does not do with any of the seeds that were tried.
    Disagreement,
    Known(Defect, Symptom),
    /// sim cannot play the case, so the defect may be a known one or a new one.
    Unexplained(Symptom),
}

/// The outcome of a case, and the causes of its failure.
pub struct Diagnosis {
    pub outcome: Outcome,
    /// The cause of the failure in `outcome` comes first. A case that passes has none.
    pub causes: Vec<FailureCause>,
}

/// A scenario and a seed, to be played on sim with different sets of defects.
pub struct Experiment<'a> {
    pub sim: Sim,
    pub scenario: &'a Scenario,
    pub seed: u64,
}

impl Symptom {
    /// Returns `None` for a run that did not fail.
    pub fn of(outcome: &Outcome) -> Option<Self> {
        let failure = outcome.failure.as_ref()?;
        Some(failure.invariant.clone().map_or(Self::NeverSettles, Self::Breaks))
    }
}

impl Experiment<'_> {
    pub fn play(&self, defects: Defects) -> Outcome {
        player::play(self.scenario, &mut self.sim.with_defects(defects), self.seed)
    }

    /// Plays the scenario, and finds the causes if it fails.
    pub fn diagnose(&self) -> Diagnosis {
        let played =
            Sim::check_is_modelled(self.scenario).and_then(|()| self.replay(self.sim.defects));
        // The player says why a scenario cannot be played.
        let (outcome, suspects) =
            played.unwrap_or_else(|_| (self.play(self.sim.defects), Defects::NONE));
        let causes = match Symptom::of(&outcome) {
            Some(symptom) => self.causes_of(symptom, suspects),
            None => Vec::new(),
        };
        Diagnosis { outcome, causes }
    }

    /// Returns whether the scenario fails for this cause. A known defect counts only if the
    /// scenario passes once that defect alone is fixed.
    pub fn shows(&self, cause: &FailureCause) -> bool {
        match cause {
            FailureCause::New(symptom) => self.fails_with(Defects::NONE, symptom),
            FailureCause::Known(defect, symptom) => {
                self.fails_with(self.sim.defects, symptom)
                    && self.symptom(self.sim.defects.without(*defect)).is_none()
            }
            FailureCause::Disagreement | FailureCause::Unexplained(_) => false,
        }
    }

    fn causes_of(&self, symptom: Symptom, suspects: Defects) -> Vec<FailureCause> {
        if self.sim.defects == Defects::NONE {
            return vec![FailureCause::New(symptom)];
        }
        // The scenario is played with every defect fixed, so that none of them can hide a new one.
        let when_fixed = self.symptom(Defects::NONE);
        let mut causes = Vec::new();
        if when_fixed.as_ref() != Some(&symptom)
            && let Some(defect) = self.blame(&symptom, suspects)
        {
            causes.push(FailureCause::Known(defect, symptom));
        }
        if let Some(new) = when_fixed {
            causes.push(FailureCause::New(new));
        }
        causes
    }

    /// Picks the known defect to report for a symptom. `suspects` are those that changed a decision.
    fn blame(&self, symptom: &Symptom, suspects: Defects) -> Option<Defect> {
        let all = self.sim.defects;
        let is_enough = |&defect: &Defect| self.fails_with(Defects::only(defect), symptom);
        let is_needed = |&defect: &Defect| !self.fails_with(all.without(defect), symptom);
        (suspects.iter().find(is_enough))
            .or_else(|| suspects.iter().find(is_needed))
            .or_else(|| self.fewest_defects_for(symptom).iter().next())
    }

    /// Returns a small set of defects that is enough to cause a symptom.
    fn fewest_defects_for(&self, symptom: &Symptom) -> Defects {
        let mut needed = self.sim.defects;
        for defect in self.sim.defects.iter() {
            if self.fails_with(needed.without(defect), symptom) {
                needed = needed.without(defect);
            }
        }
        needed
    }

    fn fails_with(&self, defects: Defects, symptom: &Symptom) -> bool {
        self.symptom(defects).as_ref() == Some(symptom)
    }

    fn symptom(&self, defects: Defects) -> Option<Symptom> {
        Symptom::of(&self.replay(defects).ok()?.0)
    }

    /// Returns the outcome, and the defects that changed a decision on the way. This runs several
    /// times for one case, so it does not check that sim can play the case.
    fn replay(&self, defects: Defects) -> Result<(Outcome, Defects), Error> {
        let driver = self.sim.with_defects(defects).start_cluster(self.scenario, self.seed)?;
        let active = driver.defects.clone();
        let outcome = Outcome::new(self.scenario, self.sim.name(), self.seed);
        let outcome = player::Play::new(self.scenario, Box::new(driver), outcome).finish();
        Ok((outcome, active.suspects()))
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Breaks(invariant) => invariant.fmt(f),
            Self::NeverSettles => f.write_str("never-settles"),
        }
    }
}
