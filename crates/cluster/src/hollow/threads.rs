//! This module asks the kernel what the threads of chipless and of its children are doing.

use std::{fs, fs::File, io::Read, time::Duration};

use rustix::process::{Pid, getpid};

#[derive(Clone, Copy, PartialEq)]
pub struct Thread {
    pub process: Pid,
    pub id: Pid,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// The thread runs, waits for a processor, or waits for a disk.
    Awake,
    Asleep,
    /// A signal or a debugger has stopped the thread.
    Stopped,
    Gone,
}

impl Thread {
    pub fn main_of(process: Pid) -> Self {
        Self { process, id: process }
    }

    pub fn state(&self) -> State {
        let stat = self.read("stat").unwrap_or_default();
        // The state follows the program's name, which is in brackets and may hold anything.
        match stat.rsplit_once(") ").and_then(|(_, rest)| rest.chars().next()) {
            Some('S') => State::Asleep,
            Some('T' | 't') => State::Stopped,
            Some('Z' | 'X') | None => State::Gone,
            Some(_) => State::Awake,
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state(), State::Asleep | State::Gone)
    }

    /// Returns the number and the arguments of the system call that the thread waits in.
    pub fn syscall(&self) -> Option<String> {
        self.read("syscall")
    }

    /// Returns the address at which a stopped thread will go on.
    pub fn next_instruction(&self) -> Option<u64> {
        u64::from_str_radix(self.syscall()?.trim_end().rsplit_once("0x")?.1, 16).ok()
    }

    fn read(&self, file: &str) -> Option<String> {
        read_short(&format!("/proc/{}/task/{}/{file}", self.process, self.id))
    }
}

/// Lists the threads of a process. That leaves out the main thread of chipless, which is the one
/// that asks.
pub fn of(process: Pid) -> Vec<Thread> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| parse_id(entry.file_name().to_str()?));
    let caller = getpid();
    ids.filter(|&id| id != caller).map(|id| Thread { process, id }).collect()
}

/// Returns a process, and the processes that its main thread has started, to any depth.
pub fn family(process: Pid) -> Vec<Pid> {
    let children = fs::read_to_string(format!("/proc/{process}/task/{process}/children"));
    let children = children.unwrap_or_default();
    let descendants = children.split_whitespace().filter_map(parse_id).flat_map(family);
    [process].into_iter().chain(descendants).collect()
}

/// Returns how long the threads of a process have run, if it still exists.
pub fn processor_time(process: Pid) -> Option<Duration> {
    if process == getpid() {
        let nanoseconds =
            |thread: Thread| thread.read("schedstat")?.split(' ').next()?.parse::<u64>().ok();
        return of(process)
            .into_iter()
            .map(nanoseconds)
            .sum::<Option<u64>>()
            .map(Duration::from_nanos);
    }
    #[cfg(target_os = "linux")]
    return nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process.as_raw_pid()))
        .and_then(|clock| clock.now())
        .ok()
        .map(Duration::from);
    #[cfg(not(target_os = "linux"))]
    None
}

/// Returns a number that changes whenever a Go program writes to a socket or a file.
pub fn bytes_sent(process: Pid) -> Option<i64> {
    /// Go's threads wake each other with writes of this size, which must not count.
    const WAKE_UP_BYTES: i64 = 8;
    let counts = read_short(&format!("/proc/{process}/io"))?;
    let count = |name| counts.lines().find_map(|line| line.strip_prefix(name)?.parse::<i64>().ok());
    Some(count("wchar: ")? - WAKE_UP_BYTES * count("syscw: ")?)
}

/// These files are read many thousands of times in a run, so each takes only one call.
fn read_short(path: &str) -> Option<String> {
    let mut buffer = [0; 256];
    let length = File::open(path).ok()?.read(&mut buffer).ok()?;
    Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
}

fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}
