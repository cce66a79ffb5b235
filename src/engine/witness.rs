//! Takes in what a driver observes, has it judged, and keeps the record.

use std::time::Duration;

use super::{hints, ledger::Ledger, quiet::Quiet, scripts::UnusedScripts};
use crate::{
    backend::{self, Driver, Evidence},
    invariants::{Judge, Violation},
    observation::{Change, Observation, World, narrate},
    report::{Event, Failure, GroupCounts, Outcome, StepRef, Verdict},
    scenario::KnownFailure,
    units::{Name, Time, some_of},
};

const EVENTS_IN_A_FAILURE: usize = 16;
/// How many lags of quiet it takes to be sure that a controller is wrong, and not just slow.
const LAGS_OF_DOUBT: u32 = 10;

pub struct Witness<'a> {
    pub driver: Box<dyn Driver + 'a>,
    pub world: World,
    pub judge: Judge,
    pub quiet: Quiet,
    pub unused_scripts: UnusedScripts,
    /// Whether an `expect` or a `hold` has been judged.
    pub has_checked: bool,
    ledger: Ledger<'a>,
    /// Each step so far, and when it began.
    steps: Vec<(Time, StepRef)>,
    timeline: Vec<Event>,
    history: Vec<Observation>,
}

/// Why a run ends early.
pub enum Stop {
    Failed(Box<Failure>),
    Backend(backend::Error),
}

impl From<backend::Error> for Stop {
    fn from(error: backend::Error) -> Self {
        Self::Backend(error)
    }
}

impl<'a> Witness<'a> {
    pub fn new(
        driver: Box<dyn Driver + 'a>,
        world: World,
        judge: Judge,
        known: &'a [KnownFailure],
    ) -> Self {
        let (quiet, ledger) = (Quiet::default(), Ledger::new(known));
        Self {
            driver,
            world,
            judge,
            quiet,
            unused_scripts: UnusedScripts::default(),
            has_checked: false,
            ledger,
            steps: Vec::new(),
            timeline: Vec::new(),
            history: Vec::new(),
        }
    }

    pub fn begin(&mut self, step: StepRef) {
        let now = self.driver.now();
        self.log(now, format!("step {}, {}", step.number, step.text));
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
        let Some(observation) = self.driver.observe(deadline)? else { return Ok(None) };
        if self.world.is_news(&observation.change) {
            let story = narrate(&self.world, &observation.change);
            self.quiet.observe(&observation, story.is_some());
            story.into_iter().for_each(|story| self.log(observation.at, story));
            self.unused_scripts.observe(&self.world, &observation.change);
            self.judge.observe(&mut self.world, &observation);
            self.history.push(observation.clone());
            self.file_violations()?;
        }
        Ok(Some(observation.change))
    }

    /// From when a cluster that is at rest, and looks wrong, is taken to be so.
    pub fn sure_from(&self) -> Time {
        self.quiet.since() + LAGS_OF_DOUBT * self.driver.traits().lag
    }

    pub fn judge_settled(&mut self) -> Result<(), Stop> {
        self.judge.settled(&self.world, self.driver.now());
        self.file_violations()
    }

    /// Something expected did not happen. If an invariant is broken too, that is the better explanation.
    pub fn fail(&mut self, expected: String, seen: String, objects: Vec<Name>) -> Stop {
        match self.quiet.unrest(&self.world, self.driver.now()) {
            None => self.judge.settled(&self.world, self.driver.now()),
            Some(_) => self.judge.conclude(),
        }
        let own = Stop::Failed(self.failure(self.driver.now(), expected, seen, objects).into());
        self.file_violations().err().unwrap_or(own)
    }

    /// Takes in the violations that were held back, which must not count as held.
    pub fn conclude(&mut self, ending: Result<(), Stop>) -> Result<(), Stop> {
        self.judge.conclude();
        let held_back = self.file_violations();
        ending.and(held_back).and_then(|()| self.check_known_failures_appeared())
    }

    /// A run that found nothing wrong has passed only if it looked at something.
    pub fn check_it_was_a_test(&self) -> Result<(), Stop> {
        if let Some((step, pods)) = self.unused_scripts.first() {
            let expected =
                format!("a pod named {pods} to start after this step, and under no later script");
            let names =
                some_of(self.world.pods().filter(|pod| pod.is_workload()).map(|pod| &pod.name));
            let seen = format!(
                "none did, so the script did nothing. The pods at the end are [{names}]. If that may be so, add `optional: true`"
            );
            let failure = self.failure(self.driver.now(), expected, seen, Vec::new());
            return Err(Stop::Failed(Failure { step: Some(step.clone()), ..failure }.into()));
        }
        if self.has_checked || !self.judge.findings.judged.is_empty() {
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
        self.ledger.has_seen_any()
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
                self.judge.findings.judged.clear();
                outcome.end_with(&error);
            }
        }
        let traits = self.driver.traits();
        outcome.parts = traits.parts.clone();
        outcome.notes.extend(traits.notes.iter().cloned());
        outcome.elapsed = self.driver.now();
        outcome.invariants = self.ledger.standings(&self.judge);
        outcome.groups = GroupCounts::all_in(&self.world);
        outcome.known_failures = self.ledger.into_known();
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

    pub fn log(&mut self, at: Time, text: String) {
        let event = Event { at, text };
        tracing::info!(target: "chipless::timeline", "{event}");
        self.timeline.push(event);
    }

    /// Goes on past known failures, and stops at any other.
    fn file_violations(&mut self) -> Result<(), Stop> {
        let mut unknown = None;
        for Violation { invariant, at, objects, expected, seen } in
            std::mem::take(&mut self.judge.findings.violations)
        {
            if self.ledger.is_first_breach_of(&invariant) {
                let failure = Failure {
                    invariant: Some(invariant),
                    ..self.failure(at, expected, seen, objects)
                };
                unknown = unknown.or(self.ledger.file(failure));
            }
        }
        unknown.map_or(Ok(()), |failure| Err(Stop::Failed(failure.into())))
    }

    fn check_known_failures_appeared(&mut self) -> Result<(), Stop> {
        let Some(missing) = self.ledger.first_missing() else { return Ok(()) };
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
