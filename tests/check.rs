//! `chipless check`: each error is made by breaking a good manifest.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::fs::{self, File};

use common::{LAUNCHER, Sandbox, cluster, edit, run};
use insta::assert_snapshot;

const SELECTOR: &str = "cloud.google.com/gke-tpu-topology: 2x2x2";
const LEADER_WORKER_SET: &str = "apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: serve}
spec:
  leaderWorkerTemplate:
    size: 4
    workerTemplate:
      spec:
        nodeSelector: {cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice, cloud.google.com/gke-tpu-topology: 4x4}
        containers: [{name: main, image: serve, resources: {limits: {google.com/tpu: 4}}}]
";

#[track_caller]
fn says(manifest: &str, flags: &str, status: i32, words: &str) {
    let output =
        Sandbox::new(manifest, "").chipless(&format!("check cluster.yaml {flags}")).exits(status);
    assert!(output.contains(words), "`{words}` is not in\n{output}");
}

fn multislice() -> String {
    edit(&cluster("multislice"), "${LABELS}", "")
}

#[test]
fn a_good_cluster_is_told_its_hardware_and_its_exposure() {
    let sandbox = Sandbox::new(&cluster("v4-16"), "");
    assert_snapshot!(sandbox.chipless("check cluster.yaml").exits(0));
    sandbox.chipless("check cluster.yaml --strict").exits(1);
    says(&cluster("v5e-4"), "--strict", 0, "grows from 0 to 2 replicas, and back after 30s");
}

#[test]
fn each_error_has_its_line_its_cause_and_its_fix() {
    for (from, to, words) in [
        (
            "numOfHosts: 2",
            "numOfHosts: 3",
            "yaml:26: a 2x2x2 slice has 2 hosts, and tpu runs 3 pods together\n               fix: set numOfHosts to 2",
        ),
        ("2x2x2", "2x2x3", "yaml:32: there is no tpu-v4-podslice of topology 2x2x3"),
        ("tpu-v4-podslice", "tpu-v4-slice", "fix: write tpu-v4-podslice"),
        ("tpu: \"4\"", "tpu: \"2\"", "yaml:37: a pod must take a whole host"),
        (SELECTOR, "team: red", "fix: add cloud.google.com/gke-tpu-topology to the nodeSelector"),
        ("gke-tpu-topology", "gke-tpu-topolgy", "fix: write cloud.google.com/gke-tpu-topology"),
        ("cpu: \"24\"", "cpu: \"400\"", "it asks for 400 cpu"),
        ("memory: 200G", "memory: 2000G", "memory, and a node has"),
        ("cpu: \"4\"", "cpu: \"4000\"", "no machine has 4000 cpu"),
        ("minReplicas: 0", "minReplicas: 3", "`minReplicas` is more than `maxReplicas`"),
        (
            SELECTOR,
            &format!("{SELECTOR}\n            rack: 7"),
            "expected a string\n               fix: put it in quotes",
        ),
        (
            "- name: ray-worker",
            "- name: ray-worker\n              ports: [{containerPort: http}]",
            "expected a whole number",
        ),
        ("version: v2", "version: v2\n    upscalingMode: Conservative", "can never grow on demand"),
    ] {
        says(&edit(&cluster("v4-16"), from, to), "", 1, words);
    }
    says(
        &edit(&cluster("gpu"), "gpu: \"1\"", "gpu: \"17\""),
        "",
        1,
        "it asks for 17 nvidia.com/gpu",
    );
    says(
        &edit(&multislice(), "parallelism: 4", "parallelism: 2"),
        "",
        1,
        "set parallelism and completions to 4",
    );
    says(&edit(&multislice(), "name: llm", "name: LLM 7"), "", 1, "a name is lower-case letters");
    says(&edit(&multislice(), "kind: JobSet", "kind: JobSet."), "", 2, "ASCII letters and digits");
    says(&edit(LEADER_WORKER_SET, "size: 4", "size: 2"), "", 1, "set size to 4");
    says(&cluster("v6e-64"), "", 1, "set AUTOSCALER_MAX_CONCURRENT_LAUNCHES to 16");
    says(&cluster("v6e-64-raised"), "", 0, "and back after");
    says(
        &common::slices("tpu7x", "16x16x16", 1024, 1),
        "",
        1,
        "Ray starts with 1000 hosts at most",
    );
}

#[test]
fn multislice_jobs_are_warned_without_exclusive_placement() {
    says(&multislice(), "--strict", 0, "8 pods are placed");
    says(&edit(&multislice(), "exclusive-topology", "other"), "", 0, "fix: annotate the JobSet");
    says(
        &edit(&multislice(), "spec:\n  failurePolicy", "spec:\n  suspend: true\n  failurePolicy"),
        "",
        0,
        "8 pods are placed",
    );
    says(LEADER_WORKER_SET, "--strict", 0, "v6e 4x4 on ct6e-standard-4t");
}

