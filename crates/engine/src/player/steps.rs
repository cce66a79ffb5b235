//! Carries out one step of a scenario: it acts on the cluster, or waits for something.

use std::{borrow::Cow, time::Duration};

use chipless_core::{
    action::{Action, Intervention},
    observation::World,
    units::HumanDuration,
};

use super::{
    monitor::{Monitor, Stop},
    ray_steps::wait_for_ray,
    settle_tracker::NotSettled,
};
use crate::{
    report::StepRef,
    scenario::{Condition, ConditionTracker, Instruction, Step},
    timeline::Event,
};

pub enum StepResult {
    Done,
    /// The step is optional, so this is no failure.
    NothingToActOn,
}

pub fn take(monitor: &mut Monitor<'_>, number: usize, step: &Step) -> Result<StepResult, Stop> {
    monitor.catch_up()?;
    let step_ref = StepRef { number, line: step.place.line(), text: step.text.clone() };
    if let Instruction::Act(Action::Script(script)) = &step.instruction {
        monitor.unused_scripts.add(script, Some(step_ref.clone()));
    }
    monitor.begin_step(step_ref);
    let default_timeout = monitor.driver.info().default_timeout;
    match &step.instruction {
        Instruction::Act(action) => act(monitor, action)?,
        Instruction::Deferred(deferred) => match deferred.resolve(&monitor.world) {
            Ok(actions) => {
                for action in &actions {
                    act(monitor, action)?;
                }
            }
            Err(seen) if step.is_optional => {
                monitor.log(monitor.driver.now(), Event::StepPassedOver(seen));
                return Ok(StepResult::NothingToActOn);
            }
            Err(seen) => {
                let expected = "something for the step to act on".into();
                return Err(monitor.fail_blaming_invariants_first(expected, seen, Vec::new()));
            }
        },
        Instruction::Expect { condition, within } => {
            expect(monitor, condition, within.unwrap_or(default_timeout))?;
        }
        Instruction::Hold { condition, duration } => hold(monitor, condition, *duration)?,
        Instruction::Wait(duration) => monitor.observe_for(*duration)?,
        Instruction::Settle { within } => settle(monitor, within.unwrap_or(default_timeout))?,
    }
    Ok(StepResult::Done)
}

fn act(monitor: &mut Monitor<'_>, action: &Action) -> Result<(), Stop> {
    let action = &match action {
        Action::Ray(action) => Cow::Owned(Action::Ray(wait_for_ray(monitor, action)?)),
        other => Cow::Borrowed(other),
    };
    if let Action::Intervene(Intervention::DeletePods { names, .. }) = &**action {
        monitor.checker.note_deleted_on_purpose(names);
    }
    monitor.driver.act(action)?;
    monitor.settle_tracker.acted_at(monitor.driver.now());
    Ok(())
}

fn expect(monitor: &mut Monitor<'_>, condition: &Condition, within: Duration) -> Result<(), Stop> {
    let (is_met, tracker) = follow(monitor, condition, within, ConditionTracker::holds_in)?;
    if !is_met {
        let expected = format!("{condition}, within {}", HumanDuration(within));
        return Err(fail_unmet(monitor, &tracker, expected));
    }
    Ok(())
}

fn hold(monitor: &mut Monitor<'_>, condition: &Condition, duration: Duration) -> Result<(), Stop> {
    let mut has_held = false;
    let (is_broken, tracker) = follow(monitor, condition, duration, |tracker, world| {
        let holds = tracker.holds_in(world);
        has_held |= holds;
        !holds && !tracker.lacks_objects()
    })?;
    if is_broken || !has_held {
        let expected = format!("{condition}, for {}", HumanDuration(duration));
        return Err(fail_unmet(monitor, &tracker, expected));
    }
    Ok(())
}

/// Follows a condition until `is_done` is true or `limit` has passed, and returns whether it is done.
fn follow<'a>(
    monitor: &mut Monitor<'_>,
    condition: &'a Condition,
    limit: Duration,
    mut is_done: impl FnMut(&ConditionTracker<'a>, &World) -> bool,
) -> Result<(bool, ConditionTracker<'a>), Stop> {
    monitor.has_checked = true;
    let mut tracker = ConditionTracker::new(condition, &monitor.world);
    let has_finished = monitor.observe_until(limit, |Monitor { world, .. }, change| {
        if let Some(change) = change {
            tracker.observe(world, change);
        }
        is_done(&tracker, world)
    })?;
    Ok((has_finished, tracker))
}

fn settle(monitor: &mut Monitor<'_>, within: Duration) -> Result<(), Stop> {
    let deadline = monitor.driver.now() + within;
    loop {
        let now = monitor.driver.now();
        let confirmed_at = monitor.confirmation_time().min(deadline);
        let Monitor { settle_tracker, world, .. } = &*monitor;
        // The most telling reason takes a look at every pod, and only a failure shows it.
        let recent_change = settle_tracker.recent_change(world, now).filter(|_| now < deadline);
        let wait_until = match recent_change.or_else(|| settle_tracker.not_settled(world, now)) {
            None if monitor.can_judge(now, confirmed_at) => break,
            None => confirmed_at,
            // An actor that has not started by now never will, and an invariant reports that.
            Some(NotSettled::AllocationStarting(_))
                if now >= deadline && !monitor.checker.would_pass(&monitor.world, now) =>
            {
                break;
            }
            Some(not_settled) if now >= deadline => {
                let objects = not_settled.object().into_iter().cloned().collect();
                let expected = format!("the cluster to settle within {}", HumanDuration(within));
                return Err(monitor.fail_blaming_invariants_first(
                    expected,
                    not_settled.to_string(),
                    objects,
                ));
            }
            Some(NotSettled::TooSoon(until)) => until.min(deadline),
            Some(_) => deadline,
        };
        monitor.observe_next(wait_until)?;
        // A cluster can look settled halfway through a batch of changes.
        monitor.catch_up()?;
    }
    monitor.judge_settled()
}

fn fail_unmet(monitor: &mut Monitor<'_>, tracker: &ConditionTracker<'_>, expected: String) -> Stop {
    let (seen, objects) = tracker.seen_in(&monitor.world);
    monitor.fail_blaming_invariants_first(expected, seen, objects)
}
