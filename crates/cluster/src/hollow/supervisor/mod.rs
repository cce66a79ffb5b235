//! The [`Supervisor`] owns the processes of a hollow cluster. It notices when one of them fails,
//! and keeps them all on one clock.

mod time;

use std::{
    cell::{Cell, Ref, RefCell},
    path::Path,
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

use chipless_core::driver::Error;

use super::{
    clock::{ProcessClock, SharedClock},
    idleness::IdleCheck,
    process::{Component, Process},
};
use crate::{
    kubernetes::API_TIMEOUT,
    runtime::{self, Watchdog},
};

/// The real time between two looks at busy processes.
const POLL: Duration = Duration::from_micros(300);
/// The real time between two searches for a stopped process.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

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
        self.take(component);
    }

    /// Stops looking after a process, and returns it.
    pub fn take(&self, component: &Component) -> Option<Process> {
        self.processes.borrow_mut().extract_if(.., |it| it.component == *component).next()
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
}

impl Watchdog for Supervisor {
    fn period(&self) -> Duration {
        match self.clock {
            // Looking takes a processor from the processes, so they are left alone while they work.
            Some(_) if self.idle_check.borrow().last_busy.is_some() => Duration::from_millis(10),
            Some(_) => Duration::from_millis(2),
            None => STOP_CHECK_INTERVAL,
        }
    }

    fn look(&self) -> Result<(), Error> {
        if self.has_reported_a_failure.get() {
            self.check_those(|process| matches!(process.component, Component::ControlPlane(_)))?;
            // A stopped controller is never idle, so it would hold the clock during the clean-up.
            for process in self.processes.borrow_mut().iter_mut().filter(|it| it.is_stopped()) {
                _ = process.child.start_kill();
            }
        } else {
            self.check()?;
        }
        self.tick_if_idle();
        Ok(())
    }
}
