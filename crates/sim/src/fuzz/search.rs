//! Plays cases, and reduces the ones that fail to a few short findings.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use chipless_core::{driver::Error, units::Name};
use chipless_engine::report::Outcome;
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Case, CaseGenerator, Finding, Runner, SearchStats,
    case::{scenario_in, verbs_in},
    cause::{Experiment, FailureCause},
    shrink,
};

/// A failure that shows with this many seeds in a row does not depend on timing.
const STEADY_SEEDS: u64 = 4;

/// A run of the fuzzer. Call [`Search::play`] any number of times, and then [`Search::findings`].
pub struct Search<'a> {
    pub generator: CaseGenerator,
    pub runner: Runner<'a>,
    pub stats: SearchStats,
}

/// A case that failed for one cause.
struct FailingCase {
    index: u64,
    case: Case,
    cause: FailureCause,
    /// With how many seeds in a row sim shows the cause. Shrinking must keep it that reliable.
    /// This is `None` if sim does not show the cause by itself.
    seeds_on_sim: Option<u64>,
    outcome: Arc<Outcome>,
}

/// Which of the failures that known defects cause become findings.
#[derive(Clone, Copy, PartialEq)]
enum KnownDefects {
    Ignore,
    /// Only cases that would pass with that one defect fixed.
    Isolated,
    /// Also cases that several defects break.
    Any,
}

impl<'a> Search<'a> {
    pub fn new(generator: CaseGenerator, runner: Runner<'a>) -> Self {
        Self { generator, runner, stats: SearchStats::default() }
    }

    /// Plays the cases that have these indices, and records the results.
    pub fn play(&mut self, indices: &[u64]) -> Result<(), Error> {
        if self.runner.real.is_none() {
            return self.play_on_sim(indices);
        }
        for &index in indices {
            let case = self.generator.case(index);
            self.stats.add(index, &case.verbs(), self.runner.play(&case)?);
        }
        Ok(())
    }

    /// Shrinks the failures so far to findings. Known defects get findings only if `wants_known`.
    /// A failure that sim does not show is shrunk in at most `real_runs` runs of the real software.
    pub fn findings(&mut self, wants_known: bool, real_runs: usize) -> Vec<Finding> {
        if !wants_known {
            return self.find(KnownDefects::Ignore, real_runs);
        }
        let findings = self.find(KnownDefects::Isolated, real_runs);
        if findings.is_empty() { self.find(KnownDefects::Any, real_runs) } else { findings }
    }

    /// Uses every core. The results are recorded in order, so they do not depend on how many.
    fn play_on_sim(&mut self, indices: &[u64]) -> Result<(), Error> {
        let generator = &self.generator;
        let sim = self.runner.sim;
        let results = indices.par_iter().map_init(
            || generator.strategy(),
            |strategy, &index| {
                let case = generator.tree(strategy, index).current();
                let file = case.file();
                let experiment = Experiment { sim, scenario: &scenario_in(&file), seed: case.seed };
                let mut diagnosis = experiment.diagnose();
                // A batch of whole runs would crowd the processor's cache, and sim can repeat any.
                diagnosis.outcome.timeline = Vec::new();
                (index, verbs_in(&file), diagnosis)
            },
        );
        for (index, verbs, diagnosis) in results.collect::<Vec<_>>() {
            // A case that was not played has not passed.
            if let Some(why) = diagnosis.outcome.reason {
                return Err(Error::Unsupported(format!("case {index} cannot be played: {why}")));
            }
            self.stats.add(index, &verbs, diagnosis);
        }
        Ok(())
    }

    fn find(&mut self, known: KnownDefects, real_runs: usize) -> Vec<Finding> {
        let mut findings = Vec::new();
        for cause in self.stats.causes.keys().cloned().collect_vec() {
            let is_known = matches!(cause, FailureCause::Known(..));
            if is_known && known == KnownDefects::Ignore {
                continue;
            }
            let mut cases = self.failing_cases(&cause);
            if is_known {
                if known == KnownDefects::Isolated {
                    cases.retain(|failing| failing.seeds_on_sim.is_some());
                }
                // One finding is enough for a known defect. A new symptom may have several causes.
                cases.truncate(1);
            }
            findings.extend(self.distinct_findings(cases, real_runs));
        }
        findings
    }

