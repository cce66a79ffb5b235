//! What a search has reached, and what it has found.

use std::{collections::BTreeMap, fmt, sync::Arc};

use chipless_core::{fleet::FaultKind, units::counted};
use chipless_engine::{
    invariants::Invariant,
    report::{InvariantStatus, Outcome},
};
use clap::ValueEnum;
use itertools::Itertools;

use super::cause::{Cause, Trial};

/// Of each cause. Several, since a new symptom may have several causes.
const EXAMPLES: usize = 12;

#[derive(Default)]
pub struct Tally {
    pub cases: u64,
    /// The cases that failed for known defects alone, and the others that failed.
    pub known: u64,
    pub new: u64,
    verbs: BTreeMap<String, u64>,
    judged: BTreeMap<Invariant, u64>,
    pub(super) causes: BTreeMap<Cause, Sightings>,
}

#[derive(Default)]
pub struct Sightings {
    pub count: u64,
    /// The first cases, by index, and what came of each.
    pub examples: Vec<(u64, Arc<Outcome>)>,
}

impl Tally {
    pub(super) fn add(&mut self, index: u64, verbs: &[String], trial: Trial) {
        self.cases += 1;
        if trial.causes.iter().any(|cause| !matches!(cause, Cause::Known(..))) {
            self.new += 1;
        } else if !trial.causes.is_empty() {
            self.known += 1;
        }
        for verb in trial.outcome.steps_taken.iter().filter_map(|number| verbs.get(number - 1)) {
            *self.verbs.entry(verb.clone()).or_default() += 1;
        }
        for (invariant, standing) in &trial.outcome.invariants {
            *self.judged.entry(invariant.clone()).or_default() +=
                u64::from(*standing != InvariantStatus::NotJudged);
        }
        let outcome = Arc::new(trial.outcome);
        for cause in trial.causes {
            let sightings = self.causes.entry(cause).or_default();
            sightings.count += 1;
            sightings
                .examples
                .extend((sightings.examples.len() < EXAMPLES).then(|| (index, outcome.clone())));
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (faults, steps): (Vec<_>, Vec<_>) =
            self.verbs.iter().partition(|(verb, _)| FaultKind::from_str(verb, false).is_ok());
        for (title, counts) in [("steps", steps), ("faults", faults)] {
            let each = counts.iter().map(|(verb, count)| format!("{verb} {count}")).join(", ");
            writeln!(f, "{title}: {}", if each.is_empty() { "none" } else { &each })?;
        }
        let judged = self.judged.iter().map(|(invariant, cases)| format!("{invariant} {cases}"));
        writeln!(f, "judged, in so many cases: {}", judged.format(", "))?;
        for (cause, Sightings { count, .. }) in &self.causes {
            if let Cause::Known(defect, symptom) = cause {
                writeln!(f, "known: {defect} breaks {symptom} in {}", counted(*count, "case"))?;
            }
        }
        Ok(())
    }
}