#[test]
fn what_works_on_a_real_cloud_is_assumed_and_is_no_error() {
    let selecting = |label: &str| (SELECTOR, format!("{SELECTOR}\n            {label}"));
    let in_the_pod = |field: &str| {
        ("          nodeSelector:", format!("          {field}\n          nodeSelector:"))
    };
    for ((from, to), words) in [
        (selecting("cloud.google.com/gke-spot: \"true\""), "spot"),
        (
            selecting("cloud.google.com/gke-nodepool: mine"),
            "have cloud.google.com/gke-nodepool=mine",
        ),
        (selecting("cloud.google.com/machine-family: ct9"), "the catalogue has none"),
        ((SELECTOR, "cloud.google.com/compute-class: tpus".into()), "its compute class chooses"),
        (
            ("memory: 200G", "memory: 200G, ephemeral-storage: 1000Gi".into()),
            "1000Gi of ephemeral-storage",
        ),
        (("memory: 200G", "memory: 200G, rdma/hca: 1".into()), "rdma/hca"),
        (in_the_pod("serviceAccountName: trainer"), "the service account trainer"),
        (
            in_the_pod(
                "volumes: [{name: a, csi: {driver: gcsfuse}}, {name: b, persistentVolumeClaim: {claimName: data}}]",
            ),
            "the CSI driver gcsfuse, the claim data",
        ),
        (in_the_pod("resourceClaims: [{name: a, resourceClaimName: b}]"), "DRA claims"),
    ] {
        says(&edit(&cluster("v4-16"), from, &to), "", 0, words);
    }
    let annotated = "metadata: {annotations: {cloud.google.com/gke-tpu-slice-topology: 2x2x2}}\n        spec:\n          nodeSelector";
    let annotated =
        edit(&edit(&cluster("v4-16"), SELECTOR, ""), "spec:\n          nodeSelector", annotated);
    says(&annotated, "", 0, "2 slices of v4 2x2x2");
}

#[test]
fn a_fleet_that_is_too_small_is_an_error() {
    let sandbox = Sandbox::new(&cluster("v4-16"), "");
    for (slices, status) in [(1, 1), (2, 0)] {
        let pool = format!("{{name: v4, tpu: v4, topology: 2x2x2, slices: {slices}}}");
        sandbox.write(
            "fleet.yaml",
            format!("apiVersion: chipless.test/v1\nkind: Fleet\npools: [{pool}]"),
        );
        let output = sandbox.chipless("check cluster.yaml --fleet fleet.yaml").exits(status);
        assert_eq!(output.contains("no node fits"), status == 1, "{output}");
    }
}

#[test]
fn placeholders_need_values_only_where_they_bear_on_placement() {
    let harmless = edit(
        &edit(&cluster("v5e-4"), "rayproject/ray:2.61.0", "{{ .Values.image }}"),
        "name: demo",
        "name: ${JOB_NAME}",
    );
    says(&harmless, "", 0, "grows from 0 to 2");
    let decisive = edit(
        &edit(&harmless, "maxReplicas: 2", "maxReplicas: $MOST"),
        "topology: 2x2",
        "topology: {{SHAPE}}",
    );
    says(&decisive, "", 2, "placement depends on MOST, SHAPE");
    says(&decisive, "--set MOST=3 --set SHAPE=2x2", 0, "grows from 0 to 3");
}

#[test]
fn one_bad_document_does_not_stop_the_rest() {
    let text = format!(
        "a: [\n---\n{}---\n{}",
        edit(&cluster("v5e-4"), "numOfHosts", "numOfHost"),
        cluster("v5e-4")
    );
    says(&text, "", 2, "did you mean `numOfHosts`?");
    says(&text, "", 2, "cluster.yaml:28:");
    says(&text, "", 2, "1 workload checked: 0 errors, 0 warnings; 2 unreadable");
    says(
        &edit(&cluster("v5e-4"), "kind: RayCluster", "kind: Raycluster"),
        "",
        2,
        "did you mean `RayCluster`?",
    );
}

#[test]
fn what_is_no_workload_is_skipped_and_is_no_pass() {
    says(&cluster("v6e-queue"), "", 2, "Nothing could be checked; 3 skipped");
    let patch = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\nspec: {replicas: 3}\n";
    let sandbox = Sandbox::new(patch, "");
    sandbox.write("kustomization.yaml", "patches: [{path: cluster.yaml}]");
    assert!(sandbox.chipless("check cluster.yaml").exits(2).contains("a kustomize patch"));
}

#[test]
fn standard_input_and_folders_are_read() {
    let sandbox = Sandbox::new(&cluster("v5e-4"), "");
    let piped =
        run(sandbox.command("check -").stdin(File::open(sandbox.path("cluster.yaml")).unwrap()));
    assert!(piped.exits(0).contains("PASS  RayCluster demo  (stdin:2)"));
    assert!(
        sandbox
            .chipless("check .")
            .exits(0)
            .contains("1 workload checked: 0 errors, 0 warnings; 1 skipped")
    );
}

#[test]
fn launcher_files_for_tpu_vms_are_checked() {
    for (from, to, status, words) in [
        ("v4-16", "v2-8", 0, "each worker is a v2-8"),
        ("v4-16", "v3-8", 0, "each worker is a v3-8"),
        ("acceleratorType: v4-16", "acceleratorConfig: {type: V4, topology: 2x2x4}", 0, "v4 2x2x4"),
        ("head_node_type: head", "head_node_type: slice", 0, "the head is a TPU"),
        ("v4-16", "v5e-16", 1, "such as v5litepod-16"),
        (
            "acceleratorType: v4-16",
            "acceleratorConfig: {type: V3, topology: 2x2}",
            1,
            "use acceleratorType",
        ),
        (
            "acceleratorType: v4-16",
            "acceleratorConfig: {type: V4, topology: 3x3x3}",
            1,
            "there is no v4 slice",
        ),
        ("min_workers: 1", "min_workers: 3", 1, "raise its max_workers to 3"),
        ("max_workers: 4", "max_workers: 0", 1, "raise max_workers to 1"),
    ] {
        says(&edit(LAUNCHER, from, to), "", status, words);
    }
}

#[test]
fn a_starter_scenario_passes() {
    for manifest in [cluster("v4-16"), cluster("cpu-and-gpu"), multislice()] {
        let sandbox = Sandbox::new(&manifest, "");
        fs::write(sandbox.path("scenario.yaml"), sandbox.chipless("init cluster.yaml").stdout)
            .unwrap();
        sandbox.chipless("run scenario.yaml").exits(0);
    }
}
