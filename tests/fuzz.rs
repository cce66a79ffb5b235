//! These tests run `chipless fuzz`. The sim crate tests that it finds planted defects.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use chipless::Policy;
use chipless_sim::{
    backend::Sim,
    fuzz::{CaseGenerator, CaseLength, Runner, Search, SearchStats},
};
use common::{INVARIANTS, Sandbox, cluster, edit, fuzz_counts, run};

const MULTI_HOST_DEFECTS: [&str; 5] = [
    "rounds-down breaks demand-served",
    "launch-limit breaks demand-served",
    "idle-per-host breaks busy-hosts-kept",
    "idle-per-host breaks pods-match-replicas",
    "maximum-per-host breaks whole-replicas",
];

/// Plays the first cases that `chipless fuzz` plays, and returns the counts of their results.
fn tally_of(cases: u64) -> SearchStats {
    let generator = CaseGenerator { fixture: None, length: CaseLength::Long, seed: 0 };
    let runner = Runner {
        sim: Sim::new(Policy::Ray),
        real: None,
        is_differential: false,
        was_interrupted: || false,
    };
    let mut search = Search::new(generator, runner);
    search.play(&Vec::from_iter(0..cases)).unwrap();
    search.stats
}

#[test]
fn a_slice_aware_autoscaler_raises_no_alarm_and_every_invariant_is_judged() {
    let output = Sandbox::empty().chipless("fuzz --policy slice-aware --cases 500").exits(0);
    assert!(output.contains("500 cases in") && output.contains(": 500 passed, 0 met"), "{output}");
    let judged = fuzz_counts(&output, "judged, in so many cases");
    // Only VMs can leak, and sim has none.
    for invariant in INVARIANTS.into_iter().filter(|name| *name != "nothing-leaked") {
        assert!(judged[invariant] > 0, "{output}");
    }
}

#[test]
fn a_slice_aware_autoscaler_meets_a_maximum_with_an_idle_host_if_hosts_are_in_no_replica() {
    let scenario = "stack: {featureGates: {RayMultiHostIndexing: false}}
steps:
  - apply: cluster.yaml
  - scale: {minReplicas: 2}
  - expect: {readyPods: 4}
  - createActors: {name: a, resources: {Seat: 1}, maxRestarts: 1}
  - wait: 10m
  - scale: {minReplicas: 0, maxReplicas: 1}
  - fault: {kind: pod-killed, pod: demo-licensed-worker-*}
  - expect: {aliveActors: 1}
  - hold: {aliveActors: 1, for: 1m}";
    let sandbox =
        Sandbox::new(&edit(&cluster("licensed"), "numOfHosts: 1", "numOfHosts: 2"), scenario);
    for seed in 0..5 {
        sandbox.chipless(&format!("run scenario.yaml --policy slice-aware --seed {seed}")).exits(0);
    }
}

#[test]
#[ignore = "takes some minutes, in a release build"]
fn a_slice_aware_autoscaler_raises_no_alarm_in_100_000_cases() {
    Sandbox::empty().chipless("fuzz --policy slice-aware --cases 100000").exits(0);
}

#[test]
fn the_known_defects_are_rediscovered_and_are_no_finding() {
    let sandbox = Sandbox::empty();
    let output = sandbox.chipless("fuzz").exits(0);
    for defect in MULTI_HOST_DEFECTS {
        assert!(output.contains(&format!("known: {defect} in")), "{defect}\n{output}");
    }
    assert!(!sandbox.path("findings").exists());

    assert!(output.contains("\n1000 cases in "), "{output}");
    assert!(output.contains(", 0 failed in a new way\n"), "{output}");
    assert!(output.contains("run: chipless fuzz --all\n"), "{output}");
}

