//! An [`IdleCheck`] finds the moments at which nothing can happen until time passes.
//!
//! It knows nothing of what the programs do. A message wakes its reader as it is sent. So no work
//! is left anywhere if each process in turn is seen asleep, and none has sent anything meanwhile.

use itertools::Itertools;
use rustix::process::{Pid, getpid};

use super::threads::{self, Thread};

/// A look at one process is repeated this often if it wakes for a moment.
const LOOKS: usize = 3;

#[derive(Default)]
pub struct IdleCheck {
    /// The process that was last seen at work. It is the most likely to be at work still.
    pub last_busy: Option<Pid>,
}

impl IdleCheck {
    /// Returns whether chipless, these children and all that they have started are idle.
    pub fn is_idle(&mut self, children: &[Pid], go_programs: &[Pid]) -> bool {
        if self.last_busy.is_some_and(|process| !is_asleep(process)) {
            return false;
        }
        // Go wakes whenever its next timer would be due on the real clock, and does nothing. So for
        // Go only writes count, and for other programs any running at all.
        let activity = |process: Pid| {
            let written =
                go_programs.contains(&process).then(|| threads::bytes_sent(process)).flatten();
            written.ok_or_else(|| threads::processor_time(process))
        };
        let processes =
            children.iter().copied().flat_map(threads::family).chain([getpid()]).collect_vec();
        let before = processes.iter().copied().map(activity).collect_vec();
        self.last_busy = processes.iter().copied().find(|&process| !is_asleep(process));
        self.last_busy.is_none() && processes.into_iter().map(activity).eq(before)
    }
}

/// Returns whether all the threads of a process slept at one moment.
fn is_asleep(process: Pid) -> bool {
    for _ in 0..LOOKS {
        let before = threads::processor_time(process);
        if !threads::of(process).iter().all(Thread::is_idle) {
            return false;
        }
        // The threads are read one by one, so one of them could have woken another meanwhile.
        if threads::processor_time(process) == before {
            return true;
        }
    }
    false
}
