//! Plays a scenario's steps against a driver, and judges all that it observes on the way.

mod hints;
mod ledger;
mod quiet;

use std::time::Duration;

use ledger::Ledger;
use quiet::{Quiet, Unrest};

use crate::{
    backend::{self, Backend, Driver},
    invariants::{Judge, Violation},
    observation::{Observation, World, narrate},
    report::{Event, Failure, GroupCounts, Outcome, StepRef, Verdict},
    scenario::{Action, Condition, Scenario, Step, Verb},
    units::{Name, Span, Time},
};

const EVENTS_IN_A_FAILURE: usize = 16;
/// How many lags of quiet it takes to be sure that a controller is wrong, and not just slow.
const LAGS_OF_DOUBT: u32 = 10;

/// Plays one scenario from start to finish.
pub fn play(scenario: &Scenario, backend: &mut dyn Backend, seed: u64) -> Outcome {
    let mut outcome = Outcome::new(scenario, backend.name(), seed);
    match backend.start(scenario, seed) {
        Ok(mut driver) => Play::new(scenario, driver.as_mut()).run(&mut outcome),
        Err(error) => outcome.end_with(&error),
    }
    outcome
}

struct Play<'a> {
    scenario: &'a Scenario,
    driver: &'a mut dyn Driver,
    /// When each step so far began.
    beginnings: Vec<Time>,
    world: World,
    judge: Judge,
    quiet: Quiet,
    ledger: Ledger<'a>,
    timeline: Vec<Event>,
}

/// Why a run ends before its last step does.
enum Stop {
    Failed(Box<Failure>),
    Backend(backend::Error),
}

impl From<backend::Error> for Stop {
    fn from(error: backend::Error) -> Self {
        Self::Backend(error)
    }
}

impl<'a> Play<'a> {
    fn new(scenario: &'a Scenario, driver: &'a mut dyn Driver) -> Self {
        Self {
            scenario,
            judge: Judge::new(driver.traits().lag),
            driver,
            beginnings: Vec::new(),
            world: World::default(),
            quiet: Quiet::default(),
            ledger: Ledger::new(&scenario.known_failures),
            timeline: Vec::new(),
        }
    }

