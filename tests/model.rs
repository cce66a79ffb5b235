//! These tests compare sim with what real Ray 2.61.0 did with autoscaler v2.
//!
//! The measured runs had a group of four hosts with 4 TPUs each, at most two replicas, and an idle
//! time-out of 10 s. Pods were deleted one by one, as with `RayMultiHostIndexing` off.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use common::{INVARIANTS, Sandbox, autoscaler_edits, broken_invariants, cluster, edit};
use serde_json::Value;

const SEEDS: u64 = 20;

/// These are the replicas, the pods and the live actors of a settled cluster.
type Counts = (u64, u64, u64);

/// The state of KubeRay's feature gate `RayMultiHostIndexing`.
#[derive(Clone, Copy, PartialEq)]
enum Indexing {
    Off,
    On,
}

fn measured_cluster() -> String {
    let text = edit(&cluster("v5p-32"), "maxReplicas: 1", "maxReplicas: 2");
    edit(&text, "idleTimeoutSeconds: 30", "idleTimeoutSeconds: 10")
}

/// Writes a scenario that plays `steps` to the end, whatever breaks on the way.
fn sandbox(cluster: &str, indexing: Indexing, steps: &[&str]) -> Sandbox {
    let known = INVARIANTS
        .map(|name| format!("{{invariant: {name}, reason: any, sideEffect: true}}"))
        .join(", ");
    let steps: String = steps.iter().map(|step| format!("  - {step}\n")).collect();
    let is_on = indexing == Indexing::On;
    let stack = format!("stack: {{featureGates: {{RayMultiHostIndexing: {is_on}}}}}");
    Sandbox::new(
        cluster,
        &format!("{stack}\nknownFailures: [{known}]\nsteps:\n  - apply: cluster.yaml\n{steps}"),
    )
}

/// Returns the outcome of each seed.
fn play(cluster: &str, indexing: Indexing, steps: &[&str]) -> Vec<Value> {
    let sandbox = sandbox(cluster, indexing, steps);
    let outcomes: Vec<_> = (0..SEEDS).map(|seed| sandbox.simulate(seed)).collect();
    for outcome in &outcomes {
        assert!(outcome["verdict"] == "passed" || outcome["verdict"] == "known", "{outcome:#}");
    }
    outcomes
}

fn counts(outcome: &Value) -> Counts {
    let count = |field| outcome["groups"][0][field].as_u64().unwrap();
    (count("replicas"), count("pods"), count("aliveActors"))
}

/// Checks that every seed ends with these counts, and breaks exactly these invariants.
#[track_caller]
fn assert_ends(outcomes: &[Value], expected: Counts, breaking: &[&str]) {
    for outcome in outcomes {
        assert_eq!(
            (counts(outcome), broken_invariants(outcome).as_slice()),
            (expected, breaking),
            "{outcome:#}"
        );
    }
}

#[track_caller]
fn assert_ends_either_way(steps: &[&str], expected: Counts, breaking: &[&str]) {
    for indexing in [Indexing::Off, Indexing::On] {
        assert_ends(&play(&measured_cluster(), indexing, steps), expected, breaking);
    }
}

const ONE: &str = "createActors: {name: one, resources: {TPU: 4}}";
const FOUR: &str = "createActors: {name: a, count: 4, resources: {TPU: 4}}";
const EIGHT: &str = "createActors: {name: a, count: 8, resources: {TPU: 4}}";
const SETTLE: &str = "settle: {}";
const MINUTE: &str = "wait: 1m";

#[test]
fn one_actor_starts_nothing() {
    assert_ends_either_way(&[ONE, "wait: 2h"], (0, 0, 0), &["demand-served"]);
    let head = "createActors: {name: head, resources: {TPU-v5p-32-head: 1}}";
    assert_ends_either_way(&[head, MINUTE], (0, 0, 0), &["demand-served"]);
}

#[test]
fn four_at_once_start_one_slice() {
    assert_ends_either_way(&[FOUR, MINUTE], (1, 4, 4), &[]);
}

#[test]
fn one_and_then_three_never_make_a_slice() {
    let three = "createActors: {name: b, count: 3, resources: {TPU: 4}}";
    assert_ends_either_way(&[ONE, SETTLE, three, MINUTE], (0, 0, 0), &["demand-served"]);
}

#[test]
fn a_fifth_stays_pending() {
    assert_ends_either_way(&[FOUR, SETTLE, ONE, MINUTE], (1, 4, 4), &["demand-served"]);
}

#[test]
fn nine_at_once_fill_both_slices_but_not_as_four_one_and_four() {
    assert_ends_either_way(
        &["createActors: {name: a, count: 9, resources: {TPU: 4}}", MINUTE],
        (2, 8, 8),
        &[],
    );
    let four_more = "createActors: {name: b, count: 4, resources: {TPU: 4}}";
    assert_ends_either_way(
        &[FOUR, SETTLE, ONE, SETTLE, four_more, MINUTE],
        (1, 4, 4),
        &["demand-served"],
    );
}

#[test]
fn killing_all_releases_everything_in_one_patch() {
    let steps = [
        EIGHT,
        SETTLE,
        "killActors: a",
        "hold: {replicas: 2, for: 15s}",
        "expect: {replicas: 0, within: 6s}",
    ];
    let outcomes = play(&measured_cluster(), Indexing::Off, &steps);
    assert_ends(&outcomes, (0, 0, 0), &[]);
    let sandbox = sandbox(&measured_cluster(), Indexing::Off, &steps);
    for seed in 0..SEEDS {
        let timeline = sandbox.timeline(seed);
        let edits = timeline.iter().flat_map(|entry| autoscaler_edits(&entry.event));
        let replicas: Vec<_> = edits.map(|edit| edit.new.replicas).collect();
        assert_eq!(replicas, [2, 0], "one patch up and one down, with seed {seed}");
    }
}

