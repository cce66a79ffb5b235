//! These tests compare the model and the invariants with recordings of real runs, on no cluster.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{fs, path::PathBuf, process::Command};

use chipless::{Policy, Verdict};
use chipless_core::{ray::owners::owner_name_in, units::Name};
use chipless_engine::{player, recording::Replay, report::Outcome};
use chipless_sim::backend::Sim;
use common::{
    HEADER, Sandbox, autoscaler_edits, bundled, cluster, edit, end_state, load_scenario, play_all,
};
use serde_json::Value;

const SEEDS: u64 = 8;

#[derive(Debug, PartialEq)]
struct ReplicaChange {
    /// A cluster whose name KubeRay makes up has its owner's name here.
    cluster: Name,
    group: Name,
    from: u32,
    to: u32,
}

/// Returns what each patch of the autoscaler did to `replicas`, in order.
fn decisions(outcome: &Outcome) -> Vec<Vec<ReplicaChange>> {
    let mut patches = Vec::new();
    for entry in &outcome.timeline {
        let changes: Vec<_> = autoscaler_edits(&entry.event)
            .into_iter()
            .map(|edit| ReplicaChange {
                cluster: owner_name_in(&edit.id.cluster).unwrap_or(&edit.id.cluster).into(),
                group: edit.id.group,
                from: edit.old.replicas,
                to: edit.new.replicas,
            })
            .filter(|change| change.from != change.to)
            .collect();
        if !changes.is_empty() {
            patches.push(changes);
        }
    }
    patches
}

/// Returns the folder of a backend's recordings, and the bundled scenarios that they are of.
fn recorded_on(backend: &str) -> (PathBuf, Vec<PathBuf>) {
    let folder = fs::canonicalize(format!("fixtures/{backend}")).unwrap();
    let mut files = bundled();
    files.retain(|file| folder.join(file.file_name().unwrap()).with_extension("jsonl").exists());
    assert_eq!(files.len(), fs::read_dir(&folder).unwrap().count(), "a recording has no scenario");
    (folder, files)
}

#[test]
fn sim_ends_as_every_recorded_run_did() {
    for backend in ["hollow", "kind"] {
        let (folder, files) = recorded_on(backend);
        let real = play_all(&files, &format!("--no-skip --replay '{}'", folder.display()));
        for seed in 0..SEEDS {
            let modelled = play_all(&files, &format!("--seed {seed}"));
            assert_eq!(modelled.len(), real.len());
            for (modelled, real) in modelled.iter().zip(&real) {
                if modelled["verdict"] != "skipped" {
                    assert_eq!(end_state(modelled), end_state(real), "seed {seed}");
                }
            }
        }
    }
}

/// Timing decides which hosts share a round, so it is enough that one seed decides the same.
#[test]
fn sim_makes_the_decisions_that_the_real_autoscaler_made() {
    let (folder, files) = recorded_on("hollow");
    let mut compared = 0;
    for file in files {
        let scenario = load_scenario(&file);
        let on_sim = |seed| player::play(&scenario, &mut Sim::new(Policy::Ray), seed);
        let modelled: Vec<_> = (0..SEEDS).map(on_sim).collect();
        if modelled[0].verdict == Verdict::Skipped {
            continue;
        }
        let replayed = player::play(&scenario, &mut Replay { folder: folder.clone() }, 0);
        assert!(matches!(replayed.verdict, Verdict::Passed | Verdict::Known), "{replayed}");
        let real = decisions(&replayed);
        let modelled: Vec<_> = modelled.iter().map(decisions).collect();
        assert!(modelled.contains(&real), "{}: {real:?} is not in {modelled:#?}", scenario.name);
        compared += real.len();
    }
    assert!(compared > 0, "no recording has a decision of the autoscaler");
}

fn recorded_sandbox() -> Sandbox {
    let steps = "steps:
  - apply: cluster.yaml
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {kind: Pod, count: 3, condition: Ready}
  - killActors: trainer-1
  - wait: 1m
";
    let sandbox = Sandbox::new(&cluster("v4-16"), steps);
    sandbox.chipless("run scenario.yaml --record recordings --json live.json").exits(1);
    sandbox
}

#[test]
fn a_replay_gives_the_same_failure_and_timeline() {
    let sandbox = recorded_sandbox();
    sandbox.chipless("run scenario.yaml --replay recordings --json replayed.json").exits(1);
    let [live, replayed] = ["live.json", "replayed.json"].map(|file| sandbox.outcomes(file));
    for field in ["failure", "timeline", "invariants", "groups"] {
        assert_eq!(live[0][field], replayed[0][field], "{field}");
    }
}

#[test]
fn a_recording_that_is_damaged_or_stale_is_no_verdict() {
    let sandbox = recorded_sandbox();
    let recording = sandbox.read("recordings/scenario.jsonl");
    for (damaged, why) in [
        (recording.rsplit_once("{\"end\"").unwrap().0.to_owned(), "cut short"),
        (edit(&recording, "\"recording\":1", "\"recording\":2"), "version 1 only"),
        (edit(&recording, "wait: 1m", "wait: 2m"), "steps have changed"),
        (recording.replacen("\"ms\":0", "\"ms\":-1", 1), "scenario.jsonl:2: this is no entry"),
    ] {
        sandbox.write("recordings/scenario.jsonl", damaged);
        let output = sandbox.chipless("run scenario.yaml --replay recordings").exits(2);
        assert!(output.contains(why), "{output}");
    }
}