#[test]
fn the_summary_accounts_for_every_case() {
    let SearchStats { cases, known, new, .. } = tally_of(50);
    assert!(cases == 50 && known > 0 && new == 0, "{cases} cases, {known} known, {new} new");
    let output = Sandbox::empty().chipless("fuzz --cases 50").exits(0);
    let summary = format!(": {} passed, {known} met known defects", cases - known);
    assert!(output.contains(&summary), "{output}");
}

#[test]
fn a_finding_keeps_the_users_cluster_and_replays() {
    let sandbox = Sandbox::new(&edit(&cluster("v4-16"), "name: demo", "name: mine"), "");
    let output = sandbox.chipless("fuzz cluster.yaml --all --cases 40").exits(1);
    let finding = sandbox.read("findings/rounds-down-breaks-demand-served.yaml");
    assert!(finding.contains("gke-tpu-topology"));

    let arguments = finding.lines().next().unwrap().strip_prefix("# chipless ").unwrap();
    assert!(output.contains(&format!("replay  chipless {arguments}\n")), "{output}");
    let replayed = sandbox.chipless(&format!("{arguments} --json report.json")).exits(1);
    assert_eq!(sandbox.outcomes("report.json")[0]["failure"]["invariant"], "demand-served");
    assert!(replayed.contains("mine/tpu"), "{replayed}");
}

#[test]
fn a_second_search_keeps_a_finding_that_was_edited() {
    let sandbox = Sandbox::new(&cluster("v4-16"), "");
    let search = || sandbox.chipless("fuzz cluster.yaml --all --cases 20").exits(1);
    let count = || std::fs::read_dir(sandbox.path("findings")).unwrap().count();
    search();
    let file = "findings/rounds-down-breaks-demand-served.yaml";
    let before = count();
    let edited = sandbox.read(file) + "# mine\n";
    sandbox.write(file, &edited);
    assert!(search().contains("run findings/rounds-down-breaks-demand-served-2.yaml"));
    assert_eq!((sandbox.read(file), count()), (edited, before + 1));
}

#[test]
fn shards_share_out_the_cases_whatever_the_number_of_cores() {
    let settles = |flags: &str, cores| {
        let mut command = Sandbox::empty().command(&format!("fuzz --cases 31 --seed 5 {flags}"));
        let output = run(command.current_dir("/").env("RAYON_NUM_THREADS", cores)).exits(0);
        fuzz_counts(&output, "steps")["settle"]
    };
    assert_eq!(settles("", "1"), settles("--shard 0/2", "2") + settles("--shard 1/2", "3"));
}

#[test]
fn what_cannot_be_fuzzed_is_refused() {
    let sandbox = Sandbox::new(&cluster("v4-16-v1"), "");
    for (flags, why) in [
        ("cluster.yaml", "sim does not model autoscaler v1"),
        ("--shard 2/2", "I from 0 to N-1"),
        ("--cases 0", "not in 1.."),
        ("--confirm --policy slice-aware", "only sim has another --policy"),
        ("--ray-version 2.50.1", "needs --backend hollow"),
    ] {
        let output = sandbox.chipless(&format!("fuzz {flags}")).exits(2);
        assert!(output.contains(why), "{output}");
    }
    assert!(sandbox.chipless("fuzz --for 0s").exits(1).contains("No case was played"));
    sandbox.write("cluster.yaml", cluster("v4-16"));
    sandbox.write("fleet.yaml", "{apiVersion: chipless.test/v1, kind: Fleet, pools: []}");
    assert!(
        sandbox
            .chipless("fuzz cluster.yaml --fleet fleet.yaml")
            .exits(2)
            .contains("no worker fits")
    );
}

#[test]
#[ignore = "needs `chipless setup`"]
fn hollow_confirms_the_multi_host_defects() {
    let output = Sandbox::empty().chipless("fuzz --all --confirm").exits(1);
    for defect in MULTI_HOST_DEFECTS {
        assert!(output.contains(&format!("{defect}  (confirmed on hollow)")), "{defect}\n{output}");
    }
}
