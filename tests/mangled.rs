//! These tests damage good files at random, and check that chipless does not crash on them.
//! `PROPTEST_CASES` sets how many files of each format are tried.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{fs, os::unix::fs::symlink};

use chipless::Scenario;
use common::{Sandbox, cluster};
use itertools::Itertools;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

#[rustfmt::skip]
const ODD_VALUES: &[&str] = &[
    "0", "-1", "3", "1.5", "1e30", "4294967295", "2147483647", "99999999999999999999", ".inf",
    "null", "true", "[]", "{}", "[[]]", r#""""#, "é", "*", "*a", "0x0", "0x0x0",
    "65536x65536x65536", "9Ei", "1n", "0s", "365d", "${", "${X}", "{{X}}", "$é", "a/b/c", "..",
    r#"'{"a":-1}'"#, r#"'"{\"a\":1e99}"'"#,
];

/// Generates one of `texts` with a few words replaced, or lines dropped or doubled.
fn mangled(texts: Vec<String>) -> impl Strategy<Value = String> {
    let edit = (any::<Index>(), any::<Index>(), select(ODD_VALUES), 0..8);
    (select(texts), vec(edit, 1..3)).prop_map(|(text, edits)| {
        let mut lines =
            text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect_vec();
        for (line, word, odd, how) in edits {
            let at = line.index(lines.len());
            let line = lines[at].clone();
            let starts = line.match_indices(':').map(|(colon, _)| colon + 1).collect_vec();
            lines[at] = match how {
                0 => String::new(),
                1 => format!("{line}\n{line}"),
                _ if starts.is_empty() => line + odd,
                _ => {
                    let (before, after) = line.split_at(*word.get(&starts));
                    format!("{before} {odd}{}", after.trim_start_matches(|c| !",}]".contains(c)))
                }
            };
        }
        lines.join("\n") + "\n"
    })
}

fn manifests() -> Vec<String> {
    let files = fs::read_dir("scenarios/clusters").unwrap().map(|file| file.unwrap().path());
    let texts = files.sorted().map(|file| fs::read_to_string(file).unwrap());
    texts.chain([common::LAUNCHER.into()]).collect()
}

fn scenarios() -> Vec<String> {
    common::bundled().into_iter().map(|file| fs::read_to_string(file).unwrap()).collect()
}

const STEPS: &str = "steps: [apply: cluster.yaml, createActors: {name: a, count: 2, resources: {TPU: 4}}, wait: 1m]";

fn recordings() -> Vec<String> {
    let sandbox = Sandbox::new(&cluster("v4-16"), STEPS);
    sandbox.chipless("run scenario.yaml --record .").exits(0);
    vec![sandbox.read("scenario.jsonl")]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_manifest_is_checked_or_refused(text in mangled(manifests())) {
        let ran = Sandbox::new(&text, "").chipless("check cluster.yaml --set NAME=a --set POOL=a");
        prop_assert!(ran.status <= 2, "{}", ran.stderr);
    }

    #[test]
    fn a_scenario_is_read_or_refused_with_its_place(text in mangled(scenarios())) {
        let sandbox = Sandbox::empty();
        symlink(fs::canonicalize("scenarios/clusters")?, sandbox.path("clusters"))?;
        fs::create_dir(sandbox.path("mangled"))?;
        sandbox.write("mangled/scenario.yaml", text);
        if let Err(error) = Scenario::load(sandbox.path("mangled/scenario.yaml")) {
            prop_assert!(error.to_string().contains(".yaml"), "{}", error);
        }
    }

    #[test]
    fn a_recording_is_judged_or_refused(text in mangled(recordings())) {
        let sandbox = Sandbox::new(&cluster("v4-16"), STEPS);
        sandbox.write("scenario.jsonl", text);
        let ran = sandbox.chipless("run scenario.yaml --replay . --html page.html");
        prop_assert!(ran.status <= 3, "{}{}", ran.stdout, ran.stderr);
    }
}
