//! These properties hold for any generated fleet or scenario.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use chipless::{Policy, Simulation, Verdict, strategies};
use common::{HEADER, Sandbox};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

/// Returns the parts of an outcome that do not depend on the file that it came from.
fn without_file_details(outcome: &Value) -> Value {
    json!([outcome["verdict"], outcome["invariants"], outcome["groups"], outcome["timeline"]])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_case_plays_the_same_from_its_file_and_from_its_recording(case in strategies::cases()) {
        let sandbox = Sandbox::empty();
        sandbox.write("case.yaml", case.to_string());
        let direct = chipless::simulate(&case.scenario(), case.seed());
        let direct = without_file_details(&json!(direct));
        for flag in ["--record", "--replay"] {
            let flags = format!("--seed {} {flag} recordings --json r.json", case.seed());
            sandbox.chipless(&format!("run case.yaml {flags}"));
            let outcome = &sandbox.outcomes("r.json")[0];
            prop_assert_eq!(&without_file_details(outcome), &direct, "{}", flag);
        }
    }

    #[test]
    fn a_run_that_keeps_no_timeline_prints_the_same(case in strategies::cases()) {
        let sandbox = Sandbox::empty();
        sandbox.write("case.yaml", case.to_string());
        let printed = |flags| sandbox.chipless(&format!("run case.yaml {flags}")).stdout;
        prop_assert_eq!(printed(""), printed("--json r.json"));
    }

    #[test]
    fn a_fleet_has_the_same_nodes_in_a_file_of_its_own_and_in_a_case(
        (fleet, case) in strategies::fleets()
            .prop_flat_map(|fleet| (Just(fleet.clone()), strategies::cases_on(fleet)))
    ) {
        let sandbox = Sandbox::empty();
        sandbox.write("fleet.yaml", fleet.to_string());
        sandbox.write("case.yaml", case.to_string());
        sandbox.write("named.yaml", format!("{HEADER}fleet: fleet.yaml\nsteps: [wait: 1s]"));
        let nodes = |file| sandbox.chipless(&format!("nodes {file}.yaml")).exits(0);
        prop_assert_eq!([nodes("case"), nodes("named")], [nodes("fleet"), nodes("fleet")]);
    }

    #[test]
    fn stepping_ends_as_playing_does(case in strategies::cases()) {
        let scenario = case.scenario();
        let mut simulation = Simulation::new(&scenario, Policy::Ray, case.seed())?;
        let first = simulation.step();
        prop_assert!(matches!(first, Some("apply: RayCluster demo" | "apply: RayService demo")));
        while simulation.step().is_some() {}
        let groups = simulation.groups();
        let outcome = simulation.finish();
        prop_assert!(matches!(outcome.verdict(), Verdict::Passed | Verdict::Failed));
        prop_assert_eq!(&json!(groups), &json!(outcome)["groups"]);
        prop_assert_eq!(json!(outcome), json!(chipless::simulate(&scenario, case.seed())));
    }
}
