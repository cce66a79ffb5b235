//! These benchmarks measure the figures in `docs/reference/performance.md`.
//! `cargo bench -- WORD` runs only those with that word in their name.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod check;
#[path = "../../tests/common/mod.rs"]
mod common;
mod growth;
mod hollow;
mod plugin;
mod sim;

use std::{
    env, fs,
    process::Command,
    time::{Duration, Instant},
};

type Benchmark = fn() -> String;

const BENCHMARKS: [(&str, Benchmark); 17] = [
    ("check-files", check::many_files),
    ("sim-small", sim::one_small_slice),
    ("sim-fuzz", sim::fuzzing),
    ("sim-largest", sim::the_largest_slice),
    ("sim-many", sim::many_hosts),
    ("sim-growth", growth::ten_times_the_work),
    ("sim-idle", sim::idle_time),
    ("hollow-small", hollow::one_small_slice),
    ("hollow-suite", hollow::kuberay_scenarios),
    ("hollow-vms", hollow::one_tpu_vm),
    ("hollow-half-hour", hollow::half_an_hour),
    ("hollow-day", hollow::idle_day),
    ("hollow-nodes", hollow::nodes_ready),
    ("hollow-pods", hollow::pods_ready),
    ("hollow-full", hollow::full_cluster),
    ("plugin", plugin::kubelet_restarts),
    ("kwok", hollow::kwok),
];

fn main() {
    let words: Vec<_> = env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, benchmark) in BENCHMARKS {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            println!("{name:<16} {}", benchmark());
        }
    }
}

fn time(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

fn median_time(runs: usize, command: &mut Command) -> Duration {
    let mut times = Vec::new();
    for _ in 0..runs {
        times.push(time(|| {
            common::run(command).exits(0);
        }));
    }
    times.sort();
    times[runs / 2]
}

/// Returns the peak resident memory of a process, or `None` if the process has ended.
fn peak_megabytes(id: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let kibibytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024 / 1_000_000)
}
