//! These tests check the verdicts, exit statuses and output of `chipless run`.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::fs;

use common::{HEADER, Sandbox, cluster, edit};
use insta::assert_snapshot;
use serde_json::Value;

const TWO_ACTORS: &str = "steps:
  - apply: cluster.yaml
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {group: tpu, aliveActors: 2, within: 1m}
";

fn bundled_folder() -> String {
    fs::canonicalize("scenarios").unwrap().display().to_string()
}

#[test]
fn the_bundled_scenarios_pass_whatever_the_seed() {
    for seed in 0..10 {
        let output = Sandbox::empty()
            .chipless(&format!("run --seed {seed} '{}'", bundled_folder()))
            .exits(0);
        assert!(output.ends_with(", 25 skipped\n"), "{output}");
    }
}

#[test]
fn the_same_seed_gives_the_same_bytes() {
    let sandbox = Sandbox::empty();
    let play = |seed| {
        let output = sandbox
            .chipless(&format!(
                "run '{}' -v --seed {seed} --json r.json --junit r.xml",
                bundled_folder()
            ))
            .exits(0);
        [output, sandbox.read("r.json"), sandbox.read("r.xml")]
    };
    assert_eq!(play(5), play(5));
    assert_ne!(play(5)[0], play(6)[0]);
}

#[test]
fn a_broken_invariant_explains_itself() {
    let sandbox = Sandbox::new(
        &cluster("v4-16"),
        &format!("{TWO_ACTORS}  - killActors: trainer-1\n  - wait: 1m\n"),
    );
    assert_snapshot!(sandbox.chipless("run scenario.yaml --junit r.xml --json r.json").exits(1));
    assert_snapshot!(sandbox.read("r.xml").lines().take(6).collect::<Vec<_>>().join("\n"));

    let report: Value = serde_json::from_str(&sandbox.read("r.json")).unwrap();
    let failure = &report["scenarios"][0]["failure"];
    assert_eq!(report["exitStatus"], 1);
    assert_eq!(report["summary"]["failed"], 1);
    assert_eq!(failure["invariant"], "busy-hosts-kept");
    assert_eq!(failure["step"]["line"], 8);
    assert_eq!(report["scenarios"][0]["invariants"]["status-matches"], "not-judged");
}

