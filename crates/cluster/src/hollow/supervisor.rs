//! The [`Supervisor`] owns the processes of a hollow cluster. It notices when one of them fails, and
//! keeps them all on one clock.

use std::{
    cell::{Cell, Ref, RefCell},
    path::Path,
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

use chipless_core::{
    driver::Error,
    units::{HumanDuration, Time},
};
use itertools::Itertools;

use super::{
    clock::{ProcessClock, SharedClock, real_time},
    idleness::IdleCheck,
    process::{Component, Process},
    threads,
};
use crate::{
    kubernetes::API_TIMEOUT,
    runtime::{self, Watchdog},
};

/// The real time between two looks at busy processes.
const POLL: Duration = Duration::from_micros(500);
/// The real time between two searches for a stopped process.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A request may wait for a timer of the API server. So while chipless waits for an answer and all
/// is idle, the clock moves by this much at each look.
const TICK: Duration = Duration::from_millis(20);
/// Before a scenario, the clock takes this many short steps, in which controllers fill their caches
/// and watches connect again.
const WARM_UP_STEPS: u32 = 10;
const WARM_UP_STEP: Duration = Duration::from_millis(250);

/// What a cluster is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Any process that fails ends the scenario.
    Scenarios,
    /// The cluster is on the real clock. It outlives its autoscalers, and a process may be stopped.
    Kept,
}

pub struct Supervisor {
    pub purpose: Purpose,
    /// This is absent on the real clock.
    pub clock: Option<SharedClock>,
    processes: RefCell<Vec<Process>>,
    idle_check: RefCell<IdleCheck>,
    /// When the wait for the processes to be idle began.
    busy_since: Cell<Option<Instant>>,
    traffic_at_last_jump: Cell<Option<i64>>,
    last_stop_check: Cell<Instant>,
    /// A controller that has failed ends only one wait, so that evidence can still be gathered.
    has_reported_a_failure: Cell<bool>,
}

impl Supervisor {
    pub fn new(purpose: Purpose, clock: Option<SharedClock>) -> Rc<Self> {
        let supervisor = Rc::new(Self {
            purpose,
            clock,
            processes: RefCell::default(),
            idle_check: RefCell::default(),
            busy_since: Cell::default(),
            traffic_at_last_jump: Cell::default(),
            last_stop_check: Cell::new(Instant::now()),
            has_reported_a_failure: Cell::default(),
        });
        runtime::set_watchdog(Rc::<Self>::downgrade(&supervisor));
        supervisor
    }

    /// Takes charge of a process. If a Go `program` is given, that gets the shared clock.
    pub fn adopt(&self, mut process: Process, program: Option<&Path>) -> Result<(), Error> {
        if let Some((clock, program)) = self.clock.as_ref().zip(program) {
            let attached = ProcessClock::attach(process.wait_for(program)?, clock.stored_time());
            process.check_running()?;
            process.clock = Some(attached.map_err(|error| {
                Error::Environment(format!(
                    "could not move the clock of {}: {error:#}\nUse --real-time",
                    process.component
                ))
            })?);
        }
        self.processes.borrow_mut().push(process);
        Ok(())
    }

    pub fn kill(&self, component: &Component) {
        self.processes.borrow_mut().retain(|process| process.component != *component);
    }

    pub fn kill_autoscalers(&self) {
        let is_autoscaler =
            |process: &Process| matches!(process.component, Component::Autoscaler(_));
        self.processes.borrow_mut().retain(|process| !is_autoscaler(process));
    }

    pub fn kill_all(&self) {
        self.processes.take();
    }

    pub fn processes(&self) -> Ref<'_, Vec<Process>> {
        self.processes.borrow()
    }

    /// Fails if a process has exited, or is stopped.
    pub fn check(&self) -> Result<(), Error> {
        let checked = self.check_those(|process| {
            self.purpose == Purpose::Scenarios
                || !matches!(process.component, Component::Autoscaler(_))
        });
        self.has_reported_a_failure.set(checked.is_err());
        checked
    }

    /// Waits for a process that has closed its pipes to exit, and returns why it did.
    pub fn exit_error_of(&self, component: &Component) -> Error {
        let began = Instant::now();
        while began.elapsed() < API_TIMEOUT {
            if let Err(error) = self.check_those(|process| process.component == *component) {
                return error;
            }
            thread::sleep(POLL);
        }
        Error::Environment(format!("{component} has stopped answering"))
    }

    pub fn log_of(&self, component: &Component) -> Option<String> {
        self.processes().iter().find(|process| process.component == *component).map(Process::log)
    }

    /// Returns the time since 1970, as the cluster reads it.
    pub fn wall_time(&self) -> Duration {
        self.clock.as_ref().map_or_else(real_time, SharedClock::wall_time)
    }

    /// Brings the clock to the start of a scenario, and forgets what was logged before it.
    pub fn begin_scenario(&self) -> Result<(), Error> {
        if let Some(clock) = &self.clock {
            let steps = [WARM_UP_STEP; WARM_UP_STEPS as usize];
            let warm_up = WARM_UP_STEP * WARM_UP_STEPS;
            let long_jump = clock.time_to_next_scenario(2 * warm_up) - 2 * warm_up;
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
            thread::sleep(POLL);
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

    /// The control plane comes first in the list, so its failure is reported before its effects.
    fn check_those(&self, is_checked: impl Fn(&Process) -> bool) -> Result<(), Error> {
        let looks_for_stops = self.purpose == Purpose::Scenarios
            && self.last_stop_check.get().elapsed() >= STOP_CHECK_INTERVAL;
        for process in self.processes.borrow_mut().iter_mut().filter(|it| is_checked(it)) {
            process.check_running()?;
            if looks_for_stops && process.is_stopped() {
                return Err(Error::Environment(format!("{} is stopped", process.component)));
            }
        }
        if looks_for_stops {
            self.last_stop_check.set(Instant::now());
        }
        Ok(())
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

impl Watchdog for Supervisor {
    fn period(&self) -> Duration {
        if self.clock.is_some() { Duration::from_millis(2) } else { STOP_CHECK_INTERVAL }
    }

    fn look(&self) -> Result<(), Error> {
        if self.has_reported_a_failure.get() {
            self.check_those(|process| matches!(process.component, Component::ControlPlane(_)))?;
        } else {
            self.check()?;
        }
        if let Some(clock) = &self.clock
            && self.is_idle()
        {
            self.set_time(clock.elapsed.get() + TICK);
        }
        Ok(())
    }
}
