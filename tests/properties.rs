//! What must hold for any seed and any sequence of steps.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use common::{Sandbox, broken, cluster, edit};
use proptest::prelude::*;

#[derive(Clone, Debug)]
enum Step {
    Create { count: u32, seats: u32, restarts: i32 },
    KillSet(usize),
    KillOne(usize),
    Bounds { min: u32, extra: u32 },
    Replicas(u32),
    Wait(u32),
    Settle,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        (1..6u32, 1..3u32, -1..2).prop_map(|(count, seats, restarts)| Step::Create {
            count,
            seats,
            restarts
        }),
        any::<usize>().prop_map(Step::KillSet),
        any::<usize>().prop_map(Step::KillOne),
        (0..3u32, 0..4u32).prop_map(|(min, extra)| Step::Bounds { min, extra }),
        (0..5u32).prop_map(Step::Replicas),
        (0..70u32).prop_map(Step::Wait),
        Just(Step::Settle),
    ];
    prop::collection::vec(step, 0..14)
}

fn scenario(steps: &[Step], indexing: bool) -> String {
    let mut sets = 0;
    let mut text = format!(
        "stack: {{featureGates: {{RayMultiHostIndexing: {indexing}}}}}\nsteps:\n  - apply: cluster.yaml\n"
    );
    for step in steps {
        let line = match *step {
            Step::Create { count, seats, restarts } => {
                sets += 1;
                format!(
                    "createActors: {{name: set{sets}, count: {count}, resources: {{Seat: {seats}}}, maxRestarts: {restarts}}}"
                )
            }
            Step::KillSet(_) | Step::KillOne(_) if sets == 0 => continue,
            Step::KillSet(pick) => format!("killActors: set{}", 1 + pick % sets),
            Step::KillOne(pick) => format!("killActors: set{}-0", 1 + pick % sets),
            Step::Bounds { min, extra } => {
                format!("scale: {{minReplicas: {min}, maxReplicas: {}}}", min + extra)
            }
            Step::Replicas(replicas) => format!("scale: {{replicas: {replicas}}}"),
            Step::Wait(seconds) => format!("wait: {seconds}s"),
            Step::Settle => "settle: {}".into(),
        };
        text += &format!("  - {line}\n");
    }
    text
}

proptest! {
    /// Ray's known defects need more than one host to a replica, so any alarm here is a false one.
    #[test]
    fn a_single_host_group_breaks_no_invariant(steps in steps(), indexing: bool, seed: u64) {
        let text = scenario(&steps, indexing);
        let outcome = Sandbox::new(&cluster("licensed"), &text).simulate(seed);
        prop_assert_eq!(&outcome["verdict"], "passed", "{}\n{:#}", text, outcome["failure"]);
    }

    #[test]
    fn a_multi_host_group_keeps_to_its_slices_and_replays_exactly(steps in steps(), indexing: bool, seed: u64) {
        let sandbox = Sandbox::new(&edit(&cluster("v4-16"), "rayStartParams: {}", "resources: {Seat: \"2\"}"), &scenario(&steps, indexing));
        let outcome = sandbox.simulate(seed);
        prop_assert!(!broken(&outcome).iter().any(|name| ["devices-exclusive", "one-replica-one-slice", "status-matches"].contains(name)));
        prop_assert_eq!(outcome, sandbox.simulate(seed));
    }
}
