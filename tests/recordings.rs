//! The model and the judge, held to recordings of real runs. No cluster is needed.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{fs, process::Command};

use common::{HEADER, Sandbox, bundled, cluster, edit, gist, play_all};
use serde_json::Value;

/// Each edit of `replicas` by the autoscaler, in order.
fn decisions(outcome: &Value) -> Vec<&str> {
    let events =
        outcome["timeline"].as_array().unwrap().iter().map(|event| event["text"].as_str().unwrap());
    let edits = events.filter_map(|text| text.strip_prefix("the autoscaler edits "));
    edits
        .filter(|edit| edit.contains("replicas "))
        .map(|edit| edit.split(", workersToDelete").next().unwrap())
        .collect()
}

fn recorded_on(backend: &str) -> Vec<(Value, Vec<Value>)> {
    let folder = fs::canonicalize(format!("fixtures/{backend}")).unwrap();
    let mut files = bundled();
    files.retain(|file| folder.join(file.file_name().unwrap()).with_extension("jsonl").exists());
    assert_eq!(files.len(), fs::read_dir(&folder).unwrap().count(), "a recording has no scenario");

    let real = play_all(&files, &format!("--no-skip --replay '{}'", folder.display()));
    let seeds: Vec<_> = (0..8).map(|seed| play_all(&files, &format!("--seed {seed}"))).collect();
    let modelled =
        |index: usize| seeds.iter().map(|outcomes| outcomes[index].clone()).collect::<Vec<_>>();
    let pairs = real.into_iter().enumerate().map(|(index, real)| (real, modelled(index)));
    pairs.filter(|(_, modelled)| modelled[0]["verdict"] != "skipped").collect()
}

#[test]
fn sim_ends_as_every_recorded_run_did() {
    for (real, modelled) in ["hollow", "kind"].into_iter().flat_map(recorded_on) {
        modelled.iter().for_each(|modelled| assert_eq!(gist(modelled), gist(&real)));
    }
}

/// Timing decides which hosts share a round, so it is enough that some seed has the same course.
#[test]
fn sim_makes_the_decisions_that_the_real_autoscaler_made() {
    for (real, modelled) in recorded_on("hollow") {
        let courses: Vec<_> = modelled.iter().map(decisions).collect();
        assert!(
            courses.contains(&decisions(&real)),
            "{}: {:?} is not in {courses:#?}",
            real["name"],
            decisions(&real)
        );
    }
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
    sandbox.chipless("run scenario.yaml --record tapes --json live.json").exits(1);
    sandbox
}

#[test]
fn a_replay_gives_the_same_failure_and_timeline() {
    let sandbox = recorded_sandbox();
    sandbox.chipless("run scenario.yaml --replay tapes --json replayed.json").exits(1);
    let [live, replayed] = ["live.json", "replayed.json"]
        .map(|file| serde_json::from_str::<Value>(&sandbox.read(file)).unwrap());
    for field in ["failure", "timeline", "invariants", "groups"] {
        assert_eq!(live["scenarios"][0][field], replayed["scenarios"][0][field], "{field}");
    }
}

#[test]
fn a_recording_that_is_damaged_or_stale_is_no_verdict() {
    let sandbox = recorded_sandbox();
    let tape = sandbox.read("tapes/scenario.jsonl");
    for (damaged, why) in [
        (tape.rsplit_once("{\"end\"").unwrap().0.to_owned(), "cut short"),
        (edit(&tape, "\"recording\":1", "\"recording\":2"), "version 1 only"),
        (edit(&tape, "wait: 1m", "wait: 2m"), "steps have changed"),
        (tape.replacen("\"ms\":0", "\"ms\":-1", 1), "scenario.jsonl:2: this is no entry"),
    ] {
        sandbox.write("tapes/scenario.jsonl", damaged);
        let output = sandbox.chipless("run scenario.yaml --replay tapes").exits(2);
        assert!(output.contains(why), "{output}");
    }
}

#[test]
fn a_recording_replays_only_against_the_inputs_that_it_was_made_with() {
    let sandbox = recorded_sandbox();
    let (manifest, scenario) = (sandbox.read("cluster.yaml"), sandbox.read("scenario.yaml"));
    let replay = |manifest: &str, more: &str, flags: &str| {
        sandbox.write("cluster.yaml", manifest);
        sandbox.write("scenario.yaml", format!("{scenario}{more}"));
        sandbox.chipless(&format!("run scenario.yaml --replay tapes {flags}"))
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
    assert!(replay(&tidied, "", "").exits(1).contains("busy-hosts-kept broke"));
}

/// Those in `fixtures` are from the first release, whose header does not name its inputs.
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
        sandbox.chipless("run scenario.yaml --record tapes").exits(1);
        let tape = sandbox.read("tapes/scenario.jsonl");
        let (header, entries) = tape.split_once('\n').unwrap();
        let mut header: Value = serde_json::from_str(header).unwrap();
        header.as_object_mut().unwrap().retain(|key, _| key != "scenario" && key != "inputs");
        sandbox.write("tapes/scenario.jsonl", format!("{header}\n{entries}"));
        let output = sandbox.chipless("run scenario.yaml --replay tapes").exits(1);
        assert!(output.contains("does not name its inputs"), "{output}");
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
        sandbox.chipless(&format!("run {arguments} --record tapes")).exits(0);
    }
    assert_eq!(fs::read_dir(sandbox.path("tapes")).unwrap().count(), 3);
    assert!(sandbox.chipless("run . --replay tapes").exits(0).ends_with("2 passed, 1 skipped\n"));
    sandbox.chipless("run scenario.yaml --replay tapes").exits(0);
}
