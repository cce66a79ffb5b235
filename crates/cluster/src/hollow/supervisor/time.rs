//! These methods move the shared clock, and wait for the processes to catch up with it.

use std::{
    thread,
    time::{Duration, Instant},
};

use chipless_core::{
    driver::Error,
    units::{HumanDuration, Time},
};
use itertools::Itertools;

use super::{POLL, Supervisor};
use crate::{
    hollow::{
        clock::{ProcessClock, SharedClock, real_time},
        process::Component,
        threads,
    },
    kubernetes::API_TIMEOUT,
    runtime,
};

/// A request may wait for a timer of the API server. So while chipless waits for an answer and all
/// is idle, the clock moves by this much at each look.
const TICK: Duration = Duration::from_millis(20);
/// Before a scenario, the clock takes this many short steps, in which controllers fill their caches
/// and watches connect again.
const WARM_UP_STEPS: u32 = 10;
const WARM_UP_STEP: Duration = Duration::from_millis(250);

impl Supervisor {
    /// Returns the time since 1970, as the cluster reads it.
    pub fn wall_time(&self) -> Duration {
        self.clock.as_ref().map_or_else(real_time, SharedClock::wall_time)
    }

    /// Brings the clock to the start of a scenario, and forgets what was logged before it.
    pub fn begin_scenario(&self, at_midnight: bool) -> Result<(), Error> {
        self.busy_since.set(None);
        if let Some(clock) = &self.clock {
            let steps = [WARM_UP_STEP; WARM_UP_STEPS as usize];
            let warm_up = WARM_UP_STEP * WARM_UP_STEPS;
            let long_jump = clock.time_to_next_scenario(2 * warm_up, at_midnight) - 2 * warm_up;
            for jump in itertools::chain!(steps, [long_jump], steps) {
                self.set_time(clock.elapsed.get() + jump);
                self.wait_until_idle(|| Ok(false))?;
            }
            clock.restart_count();
        }
        for process in self.processes.borrow_mut().iter_mut() {
            process.forget_log();
        }
        self.check()
    }

    /// Waits until every process is idle, and returns true. Returns false as soon as `has_news`
    /// returns true, which is asked last.
    pub fn wait_until_idle(
        &self,
        mut has_news: impl FnMut() -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let busy_since = self.busy_since.get().unwrap_or_else(Instant::now);
        self.busy_since.set(Some(busy_since));
        loop {
            let is_idle = self.is_idle();
            self.check()?;
            if runtime::was_interrupted() {
                return Err(Error::Interrupted);
            }
            if is_idle {
                self.busy_since.set(None);
            } else if busy_since.elapsed() > API_TIMEOUT {
                return Err(self.never_idle_error());
            }
            if has_news()? {
                return Ok(false);
            }
            if is_idle {
                return Ok(true);
            }
            // Looking takes a processor from the processes, so long work is looked at less often.
            thread::sleep((busy_since.elapsed() / 8).clamp(POLL, 20 * POLL));
        }
    }

    /// Returns whether the API server has sent anything since the clock last moved.
    pub fn has_seen_traffic(&self) -> bool {
        self.api_traffic() != self.traffic_at_last_jump.get()
    }

    /// Moves the clock forward, and makes the timers that are now due fire.
    pub fn set_time(&self, elapsed: Time) {
        let Some(clock) = &self.clock else { return };
        tracing::trace!("the clock jumps to {elapsed:?}");
        clock.elapsed.set(elapsed);
        self.traffic_at_last_jump.set(self.api_traffic());
        let mut processes = self.processes.borrow_mut();
        // All get the new time before any wakes, so that none hears from the future.
        for own in processes.iter().filter_map(|process| process.clock.as_ref()) {
            // This fails only if the process is exiting, which the next check reports.
            _ = own.set(clock.stored_time());
        }
        for process in processes.iter_mut() {
            process.must_be_woken = process.clock.as_ref().is_some_and(|own| !own.wake());
        }
    }

    pub(super) fn tick_if_idle(&self) {
        if let Some(clock) = &self.clock
            && self.is_idle()
        {
            self.set_time(clock.elapsed.get() + TICK);
        }
    }

    fn api_traffic(&self) -> Option<i64> {
        let processes = self.processes();
        let api_server =
            processes.iter().find(|process| process.component == Component::API_SERVER)?;
        threads::bytes_sent(api_server.id)
    }

    fn is_idle(&self) -> bool {
        let mut processes = self.processes.borrow_mut();
        let ids = processes.iter().map(|process| process.id).collect_vec();
        let clocks = processes.iter().filter_map(|process| process.clock.as_ref());
        let go_programs = clocks.map(|clock| clock.process).collect_vec();
        if !self.idle_check.borrow_mut().is_idle(&ids, &go_programs) {
            return false;
        }
        // A process that was awake during the jump may have gone back to sleep on the old time.
        let mut is_idle = true;
        for process in processes.iter_mut() {
            if std::mem::take(&mut process.must_be_woken) {
                is_idle &= !process.clock.as_ref().is_some_and(ProcessClock::wake);
            }
        }
        is_idle
    }

    fn never_idle_error(&self) -> Error {
        let id = self.idle_check.borrow().last_busy;
        let processes = self.processes();
        let busy = processes.iter().find(|process| id.is_some_and(|id| process.has(id)));
        Error::Environment(format!(
            "the clock cannot move, because the cluster has been busy for {} without a pause. \
             The last at work was {}",
            HumanDuration(API_TIMEOUT),
            busy.map_or("chipless".into(), |process| process.component.to_string())
        ))
    }
}
