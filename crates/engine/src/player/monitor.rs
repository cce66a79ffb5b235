//! Takes in what a driver observes, has it judged, and keeps the record.

use std::time::Duration;

use chipless_core::{
    driver::{Driver, Error, Evidence, WaitFor},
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
/// How many lags of quiet it takes to be sure that a controller is wrong, and not just slow.
const LAGS_OF_DOUBT: u32 = 10;

pub struct Monitor<'a> {
    pub driver: Box<dyn Driver + 'a>,
    pub world: World,
    pub checker: InvariantChecker,
    pub settle_tracker: SettleTracker,
    pub unused_scripts: UnusedScripts,
    /// Whether an `expect` or a `hold` has been judged.
    pub has_checked: bool,
    /// What the present step waits for.
    pub wait_for: WaitFor,
    known_failures: KnownFailures<'a>,
    /// Each step so far, and when it began.
    steps: Vec<(Time, StepRef)>,
    timeline: Vec<TimelineEntry>,
    history: Vec<Observation>,
}

/// Why a run ends early.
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
        let (settle_tracker, known_failures) =
            (SettleTracker::default(), KnownFailures::new(known));
        Self {
            driver,
            world,
            checker,
            settle_tracker,
            unused_scripts: UnusedScripts::default(),
            has_checked: false,
            wait_for: WaitFor::Time,
            known_failures,
            steps: Vec::new(),
            timeline: Vec::new(),
            history: Vec::new(),
        }
    }

    pub fn begin(&mut self, step: StepRef) {
        let now = self.driver.now();
        self.log(now, Event::StepBegan(step.clone()));
        self.steps.push((now, step));
    }

    pub fn pass(&mut self, duration: Duration) -> Result<(), Stop> {
        self.watch(duration, |_| false).map(drop)
    }

    /// Observes until `is_done`, which it returns, or until `limit` has passed.
    pub fn watch(
        &mut self,
        limit: Duration,
        mut is_done: impl FnMut(&Self) -> bool,
    ) -> Result<bool, Stop> {
        let deadline = self.driver.now() + limit;
        while !is_done(self) {
            if self.next(deadline)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Takes in one change, if there is one before `deadline`.
    pub fn next(&mut self, deadline: Time) -> Result<Option<Change>, Stop> {
        let Some(observation) = self.driver.observe(deadline, self.wait_for)? else {
            return Ok(None);
        };
        if self.world.is_news(&observation.change) {
            let event = Event::of(&self.world, &observation.change);
            self.settle_tracker.observe(&observation, event.is_some());
            if let Some(event) = event {
                self.log(observation.at, event);
            }
            self.unused_scripts.observe(&self.world, &observation.change);
            self.checker.observe(&mut self.world, &observation);
            self.history.push(observation.clone());
            self.file_violations()?;
        }
        Ok(Some(observation.change))
    }

    /// From when a cluster that is at rest, and looks wrong, is taken to be so.
    pub fn sure_from(&self) -> Time {
        self.settle_tracker.since() + LAGS_OF_DOUBT * self.driver.info().lag
    }

    pub fn judge_settled(&mut self) -> Result<(), Stop> {
        self.checker.settled(&self.world, self.driver.now());
        self.file_violations()
    }

    /// Something expected did not happen. If an invariant is broken too, that is the better explanation.
    pub fn fail(&mut self, expected: String, seen: String, objects: Vec<Name>) -> Stop {
        match self.settle_tracker.not_settled(&self.world, self.driver.now()) {
            None => self.checker.settled(&self.world, self.driver.now()),
            Some(_) => self.checker.conclude(),
        }
        let own = Stop::Failed(self.failure(self.driver.now(), expected, seen, objects).into());
        self.file_violations().err().unwrap_or(own)
    }

    /// Takes in the violations that were held back, which must not count as held.
    pub fn conclude(&mut self, ending: Result<(), Stop>) -> Result<(), Stop> {
        self.checker.conclude();
        let held_back = self.file_violations();
        ending.and(held_back).and_then(|()| self.check_known_failures_appeared())
    }

    /// A run that found nothing wrong has passed only if it looked at something.
    pub fn check_it_was_a_test(&self) -> Result<(), Stop> {
        if let Some((step, pods)) = self.unused_scripts.first() {
            let expected =
                format!("a pod named {pods} to start after this step, and under no later script");
            let names = short_list(
                self.world.pods.iter().filter(|pod| pod.is_workload()).map(|pod| &pod.name),
            );
            let seen = format!(
                "none did, so the script did nothing. The pods at the end are [{names}]. If that may be so, add `optional: true`"
            );
            let failure = self.failure(self.driver.now(), expected, seen, Vec::new());
            return Err(Stop::Failed(Failure { step: Some(step.clone()), ..failure }.into()));
        }
        if self.has_checked || !self.checker.findings.judged.is_empty() {
            return Ok(());
        }
        let (expected, seen) = match self.steps.is_empty() {
            true => {
                ("an invariant to be judged", "none applied to what happened, so this is no pass")
            }
            false => (
                "an `expect`, a `hold` or an invariant to judge something",
                "nothing was judged, so this is no pass: add an `expect`",
            ),
        };
        Err(self.fail_at_the_end(expected.into(), seen.into()))
    }

    pub fn fail_at_the_end(&self, expected: String, seen: String) -> Stop {
        Stop::Failed(self.failure(self.driver.now(), expected, seen, Vec::new()).into())
    }

    pub fn has_known_failures(&self) -> bool {
        self.known_failures.has_seen_any()
    }

    /// Writes down how it all ended, once that is concluded.
    pub fn report(mut self, ending: Result<(), Stop>, outcome: &mut Outcome) {
        match ending {
            Ok(()) => {
                outcome.verdict =
                    if self.has_known_failures() { Verdict::Known } else { Verdict::Passed };
                outcome.notes.extend(
                    hints::all(&self.world).iter().map(|hint| format!("at the end, {hint}")),
                );
            }
            Err(Stop::Failed(failure)) => {
                (outcome.verdict, outcome.failure) = (Verdict::Failed, Some(*failure))
            }
            Err(Stop::Backend(error)) => {
                // What was not seen to the end is not passed.
                self.checker.findings.judged.clear();
                outcome.end_with(&error);
            }
        }
        let info = self.driver.info();
        outcome.parts = info.parts.clone();
        outcome.notes.extend(info.notes.iter().cloned());
        outcome.elapsed = self.driver.now();
        outcome.invariants = self.known_failures.standings(&self.checker);
        outcome.groups = count_groups(&self.world);
        outcome.known_failures = self.known_failures.into_known();
        (outcome.timeline, outcome.history) = (self.timeline, self.history);
        if matches!(outcome.verdict, Verdict::Failed | Verdict::Error) {
            let Evidence { files, blockers } = self.driver.evidence();
            outcome.evidence = files;
            outcome.failure.iter_mut().for_each(|failure| failure.hints.extend(blockers.clone()));
        }
        if let Err(error) = self.driver.finish() {
            outcome.end_with(&error);
        }
    }

    pub fn log(&mut self, at: Time, event: Event) {
        let entry = TimelineEntry { at, event };
        tracing::info!(target: "chipless::timeline", "{entry}");
        self.timeline.push(entry);
    }

    /// Goes on past known failures, and stops at any other.
    fn file_violations(&mut self) -> Result<(), Stop> {
        let mut unknown = None;
        for Violation { invariant, at, breach: Breach { objects, expected, seen } } in
            std::mem::take(&mut self.checker.findings.violations)
        {
            if self.known_failures.is_first_breach_of(&invariant) {
                let failure = Failure {
                    invariant: Some(invariant),
                    ..self.failure(at, expected, seen, objects)
                };
                unknown = unknown.or(self.known_failures.file(failure));
            }
        }
        unknown.map_or(Ok(()), |failure| Err(Stop::Failed(failure.into())))
    }

    fn check_known_failures_appeared(&mut self) -> Result<(), Stop> {
        let Some(missing) = self.known_failures.first_missing() else { return Ok(()) };
        let expected = format!("{missing} to be broken, as it is listed as a known failure");
        Err(self.fail(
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
