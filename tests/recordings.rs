//! The model and the judge, held to recordings of real runs. No cluster is needed.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::fs;

use common::{Sandbox, bundled, cluster, edit, gist, play_all};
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
