//! These benchmarks time sim as a whole process.

use std::{
    fs,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::{
    common::{Sandbox, cluster, cluster_of_slices, fuzz_counts},
    median_time, peak_megabytes,
};

pub fn one_small_slice() -> String {
    let file = fs::canonicalize("scenarios/tpu/slice-up-and-down.yaml").unwrap();
    format!("{:.1?}", median_time(21, Sandbox::empty().command("run").arg(file)))
}

pub fn fuzzing() -> String {
    const CASES: u32 = 5000;
    let sandbox = Sandbox::empty();
    let cores = thread::available_parallelism().unwrap().get();
    let rates = ["ray", "slice-aware"].map(|policy| {
        let began = Instant::now();
        let summary = sandbox.chipless(&format!("fuzz --cases {CASES} --policy {policy}")).exits(0);
        let rate = f64::from(CASES) / began.elapsed().as_secs_f64() / cores as f64;
        let counts = ["steps", "faults"].map(|label| fuzz_counts(&summary, label));
        let steps: u32 = counts.iter().flat_map(|counts| counts.values()).sum();
        format!("{rate:.0} of {} steps with {policy}", steps / CASES)
    });
    format!("cases a second on each of {cores} cores: {}", rates.join(", "))
}

pub fn the_largest_slice() -> String {
    // Ray cannot start a slice of over 1,000 hosts on demand.
    let sandbox = up_and_down("tpu7x", "16x24x24", 2304, 1, "scale: {replicas: 1}");
    format!("2,304 hosts in {:.2?}", median_time(5, &mut sandbox.command("run scenario.yaml")))
}

pub fn many_hosts() -> String {
    let [few, many] =
        [1625, 16_250].map(|count| up_and_down("tpu-v6e-slice", "4x4", 4, count, "wait: 0s"));
    let [short, long] =
        [&few, &many].map(|sandbox| median_time(3, &mut sandbox.command("run scenario.yaml")));
    let peak = last_peak(&mut many.command("run scenario.yaml"));
    let ratio = long.div_duration_f64(short);
    format!(
        "65,000 hosts in {long:.1?} and {peak} MB, which is {ratio:.1} times 6,500 in {short:.2?}"
    )
}

pub fn idle_time() -> String {
    let [short, long] = ["5m", "30d"].map(|span| {
        let steps =
            format!("steps: [apply: cluster.yaml, scale: {{minReplicas: 1}}, wait: {span}]");
        median_time(21, &mut Sandbox::new(&cluster("v6e-16"), &steps).command("run scenario.yaml"))
    });
    format!("30 days in {long:.1?}, and 5 minutes in {short:.1?}")
}

/// Writes a scenario that starts an actor on each host, kills them, and waits for scale-down.
fn up_and_down(accelerator: &str, topology: &str, size: u32, count: u32, first: &str) -> Sandbox {
    let hosts = size * count;
    let generation = accelerator.replace("tpu-", "").replace("-slice", "");
    let scenario = format!(
        "fleet: {{pools: [{{name: tpu, tpu: {generation}, topology: {topology}, slices: {count}}}]}}
steps:
  - apply: cluster.yaml
  - {first}
  - createActors: {{name: trainer, count: {hosts}, resources: {{TPU: 4}}}}
  - expect: {{replicas: {count}, readyPods: {hosts}, aliveActors: {hosts}}}
  - settle: {{}}
  - killActors: trainer
  - expect: {{replicas: 0, pods: 0}}"
    );
    Sandbox::new(&cluster_of_slices(accelerator, topology, size, count), &scenario)
}

/// Runs the command, and returns the last peak memory that Linux reported for it, in megabytes.
fn last_peak(command: &mut Command) -> u64 {
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        peak = peak_megabytes(child.id()).unwrap_or(peak);
        thread::sleep(Duration::from_millis(10));
    }
    peak
}
