//! These tests run `chipless check`. Each error is made by breaking a good manifest.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::fs::{self, File};

use common::{JOB, LAUNCHER, Ran, Sandbox, cluster, edit, job_with, run};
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

/// Checks the exit status of `chipless check`, and that its output has `words`.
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
fn a_good_cluster_is_told_its_hardware_and_its_known_defects() {
    let sandbox = Sandbox::new(&cluster("v4-16"), "");
    assert_snapshot!(sandbox.chipless("check cluster.yaml").exits(0));
    sandbox.chipless("check cluster.yaml --strict").exits(1);
    says(&cluster("v5e-4"), "--strict", 0, "grows from 0 to 2 replicas, and back after 30s");
}

#[test]
fn the_warning_for_jax_trainer_goes_with_its_workaround() {
    says(&cluster("v4-16"), "", 0, "add accelerator_type:TPU-V4 to the resources");
    let sandbox = Sandbox::new(&cluster("v4-16-declared"), "");
    let output = sandbox.chipless("check cluster.yaml").exits(0);
    assert!(output.contains("slice_placement_group") && !output.contains("JaxTrainer"), "{output}");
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
        &common::cluster_of_slices("tpu7x", "16x16x16", 1024, 1),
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
        (in_the_pod("resourceClaims: [{name: a, resourceClaimName: b}]"), "no one ResourceClaim b"),
    ] {
        says(&edit(&cluster("v4-16"), from, &to), "-v", 0, words);
    }
    let annotated = "metadata: {annotations: {cloud.google.com/gke-tpu-slice-topology: 2x2x2}}\n        spec:\n          nodeSelector";
    let annotated =
        edit(&edit(&cluster("v4-16"), SELECTOR, ""), "spec:\n          nodeSelector", annotated);
    says(&annotated, "", 0, "2 slices of v4 2x2x2");
}

#[test]
fn a_fleet_that_is_too_small_is_an_error() {
    for (slices, status) in [(1, 1), (2, 0)] {
        let pool = format!("{{name: v4, tpu: v4, topology: 2x2x2, slices: {slices}}}");
        let output = check_on(&cluster("v4-16"), &pool).exits(status);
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
    sandbox.write("kustomization.yaml", "patches: [{path: ./cluster.yaml}]");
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
        ("max_workers: 4", "max_worker: 4", 2, "did you mean `max_workers`"),
        ("max_workers: 4", "autoscaling_mode: default", 1, "Ray knows no field"),
        ("min_workers", "minWorkers", 2, "did you mean `min_workers`"),
        ("resources: {CPU: 4}, ", "", 1, "Ray needs the `resources` of head"),
        (", availability_zone: us-central2-b", "", 1, "add `availability_zone`"),
        (", runtimeVersion: tpu-ubuntu2204-base", "", 1, "needs the `runtimeVersion`"),
        ("n2-standard-4", "p5.48xlarge", 1, "cannot get a p5.48xlarge"),
        ("n2-standard-4", "a2-highgpu-3g, guestAccelerators: [{}]", 0, "UNCHECKED"),
        ("us-central2-b", "$ZONE", 0, "each worker is a v4-16"),
    ] {
        says(&edit(LAUNCHER, from, to), "", status, words);
    }
}