    /// Returns the recorded cases of a cause: the most reliable first, and then the shortest.
    fn failing_cases(&self, cause: &FailureCause) -> Vec<FailingCase> {
        let mut cases = Vec::new();
        for (index, outcome) in self.stats.causes[cause].examples.iter().cloned() {
            let case = self.generator.case(index);
            let seeds_on_sim =
                [STEADY_SEEDS, 1].into_iter().find(|&seeds| self.shows_on_sim(&case, cause, seeds));
            cases.push(FailingCase { index, case, cause: cause.clone(), seeds_on_sim, outcome });
        }
        cases.sort_by_key(|failing| (Reverse(failing.seeds_on_sim), failing.case.moves.len()));
        cases
    }

    /// Shrinks the cases of one cause. A case that does all that an earlier finding does is
    /// probably the same bug, and is left out. Every disagreement is kept.
    fn distinct_findings(&mut self, cases: Vec<FailingCase>, real_runs: usize) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        for mut failing in cases {
            self.drop_moves(&mut failing, real_runs);
            let verbs = active_verbs(&failing.case);
            let is_duplicate = failing.cause != FailureCause::Disagreement
                && findings.iter().any(|earlier| active_verbs(&earlier.case).is_subset(&verbs));
            if is_duplicate {
                continue;
            }
            let case = self.simplify(&failing);
            let is_real_only = failing.seeds_on_sim.is_none() && self.runner.real.is_some();
            let real = is_real_only.then_some(failing.outcome);
            findings.push(Finding::new(case, failing.cause, real, self.runner.sim));
        }
        findings
    }

    /// Drops the moves that the failure does not need. This is the cheap part of shrinking.
    fn drop_moves(&mut self, failing: &mut FailingCase, real_runs: usize) {
        let FailingCase { case, cause, seeds_on_sim, outcome, .. } = failing;
        if let Some(seeds) = *seeds_on_sim {
            *case = shrink::by_steps(case.clone(), &mut |shorter| {
                self.shows_on_sim(shorter, cause, seeds)
            });
            return;
        }
        let mut runs_left = real_runs;
        *case = shrink::by_steps(case.clone(), &mut |shorter| {
            if runs_left == 0 || (self.runner.was_interrupted)() {
                return false;
            }
            runs_left -= 1;
            match self.runner.play(shorter) {
                Ok(diagnosis) if diagnosis.causes.contains(cause) => {
                    *outcome = diagnosis.outcome.into();
                    true
                }
                // A run with no verdict, as after Ctrl-C, also leaves the case as it was.
                _ => false,
            }
        });
    }

    /// Shrinks the fleet, the RayCluster and the values too. This takes many runs, so it is done
    /// only on sim.
    fn simplify(&self, failing: &FailingCase) -> Case {
        let Some(seeds) = failing.seeds_on_sim else { return failing.case.clone() };
        let fails = &mut |case: &Case| self.shows_on_sim(case, &failing.cause, seeds);
        let mut tree = self.generator.tree(&self.generator.strategy(), failing.index);
        let simplest = shrink::by_steps(shrink::by_values(tree.as_mut(), fails), fails);
        // proptest starts again from the original case, so it may end with more steps.
        let shortest =
            std::cmp::min_by_key(simplest, failing.case.clone(), |case| case.verbs().len());
        shrink::by_waiting(shortest, fails)
    }

    /// Returns whether a case fails for `cause` with this many seeds in a row.
    fn shows_on_sim(&self, case: &Case, cause: &FailureCause, seeds: u64) -> bool {
        let scenario = &case.scenario();
        (case.seed..case.seed + seeds)
            .all(|seed| Experiment { sim: self.runner.sim, scenario, seed }.shows(cause))
    }
}

/// Returns the verbs of a case, except for those that only pass time.
fn active_verbs(case: &Case) -> BTreeSet<Name> {
    case.verbs().into_iter().filter(|verb| verb != "wait" && verb != "settle").collect()
}
