//! Plays a scenario's steps against a driver.

use std::time::Duration;

use super::{
    quiet::Unrest,
    witness::{Stop, Witness},
};
use crate::{
    backend::Backend,
    invariants::Judge,
    observation::World,
    report::{Outcome, StepRef},
    scenario::{Action, Condition, Intervention, Scenario, Step, Verb},
    units::{Name, Span},
};

/// Plays one scenario from start to finish.
pub fn play(scenario: &Scenario, backend: &mut dyn Backend, seed: u64) -> Outcome {
    let mut outcome = Outcome::new(scenario, backend.name(), seed);
    match backend.start(scenario, seed) {
        Ok(mut driver) => {
            let judge = Judge::new(driver.traits().lag, scenario.rules.clone());
            let mut witness =
                Witness::new(driver.as_mut(), World::default(), judge, &scenario.known_failures);
            let ending = (1..)
                .zip(&scenario.steps)
                .try_for_each(|(number, step)| witness.take(number, step));
            witness.report(ending, &mut outcome);
            if let Err(error) = driver.finish() {
                outcome.end_with(&error);
            }
        }
        Err(error) => outcome.end_with(&error),
    }
    outcome
}

impl Witness<'_> {
    fn take(&mut self, number: usize, step: &Step) -> Result<(), Stop> {
        self.pass(Duration::ZERO)?;
        self.begin(StepRef { number, line: step.place.line(), text: step.text.clone() });
        self.driver.be_hopeful(!matches!(
            step.verb,
            Verb::Hold { .. } | Verb::Wait(_) | Verb::Settle { .. }
        ));
        match &step.verb {
            Verb::Act(action) => self.act(action),
            Verb::Aim(intent) => match intent.resolve(&self.world) {
                Ok(actions) => actions.iter().try_for_each(|action| self.act(action)),
                Err(seen) => {
                    Err(self.fail("something for the step to act on".into(), seen, Vec::new()))
                }
            },
            Verb::Expect { condition, within } => {
                let within = self.or_default(*within);
                match self.watch(within, |witness| condition.holds_in(&witness.world))? {
                    true => Ok(()),
                    false => Err(self.unmet(condition, &format!("within {}", Span(within)))),
                }
            }
            Verb::Hold { condition, duration } => {
                match self.watch(*duration, |witness| !condition.holds_in(&witness.world))? {
                    true => Err(self.unmet(condition, &format!("for {}", Span(*duration)))),
                    false => Ok(()),
                }
            }
            Verb::Wait(duration) => self.pass(*duration),
            Verb::Settle { within } => self.settle(self.or_default(*within)),
        }
    }

    fn act(&mut self, action: &Action) -> Result<(), Stop> {
        match action {
            Action::Ray(action) => {
                action.cluster().map_or(Ok(()), |cluster| self.wait_for_head(cluster))?
            }
            Action::Intervene(Intervention::DeletePods { names, .. }) => self.judge.excuse(names),
            _ => {}
        }
        self.driver.act(action)?;
        self.quiet.acted_at(self.driver.now());
        Ok(())
    }

    fn wait_for_head(&mut self, cluster: &Name) -> Result<(), Stop> {
        let patience = self.or_default(None);
        if self.watch(patience, |witness| witness.quiet.is_up(&witness.world, cluster))? {
            return Ok(());
        }
        let expected =
            format!("the head of {cluster}, and any autoscaler, to run within {}", Span(patience));
        let seen = match self.world.cluster(cluster) {
            Some(cluster) if cluster.suspended => "the cluster is suspended",
            Some(_) => "it is not running",
            None => "there is no such cluster",
        };
        Err(self.fail(expected, seen.into(), vec![cluster.clone()]))
    }

    fn settle(&mut self, within: Duration) -> Result<(), Stop> {
        let deadline = self.driver.now() + within;
        loop {
            let (now, sure) = (self.driver.now(), self.sure_from().min(deadline));
            match self.quiet.unrest(&self.world, now) {
                None if now >= sure || self.judge.would_pass(&self.world, now) => break,
                None => self.next(sure)?,
                // An actor that has not started by now is not starting, and an invariant says so.
                Some(Unrest::ClaimStarting(_))
                    if now >= deadline && !self.judge.would_pass(&self.world, now) =>
                {
                    break;
                }
                Some(unrest) if now >= deadline => {
                    let objects = unrest.object().into_iter().cloned().collect();
                    let expected = format!("the cluster to settle within {}", Span(within));
                    return Err(self.fail(expected, unrest.to_string(), objects));
                }
                Some(Unrest::TooSoon(until)) => self.next(until.min(deadline))?,
                Some(_) => self.next(deadline)?,
            };
            // Half of a batch of changes can look like rest.
            self.pass(Duration::ZERO)?;
        }
        self.judge_settled()
    }

    fn unmet(&mut self, condition: &Condition, when: &str) -> Stop {
        let (seen, objects) = condition.seen_in(&self.world);
        self.fail(format!("{condition}, {when}"), seen, objects)
    }

    fn or_default(&self, within: Option<Duration>) -> Duration {
        within.unwrap_or(self.driver.traits().patience)
    }
}