#[test]
fn a_launcher_file_is_warned_of_the_defects_that_it_is_exposed_to() {
    let plain = cluster("launcher-v3-8");
    says(&plain, "--strict", 0, "0 warnings");
    let with = |field: &str, command: &str| format!("{plain}{field}:\n  - {command}\n");
    let head = |command| with("head_start_ray_commands", command);
    let worker = |command| with("worker_start_ray_commands", command);
    let slices = edit(&plain, "v3-8", "v6e-16");
    for (file, words) in [
        (edit(&plain, "TPU: 4", "TPU: 1"), "a v3-8 has 4 chips, and Ray is told of 1"),
        (edit(&plain, "TPU: 4", "CPU: 4"), "is not told that a v3-8 has TPUs"),
        (edit(&plain, "v3-8,", "v3-8, schedulingConfig: {spot: true},"), "slice-is-leaked"),
        (edit(&plain, "{CPU: 2}", "{CPU: 2}\n    min_workers: 1"), "counts the head"),
        (slices.clone(), "vm-hosts-count-as-workers"),
        (slices.clone(), "vm-slice-for-each-host"),
        (slices.clone(), "vm-slice-is-crippled"),
        (slices, "v1-deletes-a-busy-vm-slice"),
        (cluster("launcher-slow-rounds"), "vm-is-set-up-twice"),
        (head("$HOME/bin/ray start --head"), "never launches a worker"),
        (worker("ray start --address=$RAY_HEAD_IP:6380"), "the head's port is 6379"),
        (worker("ray start --address=$RAY_HEAD_IP:6379 --num-gpus=1"), "not told that tpu has GPU"),
    ] {
        says(&file, "", 0, words);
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

const ONE_L4: &str = "{name: l4, machineType: g2-standard-4, nodes: 1}";
const K80: &str = "nodeSelector: {cloud.google.com/gke-accelerator: nvidia-tesla-k80}";

fn check_on(manifest: &str, pool: &str) -> Ran {
    let sandbox = Sandbox::new(manifest, "");
    sandbox
        .write("fleet.yaml", format!("apiVersion: chipless.test/v1\nkind: Fleet\npools: [{pool}]"));
    sandbox.chipless("check cluster.yaml --fleet fleet.yaml")
}

#[track_caller]
fn says_on_fleet(manifest: &str, pool: &str, status: i32, words: &str) {
    let output = check_on(manifest, pool).exits(status);
    assert!(output.contains(words), "`{words}` is not in\n{output}");
}

#[test]
fn a_given_fleet_is_all_the_hardware_there_is() {
    let many = |pods: u32| edit(JOB, "backoffLimit: 0", &format!("parallelism: {pods}"));
    says_on_fleet(JOB, ONE_L4, 0, "1 pod is placed and ready");
    says_on_fleet(
        &many(600_000),
        ONE_L4,
        1,
        "train runs 600000 pods, and the fleet has room for 1",
    );
    says_on_fleet(&job_with(K80), ONE_L4, 1, "the label is nvidia-l4");
    says_on_fleet(&edit(JOB, "nvidia.com/gpu", "amd.com/gpu"), ONE_L4, 1, "asks for 1 amd.com/gpu");
    says_on_fleet(LEADER_WORKER_SET, ONE_L4, 1, "no pool of the fleet can hold");
    let relabelled = edit(ONE_L4, "nodes: 1", &K80.replace("nodeSelector", "labels"));
    says_on_fleet(&job_with(K80), &relabelled, 0, "PASS");
    let large = edit(&cluster("gpu"), "maxReplicas: 1", "maxReplicas: 100");
    says_on_fleet(
        &large,
        &edit(ONE_L4, "nodes: 1", "nodes: 8"),
        0,
        "at its maximum, gpu runs 100 pods",
    );

    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}}";
    says_on_fleet(&job_with(apart), ONE_L4, 0, "UNCHECKED");
    says_on_fleet(LEADER_WORKER_SET, "{name: a, tpu: v6e, topology: 4x4}", 0, "room for 4 pods");
    let sharing = "{cloud.google.com/gke-gpu-sharing-strategy: time-sharing}";
    let shared =
        edit(&job_with(&format!("nodeSelector: {sharing}")), "backoffLimit: 0", "parallelism: 4");
    says_on_fleet(
        &shared,
        &edit(ONE_L4, "nodes: 1", &format!("labels: {sharing}")),
        1,
        "train runs 4 pods, and the fleet has room for 2",
    );
}

#[test]
fn an_unknown_resource_or_label_leaves_the_known_ones_checked() {
    says(&edit(JOB, "gpu: 1", "gpu: 64, rdma/hca: 1"), "", 1, "it asks for 64 nvidia.com/gpu");
    says(&edit(&job_with(K80), "gpu: 1", "gpu: 64"), "", 1, "it asks for 64 nvidia.com/gpu");
    let l4 = "nodeSelector: {cloud.google.com/gke-accelerator: nvidia-l4, cloud.google.com/machine-family: g9}";
    says(&edit(&job_with(l4), "gpu: 1", "gpu: 9"), "", 1, "it asks for 9 nvidia.com/gpu");
    says(&edit(JOB, "gpu: 1", "gpu: 1, ephemeral-storage: 100Ti"), "", 1, "no machine has");
    says(&edit(&job_with(K80), "gpu: 1", "gpu: 8, cpu: 380"), "", 0, "UNCHECKED");
}

#[test]
fn accelerators_whose_fit_was_not_judged_are_unchecked() {
    let served = "apiVersion: serving.example/v1\nkind: Model\nmetadata: {name: a}
spec: {predictor: {model: {resources: {limits: {nvidia.com/gpu: 1}}}}}";
    for manifest in [
        job_with(K80),
        job_with("resourceClaims: [{name: a, resourceClaimName: b}]"),
        edit(JOB, "nvidia.com/gpu", "cambricon.com/mlu"),
        job_with("schedulingGates: [{name: a}]"),
        job_with("resources: {requests: {cpu: 5000}}"),
        edit(JOB, "backoffLimit: 0", "parallelism: 600000"),
        edit(JOB, "image: train, ", ""),
        served.into(),
    ] {
        let sandbox = Sandbox::new(&format!("{manifest}\n---\n{JOB}"), "");
        let output = sandbox.chipless("check cluster.yaml").exits(0);
        assert!(
            output.starts_with("UNCHECKED ") && output.ends_with("; 1 unchecked\n"),
            "{output}"
        );
        assert_eq!(output.matches("placed and ready").count(), 1, "{output}");
        sandbox.chipless("check cluster.yaml --strict").exits(1);
    }
    let on_cpus = edit(
        &job_with("nodeSelector: {node.kubernetes.io/instance-type: c9.large}"),
        "nvidia.com/gpu",
        "cpu",
    );
    says(&on_cpus, "--strict", 0, "assumes  it fits, though");
}

