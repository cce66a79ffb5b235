//! These tests check that no file is lost or overlooked, and that a user's text stays text.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{fs, os::unix::fs::symlink};

use common::{HEADER, JOB, Sandbox, cluster, edit};
use serde_json::Value;

fn sandbox() -> Sandbox {
    Sandbox::new(JOB, "steps: [apply: cluster.yaml]")
}

#[test]
fn a_report_replaces_only_an_earlier_one_or_an_empty_file() {
    let sandbox = sandbox();
    symlink("cluster.yaml", sandbox.path("link")).unwrap();
    sandbox.write("notes.json", "{\"version\": 1}");
    for flag in ["--junit", "--json", "--html"] {
        for file in ["scenario.yaml", "cluster.yaml", "link", "notes.json", "new/../cluster.yaml"] {
            let output = sandbox.chipless(&format!("run {flag} {file} scenario.yaml")).exits(2);
            assert!(output.starts_with("error") && output.contains(file), "{output}");
        }
        sandbox.write("report", "");
        for seed in [1, 2] {
            sandbox.chipless(&format!("run scenario.yaml --seed {seed} {flag} report")).exits(0);
        }
    }
    assert_eq!(
        [sandbox.read("cluster.yaml"), sandbox.read("notes.json")],
        [JOB, "{\"version\": 1}"]
    );
    assert!(sandbox.chipless("watch --json cluster.yaml").exits(2).contains("no such report"));
}

#[test]
fn two_reports_to_one_path_are_refused() {
    let sandbox = sandbox();
    for flags in ["--json a --junit ./a", "--json - --html -", "--json - --junit /dev/stdout"] {
        let output = sandbox.chipless(&format!("run scenario.yaml {flags}")).exits(2);
        assert!(output.contains("another report goes there"), "{output}");
    }
}

#[test]
fn a_report_has_standard_output_to_itself() {
    let sandbox = sandbox();
    let ran = sandbox.chipless("run scenario.yaml --json -");
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["summary"]["passed"], 1);
    assert!(ran.stderr.starts_with("PASS") && !sandbox.path("-").exists());
}

#[test]
fn a_folder_plays_or_names_every_file_that_looks_like_a_scenario() {
    let elsewhere = sandbox();
    let sandbox = sandbox();
    let scenario = sandbox.read("scenario.yaml");
    symlink(elsewhere.path(""), sandbox.path("linked")).unwrap();
    symlink(".", sandbox.path("loop")).unwrap();
    sandbox.write("loud.YAML", &scenario);
    sandbox.write("as.json", serde_saphyr::from_str::<Value>(&scenario).unwrap().to_string());
    sandbox.write("pipeline.yaml", "steps: [{script: make}, {name: builder}, {wait: ~}]");
    assert!(sandbox.chipless("run . --json r.json").exits(0).ends_with("4 scenarios: 4 passed\n"));

    sandbox.write("bare.yaml", edit(&scenario, HEADER, ""));
    fs::remove_file(elsewhere.path("scenario.yaml")).unwrap();
    symlink("nowhere", elsewhere.path("scenario.yaml")).unwrap();
    let output = sandbox.chipless("run .").exits(2);
    assert!(output.contains("BAD   bare") && output.ends_with("3 passed, 2 invalid\n"), "{output}");
}

#[test]
fn no_text_of_a_file_steers_the_terminal_or_forges_a_line() {
    const EVIL: &str = r#""a\nPASS  forged\r\e[2J\x9b\u202e""#;
    let steps = format!(
        "metadata: {{name: {EVIL}}}
knownFailures: [{{invariant: demand-served, reason: {EVIL}}}]
steps:
  - apply: cluster.yaml
  - createActors: {{name: \"a\\nPASS\\e\", resources: {{TPU: 4}}}}
  - createActors: {{name: b, resources: {{{EVIL}: 1}}}}
  - settle: {{}}
  - expect: {{kind: Pod, name: {EVIL}, within: 1s}}"
    );
    let sandbox = Sandbox::new(&cluster("v4-16"), &steps);
    sandbox.write("field.yaml", format!("{HEADER}{EVIL}: 1"));
    sandbox.write("a\nPASS\x1b.yaml", edit(JOB, "name: train", &format!("name: {EVIL}")));
    sandbox.write("kind.yaml", format!("{{apiVersion: a/v1, kind: {EVIL}, spec: {{gpu: 1}}}}"));
    for command in [
        "run scenario.yaml -v",
        "run field.yaml",
        "nodes field.yaml",
        "check .",
        "hardware 'a\nPASS\x1b'",
    ] {
        let ran = sandbox.chipless(command);
        let output = ran.stdout + &ran.stderr;
        let is_harmless = |c: char| c == '\n' || !(c.is_control() || c == '\u{202e}');
        assert!(
            output.to_uppercase().contains("PASS") && output.chars().all(is_harmless),
            "{output:?}"
        );
        assert!(!output.lines().any(|line| line.to_uppercase().starts_with("PASS")), "{output}");
    }
}
