//! The monitor reads observations from a driver, passes them to the invariants, and keeps the
//! timeline. Scenarios and watches both run on top of it.

use std::time::Duration;

use chipless_core::{
    driver::{Crash, Driver, Error, Evidence},
    observation::{Change, Observation, World},
    units::{Name, Time, short_list},
};

use super::{
    hints, known_failures::KnownFailures, scripts::UnusedScripts, settle_tracker::SettleTracker,
};
use crate::{
    invariants::{Breach, InvariantChecker, Violation},
    report::{Failure, Outcome, StepRef, Verdict, count_groups},
    scenario::KnownFailure,
    timeline::{Event, TimelineEntry},
};

const EVENTS_IN_A_FAILURE: usize = 16;
/// A controller is wrong, and not just slow, once nothing has changed for this many lags.
const LAGS_TO_CONFIRM: u32 = 10;

pub struct Monitor<'a> {
    pub driver: Box<dyn Driver + 'a>,
    pub world: World,
    pub checker: InvariantChecker,
    pub settle_tracker: SettleTracker,
    pub unused_scripts: UnusedScripts,
    /// This is true once an `expect` or a `hold` has been judged.
    pub has_checked: bool,
    known_failures: KnownFailures<'a>,
    /// These are the steps so far, each with the time when it began.
    steps: Vec<(Time, StepRef)>,
    timeline: Vec<TimelineEntry>,
    history: Vec<Observation>,
    pub detail: Detail,
}

/// How much of a run its outcome keeps. On a large cluster, that is much of the run's memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only the events that the text of a failure could show.
    Text,
    /// Every event.
    Timeline,
    /// Every observation too, for a chart.
    Chart,
}

/// The reason why a run ends early.
pub enum Stop {
    Failed(Box<Failure>),
    Backend(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Backend(error)
    }
}

impl<'a> Monitor<'a> {
    pub fn new(
        driver: Box<dyn Driver + 'a>,
        world: World,
        checker: InvariantChecker,
        known: &'a [KnownFailure],
    ) -> Self {
        Self {
            driver,
            world,
            checker,
            settle_tracker: SettleTracker::default(),
            unused_scripts: UnusedScripts::default(),
            has_checked: false,
            known_failures: KnownFailures::new(known),
            steps: Vec::new(),
            timeline: Vec::new(),
            history: Vec::new(),
            detail: Detail::Timeline,
        }
    }

    pub fn begin_step(&mut self, step: StepRef) {
        let now = self.driver.now();
        self.log(now, Event::StepBegan(step.clone()));
        self.steps.push((now, step));
    }

    /// Reads the observations that are already due, and lets no time pass.
    pub fn catch_up(&mut self) -> Result<(), Stop> {
        self.observe_for(Duration::ZERO)
    }

    pub fn observe_for(&mut self, duration: Duration) -> Result<(), Stop> {
        self.observe_until(duration, |_, _| false)?;
        Ok(())
    }