#[test]
fn killing_three_of_four_strands_the_fourth_or_takes_it_too() {
    let steps = [FOUR, SETTLE, "killActors: [a-1, a-2, a-3]", MINUTE];
    assert_ends(
        &play(&measured_cluster(), Indexing::Off, &steps),
        (0, 1, 1),
        &["pods-match-replicas"],
    );
    assert_ends(&play(&measured_cluster(), Indexing::On, &steps), (0, 0, 0), &["busy-hosts-kept"]);
}

#[test]
fn a_lowered_maximum_takes_hosts_from_both_slices() {
    let steps = [EIGHT, SETTLE, "scale: {maxReplicas: 1}", "expect: {replicas: 1}"];
    let outcomes = play(&measured_cluster(), Indexing::Off, &steps);
    assert!(outcomes.iter().all(|outcome| counts(outcome) == (1, 4, 4)));
    // Four hosts picked from eight are one whole slice in 2 cases of 70.
    let split =
        outcomes.iter().filter(|outcome| broken_invariants(outcome) == ["whole-replicas"]).count();
    assert!(split >= 17, "{split} of {SEEDS}");
}

#[test]
fn a_single_host_group_goes_up_and_down_cleanly() {
    let steps = [ONE, "expect: {replicas: 1, aliveActors: 1}", "killActors: one", MINUTE];
    for indexing in [Indexing::Off, Indexing::On] {
        assert_ends(&play(&cluster("v5e-4"), indexing, &steps), (0, 0, 0), &[]);
    }
}

#[test]
fn sixteen_hosts_start_only_with_the_launch_limit_raised() {
    let sixteen =
        edit(&edit(&measured_cluster(), "numOfHosts: 4", "numOfHosts: 16"), "2x2x4", "4x4x4");
    let steps = ["createActors: {name: a, count: 16, resources: {TPU: 4}}", MINUTE];
    assert_ends(&play(&sixteen, Indexing::On, &steps), (0, 0, 0), &["demand-served"]);
    let raised = r#"version: v2
    env: [{name: AUTOSCALER_MAX_CONCURRENT_LAUNCHES, value: "2000"}]"#;
    assert_ends(
        &play(&edit(&sixteen, "version: v2", raised), Indexing::On, &steps),
        (1, 16, 16),
        &[],
    );
}

// The rest follows from Ray's and KubeRay's source, and was not part of the measured runs.

#[test]
fn conservative_upscaling_never_starts_a_multi_host_slice() {
    let conservative =
        edit(&measured_cluster(), "version: v2", "version: v2\n    upscalingMode: Conservative");
    assert_ends(&play(&conservative, Indexing::On, &[FOUR, MINUTE]), (0, 0, 0), &["demand-served"]);
}

#[test]
fn replicas_lowered_by_hand_deletes_pods_only_without_an_autoscaler() {
    assert_ends_either_way(&[FOUR, SETTLE, "scale: {replicas: 0}", MINUTE], (0, 4, 4), &[]);
    let fixed = edit(&measured_cluster(), "Autoscaling: true", "Autoscaling: false");
    for indexing in [Indexing::Off, Indexing::On] {
        assert_ends(
            &play(
                &fixed,
                indexing,
                &["scale: {replicas: 1}", FOUR, SETTLE, "scale: {replicas: 0}"],
            ),
            (0, 0, 0),
            &[],
        );
    }
}

#[test]
fn applying_again_keeps_the_autoscalers_replicas() {
    assert_ends_either_way(&[FOUR, SETTLE, "apply: cluster.yaml", MINUTE], (1, 4, 4), &[]);
}

#[test]
fn cpu_work_goes_to_the_group_without_gpus() {
    let cpu_group = edit(
        cluster("licensed").split_once("workerGroupSpecs:\n").unwrap().1,
        "maxReplicas: 2",
        "maxReplicas: 4",
    );
    let outcomes = play(
        &(cluster("h100") + &cpu_group),
        Indexing::On,
        &["createActors: {name: a, count: 3, resources: {CPU: 1}}"],
    );
    assert!(
        outcomes
            .iter()
            .all(|outcome| outcome["groups"][0]["pods"] == 0 && outcome["groups"][1]["pods"] == 2)
    );
}

/// A pod on a dead node stays terminating, and the operator deletes no more until it is gone.
#[test]
fn a_launch_does_not_erase_deletions_that_the_operator_has_put_off() {
    let licensed = cluster("licensed");
    let two_groups = measured_cluster() + licensed.split_once("workerGroupSpecs:\n").unwrap().1;
    // In one of these, the launch shares a round with the removal of the second slice.
    for pause in ["wait: 8s", "wait: 11s", "wait: 14s"] {
        let steps = [
            "createActors: {name: a, count: 4, resources: {TPU: 4}}",
            SETTLE,
            "createActors: {name: b, count: 4, resources: {TPU: 4}}",
            SETTLE,
            "fault: {kind: node-not-ready, host: tpu-0-0}",
            "killActors: [a-0, a-1, a-2, a-3]",
            "wait: 30s",
            "killActors: [b-0, b-1, b-2, b-3]",
            pause,
            "createActors: {name: c, resources: {Seat: 1}}",
            "wait: 30s",
        ];
        assert_ends(&play(&two_groups, Indexing::On, &steps), (0, 0, 0), &[]);
    }
}
