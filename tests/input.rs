//! These tests check that bad input gets exit status 2, with its cause and its place, and that
//! unusual but valid input is read.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use common::{HEADER, Sandbox, cluster, edit};
use insta::assert_snapshot;
use serde_json::{Value, json};

#[track_caller]
fn assert_refused(sandbox: &Sandbox, cause: &str, place: &str) {
    let output = sandbox.chipless("run scenario.yaml").exits(2);
    assert!(output.contains(cause) && output.contains(&format!("--> {place}:")), "{output}");
}

#[test]
fn an_error_shows_its_line() {
    let sandbox = Sandbox::new(
        &cluster("v4-16"),
        "steps:\n  - apply: cluster.yaml\n  - expect: {group: tpu, readypods: 4}\n",
    );
    assert_snapshot!(sandbox.chipless("run scenario.yaml").exits(2));
}

#[test]
fn a_bad_step_is_refused() {
    for (step, cause) in [
        ("createActor: {}", "did you mean `createActors`?"),
        ("wait: é: 1s", "mapping values are not allowed"),
        ("wait: \"1s", "unclosed quote"),
        ("settle", "a step is a verb and a colon"),
        ("{wait: 1s, settle: {}}", "a step has one verb"),
        ("wait: 5", "write a number and a unit"),
        ("apply: missing.yaml", "cannot read missing.yaml"),
        ("apply: {kind: Pod}", "needs `apiVersion`"),
        ("expect: {group: tpus, pods: 1}", "did you mean `tpu`?"),
        ("expect: {group: tpu}", "nothing to check"),
        ("expect: {pods: -1}", "a whole number, 0 or more"),
        ("expect: {pods: 1, for: 1m}", "`for` belongs to `hold`"),
        ("hold: {pods: 1}", "`hold` needs `for`"),
        ("scale: {minReplicas: 3}", "minReplicas at 3 and maxReplicas at 2"),
        ("killActors: [a-0, a-2]", "earlier steps made a (a-0 to a-1)"),
        ("killActors: []", "give a name"),
        ("createActors: {name: a, resources: {TPU: 4}}", "still have this name"),
        ("createActors: {name: b, resources: {TPU: 3}}", "1, 2, 4 or 8"),
        (
            "createActors: {name: b, resources: {nvidia.com/gpu: 1}}",
            "Ray calls this resource `GPU`",
        ),
        ("createActors: {name: b, count: 4000000000, resources: {CPU: 1}}", "200000 at most"),
    ] {
        let steps = format!(
            "steps:\n  - apply: cluster.yaml\n  - createActors: {{name: a, count: 2, resources: {{TPU: 4}}}}\n  - {step}\n"
        );
        assert_refused(&Sandbox::new(&cluster("v4-16"), &steps), cause, "scenario.yaml:6");
    }
}

