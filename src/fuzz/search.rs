//! Plays cases, and boils those that fail down to findings.

use std::collections::BTreeSet;

use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Arena, Case, Finding, Source,
    cause::{Cause, Symptom, trial},
    shrink,
    tally::Tally,
};
use crate::{backend::Error, engine, model::Defects};

/// A finding that shows with this many seeds in a row is no matter of luck.
const STEADY: u64 = 4;
/// The most cases that are played on the real software to shrink one.
const REAL_TRIES: usize = 30;

pub struct Search<'a> {
    pub source: Source,
    pub arena: Arena<'a>,
    pub tally: Tally,
}

impl<'a> Search<'a> {
    pub fn new(source: Source, arena: Arena<'a>) -> Self {
        Self { source, arena, tally: Tally::default() }
    }

    /// On sim, that takes every core, and the result is the same as with one.
    pub fn play(&mut self, indices: &[u64]) -> Result<(), Error> {
        let (source, sim) = (&self.source, self.arena.sim);
        if self.arena.real.is_some() {
            return indices.iter().try_for_each(|&index| {
                let case = source.tree(&source.strategy(), index).current();
                self.tally.add(index, &case.verbs(), self.arena.play(&case)?);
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
        trials
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|(index, verbs, trial)| self.tally.add(index, &verbs, trial));
        Ok(())
    }

    /// Of the known causes, only those that are one defect's doing, and only if `wants_known`.
    pub fn findings(&mut self, wants_known: bool) -> Result<Vec<Finding>, Error> {
        let mut findings: Vec<Finding> = Vec::new();
        let causes =
            self.tally.causes.iter().map(|(cause, seen)| (cause.clone(), seen.examples.clone()));
        for (cause, examples) in causes.collect_vec() {
            let examples = match &cause {
                Cause::Known(defects, _) if !wants_known || defects.iter().count() > 1 => continue,
                Cause::Known(..) => Vec::from_iter(
                    examples
                        .iter()
                        .copied()
                        .max_by_key(|&index| self.shows_on_sim(&self.case(index), &cause, STEADY)),
                ),
                _ => examples,
            };
            let shrunk: Vec<_> =
                examples.into_iter().map(|index| self.shrink(index, &cause)).try_collect()?;
            // A case that takes all the verbs of a shorter one is taken to have the same cause.
            let mut distinct: Vec<BTreeSet<String>> = Vec::new();
            for (case, is_real) in shrunk.into_iter().sorted_by_key(|(case, _)| case.verbs().len())
            {
                let verbs = case
                    .verbs()
                    .into_iter()
                    .filter(|verb| verb != "wait" && verb != "settle")
                    .collect();
                if cause == Cause::Disagreement
                    || !distinct.iter().any(|other| other.is_subset(&verbs))
                {
                    findings.push(Finding::new(case, cause.clone(), is_real, &mut self.arena)?);
                    distinct.push(verbs);
                }
            }
        }
        Ok(findings)
    }

    fn case(&self, index: u64) -> Case {
        self.source.tree(&self.source.strategy(), index).current()
    }

    /// Also returns whether it takes the real software to show it.
    fn shrink(&mut self, index: u64, cause: &Cause) -> Result<(Case, bool), Error> {
        let mut tree = self.source.tree(&self.source.strategy(), index);
        let seeds =
            [STEADY, 1].into_iter().find(|&seeds| self.shows_on_sim(&tree.current(), cause, seeds));
        let Some(seeds) = seeds else {
            let mut tries = 0..REAL_TRIES;
            let fails = &mut |case: &Case| {
                Ok(tries.next().is_some() && self.arena.play(case)?.causes.contains(cause))
            };
            return Ok((shrink::by_steps(tree.current(), fails)?, true));
        };
        let fails = &mut |case: &Case| Ok(self.shows_on_sim(case, cause, seeds));
        let case = shrink::by_steps(shrink::by_values(tree.as_mut(), fails)?, fails)?;
        Ok((shrink::by_waiting(case, fails)?, false))
    }

    fn shows_on_sim(&self, case: &Case, cause: &Cause, seeds: u64) -> bool {
        let (sim, scenario) = (self.arena.sim, case.scenario());
        (case.seed..case.seed + seeds).all(|seed| {
            let symptom =
                |defects| Symptom::of(&engine::play(&scenario, &mut sim.with(defects), seed));
            match cause {
                Cause::New(wanted) => symptom(Defects::NONE).as_ref() == Some(wanted),
                Cause::Known(defects, wanted) => {
                    [*defects, sim.defects]
                        .into_iter()
                        .all(|it| symptom(it).as_ref() == Some(wanted))
                        && symptom(Defects::NONE).is_none()
                }
                Cause::Disagreement => false,
            }
        })
    }
}