    /// Observes until `is_done` is true or `limit` has passed, and returns whether it is done.
    /// `is_done` is asked at once, and then with each change that the world has taken.
    pub fn observe_until(
        &mut self,
        limit: Duration,
        mut is_done: impl FnMut(&Self, Option<&Change>) -> bool,
    ) -> Result<bool, Stop> {
        let deadline = self.driver.now() + limit;
        let mut change = None;
        while !is_done(self, change.as_ref()) {
            change = self.observe_next(deadline)?;
            if change.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Judges and returns the next change, if there is one before `deadline`.
    pub fn observe_next(&mut self, deadline: Time) -> Result<Option<Change>, Stop> {
        let Some(observation) = self.driver.observe(deadline)? else {
            return Ok(None);
        };
        if self.world.is_news(&observation.change) {
            let event = Event::of(&self.world, &observation.change);
            self.settle_tracker.observe(&self.world, &observation, event.as_ref());
            if let Some(event) = event {
                self.log(observation.at, event);
            }
            self.unused_scripts.observe(&self.world, &observation.change);
            self.checker.observe(&mut self.world, &observation);
            if self.detail == Detail::Chart {
                self.history.push(observation.clone());
            }
            self.take_violations()?;
        }
        Ok(Some(observation.change))
    }

    /// Returns the time from which a settled cluster that looks wrong counts as wrong.
    pub fn confirmation_time(&self) -> Time {
        self.settle_tracker.last_change() + LAGS_TO_CONFIRM * self.driver.info().lag
    }

    /// Returns whether a cluster that has settled can be judged now. One that looks wrong gets more
    /// time, because its controllers may only be slow.
    pub fn can_judge(&self, now: Time, at_the_latest: Time) -> bool {
        now >= at_the_latest || self.checker.would_pass(&self.world, now)
    }

    pub fn judge_settled(&mut self) -> Result<(), Stop> {
        self.checker.settled(&self.world, self.driver.now());
        self.take_violations()
    }

    /// Fails the step. If an invariant is broken too, that is reported instead, as the likely
    /// cause.
    pub fn fail_blaming_invariants_first(
        &mut self,
        expected: String,
        seen: String,
        objects: Vec<Name>,
    ) -> Stop {
        match self.settle_tracker.not_settled(&self.world, self.driver.now()) {
            None => self.checker.settled(&self.world, self.driver.now()),
            Some(_) => self.checker.conclude(),
        }
        let step_failure =
            Stop::Failed(self.failure(self.driver.now(), expected, seen, objects).into());
        self.take_violations().err().unwrap_or(step_failure)
    }

    /// Collects the violations that checks held back, and checks that each known failure appeared.
    pub fn conclude(&mut self, result: Result<(), Stop>) -> Result<(), Stop> {
        self.checker.conclude();
        let held_back = self.take_violations();
        if let Err(Stop::Backend(Error::Crashed(Crash { component, log }))) = result {
            let expected = format!("{component} to keep running");
            return Err(self.fail_directly(expected, format!("it crashed:\n{log}")));
        }
        result?;
        held_back?;
        self.check_known_failures_appeared()
    }

    /// Fails a run in which a `script` step had no effect.
    pub fn check_scripts_were_used(&self) -> Result<(), Stop> {
        if let Some((script, Some(step))) = self.unused_scripts.iter().next() {
            let expected = format!("a {} to start while this script applies", script.subject());
            let names = short_list(
                self.world.pods.iter().filter(|pod| pod.is_workload()).map(|pod| &pod.name),
            );
            let seen = format!(
                "none did, so the script did nothing. The pods at the end are [{names}]. \
                 If it is acceptable that nothing matches, add `optional: true`"
            );
            let failure = self.failure(self.driver.now(), expected, seen, Vec::new());
            return Err(Stop::Failed(Failure { step: Some(step.clone()), ..failure }.into()));
        }
        Ok(())
    }

    /// Fails a run that judged nothing.
    pub fn check_something_was_judged(&self) -> Result<(), Stop> {
        if self.has_checked || !self.checker.judgements.judged.is_empty() {
            return Ok(());
        }
        let (expected, seen) = if self.steps.is_empty() {
            ("an invariant to be judged", "none applied to what happened, so this is no pass")
        } else {
            (
                "an `expect`, a `hold` or an invariant to judge something",
                "nothing was judged, so this is no pass: add an `expect`",
            )
        };
        Err(self.fail_directly(expected.into(), seen.into()))
    }

    pub fn fail_directly(&self, expected: String, seen: String) -> Stop {
        Stop::Failed(self.failure(self.driver.now(), expected, seen, Vec::new()).into())
    }

    pub fn has_seen_a_known_failure(&self) -> bool {
        self.known_failures.has_seen_any()
    }

    /// Fills in `outcome` and ends the driver. Call [`Self::conclude`] first.
    pub fn write_outcome(mut self, result: Result<(), Stop>, outcome: &mut Outcome) {
        match result {
            Ok(()) => {
                outcome.verdict =
                    if self.has_seen_a_known_failure() { Verdict::Known } else { Verdict::Passed };
                outcome.notes.extend(
                    hints::all(&self.world).iter().map(|hint| format!("at the end, {hint}")),
                );
            }
            Err(Stop::Failed(failure)) => {
                outcome.verdict = Verdict::Failed;
                outcome.failure = Some(*failure);
            }
            Err(Stop::Backend(error)) => {
                // No invariant counts as held in a run that was cut short.
                self.checker.judgements.judged.clear();
                outcome.end_with(&error);
            }
        }
        let info = self.driver.info();
        outcome.parts = info.parts.clone();
        outcome.notes.extend(info.notes.iter().cloned());
        outcome.elapsed = self.driver.now();
        outcome.invariants = self.known_failures.statuses(&self.checker);
        outcome.groups = count_groups(&self.world);
        outcome.known_failures = self.known_failures.into_seen();
        outcome.timeline = self.timeline;
        outcome.history = self.history;
        if matches!(outcome.verdict, Verdict::Failed | Verdict::Error) {
            let Evidence { files, blockers } = self.driver.evidence();
            outcome.evidence = files;
            if let Some(failure) = &mut outcome.failure {
                failure.hints.extend(blockers);
            }
        }
        if let Err(error) = self.driver.finish() {
            outcome.end_with(&error);
        }
    }

    pub fn log(&mut self, at: Time, event: Event) {
        let entry = TimelineEntry { at, event };
        tracing::info!(target: "chipless::timeline", "{entry}");
        // A failure shows only the last events of any moment.
        if self.detail == Detail::Text
            && let Some(oldest) = self.timeline.len().checked_sub(EVENTS_IN_A_FAILURE)
            && self.timeline[oldest].at == at
        {
            self.timeline.remove(oldest);
        }
        self.timeline.push(entry);
    }

    /// Takes the new violations from the checker, and stops the run at one that is not listed as a
    /// known failure.
    fn take_violations(&mut self) -> Result<(), Stop> {
        if self.checker.judgements.violations.is_empty() {
            return Ok(());
        }
        let mut first_unlisted = None;
        for Violation { invariant, at, breach } in
            std::mem::take(&mut self.checker.judgements.violations)
        {
            // Only the first breach of each invariant is reported.
            if !self.known_failures.broken.insert(invariant.clone()) {
                continue;
            }
            let listed = self.known_failures.entry_for(&invariant);
            let Breach { objects, expected, seen } = breach;
            let failure =
                Failure { invariant: Some(invariant), ..self.failure(at, expected, seen, objects) };
            match listed {
                Some(entry) => self.known_failures.add_seen(entry, failure),
                None => first_unlisted = first_unlisted.or(Some(failure)),
            }
        }
        match first_unlisted {
            Some(failure) => Err(Stop::Failed(failure.into())),
            None => Ok(()),
        }
    }

    fn check_known_failures_appeared(&mut self) -> Result<(), Stop> {
        let Some(missing) = self.known_failures.first_missing() else { return Ok(()) };
        let expected = format!("{missing} to be broken, as it is listed as a known failure");
        Err(self.fail_blaming_invariants_first(
            expected,
            "it never was: if the defect is fixed, remove the entry".into(),
            Vec::new(),
        ))
    }

    fn failure(&self, at: Time, expected: String, seen: String, objects: Vec<Name>) -> Failure {
        let step = self.steps.iter().rfind(|(began, _)| *began <= at).or(self.steps.first());
        let until_then = &self.timeline[..self.timeline.partition_point(|event| event.at <= at)];
        Failure {
            invariant: None,
            step: step.map(|(_, step)| step.clone()),
            at,
            expected,
            seen,
            objects,
            hints: hints::all(&self.world),
            events: until_then[until_then.len().saturating_sub(EVENTS_IN_A_FAILURE)..].to_vec(),
        }
    }
}
