//! When autoscalers run. Rounds that can change nothing are skipped.

use std::{collections::BTreeMap, time::Duration};

use chipless_core::{
    observation::Change,
    units::{Name, Time},
};

use crate::{EventQueue, delays};

/// After this many rounds that change nothing, the rest are skipped until something could.
const QUIET_ROUNDS: u32 = 3;
/// A round itself takes time, so even an interval of zero lets the clock move.
const ROUND: Duration = Duration::from_millis(80);

pub struct Rounds {
    queue: EventQueue<Name>,
    beats: BTreeMap<Name, Beat>,
}

/// The rhythm of an autoscaler that has run.
struct Beat {
    last: Time,
    period: Duration,
    quiet_rounds: u32,
}

impl Rounds {
    pub fn new(seed: u64) -> Self {
        Self { queue: EventQueue::new(seed), beats: BTreeMap::new() }
    }

    pub fn start(&mut self, now: Time, cluster: &Name) {
        self.beats.remove(cluster);
        self.queue.plan_after(now, delays::AUTOSCALER_START, cluster.clone());
    }

    /// Any change wakes every autoscaler, since settling counts the rounds of each from there.
    pub fn observe(&mut self, now: Time, change: &Change) {
        if !matches!(change, Change::AutoscalerRound(_) | Change::RayClusterStatus { .. }) {
            for (cluster, beat) in &mut self.beats {
                beat.quiet_rounds = 0;
                self.queue.plan(beat.first_after(now), cluster.clone());
            }
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.queue.next_due()
    }

    /// The cluster whose round is due. It has no more until [`Rounds::finish`] says so.
    pub fn begin(&mut self) -> Option<Name> {
        self.queue.pop().map(|(_, cluster)| cluster)
    }

    /// `deadline` is when time alone could next make a round do something.
    pub fn finish(
        &mut self,
        now: Time,
        cluster: &Name,
        interval: Duration,
        was_quiet: bool,
        deadline: impl FnOnce() -> Option<Time>,
    ) {
        let before = self.beats.get(cluster).map_or(0, |beat| beat.quiet_rounds);
        let beat = Beat {
            last: now,
            period: interval + ROUND,
            quiet_rounds: if was_quiet { before + 1 } else { 0 },
        };
        // One round falls just short of the deadline, so that an autoscaler which acts early shows.
        let just_short = |deadline: Time| deadline.saturating_sub(beat.period).max(now);
        let wake =
            if beat.quiet_rounds < QUIET_ROUNDS { Some(now) } else { deadline().map(just_short) };
        wake.into_iter()
            .for_each(|after| self.queue.plan(beat.first_after(after), cluster.clone()));
        self.beats.insert(cluster.clone(), beat);
    }
}

impl Beat {
    /// In step with the rounds that were skipped.
    fn first_after(&self, time: Time) -> Time {
        let period = self.period.as_millis() as u64;
        self.last
            + Duration::from_millis(((time - self.last).as_millis() as u64 / period + 1) * period)
    }
}
