//! These tests need real kind clusters. `docs/development/testing.md` says how to run them.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod gpus;
mod kept;
mod quotas;
mod ray_pods;

use std::path::PathBuf;

use chipless_core::driver::BackendName;
use common::{Sandbox, edit, load_scenario, run};

const FLEET: &str = "apiVersion: chipless.test/v1
kind: Fleet
pools:
  - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
  - {name: p5, machineType: p5.48xlarge, nodes: 1}
";

/// `CHIPLESS_TEST_SHARD=I/N` plays only the Ith of N parts.
#[test]
#[ignore = "needs kind, docker or podman, and `chipless setup --add-on trainer`, and takes hours"]
fn every_bundled_scenario_agrees_on_sim_and_kind() {
    let shard = std::env::var("CHIPLESS_TEST_SHARD").unwrap_or("1/1".into());
    let (number, count) = shard.split_once('/').unwrap();
    let [number, count]: [usize; 2] = [number, count].map(|text| text.parse().unwrap());
    let all = fitting_on_kind();
    let shard = &all[all.len() * (number - 1) / count..all.len() * number / count];
    common::assert_agree_with_sim("kind", shard);
}

/// Returns the bundled scenarios that are meant for kind and have four hosts at most. They are
/// sorted by fleet, so that neighbours share a cluster.
fn fitting_on_kind() -> Vec<PathBuf> {
    let sandbox = Sandbox::empty();
    let mut fleets: Vec<_> = common::bundled()
        .into_iter()
        .filter(|file| load_scenario(file).backends.contains(&BackendName::Kind))
        .map(|file| (run(sandbox.command("nodes").arg(&file)).stdout, file))
        .filter(|(nodes, _)| nodes.matches("kind: Node").count() <= 4)
        .collect();
    fleets.sort();
    fleets.into_iter().map(|(_, file)| file).collect()
}

#[test]
#[ignore = "needs kind, kubectl, docker or podman, and `chipless setup --add-on trainer,mpi,kueue`"]
fn a_suite_of_someone_elses_is_watched_beside_the_add_ons() {
    let sandbox = Sandbox::empty();
    sandbox.write("fleet.yaml", FLEET.split("  - {name: p5").next().unwrap());
    for file in ["upstream-suite.sh", "v4-job-set.yaml"] {
        sandbox.write(file, std::fs::read(format!("fixtures/{file}")).unwrap());
    }
    sandbox.write("cluster.yaml", common::cluster("v4-16"));
    let own = "--operator-image quay.io/kuberay/operator:v1.8.0 --add-on trainer,mpi,kueue";
    let output = sandbox
        .chipless(&format!(
            "up fleet.yaml {own} --watch --known busy-hosts-kept -- sh upstream-suite.sh"
        ))
        .exits(0);
    assert!(output.contains("KNOWN") && output.contains("KubeRay (quay.io"), "{output}");
    assert!(sandbox.chipless("status").exits(0).contains("No cluster is up"));
}

#[test]
#[ignore = "needs kind, docker or podman, and go"]
fn a_controller_of_ones_own_runs_with_its_crd_and_its_webhook() {
    let sandbox = common::reaper();
    let scenario = edit(&sandbox.read("time-out.yaml"), "[hollow]", "[kind]");
    for minutes in [1, 9000] {
        let notebook = format!("notebook-{minutes}.yaml");
        let reserved = format!("minutes: {minutes}");
        sandbox.write(&notebook, edit(&sandbox.read("notebook.yaml"), "minutes: 10", &reserved));
        let steps = edit(&edit(&scenario, "9m55s", "30s"), "within: 10s", "within: 2m");
        sandbox.write(&format!("{minutes}.yaml"), edit(&steps, "notebook.yaml", &notebook));
    }
    sandbox.chipless("run 1.yaml 9000.yaml --backend kind --json report.json").exits(2);
    let [reaped, refused] = &sandbox.outcomes("report.json")[..] else { panic!("two were played") };
    common::assert_passed(reaped);
    assert!(refused["reason"].to_string().contains("for a day at most"), "{refused:#}");
}

#[test]
#[ignore = "needs kind, and docker or podman"]
fn a_disruption_budget_does_not_hold_up_a_repair() {
    let steps = "fleet: {pools: [{name: v4, tpu: v4, topology: 2x2x2, slices: 1}]}
steps:
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: all}
      spec: {minAvailable: 9, selector: {}}
  - apply: cluster.yaml
  - scale: {minReplicas: 1, maxReplicas: 1}
  - expect: {readyPods: 2}
  - fault: {kind: device-unhealthy, host: v4-0-1}
  - repair: {}
  - expect: {readyPods: 0, within: 1m}
  - expect: {readyPods: 2, allocatableChips: 8}";
    let sandbox = Sandbox::new(&common::cluster("v4-16"), steps);
    sandbox.chipless("run scenario.yaml --backend kind").exits(0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_needs_libraries_is_refused_before_a_cluster_is_made() {
    let program = env!("CARGO_BIN_EXE_chipless");
    let stack = format!("stack: {{controllers: [{{name: own, program: {program:?}}}]}}");
    let sandbox = Sandbox::new(common::JOB, &format!("{stack}\nsteps: [apply: cluster.yaml]"));
    let output = sandbox.chipless("run scenario.yaml --backend kind").exits(3);
    assert!(output.contains("is not linked statically"), "{output}");
}
