//! A [`ProcessClock`] decides what time one child process reads.

use std::{fs, fs::File, ops::Range, os::unix::fs::FileExt, thread, time::Duration};

use anyhow::{Context, ensure};
use elf::{ElfBytes, endian::NativeEndian};
use rustix::process::{Pid, Signal, kill_process};

use super::x86_64;
use crate::hollow::threads::{self, State, Thread};

pub struct ProcessClock {
    pub process: Pid,
    memory: File,
    /// The address of the stored time. The stub follows it.
    address: u64,
}

impl ProcessClock {
    /// Replaces the clock of a child, which is stopped meanwhile.
    pub fn attach(process: Pid, stored_time: Duration) -> anyhow::Result<Self> {
        loop {
            kill_process(process, Signal::STOP)?;
            let attached =
                wait_until_stopped(process).and_then(|()| Self::patch(process, stored_time));
            kill_process(process, Signal::CONT)?;
            if let Some(clock) = attached? {
                return Ok(clock);
            }
        }
    }

    pub fn set(&self, stored_time: Duration) -> std::io::Result<()> {
        self.memory.write_all_at(&(stored_time.as_nanos() as u64).to_ne_bytes(), self.address)
    }

    /// Interrupts the thread that sleeps until the next timer, so that it looks at the time again.
    /// Returns false if no thread sleeps in that way.
    pub fn wake(&self) -> bool {
        let waits_for_timers = |thread: &Thread| {
            thread
                .syscall()
                .is_some_and(|call| call.split(' ').next() == Some(x86_64::TIMER_SYSCALL))
        };
        // Go sends this signal to its own threads, so every Go program expects it at any time.
        let wake = |thread: Thread| kill_process(thread.id, Signal::URG).is_ok();
        threads::of(self.process).into_iter().find(waits_for_timers).is_some_and(wake)
    }

    /// Returns `None` if a thread has stopped among the instructions that must be replaced.
    fn patch(process: Pid, stored_time: Duration) -> anyhow::Result<Option<Self>> {
        let memory = File::options().read(true).write(true).open(format!("/proc/{process}/mem"))?;
        let vdso = find_vdso(process)?;
        let mut image = vec![0; (vdso.end - vdso.start) as usize];
        memory.read_exact_at(&mut image, vdso.start)?;
        let library = ElfBytes::<NativeEndian>::minimal_parse(&image)?;
        let (symbols, names) =
            library.dynamic_symbol_table()?.context("the vDSO has no symbols")?;
        let function = |name: &str| {
            let symbol =
                symbols.iter().find(|it| names.get(it.st_name as usize).ok() == Some(name));
            symbol.map(|it| vdso.start + it.st_value).with_context(|| format!("there is no {name}"))
        };
        let entry = function(x86_64::CLOCK_GETTIME)?;
        // No running program reads the section headers, so there is always room in their place.
        let address = (vdso.start + library.ehdr.e_shoff).next_multiple_of(8);
        let stub = x86_64::stub(address + 8, function(x86_64::GETTIMEOFDAY)?);
        let jump = x86_64::jump(entry, address + 8);

        let replaced = entry + 1..entry + jump.len() as u64;
        let is_in_the_way = |thread: &Thread| {
            thread.next_instruction().is_some_and(|address| replaced.contains(&address))
        };
        if threads::of(process).iter().any(is_in_the_way) {
            return Ok(None);
        }
        let clock = Self { process, memory, address };
        clock.set(stored_time)?;
        clock.memory.write_all_at(&stub, address + 8)?;
        clock.memory.write_all_at(&jump, entry)?;
        Ok(Some(clock))
    }
}

fn wait_until_stopped(process: Pid) -> anyhow::Result<()> {
    loop {
        let states: Vec<_> = threads::of(process).iter().map(Thread::state).collect();
        ensure!(states.iter().any(|state| *state != State::Gone), "it has exited");
        if states.iter().all(|state| *state == State::Stopped) {
            return Ok(());
        }
        thread::sleep(Duration::from_micros(100));
    }
}

fn find_vdso(process: Pid) -> anyhow::Result<Range<u64>> {
    let maps = fs::read_to_string(format!("/proc/{process}/maps"))?;
    let line = maps.lines().find(|line| line.ends_with("[vdso]")).context("it has no vDSO")?;
    let mut bounds = line.split(['-', ' ']).map(|bound| u64::from_str_radix(bound, 16));
    let (start, end) = bounds.next().zip(bounds.next()).context("its maps cannot be read")?;
    Ok(start?..end?)
}
