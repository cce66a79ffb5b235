//! Plays cases, and boils those that fail down to findings.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use chipless_core::driver::Error;
use chipless_engine::{player, report::Outcome};
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Case, Finding, Runner, Source,
    cause::{Cause, Symptom, trial},
    shrink,
    tally::Tally,
};
use crate::model::Defects;

/// A finding that shows with this many seeds in a row is no matter of luck.
const STEADY: u64 = 4;

pub struct Search<'a> {
    pub source: Source,
    pub runner: Runner<'a>,
    pub tally: Tally,
}

struct Example {
    index: u64,
    case: Case,
    /// With how many seeds in a row sim shows it, if it does at all.
    seeds: Option<u64>,
    outcome: Arc<Outcome>,
}

fn essence(case: &Case) -> BTreeSet<String> {
    case.verbs().into_iter().filter(|verb| verb != "wait" && verb != "settle").collect()
}

impl<'a> Search<'a> {
    pub fn new(source: Source, runner: Runner<'a>) -> Self {
        Self { source, runner, tally: Tally::default() }
    }

    /// On sim, that takes every core, and the result is the same as with one.
    pub fn play(&mut self, indices: &[u64]) -> Result<(), Error> {
        let (source, sim) = (&self.source, self.runner.sim);
        if self.runner.real.is_some() {
            return indices.iter().try_for_each(|&index| {
                let case = source.tree(&source.strategy(), index).current();
                self.tally.add(index, &case.verbs(), self.runner.play(&case)?);
                Ok(())
            });
        }
        let trials = indices.par_iter().map_init(
            || source.strategy(),
            |strategy, &index| {
                let case = source.tree(strategy, index).current();
                (index, case.verbs(), trial(sim, &case.scenario(), case.seed))
            },
        );
        for (index, verbs, trial) in trials.collect::<Vec<_>>() {
            // A case that was not played has not passed.
            if let Some(why) = trial.outcome.reason {
                return Err(Error::Unsupported(format!("case {index} cannot be played: {why}")));
            }
            self.tally.add(index, &verbs, trial);
        }
        Ok(())
    }

    /// A known defect gets one if `wants_known`, and if some case would pass with it alone fixed.
    /// If none would, cases that take several defects stand in, so that there is one to see.
    /// What sim does not show is shrunk on the real software, in `real_tries` runs at most.
    pub fn findings(&mut self, wants_known: bool, real_tries: usize) -> Vec<Finding> {
        let findings = self.find(wants_known, true, real_tries);
        match wants_known && findings.is_empty() {
            true => self.find(wants_known, false, real_tries),
            false => findings,
        }
    }

    fn find(
        &mut self,
        wants_known: bool,
        needs_one_cause: bool,
        real_tries: usize,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        let causes =
            self.tally.causes.iter().map(|(cause, seen)| (cause.clone(), seen.examples.clone()));
        for (cause, examples) in causes.collect_vec() {
            let is_known = matches!(cause, Cause::Known(..));
            if is_known && !wants_known {
                continue;
            }
            let examples =
                examples.into_iter().map(|(index, outcome)| self.example(index, outcome, &cause));
            let examples =
                examples.filter(|it| !is_known || !needs_one_cause || it.seeds.is_some());
            let examples = examples.sorted_by_key(|it| (Reverse(it.seeds), it.case.moves.len()));
            let mut distinct: Vec<BTreeSet<String>> = Vec::new();
            for mut example in examples.take(if is_known { 1 } else { usize::MAX }) {
                self.shorten(&mut example, &cause, real_tries);
                // A case that takes all the verbs of a simpler one is taken to have the same cause.
                if cause == Cause::Disagreement
                    || !distinct.iter().any(|it| it.is_subset(&essence(&example.case)))
                {
                    let case = self.simplify(&example, &cause);
                    distinct.push(essence(&case));
                    let real = example.seeds.is_none().then_some(example.outcome);
                    let real = real.filter(|_| self.runner.real.is_some());
                    findings.push(Finding::new(case, cause.clone(), real, self.runner.sim));
                }
            }
        }
        findings
    }

    fn example(&self, index: u64, outcome: Arc<Outcome>, cause: &Cause) -> Example {
        let case = self.source.tree(&self.source.strategy(), index).current();
        let seeds = [STEADY, 1].into_iter().find(|&seeds| self.shows_on_sim(&case, cause, seeds));
        Example { index, case, seeds, outcome }
    }

    /// A run that comes to no verdict, as after Ctrl-C, leaves the case as it was.
    fn shorten(&mut self, example: &mut Example, cause: &Cause, real_tries: usize) {
        let was_interrupted = self.runner.was_interrupted;
        let mut tries = (0..real_tries).take_while(|_| !was_interrupted());
        example.case = shrink::by_steps(example.case.clone(), &mut |case| match example.seeds {
            Some(seeds) => self.shows_on_sim(case, cause, seeds),
            None => {
                let trial = tries.next().and_then(|_| self.runner.play(case).ok());
                let alike = trial.filter(|trial| trial.causes.contains(cause));
                alike.map(|trial| example.outcome = trial.outcome.into()).is_some()
            }
        });
    }

    fn simplify(&self, example: &Example, cause: &Cause) -> Case {
        let Some(seeds) = example.seeds else { return example.case.clone() };
        let fails = &mut |case: &Case| self.shows_on_sim(case, cause, seeds);
        let mut tree = self.source.tree(&self.source.strategy(), example.index);
        let simplest = shrink::by_steps(shrink::by_values(tree.as_mut(), fails), fails);
        let shortest = std::cmp::min_by_key(simplest, example.case.clone(), |it| it.verbs().len());
        shrink::by_waiting(shortest, fails)
    }

    fn shows_on_sim(&self, case: &Case, cause: &Cause, seeds: u64) -> bool {
        let (sim, scenario) = (self.runner.sim, case.scenario());
        (case.seed..case.seed + seeds).all(|seed| {
            let symptom =
                |defects| Symptom::of(&player::play(&scenario, &mut sim.with(defects), seed));
            match cause {
                Cause::New(wanted) => symptom(Defects::NONE).as_ref() == Some(wanted),
                Cause::Known(defect, wanted) => {
                    symptom(sim.defects).as_ref() == Some(wanted)
                        && symptom(sim.defects.without(*defect)).is_none()
                }
                Cause::Disagreement => false,
            }
        })
    }
}
