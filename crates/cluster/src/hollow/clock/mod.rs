//! The [`SharedClock`] is the one clock of a scenario on hollow. The real programs read it in place
//! of the kernel's, and it moves only when chipless moves it.

mod jumps;
mod process_clock;
mod x86_64;

use std::{
    cell::Cell,
    env,
    path::Path,
    process::{Command, Stdio},
    rc::Rc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use chipless_core::units::Time;
pub use jumps::Jumps;
pub use process_clock::ProcessClock;
use rustix::process::{Pid, getpid};

use super::threads;
use crate::executable::is_written_in_go;

const DAY: Duration = Duration::from_hours(24);
/// A scenario begins this long after a whole minute, and stops this long after each one, because
/// the CronJob controller sets its timers a tenth of a second late.
const AFTER_THE_MINUTE: Duration = Duration::from_millis(200);
/// The clock is set this long before a midnight, so that the first scenario begins after a short
/// jump.
const TIME_TO_START: Duration = Duration::from_secs(100);

pub struct SharedClock {
    /// The stored time at which `elapsed` was zero.
    origin: Cell<Duration>,
    /// The time since the scenario began.
    pub elapsed: Rc<Cell<Time>>,
}

impl SharedClock {
    /// Makes a clock for these programs, or says why they could not follow one.
    pub fn for_programs<'a>(programs: impl IntoIterator<Item = &'a Path>) -> anyhow::Result<Self> {
        let architecture = env::consts::ARCH;
        ensure!(architecture == x86_64::ARCHITECTURE, "no clock can be moved on {architecture}");
        for program in programs {
            // Other runtimes sleep until a time on the kernel's clock, and cannot be woken early.
            ensure!(is_written_in_go(program), "{} is not a Go program", program.display());
        }
        try_on_a_child().context("this kernel does not let chipless move a child's clock")?;
        // The clock begins ahead of the real one, so that no program sees it go back.
        let start = next_whole(DAY, real_time() + TIME_TO_START) - TIME_TO_START;
        Ok(Self { origin: Cell::new(start - slowed_real_time()), elapsed: Rc::default() })
    }

    /// Returns the time since 1970, as the programs read it.
    pub fn wall_time(&self) -> Duration {
        self.stored_time() + slowed_real_time()
    }

    /// Returns what the programs must have in their memory.
    pub fn stored_time(&self) -> Duration {
        self.origin.get() + self.elapsed.get()
    }

    /// Returns the time until the next scenario may begin, which is at least `least`. That is on a
    /// whole minute, or `at_midnight` so that no CronJob depends on when the test runs. The longer
    /// jump sets off every periodic task of the control plane, which takes it about a second.
    pub fn time_to_next_scenario(&self, least: Duration, at_midnight: bool) -> Duration {
        let now = self.wall_time();
        let period = if at_midnight { DAY } else { Duration::from_mins(1) };
        next_whole(period, now + least) + AFTER_THE_MINUTE - now
    }

    pub fn restart_count(&self) {
        self.origin.set(self.stored_time());
        self.elapsed.set(Time::ZERO);
    }
}

fn next_whole(period: Duration, time: Duration) -> Duration {
    period * (time.as_secs() / period.as_secs() + 1) as u32
}

/// Between jumps, the clock runs a thousand times slower than the real one. If it stood still, two
/// Events would get the same name, and queues would lose their order.
fn slowed_real_time() -> Duration {
    real_time() / 1000
}

/// Returns the time since 1970.
pub fn real_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Does to a harmless child all that the clock needs from the kernel.
fn try_on_a_child() -> anyhow::Result<()> {
    let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    let id = Pid::from_child(&child);
    let tried = ProcessClock::attach(id, Duration::ZERO).map(drop);
    let can_be_watched = [id, getpid()].into_iter().all(|id| threads::processor_time(id).is_some());
    child.kill()?;
    child.wait()?;
    ensure!(can_be_watched, "it does not say how long a process has run");
    tried
}
