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