#[test]
fn work_that_ray_would_refuse_is_refused() {
    let task = |fields| format!("submitTasks: {{name: a, runFor: 1s, resources: {fields}}}");
    let slice = |fields| format!("startJaxTrainer: {{name: a, tpu: v4, {fields}}}");
    for (step, cause) in [
        ("submitTasks: {name: a, resources: {CPU: 1}}".into(), "`runFor`"),
        (task("{CPU: 1}, maxRetry: 1"), "did you mean `maxRetries`?"),
        (task("{CPU: 1}, maxRetries: -2"), "or -1 for no limit"),
        (task("{GPU: 1.5}"), "whole GPUs, or a share of one"),
        (task("{CPU: 1}, labelSelector: {a: 'in(b'}"), r#"write "A", "!A""#),
        (task("{CPU: 1}, labelSelector: {a: !b }"), "in quotes"),
        (task("{CPU: 1}, labelSelector: {a b: c}"), "not the key of a label"),
        (task("{CPU: 1}, bundle: 0"), "needs a `placementGroup`"),
        (task("{CPU: 1}, placementGroup: pairs"), "earlier steps made pair"),
        (task("{CPU: 1}, placementGroup: pair, bundle: 2"), "has the bundles 0 to 1"),
        (task("{CPU: 2}, placementGroup: pair"), "more than a bundle of pair has"),
        (
            "createPlacementGroup: {name: a, bundles: [CPU: 1], bundleLabelSelector: []}".into(),
            "one selector for each",
        ),
        (
            "createPlacementGroup: {name: a, bundles: [CPU: 1], bundleLabelSelector: [a: !b ]}"
                .into(),
            "in quotes",
        ),
        (slice("topology: 2x2x3"), "the nearest are 2x2x4"),
        (slice("topology: 2x2x2, slices: 4000000000"), "200000 at most"),
        ("script: {pods: a, entrypoint: b}".into(), "give one of"),
        ("script: {applications: a, runFor: 1s}".into(), "`healthyAfter` or `failsAfter`"),
        ("script: {entrypoint: a, runFor: 1s, stoppedAfter: 1s}".into(), "or `stoppedAfter`"),
    ] {
        let group = "createPlacementGroup: {name: pair, count: 2, resources: {CPU: 1}}";
        let steps = format!("steps:\n  - apply: cluster.yaml\n  - {group}\n  - {step}\n");
        assert_refused(&Sandbox::new(&cluster("v4-16"), &steps), cause, "scenario.yaml:6");
    }
}

#[test]
fn a_bad_pool_is_refused() {
    for (pool, cause) in [
        ("{name: b, tpu: v6e, topology: 3x4}", "the nearest are 4x4, 2x4"),
        ("{name: b, tpu: v6, topology: 4x4}", "did you mean `v6e`?"),
        ("{name: b, tpu: v6e, topology: 4 by 4}", "not a TPU topology"),
        ("{name: b, tpu: v6e, topology: 4x4, nodes: 4}", "and no `nodes`"),
        ("{name: b, machineType: a3-highgpu-8}", "did you mean `a3-highgpu-8g`?"),
        ("{name: b, machineType: ct6e-standard-4t}", "give `tpu: v6e`"),
        ("{name: b, machineType: m5.large, labels: {spot: true}}", "put it in quotes"),
        ("{name: b, machineType: m5.large, labels: {a b: c}}", "Kubernetes would refuse"),
        ("{name: b, machineType: m5.large, nodes: 4000000000}", "limit of 200000 hosts"),
        ("{name: a-0, machineType: m5.large}", "could have the same names"),
        ("{name: system, machineType: m5.large}", "the pool that chipless adds"),
    ] {
        let text = format!(
            "fleet:\n  pools:\n    - {{name: a, tpu: v4, topology: 2x2x2}}\n    - {pool}\nsteps: [wait: 1s]"
        );
        assert_refused(&Sandbox::new("", &text), cause, "scenario.yaml:6");
    }
}

#[test]
fn a_bad_manifest_is_refused() {
    for (from, to, cause, line) in [
        ("200G", "200GB", "not a quantity", 37),
        ("minReplicas: 0", "minReplicas: 3", "more than `maxReplicas`", 24),
        ("name: demo", "name: Demo", "a lower-case letter", 5),
        ("rayStartParams: {}", "rayStartParams: {resources: '{\"A\": 1}'}", "quoted JSON", 27),
        ("num-cpus: \"0\"", "num-cpus: 0", "put it in quotes", 13),
        ("replicas: 0", "replicas: 0\n      replicas: 1", "duplicate", 24),
        ("groupName: tpu", "groupName: tpu_workers", "letters, digits and dashes", 22),
        ("limits: {cpu: \"24\"", "requests: {cpu: \"24\"", "google.com/tpu needs a limit", 36),
        ("numOfHosts: 2", "numOfHosts: 4", "a 2x2x2 slice has 2 hosts, and numOfHosts is 4", 22),
        (
            "gke-tpu-accelerator",
            "gke-tpu-acelerator",
            "did you mean `cloud.google.com/gke-tpu-accelerator`?",
            22,
        ),
        ("google.com/tpu:", "google.com/tpus:", "none has google.com/tpus", 22),
        ("2x2x2", "2x2x3", "the nearest are 2x2x4", 22),
        ("cpu: \"24\"", "cpu: \"999\"", "asks for 999 cpu, and a node has 239330m", 22),
        ("tpu-v4-podslice", "tpu-v9", "none has cloud.google.com/gke-tpu-accelerator=tpu-v9", 22),
    ] {
        let sandbox =
            Sandbox::new(&edit(&cluster("v4-16"), from, to), "steps: [apply: cluster.yaml]");
        assert_refused(&sandbox, cause, &format!("cluster.yaml:{line}"));
    }
}

#[test]
fn a_rayjob_or_a_rayservice_that_would_never_start_is_refused() {
    let submitter = "submitterPodTemplate: {spec: {containers: [{name: a, image: a}]}}";
    for (kind, field, cause) in [
        ("RayJob", "activeDeadlineSeconds: 0", "a deadline of 0"),
        ("RayJob", "clusterSelector: {app: demo}", "without the key `ray.io/cluster`"),
        ("RayJob", "deletionStrategy: {onSuccess: {policy: DeleteSelf}}", "and `onFailure`"),
        ("RayJob", submitter, "`restartPolicy: Never`"),
        ("RayJob", r#"entrypointResources: '{"GPU": 1}'"#, "without CPU and GPU"),
        ("RayJob", "entrypointNumGpus: 1.5", "a share of one"),
        ("RayService", "upgradeStrategy: {type: Rolling}", "any type but NewCluster"),
    ] {
        let owner = common::wrapped(&cluster("cpu"), kind);
        let manifest = edit(&owner, "\nspec:", &format!("\nspec:\n  {field}"));
        let sandbox = Sandbox::new(&manifest, "steps: [apply: cluster.yaml]");
        assert_refused(&sandbox, cause, "cluster.yaml:5");
    }
}

#[test]
fn a_toleration_that_kubernetes_refuses_is_refused() {
    for (toleration, cause) in [
        ("{key: a, operator: exists}", "is Equal or Exists"),
        ("{key: a, operator: Equals, value: b}", "is Equal or Exists"),
        ("{key: a, effect: NoScheduling}", "is NoSchedule, PreferNoSchedule or NoExecute"),
        ("{key: a, operator: Exists, value: b}", "has no `value`"),
        ("{value: b}", "needs `operator: Exists`"),
        ("{key: a, tolerationSeconds: 5}", "needs `effect: NoExecute`"),
    ] {
        let job = common::job_with(&format!("tolerations: [{toleration}]"));
        assert_refused(
            &Sandbox::new(&job, "steps: [apply: cluster.yaml]"),
            cause,
            "cluster.yaml:8",
        );
    }
}

#[test]
fn an_error_has_the_same_line_however_lines_end() {
    let sandbox = Sandbox::empty();
    for ending in ["\n", "\r\n", "\r"] {
        let text = format!("{HEADER}steps:\n  - wait: 1m\n  - wiat: 1m\n");
        sandbox.write("scenario.yaml", text.replace('\n', ending));
        assert_refused(&sandbox, "did you mean `wait`?", "scenario.yaml:5");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new(&cluster("v4-16"), "");
    let clean = format!(
        "{HEADER}steps:\n  - apply: cluster.yaml\n  - scale: {{replicas: 1}}\n  - expect: {{readyPods: 2}}\n  - settle:\n"
    );
    let play = |bytes: Vec<u8>| {
        sandbox.write("scenario.yaml", bytes);
        sandbox.chipless("run scenario.yaml -v").exits(0)
    };
    let expected = play(clean.clone().into());
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let merged = edit(&clean, "{replicas: 1}", "{<<: &one {replicas: 1}}");
    for text in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("---\n---\n{clean}---\n"),
        merged,
    ] {
        assert_eq!(play(text.clone().into()), expected, "{text}");
    }
    assert_eq!(play(utf16), expected);
}

#[test]
fn a_manifest_checks_the_same_however_it_was_saved() {
    let clean = cluster("v4-16");
    let check = |bytes: Vec<u8>| {
        let sandbox = Sandbox::empty();
        sandbox.write("cluster.yaml", bytes);
        let output = sandbox.chipless("check cluster.yaml").exits(0);
        let mut parts = output.split("cluster.yaml:");
        let first = parts.next().unwrap().to_owned();
        first + &parts.map(|it| it.trim_start_matches(char::is_numeric)).collect::<String>()
    };
    let object: Value = serde_saphyr::from_str(&clean).unwrap();
    let mut fetched = object.clone();
    let managed =
        json!([{"manager": "kubectl", "fieldsV1": {"f:spec": {".": {}, "f:template": {}}}}]);
    let added = json!({
        "metadata": {"uid": "0", "namespace": "team", "creationTimestamp": "2026-01-01T00:00:00Z", "managedFields": managed},
        "status": {"state": "ready", "head": {}},
    });
    json_patch::merge(&mut fetched, &added);
    let aliases = format!(
        "  annotations:\n    a: &a x\n{}",
        (0..500).map(|n| format!("    a{n}: *a\n")).collect::<String>()
    );
    let expected = check(clean.clone().into());
    for text in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\t\n"),
        format!("\u{feff}%YAML 1.2\n---\n{clean}...\n---\n# nothing\n---\n"),
        edit(&clean, "  name: demo\n", &format!("  name: demo\n{aliases}")),
        edit(&clean, "groupName: tpu", "<<: &group {groupName: tpu}"),
        edit(&edit(&clean, "cpu: \"24\"", "cpu: 24000m"), "200G", "2e11"),
        edit(&edit(&clean, "tpu: \"4\"", "tpu: 4"), "200G", "\"200000M\""),
        object.to_string(),
        format!("{object:#}").replace("  ", "\t"),
        serde_saphyr::to_string(&json!({"apiVersion": "v1", "kind": "List", "items": [fetched]}))
            .unwrap(),
    ] {
        assert_eq!(check(text.clone().into()), expected, "{text}");
    }
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(
            check(format!("\u{feff}{clean}").encode_utf16().flat_map(bytes).collect()),
            expected
        );
    }
}

#[test]
fn a_file_that_is_no_yaml_or_far_too_much_is_refused() {
    let bomb = |seed: &str, levels| {
        let level = |n| format!("k{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1);
        format!("k0: &a0 {seed}\n{}", (1..levels).map(level).collect::<String>())
    };
    for (content, why) in [
        (vec![], "is empty"),
        (vec![0xff, 0, 0xc0], "neither UTF-8 nor UTF-16"),
        (b"- ".repeat(100_000), "100 levels of nesting"),
        (b"[".repeat(100_000), "recursion limit"),
        (bomb(&"x".repeat(1 << 20), 8).into(), "64 MiB, with its aliases expanded"),
        (format!("{}---\n", bomb("x", 11)).repeat(1000).into(), "1000000 values"),
        (b"a: 1\n---\n".repeat(10_001), "10000 documents"),
        (b"#".repeat(17 << 20), "16 MiB"),
    ] {
        let sandbox = Sandbox::empty();
        sandbox.write("scenario.yaml", content);
        let output = sandbox.chipless("run scenario.yaml").exits(2);
        assert!(output.contains("scenario.yaml") && output.contains(why), "{why}: {output}");
    }
}
