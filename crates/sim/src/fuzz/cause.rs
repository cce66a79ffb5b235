//! Finds out why a case fails, by playing it on the model with some of the known defects fixed.

use std::fmt;

use chipless_engine::{
    backend::Backend, invariants::Invariant, player, report::Outcome, scenario::Scenario,
};
use itertools::Itertools;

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
        let outcome = self.play(self.sim.defects);
        let causes = match Symptom::of(&outcome) {
            Some(symptom) => self.causes_of(symptom),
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

    fn causes_of(&self, symptom: Symptom) -> Vec<FailureCause> {
        if self.sim.defects == Defects::NONE {
            return vec![FailureCause::New(symptom)];
        }
        // The scenario is played with every defect fixed, so that none of them can hide a new one.
        let when_fixed = self.symptom(Defects::NONE);
        let mut causes = Vec::new();
        if when_fixed.as_ref() != Some(&symptom)
            && let Some(defect) = self.blame(&symptom)
        {
            causes.push(FailureCause::Known(defect, symptom));
        }
        if let Some(new) = when_fixed {
            causes.push(FailureCause::New(new));
        }
        causes
    }

    /// Picks the known defect to report for a symptom.
    fn blame(&self, symptom: &Symptom) -> Option<Defect> {
        let suspects = self.fewest_defects_for(symptom);
        if let Ok(only) = suspects.iter().exactly_one() {
            return Some(only);
        }
        // It takes several together. Prefer one whose fix alone would remove the symptom.
        suspects
            .iter()
            .find_or_first(|&defect| !self.fails_with(self.sim.defects.without(defect), symptom))
    }

    /// Returns a small set of defects that is enough to cause a symptom.
    fn fewest_defects_for(&self, symptom: &Symptom) -> Defects {
        let all = self.sim.defects;
        if let Some(one) = all.iter().map(Defects::only).find(|&one| self.fails_with(one, symptom))
        {
            return one;
        }
        let mut needed = all;
        for defect in all.iter() {
            if self.fails_with(needed.without(defect), symptom) {
                needed = needed.without(defect);
            }
        }
        needed
    }

    fn fails_with(&self, defects: Defects, symptom: &Symptom) -> bool {
        self.symptom(defects).as_ref() == Some(symptom)
    }

    /// This runs many times for one case, so it does not check again that sim can play the case.
    fn symptom(&self, defects: Defects) -> Option<Symptom> {
        let sim = self.sim.with_defects(defects);
        let driver = sim.driver_despite_gaps(self.scenario, self.seed).ok()?;
        let outcome = Outcome::new(self.scenario, sim.name(), self.seed);
        Symptom::of(&player::Play::new(self.scenario, driver, outcome).finish())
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
