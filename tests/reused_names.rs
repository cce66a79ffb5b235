//! What was planned for one pod or fault must not reach a later one of the same name.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use common::{JOB, Sandbox, assert_step_fails, edit};

const POD: &str = "apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  restartPolicy: Never
  containers: [{name: main, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]
";
const FLEET: &str = "fleet: {pools: [{name: l4, machineType: g2-standard-4, nodes: 2}]}\n";
const START: &str = "apply: cluster.yaml, expect: {kind: Pod, condition: Ready}";
const DELETE: &str = "deletePods: {name: p}, wait: 10s";
const STAYS: &str = "hold: {kind: Pod, condition: Ready, for: 5m}";

fn play(steps: &[&str], status: i32) -> String {
    let scenario = format!("{FLEET}steps: [{}]", steps.join(", "));
    Sandbox::new(POD, &scenario).chipless("run scenario.yaml").exits(status)
}

#[test]
fn a_termination_that_waited_for_its_node_spares_the_next_pod() {
    let fault = "fault: {kind: node-not-ready, pod: p}";
    play(&[START, fault, DELETE, "repair: {}, wait: 10s", START, STAYS], 0);
}

#[test]
fn the_exit_of_an_earlier_script_spares_the_next_pod() {
    let [failing, lasting] =
        ["2m, exitCode: 1", "1h"].map(|it| format!("script: {{pods: p, runFor: {it}}}"));
    play(&[&failing, START, &lasting, DELETE, START, STAYS], 0);
}

#[test]
fn a_pod_that_is_gone_cannot_be_patched_or_deleted() {
    let patch = "patch: {kind: Pod, name: p, merge: {metadata: {labels: {a: b}}}}";
    for step in [patch, "delete: {kind: Pod, name: p}"] {
        assert!(play(&[START, DELETE, step], 2).contains("there is no Pod p"));
    }
}

#[test]
fn a_fault_that_is_injected_again_lasts_as_long_as_the_later_step_says() {
    let [short, long] =
        ["1m", "5m"].map(|it| format!("fault: {{kind: device-unhealthy, host: l4-1, for: {it}}}"));
    let lasts = "hold: {allocatableChips: 1, for: 4m}, expect: {allocatableChips: 2, within: 70s}";
    play(&[&short, "wait: 30s", &long, lasts], 0);
}

#[test]
fn a_job_does_not_end_because_it_is_named_like_kuberays_own() {
    let job = edit(JOB, "name: train", "name: my-redis-cleanup");
    assert_step_fails(
        &job,
        "steps: [apply: cluster.yaml, expect: {kind: Job, condition: Complete}]",
        2,
    );
}
