//! Counts what a search has covered and what it has found.

use std::{collections::BTreeMap, fmt, sync::Arc};

use chipless_core::{
    fleet::FaultKind,
    units::{Name, counted},
};
use chipless_engine::{
    invariants::Invariant,
    report::{InvariantStatus, Outcome},
};
use clap::ValueEnum;
use itertools::Itertools;

use super::cause::{Diagnosis, FailureCause};

/// This many cases are kept for each cause, since one new symptom may come from several bugs.
const MAX_EXAMPLES: usize = 12;

#[derive(Default)]
pub struct SearchStats {
    pub cases: u64,
    /// The number of cases that failed only because of known defects.
    pub known: u64,
    /// The number of other cases that failed.
    pub new: u64,
    /// How many steps of each verb were played.
    verbs: BTreeMap<Name, u64>,
    /// In how many cases each invariant was checked.
    judged: BTreeMap<Invariant, u64>,
    pub(super) causes: BTreeMap<FailureCause, Occurrences>,
}

#[derive(Default)]
pub struct Occurrences {
    pub count: u64,
    /// The index and the outcome of each of the first cases.
    pub examples: Vec<(u64, Arc<Outcome>)>,
}

impl SearchStats {
    pub(super) fn add(&mut self, index: u64, verbs: &[Name], diagnosis: Diagnosis) {
        self.cases += 1;
        if diagnosis.causes.iter().any(|cause| !matches!(cause, FailureCause::Known(..))) {
            self.new += 1;
        } else if !diagnosis.causes.is_empty() {
            self.known += 1;
        }
        for verb in diagnosis.outcome.steps_taken.iter().filter_map(|number| verbs.get(number - 1))
        {
            *self.verbs.entry(verb.clone()).or_default() += 1;
        }
        for (invariant, status) in &diagnosis.outcome.invariants {
            *self.judged.entry(invariant.clone()).or_default() +=
                u64::from(*status != InvariantStatus::NotJudged);
        }
        let outcome = Arc::new(diagnosis.outcome);
        for cause in diagnosis.causes {
            let occurrences = self.causes.entry(cause).or_default();
            occurrences.count += 1;
            if occurrences.examples.len() < MAX_EXAMPLES {
                occurrences.examples.push((index, outcome.clone()));
            }
        }
    }
}

impl fmt::Display for SearchStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (faults, steps): (Vec<_>, Vec<_>) =
            self.verbs.iter().partition(|(verb, _)| FaultKind::from_str(verb, false).is_ok());
        for (title, counts) in [("steps", steps), ("faults", faults)] {
            let each = counts.iter().map(|(verb, count)| format!("{verb} {count}")).join(", ");
            writeln!(f, "{title}: {}", if each.is_empty() { "none" } else { &each })?;
        }
        let judged = self.judged.iter().map(|(invariant, cases)| format!("{invariant} {cases}"));
        writeln!(f, "judged, in so many cases: {}", judged.format(", "))?;
        for (cause, Occurrences { count, .. }) in &self.causes {
            if let FailureCause::Known(defect, symptom) = cause {
                writeln!(f, "known: {defect} breaks {symptom} in {}", counted(*count, "case"))?;
            }
        }
        Ok(())
    }
}
