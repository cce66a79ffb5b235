//! Decides when each cluster's autoscaler runs a round. Rounds that can change nothing are skipped.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use chipless_core::{
    observation::Change,
    units::{Name, Time},
};

use super::delays;
use crate::EventQueue;

/// A real autoscaler has timers of its own, so it runs this often even while nothing changes.
pub const TIME_BETWEEN_QUIET_ROUNDS: Duration = Duration::from_mins(1);
/// After this many rounds that change nothing, the rest are skipped until something could.
const QUIET_ROUNDS: u32 = 3;
/// This many rounds before a deadline are never skipped, because Ray takes several to act on a timer.
const ROUNDS_BEFORE_A_DEADLINE: u32 = 12;
/// A round itself takes time, so even an interval of zero lets the clock move.
const ROUND_DURATION: Duration = Duration::from_millis(80);

pub struct AutoscalerRounds {
    queue: EventQueue<Name>,
    schedules: BTreeMap<Name, RoundSchedule>,
    /// The clusters that have had a round since the last change.
    resting: BTreeSet<Name>,
}

/// The timing of an autoscaler that has run at least one round.
struct RoundSchedule {
    last: Time,
    period: Duration,
    quiet_rounds: u32,
}

impl AutoscalerRounds {
    pub(crate) fn new(seed: u64) -> Self {
        Self { queue: EventQueue::new(seed), schedules: BTreeMap::new(), resting: BTreeSet::new() }
    }

    pub(crate) fn start(&mut self, now: Time, cluster: &Name) {
        self.schedules.remove(cluster);
        self.queue.plan_after(now, delays::AUTOSCALER_START, cluster.clone());
    }

    pub(crate) fn stop(&mut self, cluster: &Name) {
        self.schedules.remove(cluster);
        self.cancel(cluster);
    }

    /// Wakes every autoscaler on any change, because a cluster counts as settled only after each of
    /// them has run some rounds since the last change.
    pub(crate) fn observe(&mut self, now: Time, change: &Change) {
        if !matches!(change, Change::AutoscalerRound(_) | Change::RayClusterStatus { .. }) {
            while let Some(cluster) = self.resting.pop_first() {
                let Some(schedule) = self.schedules.get_mut(&cluster) else { continue };
                schedule.quiet_rounds = 0;
                self.queue.plan(schedule.first_after(now), cluster);
            }
        }
    }

    /// Skips ever fewer rounds as `deadline` nears, and none at the end. A real autoscaler's timers
    /// cannot be seen, and one that is due before a step ends must fire before it ends.
    pub fn approach(&mut self, now: Time, deadline: Time) {
        for cluster in &self.resting {
            let Some(schedule) = self.schedules.get(cluster) else { continue };
            let halfway = schedule.last + deadline.saturating_sub(schedule.last) / 2;
            let last_rounds = deadline.saturating_sub(schedule.period * ROUNDS_BEFORE_A_DEADLINE);
            let round = schedule.first_after(halfway.min(last_rounds).max(now));
            if round <= deadline {
                self.queue.plan(round, cluster.clone());
            }
        }
    }

    pub(crate) fn next_due(&self) -> Option<Time> {
        self.queue.next_due()
    }

    /// Returns the cluster whose round is due. [`Self::finish`] plans the round after it.
    pub(crate) fn begin(&mut self) -> Option<Name> {
        let (_, cluster) = self.queue.pop()?;
        self.resting.insert(cluster.clone());
        Some(cluster)
    }

    /// Forgets a round that was planned while the one before it was still running.
    pub(crate) fn cancel(&mut self, cluster: &Name) {
        self.queue.cancel(cluster);
    }

    /// Records a round and plans the next. `was_quiet` says that the round changed nothing.
    /// `deadline` returns when a time-out could next make a round do something.
    pub fn finish(
        &mut self,
        now: Time,
        cluster: &Name,
        interval: Duration,
        was_quiet: bool,
        deadline: impl FnOnce() -> Option<Time>,
    ) {
        let quiet_before = self.schedules.get(cluster).map_or(0, |schedule| schedule.quiet_rounds);
        let schedule = RoundSchedule {
            last: now,
            period: interval + ROUND_DURATION,
            quiet_rounds: if was_quiet { quiet_before + 1 } else { 0 },
        };
        // One round runs just before the deadline, to expose an autoscaler that acts early.
        let just_short = |deadline: Time| deadline.saturating_sub(schedule.period).max(now);
        let wake = if schedule.quiet_rounds < QUIET_ROUNDS {
            Some(now)
        } else {
            deadline().map(just_short)
        };
        if let Some(wake) = wake {
            self.queue.plan(schedule.first_after(wake), cluster.clone());
        }
        self.schedules.insert(cluster.clone(), schedule);
        self.resting.insert(cluster.clone());
    }
}

impl RoundSchedule {
    /// Returns the time of the first round after `time`, as if no round had been skipped.
    fn first_after(&self, time: Time) -> Time {
        let period = self.period.as_millis() as u64;
        let skipped = (time - self.last).as_millis() as u64 / period;
        self.last + Duration::from_millis((skipped + 1) * period)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// Returns the times of the rounds of an autoscaler that would rest for ever.
    fn rounds_until(deadline: Time, interval: Duration) -> Vec<Time> {
        let mut rounds = AutoscalerRounds::new(0);
        rounds.start(Time::ZERO, &"demo".into());
        let next = || {
            let now = rounds.next_due().filter(|&due| due <= deadline)?;
            let cluster = rounds.begin()?;
            rounds.finish(now, &cluster, interval, true, || None);
            rounds.approach(now, deadline);
            Some(now)
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn a_timer_is_late_by_half_of_the_time_left_and_is_on_time_in_the_last_rounds() {
        let day = Time::from_hours(24);
        for interval in [0, 5, 120].map(Duration::from_secs) {
            let period = interval + ROUND_DURATION;
            let rounds = rounds_until(day, interval);
            for (&from, &to) in rounds.iter().tuple_windows() {
                assert!(to - from <= (day - from) / 2 + period, "{from:?}");
            }
            assert!(rounds[rounds.len() - 12] > day - 12 * period, "{rounds:?}");
            assert!(rounds.len() < 40, "{rounds:?}");
        }
    }
}