#[test]
fn a_recording_replays_only_against_the_inputs_that_it_was_made_with() {
    let sandbox = recorded_sandbox();
    let manifest = sandbox.read("cluster.yaml");
    let scenario = sandbox.read("scenario.yaml");
    let replay = |manifest: &str, more: &str, flags: &str| {
        sandbox.write("cluster.yaml", manifest);
        sandbox.write("scenario.yaml", format!("{scenario}{more}"));
        sandbox.chipless(&format!("run scenario.yaml --replay recordings {flags}"))
    };
    let fleet = "fleet: {pools: [{name: tpu, tpu: v4, topology: 2x2x2, slices: 3}]}";
    let rule = "invariants: [{name: a, always: {kind: Node, condition: Ready}}]";
    for (ran, what) in [
        (replay(&edit(&manifest, "maxReplicas: 2", "maxReplicas: 0"), "", ""), "manifests"),
        (replay(&manifest, fleet, ""), "fleet"),
        (replay(&manifest, "", "--ray-version 2.50.1"), "stack"),
        (replay(&manifest, "stack: {featureGates: {RayMultiHostIndexing: false}}", ""), "stack"),
        (replay(&manifest, rule, ""), "invariants"),
    ] {
        assert!(ran.exits(2).contains(&format!("the scenario's {what} ha")), "{what}");
    }
    let tidied = edit(
        &manifest,
        "      replicas: 0\n      minReplicas: 0",
        "      minReplicas: 0 # a\n      replicas: 0",
    );
    replay(&tidied, "", "--json report.json").exits(1);
    assert_eq!(sandbox.outcomes("report.json")[0]["failure"]["invariant"], "busy-hosts-kept");
}

/// The recordings in `fixtures` have an older header, which does not name their inputs.
#[test]
fn an_older_recording_is_held_to_what_it_saw() {
    for (name, file, from, to, what) in [
        (
            "tpu/slice-up-and-down",
            "clusters/v6e-16.yaml",
            "maxReplicas: 2",
            "maxReplicas: 0",
            "manifests",
        ),
        (
            "tpu/slice-up-and-down",
            "clusters/v6e-16.yaml",
            "Seconds: 300",
            "Seconds: 30",
            "manifests",
        ),
        ("tpu/slice-up-and-down", "", "steps:", "stack: {ray: 2.50.1}\nsteps:", "stack"),
        (
            "tpu/slice-up-and-down",
            "",
            "steps:",
            "stack: {featureGates: {RayMultiHostIndexing: false}}\nsteps:",
            "stack",
        ),
        (
            "kuberay/gpu-group-added",
            "clusters/cpu-and-gpu.yaml",
            "Seconds: 10",
            "Seconds: 20",
            "manifests",
        ),
        ("jobs/multislice", "", "slices: 2", "slices: 3", "fleet"),
        ("pools/shared-a3-pool", "clusters/a3-job.yaml", "gpu: 4", "gpu: 8", "manifests"),
    ] {
        let sandbox = Sandbox::empty();
        common::run(
            Command::new("cp").args(["-r", "scenarios", "fixtures/hollow"]).arg(sandbox.path("")),
        )
        .exits(0);
        let scenario = format!("{name}.yaml");
        let replay = || sandbox.chipless(&format!("run scenarios/{scenario} --replay hollow"));
        replay().exits(0);
        let file = format!("scenarios/{}", if file.is_empty() { &scenario } else { file });
        sandbox.write(&file, edit(&sandbox.read(&file), from, to));
        assert!(replay().exits(2).contains(&format!("the scenario's {what} ha")), "{to}");
    }
}

#[test]
fn an_older_recording_of_a_run_that_failed_early_still_replays() {
    let more_pods = edit(common::JOB, "backoffLimit: 0", "parallelism: 3");
    let never_met = "expect: {nodes: 99, within: 1s}";
    let no_pods = "invariants: [{name: none, always: {kind: Pod, count: 0}}]";
    for (manifest, scenario) in [
        (cluster("v4-16"), format!("steps: [{never_met}, apply: cluster.yaml]")),
        (more_pods, format!("{no_pods}\nsteps: [apply: cluster.yaml]")),
    ] {
        let sandbox = Sandbox::new(&manifest, &scenario);
        sandbox.chipless("run scenario.yaml --record recordings").exits(1);
        let recording = sandbox.read("recordings/scenario.jsonl");
        let (header, entries) = recording.split_once('\n').unwrap();
        let mut header: Value = serde_json::from_str(header).unwrap();
        header.as_object_mut().unwrap().retain(|key, _| key != "scenario" && key != "inputs");
        sandbox.write("recordings/scenario.jsonl", format!("{header}\n{entries}"));
        let output = sandbox.chipless("run scenario.yaml --replay recordings").exits(1);
        assert!(output.contains("does not say which manifests"), "{output}");
    }
}

#[test]
fn scenarios_of_one_name_have_a_recording_each() {
    let sandbox = Sandbox::new(common::JOB, "metadata: {name: a/b}\nsteps: [apply: cluster.yaml]");
    sandbox.write(
        "twin.yaml",
        format!(
            "{HEADER}metadata: {{name: a b}}\nsteps: [apply: cluster.yaml, expect: {{nodes: 1}}]"
        ),
    );
    sandbox.write("elsewhere.yaml", format!("{HEADER}backends: [kind]\nsteps: [wait: 1s]"));
    for arguments in ["twin.yaml", ".", "."] {
        sandbox.chipless(&format!("run {arguments} --record recordings")).exits(0);
    }
    assert_eq!(fs::read_dir(sandbox.path("recordings")).unwrap().count(), 3);
    assert!(
        sandbox.chipless("run . --replay recordings").exits(0).ends_with("2 passed, 1 skipped\n")
    );
    sandbox.chipless("run scenario.yaml --replay recordings").exits(0);
}