#[test]
fn only_the_assumptions_that_can_change_the_answer_are_shown_unasked() {
    let sandbox =
        Sandbox::new(&job_with("serviceAccountName: trainer\n      nodeSelector: {team: red}"), "");
    let [brief, verbose] =
        ["", "-v"].map(|flag| sandbox.chipless(&format!("check cluster.yaml {flag}")).exits(0));
    assert!(
        brief.contains("assumes  the nodes of train have team=red") && !brief.contains("trainer"),
        "{brief}"
    );
    assert!(
        verbose.contains("note     assumed that the cluster has the service account trainer"),
        "{verbose}"
    );
}

#[test]
fn a_field_is_a_typo_only_where_the_whole_schema_is_known() {
    let coordinated =
        edit(&multislice(), "\nspec:", "\nspec:\n  coordinator: {replicatedJob: slice}");
    let foreign = edit(LEADER_WORKER_SET, "\nspec:", "\nspec:\n  replica: {resource: {a: 1}}");
    let of_its_own = "{apiVersion: a.example/v1, kind: Jobs, metadata: {name: a}, spec: {containers: [{image: a}], volume: b}}";
    let newer =
        edit(&multislice(), "nodeSelector:", "schedulingGroup: {}\n              nodeSelector:");
    let octal = job_with("volumes: [{name: a, configMap: {name: a, defaultMode: 0755}}]");
    for manifest in [coordinated, foreign, of_its_own.into(), octal, newer] {
        says(&manifest, "--strict", 0, "PASS");
    }
    says(&edit(JOB, "image:", "imgae:"), "", 2, "did you mean `image`?");
    says(&edit(JOB, "batch/v1", "batch/v2"), "", 2, "a Job has `batch/v1`");
    says(&edit(JOB, "batch/v1", "batch.volcano.sh/v1alpha1"), "--strict", 0, "PASS");
    says(&edit(JOB, "image:", "img:"), "", 1, "a container needs an `image`");
    says(
        &edit(LEADER_WORKER_SET, "nodeSelector", "nodeSelecter"),
        "",
        2,
        "did you mean `nodeSelector`?",
    );
    says(
        &edit(JOB, "image: train", "image: train, nodeSelector: {a: b}"),
        "",
        1,
        "it belongs one level up",
    );
    says(
        &edit(JOB, "backoffLimit", "retries"),
        "--strict",
        1,
        "warning  cluster.yaml:5: unknown field `retries`",
    );
    says(
        &edit(JOB, "backoffLimit: 0", "parallelism: 2\n  parallelism: 3"),
        "",
        0,
        "3 pods are placed",
    );
}

#[test]
fn the_older_version_of_rays_api_is_read_with_the_fields_that_it_has() {
    let older = edit(&cluster("gpu"), "ray.io/v1", "ray.io/v1alpha1");
    says(&older, "", 1, "needs `rayStartParams`");
    let older = edit(&older, "maxReplicas: 1", "maxReplicas: 1\n      rayStartParams: {}");
    says(&older, "", 0, "unknown field `version`");
    let sandbox =
        Sandbox::new(&edit(&older, "    version: v2\n", ""), "steps: [apply: cluster.yaml]");
    sandbox.chipless("check cluster.yaml --strict").exits(0);
    sandbox.chipless("run scenario.yaml").exits(0);
}

#[test]
fn the_entrypoint_of_a_rayjob_needs_a_pod_that_has_its_gpus() {
    let job = common::wrapped(&cluster("gpu"), "RayJob");
    let asking = |gpus| edit(&job, "\nspec:", &format!("\nspec:\n  entrypointNumGpus: {gpus}"));
    says(&asking(1), "--strict", 0, "PASS");
    says(&asking(2), "", 1, "the entrypoint runs in one pod");
}

#[test]
fn a_ray_version_is_read_by_its_leading_numbers() {
    for version in ["2.46", "2.46.0-py311"] {
        let manifest =
            edit(&cluster("v4-16"), "rayVersion: \"2.61.0\"", &format!("rayVersion: '{version}'"));
        says(&manifest, "", 0, "writes a number of hosts");
    }
}