#[test]
fn a_pending_pod_is_told_what_rules_out_each_pool() {
    let fleet = "fleet:
  pools:
    - {name: other-shape, tpu: v4, topology: 2x2x4}
    - {name: reserved, tpu: v4, topology: 2x2x2, taints: [{key: team, value: red, effect: NoSchedule}]}
    - {name: small, tpu: v4, topology: 2x2x2}
";
    let greedy = edit(&cluster("v4-16"), r#"cpu: "24""#, r#"cpu: "240""#);
    assert_snapshot!(
        Sandbox::new(&greedy, &format!("{fleet}{TWO_ACTORS}"))
            .chipless("run scenario.yaml")
            .exits(1)
    );
}

#[test]
fn part_of_a_tpu_host_is_refused_by_gke_or_else_by_the_kubelet() {
    let half = edit(
        &edit(&cluster("v5e-4"), r#"tpu: "4""#, r#"tpu: "2""#),
        "minReplicas: 0",
        "minReplicas: 1",
    );
    let play = |cluster: &str| {
        Sandbox::new(cluster, "steps: [apply: cluster.yaml]").chipless("run scenario.yaml").exits(1)
    };
    assert!(play(&half).contains("GKE refuses the pods of demo/tpu: Invalid resource requests"));
    let skip = "metadata: {annotations: {cloud.google.com/skip-tpu-webhook-check: 'true'}}";
    let output =
        play(&edit(&half, "      template:\n", &format!("      template:\n        {skip}\n")));
    assert!(
        output.contains("bounded-churn broke") && output.contains("you must request all 4 chips"),
        "{output}"
    );
}

#[test]
fn several_hosts_on_single_host_slices_are_caught() {
    let wrong = edit(&cluster("v5e-4"), "numOfHosts: 1", "numOfHosts: 2");
    let fleet = "fleet: {pools: [{name: v5e, tpu: v5e, topology: 2x2, slices: 2}]}\n";
    let output = Sandbox::new(&wrong, &format!("{fleet}{TWO_ACTORS}"))
        .chipless("run scenario.yaml")
        .exits(1);
    assert!(
        output.contains(
            "GKE would refuse demo/tpu: at 4 chips a pod, a 2x2 slice needs numOfHosts 1"
        ),
        "{output}"
    );
    assert!(output.contains("one-replica-one-slice broke"), "{output}");
}

#[test]
fn a_hold_fails_the_moment_that_it_stops_being_true() {
    let steps =
        format!("{TWO_ACTORS}  - killActors: trainer\n  - hold: {{replicas: 1, for: 1h}}\n");
    let failure = &Sandbox::new(&cluster("v4-16"), &steps).simulate(0)["failure"];
    assert_eq!([&failure["expected"], &failure["seen"]], ["replicas: 1, for 1h", "replicas: 0"]);
    assert!(failure["at"].as_f64().unwrap() < 70.0);
}

#[test]
fn a_cluster_that_never_settles_fails() {
    let lost_head = edit(
        &cluster("v4-16"),
        "      spec:\n        containers:",
        "      spec:\n        nodeSelector: {a: b}\n        containers:",
    );
    let output = Sandbox::new(&lost_head, "fleet: {pools: []}\nsteps: [apply: cluster.yaml]")
        .chipless("run scenario.yaml")
        .exits(1);
    assert!(
        output.contains("the cluster to settle within 10m") && output.contains("wants a=b"),
        "{output}"
    );
}

#[test]
fn two_clusters_that_compete_for_one_slice_settle_and_count_their_own_actors() {
    let fixed = |name| {
        edit(&edit(&cluster("v4-16"), "name: demo", name), "minReplicas: 0", "minReplicas: 1")
    };
    let steps = "fleet: {pools: [{name: v4, tpu: v4, topology: 2x2x2}]}
steps:
  - apply: cluster.yaml
  - settle: {}
  - apply: late.yaml
  - settle: {}
  - createActors: {cluster: early, name: a, resources: {TPU: 4}}
  - expect: {cluster: early, readyPods: 2, aliveActors: 1}
  - hold: {cluster: late, pods: 2, readyPods: 0, aliveActors: 0, for: 1m}
";
    let sandbox = Sandbox::new(&fixed("name: early"), steps);
    sandbox.write("late.yaml", fixed("name: late"));
    let output = sandbox.chipless("run scenario.yaml").exits(0);
    assert!(output.contains("note: at the end, no node fits late-tpu-worker-"), "{output}");
}

#[test]
fn a_derived_fleet_leaves_room_for_a_small_group_on_a_big_ones_machines() {
    let anywhere = edit(
        &cluster("h100"),
        "cloud.google.com/gke-accelerator: nvidia-h100-80gb",
        "kubernetes.io/os: linux",
    );
    let big = edit(&anywhere, "maxReplicas: 2", "maxReplicas: 1");
    let small = big
        .split_once("workerGroupSpecs:\n")
        .unwrap()
        .1
        .replace("groupName: gpu", "groupName: small");
    let small = edit(
        &edit(&small, r#""96", memory: 800Gi, nvidia.com/gpu: "4""#, "1, nvidia.com/gpu: 1"),
        "minReplicas: 0",
        "minReplicas: 1",
    );
    let steps = "steps: [apply: cluster.yaml, settle: {}, createActors: {name: a, resources: {GPU: 4}}, expect: {aliveActors: 1}]";
    Sandbox::new(&(big + &small), steps).chipless("run scenario.yaml").exits(0);
}

#[test]
fn an_actor_that_never_starts_is_explained() {
    let sixteen =
        edit(&edit(&cluster("v4-16"), "numOfHosts: 2", "numOfHosts: 16"), "2x2x2", "4x4x4");
    for (manifest, actors, why) in [
        (cluster("v4-16"), "{TPU: 4}", "demand-served broke"),
        (cluster("v4-16"), "{TPUs: 4}", "no group's hosts offer that"),
        (sixteen, "{TPU: 4}", "raise AUTOSCALER_MAX_CONCURRENT_LAUNCHES"),
        (
            edit(&cluster("v4-16"), "Autoscaling: true", "Autoscaling: false"),
            "{TPU: 4}",
            "has no autoscaler",
        ),
        (cluster("h100"), "{GPU: 0.6, seats: 1}", "pending for {GPU: 0.6, seats: 1}"),
        (
            cluster("h100"),
            "{GPU: 1}, labelSelector: {ray.io/accelerator-type: H100}",
            "autoscaler does not know that new hosts of demo/gpu would offer that",
        ),
    ] {
        let steps = format!(
            "steps: [apply: cluster.yaml, createActors: {{name: a, resources: {actors}}}, expect: {{aliveActors: 1}}]"
        );
        let output = Sandbox::new(&manifest, &steps).chipless("run scenario.yaml").exits(1);
        assert!(output.contains(why), "{output}");
    }
}

#[test]
fn the_readme_shows_what_its_scenario_prints() {
    let readme = fs::read_to_string("README.md").unwrap();
    let block = |language| {
        readme.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
    };
    let sandbox = Sandbox::empty();
    sandbox.write("raycluster.yaml", cluster("v6e-16"));
    sandbox.write("scenario.yaml", block("yaml"));
    let output = sandbox.chipless("run scenario.yaml").exits(1);
    assert!(output.starts_with(block("text")), "{output}");
}

#[test]
fn a_known_failure_must_appear_unless_it_is_a_side_effect() {
    let play = |entry: &str| {
        Sandbox::new(&cluster("v4-16"), &format!("knownFailures: [{entry}]\n{TWO_ACTORS}"))
            .chipless("run scenario.yaml")
    };
    assert!(
        play("{invariant: demand-served, reason: r}")
            .exits(1)
            .contains("demand-served to be broken")
    );
    assert!(
        play("{invariant: demand-served, reason: r, sideEffect: true}")
            .exits(0)
            .starts_with("PASS")
    );
}

#[test]
fn of_several_exit_statuses_the_highest_wins() {
    let sandbox = Sandbox::new(&cluster("v4-16"), TWO_ACTORS);
    sandbox.write("skipped.yaml", format!("{HEADER}backends: [hollow, kind]\n{TWO_ACTORS}"));
    assert!(sandbox.chipless("run .").exits(0).ends_with("2 scenarios: 1 passed, 1 skipped\n"));
    sandbox.chipless("run . --no-skip").exits(1);
    sandbox.write("typo.yaml", format!("{HEADER}stepz: []"));
    assert!(
        sandbox.chipless("run . --no-skip").exits(2).ends_with("1 passed, 1 failed, 1 invalid\n")
    );
    let without_tools = common::run(
        sandbox.command("run . --backend kind").env("PATH", "").env_remove("CHIPLESS_OFFLINE"),
    );
    assert!(without_tools.exits(3).contains("needs a running docker or podman"));
}

#[test]
fn the_ambient_kube_context_is_never_used() {
    let sandbox = Sandbox::new(&cluster("v4-16"), TWO_ACTORS);
    sandbox.write("ambient", "not a kubeconfig");
    let run = |arguments| common::run(sandbox.command(arguments).env("KUBECONFIG", "ambient"));
    assert!(run("run scenario.yaml").exits(0).contains("on sim"));
    assert!(run("status").exits(0).contains("No cluster is up"));
    assert!(
        run("run scenario.yaml --context named").exits(2).contains("cannot use the kubeconfig")
    );
}

#[test]
fn names_stay_text_in_a_junit_report() {
    let sandbox = Sandbox::new(
        &cluster("v4-16"),
        &format!("metadata: {{name: '<a href=\"x\">&'}}\n{TWO_ACTORS}"),
    );
    sandbox.chipless("run scenario.yaml --junit reports/r.xml").exits(0);
    assert!(
        sandbox
            .read("reports/r.xml")
            .contains(r#"<testcase name="&lt;a href=&quot;x&quot;&gt;&amp;""#)
    );
}
