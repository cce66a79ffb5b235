//! These tests cover the JSON Schema, shell completions, the HTML report and the `-f` filter.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{fs, path::PathBuf, process::Command};

use common::{HEADER, Sandbox, cluster, edit, run};
use serde_json::Value;

#[test]
#[ignore = "needs check-jsonschema"]
fn the_schema_takes_every_bundled_scenario_and_no_typo() {
    let sandbox = Sandbox::empty();
    sandbox.write("schema.json", sandbox.chipless("schema").exits(0));
    let check = |files: &[PathBuf]| {
        run(Command::new("check-jsonschema")
            .arg("--schemafile")
            .arg(sandbox.path("schema.json"))
            .args(files))
    };
    sandbox.write(
        "fleet.yaml",
        "{apiVersion: chipless.test/v1, kind: Fleet, pools: [{name: a, tpu: v4}]}",
    );
    check(&[common::bundled(), vec![sandbox.path("fleet.yaml")]].concat()).exits(0);
    for step in [
        "wiat: 1m",
        "expect: {redyPods: 1}",
        "fault: {kind: fire}",
        "{wait: 1m, settle: {}}",
        "expect: {pods: 1, for: 1m}",
        "hold: {pods: 1}",
        "patch: {kind: Job, name: a}",
        "delete: {kind: Job, name: a, merge: {}}",
    ] {
        sandbox.write("typo.yaml", format!("{HEADER}steps:\n  - {step}"));
        assert!(check(&[sandbox.path("typo.yaml")]).exits(1).contains("$.steps[0]"), "{step}");
    }
}

#[test]
fn the_schema_describes_every_step_and_its_fields() {
    let schema: Value =
        serde_json::from_str(&Sandbox::empty().chipless("schema").exits(0)).unwrap();
    let steps = &schema["else"]["properties"]["steps"]["items"]["properties"];
    for (verb, body) in steps.as_object().unwrap() {
        assert!(body["description"].is_string(), "{verb}");
        for (name, field) in body["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{verb}.{name}");
        }
    }
}

#[test]
fn completions_know_the_verbs() {
    assert!(Sandbox::empty().chipless("completions bash").exits(0).contains("--differential"));
}

#[test]
fn the_page_shows_the_breach_and_keeps_names_as_text() {
    let steps = "metadata: {name: '<script>x</script>'}
steps:
  - apply: cluster.yaml
  - createActors: {name: '<img src=x>', count: 2, resources: {TPU: 4}}
  - expect: {aliveActors: 2}
  - killActors: '<img src=x>-1'
  - wait: 1m
";
    let sandbox = Sandbox::new(&edit(&cluster("v4-16"), "maxReplicas: 2", "maxReplicas: 1"), steps);
    sandbox.chipless("run scenario.yaml --html r.html --junit r.xml").exits(1);
    let page = sandbox.read("r.html");
    for part in [
        ">tpu-0-1</text>",
        "class=busy",
        "class=decision",
        ">busy-hosts-kept</text>",
        "&lt;img src=x&gt;-0",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert!(
        [page, sandbox.read("r.xml")]
            .iter()
            .all(|report| !report.contains("<script") && !report.contains("<img"))
    );
}

#[test]
fn a_filter_selects_by_name() {
    let bundled = fs::canonicalize("scenarios").unwrap();
    let play = |filter| Sandbox::empty().chipless(&format!("run '{}' {filter}", bundled.display()));
    assert!(play("-f 'placement*pack' -f gpu-actor").exits(0).contains("3 scenarios: 3 passed"));
    assert!(play("-f nothing-at-all").exits(2).contains("no scenario has such a name"));
}