    fn run(mut self, outcome: &mut Outcome) {
        let ending = self.scenario.steps.iter().try_for_each(|step| self.take(step));
        match ending.and_then(|()| self.check_known_failures_appeared()) {
            Ok(()) => {
                outcome.verdict =
                    if self.ledger.has_seen_any() { Verdict::Known } else { Verdict::Passed };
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
        // The run has its verdict, but a violation that was held back must not count as held.
        self.judge.conclude();
        _ = self.file_violations();

        let traits = self.driver.traits();
        outcome.parts = traits.parts.clone();
        outcome.notes.extend(traits.notes.iter().cloned());
        outcome.elapsed = self.driver.now();
        outcome.invariants = self.ledger.standings(&self.judge.findings.judged);
        outcome.groups = GroupCounts::all_in(&self.world);
        outcome.known_failures = self.ledger.into_known();
        outcome.timeline = self.timeline;
    }

    fn take(&mut self, step: &Step) -> Result<(), Stop> {
        self.pass(Duration::ZERO)?;
        let now = self.driver.now();
        self.beginnings.push(now);
        self.log(now, format!("step {}, {}", self.beginnings.len(), step.text));
        match &step.verb {
            Verb::Act(action) => self.act(action),
            Verb::Expect { condition, within } => {
                let within = self.or_default(*within);
                match self.watch(within, |play| condition.holds_in(&play.world))? {
                    true => Ok(()),
                    false => Err(self.unmet(condition, &format!("within {}", Span(within)))),
                }
            }
            Verb::Hold { condition, duration } => {
                match self.watch(*duration, |play| !condition.holds_in(&play.world))? {
                    true => Err(self.unmet(condition, &format!("for {}", Span(*duration)))),
                    false => Ok(()),
                }
            }
            Verb::Wait(duration) => self.pass(*duration),
            Verb::Settle { within } => self.settle(self.or_default(*within)),
        }
    }

    fn act(&mut self, action: &Action) -> Result<(), Stop> {
        if let Action::CreateActors(set) = action {
            let patience = self.or_default(None);
            if !self.watch(patience, |play| play.quiet.is_up(&play.world, &set.cluster))? {
                let expected = format!(
                    "the head of {}, and any autoscaler, to run within {}",
                    set.cluster,
                    Span(patience)
                );
                let is_suspended =
                    self.world.cluster(&set.cluster).is_some_and(|cluster| cluster.suspended);
                let seen =
                    if is_suspended { "the cluster is suspended" } else { "it is not running" };
                return Err(self.fail(expected, seen.into(), vec![set.cluster.clone()]));
            }
        }
        self.driver.act(action)?;
        self.quiet.acted_at(self.driver.now());
        Ok(())
    }

    fn settle(&mut self, within: Duration) -> Result<(), Stop> {
        let deadline = self.driver.now() + within;
        loop {
            let now = self.driver.now();
            let sure = self.quiet.since() + LAGS_OF_DOUBT * self.driver.traits().lag;
            match self.quiet.unrest(&self.world, now) {
                None if now >= sure.min(deadline) || self.judge.would_pass(&self.world, now) => {
                    break;
                }
                None => self.next(sure.min(deadline))?,
                // An actor that has not started by now is not starting, and an invariant says so.
                Some(Unrest::ActorStarting(_))
                    if now >= deadline && !self.judge.would_pass(&self.world, now) =>
                {
                    break;
                }
                Some(unrest) if now >= deadline => {
                    let objects = unrest.object().into_iter().cloned().collect();
                    return Err(self.fail(
                        format!("the cluster to settle within {}", Span(within)),
                        unrest.to_string(),
                        objects,
                    ));
                }
                Some(Unrest::TooSoon(until)) => self.next(until.min(deadline))?,
                Some(_) => self.next(deadline)?,
            };
            // Half of a batch of changes can look like rest.
            self.pass(Duration::ZERO)?;
        }
        self.judge.settled(&self.world, self.driver.now());
        self.file_violations()
    }

    fn pass(&mut self, duration: Duration) -> Result<(), Stop> {
        self.watch(duration, |_| false).map(drop)
    }

    /// Observes until `is_done`, which it returns, or until `limit` has passed.
    fn watch(&mut self, limit: Duration, is_done: impl Fn(&Self) -> bool) -> Result<bool, Stop> {
        let deadline = self.driver.now() + limit;
        while !is_done(self) {
            if !self.next(deadline)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Takes in one observation, if there is one before `deadline`.
    fn next(&mut self, deadline: Time) -> Result<bool, Stop> {
        let Some(observation) = self.driver.observe(deadline)? else { return Ok(false) };
        let Observation { at, change } = &observation;
        if self.world.is_news(change) {
            let story = narrate(&self.world, change);
            self.quiet.observe(&observation, story.is_some());
            story.into_iter().for_each(|story| self.log(*at, story));
            self.judge.observe(&self.world, &observation);
            self.world.apply(change);
            self.file_violations()?;
        }
        Ok(true)
    }

    fn log(&mut self, at: Time, text: String) {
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
            if self.ledger.is_first_breach_of(invariant) {
                let failure = Failure {
                    invariant: Some(invariant),
                    ..self.failure(at, expected, seen, objects)
                };
                unknown = unknown.or(self.ledger.file(invariant, failure));
            }
        }
        unknown.map_or(Ok(()), |failure| Err(Stop::Failed(failure.into())))
    }

    fn check_known_failures_appeared(&mut self) -> Result<(), Stop> {
        let Some(missing) = self.ledger.first_missing() else { return Ok(()) };
        let expected = format!("{missing} to be broken, as `knownFailures` says");
        Err(self.fail(
            expected,
            "it never was: if the defect is fixed, remove the entry".into(),
            Vec::new(),
        ))
    }

    fn unmet(&mut self, condition: &Condition, when: &str) -> Stop {
        let group = condition.group.iter();
        let pods = group.clone().flat_map(|id| self.world.pods_in(id)).map(|pod| pod.name.clone());
        let objects = group.map(|id| id.to_string().into()).chain(pods).collect();
        self.fail(
            format!("{}, {when}", condition.expected()),
            condition.seen_in(&self.world),
            objects,
        )
    }

    /// A step has failed. If an invariant is broken too, that is the better explanation.
    fn fail(&mut self, expected: String, seen: String, objects: Vec<Name>) -> Stop {
        match self.quiet.unrest(&self.world, self.driver.now()) {
            None => self.judge.settled(&self.world, self.driver.now()),
            Some(_) => self.judge.conclude(),
        }
        let own = Stop::Failed(self.failure(self.driver.now(), expected, seen, objects).into());
        self.file_violations().err().unwrap_or(own)
    }

    fn failure(&self, at: Time, expected: String, seen: String, objects: Vec<Name>) -> Failure {
        let number = self.beginnings.partition_point(|&began| began <= at).max(1);
        let step = &self.scenario.steps[number - 1];
        let until_then = &self.timeline[..self.timeline.partition_point(|event| event.at <= at)];
        Failure {
            invariant: None,
            step: StepRef { number, line: step.place.line(), text: step.text.clone() },
            at,
            expected,
            seen,
            objects,
            hints: hints::all(&self.world),
            events: until_then[until_then.len().saturating_sub(EVENTS_IN_A_FAILURE)..].to_vec(),
        }
    }

    fn or_default(&self, within: Option<Duration>) -> Duration {
        within.unwrap_or(self.driver.traits().patience)
    }
}
