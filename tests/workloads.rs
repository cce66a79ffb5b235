//! These tests play Jobs, pools, faults, variables and CEL expressions on sim.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use chipless_engine::timeline::{Event, PodEvent};
use common::{JOB, Sandbox, assert_step_fails, broken_invariants, cluster, edit, job_with};

const V6E: &str = "fleet: {pools: [{name: v6e, tpu: v6e, topology: 4x4, slices: 2}]}\n";
const APPLY: &str = "steps:\n  - apply: cluster.yaml\n";

fn multislice() -> String {
    edit(&cluster("multislice"), "${LABELS}", "")
}

/// Checks the exit status of `chipless run`, and that its output has `words`.
#[track_caller]
fn says(manifest: &str, scenario: &str, status: i32, words: &str) {
    let output = Sandbox::new(manifest, scenario).chipless("run scenario.yaml").exits(status);
    assert!(output.contains(words), "{output}");
}

#[test]
fn without_exclusive_placement_jobs_straddle_slices() {
    let careless = edit(&multislice(), "alpha.jobset.sigs.k8s.io/exclusive-topology", "note");
    for (manifest, breaking) in [(multislice(), &[][..]), (careless, &["one-replica-one-slice"])] {
        assert_eq!(broken_invariants(&Sandbox::new(&manifest, APPLY).simulate(0)), breaking);
    }
}

#[test]
fn a_fleet_is_derived_from_a_jobset() {
    says(&multislice(), APPLY, 0, "2 slices of v6e 4x4");
    says(
        &edit(&multislice(), "parallelism: 4", "parallelism: 2"),
        APPLY,
        2,
        "has 4 hosts, and parallelism is 2",
    );
}

#[test]
fn a_jobset_without_jobs_is_admitted_and_never_completes() {
    let never = "  - hold: {kind: JobSet, each: '!has(self.status.terminalState)', for: 1m}";
    for spec in ["", "spec:", "spec: {replicatedJobs: []}"] {
        let manifest = format!(
            "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nmetadata: {{name: a}}\n{spec}"
        );
        says(&manifest, &format!("{APPLY}{never}"), 0, "PASS");
        Sandbox::new(&manifest, "").chipless("check cluster.yaml").exits(0);
    }
}

#[test]
fn a_jobset_fails_for_good_once_its_restarts_are_used_up() {
    let steps = "steps:
  - script: {pods: llm-slice-0-1-*, runFor: 1m, exitCode: 3}
  - apply: cluster.yaml
  - expect: {kind: JobSet, condition: Failed, each: self.status.restarts == 2}
  - expect: {chipsInUse: 0}
";
    says(&multislice(), steps, 0, "PASS");
}

#[test]
fn a_suspended_job_holds_nothing_and_one_past_its_deadline_fails() {
    let job =
        edit(&cluster("a3-job"), "backoffLimit: 0", "suspend: true\n  activeDeadlineSeconds: 60");
    let steps = "variables: {NAME: late, POOL: a3}
steps:
  - apply: cluster.yaml
  - hold: {chipsInUse: 0, for: 1h}
  - patch: {kind: Job, name: late, merge: {spec: {suspend: false}}}
  - expect: {chipsInUse: 8}
  - hold: {chipsInUse: 8, for: 55s}
  - expect: {kind: Job, each: \"self.status.conditions.exists(it, it.reason == 'DeadlineExceeded')\", within: 6s}
  - expect: {chipsInUse: 0, within: 5s}
";
    says(&job, steps, 0, "PASS");
}

#[test]
fn steps_reach_the_cluster_inside_a_rayjob_or_a_rayservice() {
    for kind in ["RayJob", "RayService"] {
        let manifest = common::wrapped(&cluster("v4-16"), kind);
        let steps = format!(
            "{APPLY}  - createActors: {{name: a, cluster: demo, count: 2, resources: {{TPU: 4}}}}
  - expect: {{aliveActors: 2, chipsInUse: 8}}
  - delete: {{kind: {kind}, name: demo}}
  - expect: {{aliveActors: 0, chipsInUse: 0}}
"
        );
        says(&manifest, &steps, 0, "PASS");
    }
}

#[test]
fn a_derived_fleet_has_room_for_the_second_cluster_of_an_upgrade() {
    let service = common::wrapped(&cluster("v4-16"), "RayService");
    let patch = "patch: {kind: RayService, name: demo, merge: {spec: {rayClusterConfig: {rayVersion: 2.62.0}}}}";
    says(&service, APPLY, 0, "2 slices of v4");
    says(&service, &format!("{APPLY}  - {patch}"), 0, "4 slices of v4");
}

#[test]
fn another_spelling_of_the_same_cluster_starts_no_upgrade() {
    let service = cluster("ray-service");
    let respelt = edit(&service, r#"cpu: "1""#, "cpu: 1000m");
    let respelt = edit(&respelt, "minReplicas: 0", "minReplicas: 0\n        numOfHosts: 1");
    let steps = "variables: {RELEASE: one, REPLICAS: 1}
steps:
  - apply: cluster.yaml
  - expect: {kind: RayService, condition: Ready}
  - apply: respelt.yaml
  - hold: {kind: RayCluster, count: 1, for: 1m}
";
    let sandbox = Sandbox::new(&service, steps);
    sandbox.write("respelt.yaml", respelt);
    sandbox.chipless("run scenario.yaml").exits(0);
}

#[test]
fn a_rayjob_starts_on_a_cluster_that_has_once_been_ready() {
    let job = "{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: a}, spec: {entrypoint: a, clusterSelector: {ray.io/cluster: demo}}}";
    let steps = |pause| {
        format!(
            "fleet: {{pools: [{{name: v4, tpu: v4, topology: 2x2x2}}]}}
{APPLY}  - wait: {pause}
  - scale: {{minReplicas: 2}}
  - apply: {job}
  - expect: {{kind: RayJob, each: self.status.jobStatus == 'RUNNING'}}
"
        )
    };
    says(&cluster("v4-16"), &steps("1m"), 0, "PASS");
    assert_step_fails(&cluster("v4-16"), &steps("1s"), 5);
}

#[test]
fn a_script_for_an_entrypoint_must_match_one() {
    let job = edit(
        &common::wrapped(&cluster("cpu"), "RayJob"),
        "\nspec:",
        "\nspec:\n  entrypoint: train.py",
    );
    let steps = |pattern| {
        format!(
            "steps: [script: {{entrypoint: {pattern}, runFor: 1m}}, apply: cluster.yaml, wait: 5m]"
        )
    };
    says(&job, &steps("train.*"), 0, "PASS");
    assert_step_fails(&job, &steps("trian.*"), 1);
}

#[test]
fn gke_refuses_a_tpu_pod_that_lacks_a_selector_or_takes_part_of_a_host() {
    let pod = "apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  nodeSelector: {cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice, cloud.google.com/gke-tpu-topology: 4x4}
  containers: [{name: c, image: c, resources: {limits: {google.com/tpu: 4}}}]
";
    let scenario = format!("{V6E}{APPLY}  - expect: {{kind: Pod, condition: Ready}}\n");
    says(pod, &scenario, 0, "PASS");
    says(
        &edit(pod, "tpu: 4", "tpu: 2"),
        &scenario,
        2,
        "equal to one of [4] for accelerator tpu-v6e-slice",
    );
    let unselective = edit(pod, ", cloud.google.com/gke-tpu-topology: 4x4", "");
    says(
        &unselective,
        &scenario,
        2,
        "Missing nodeSelector/nodeAffinity label cloud.google.com/gke-tpu-topology",
    );
}

#[test]
fn facts_over_mixed_instance_types_need_one_named() {
    let manifest = "apiVersion: apps/v1
kind: Deployment
metadata: {name: d}
spec:
  replicas: {{ .Nodes }}
  selector: {matchLabels: {app: d}}
  template:
    metadata: {labels: {app: d}}
    spec: {containers: [{name: c, image: c, command: [$HOME], resources: {limits: {vpc.amazonaws.com/efa: $EFA}}}]}
";
    let scenario = "fleet: {pools: [{name: p5, machineType: p5.48xlarge, nodes: 0}, {name: g5, machineType: g5.xlarge}]}
variables:
  Nodes: {nodes: count, instanceType: p5.48xlarge}
  EFA: {nodes: efaPerNode, instanceType: p5.48xlarge}
steps:
  - resize: {pool: p5, nodes: 3}
  - expect: {pool: p5, allocatableChips: 24}
  - apply: cluster.yaml
  - expect: {kind: Deployment, each: self.status.readyReplicas == 3}
";
    says(manifest, scenario, 0, "PASS");
    let unnamed = edit(scenario, "efaPerNode, instanceType: p5.48xlarge", "efaPerNode");
    says(
        manifest,
        &unnamed,
        2,
        "mixed types (p5.48xlarge, g5.xlarge): name one with `instanceType`",
    );
    says(
        manifest,
        &edit(scenario, "allocatableChips: 24", "nodes: 0"),
        1,
        "no node of the type p5.48xlarge",
    );
}

#[test]
fn a_field_that_sim_does_not_model_is_an_error_even_under_has() {
    for (question, words) in [
        ("kind: Pod, each: '!has(self.status.podIP)'", "the field `status.podIP` of a Pod"),
        (
            "kind: Job, that: 'objects.all(j, j.status.conditions.all(c, c.message == \"\"))'",
            "`status.conditions.message`",
        ),
        ("kind: Pod, condition: Initialized", "the condition Initialized of a Pod"),
    ] {
        says(&multislice(), &format!("{APPLY}  - expect: {{{question}}}\n"), 2, words);
    }
}

#[test]
fn an_expectation_of_each_object_needs_one() {
    says(
        &multislice(),
        &format!("{APPLY}  - expect: {{kind: Job, name: lm-*, each: 'true'}}\n"),
        1,
        "there is no such Job",
    );
}

#[test]
fn a_users_own_invariant_is_judged_and_can_be_known_to_fail() {
    let rule = "invariants:\n  - {name: few-pods, always: {kind: Pod, that: size(objects) < 8}}\n";
    says(&multislice(), &format!("{rule}{APPLY}"), 1, "few-pods broke at");
    says(&multislice(), &format!("{}{APPLY}", edit(rule, "< 8", "< 9")), 0, "few-pods");
    let known = "knownFailures: [{invariant: few-pods, reason: any}]\n";
    says(&multislice(), &format!("{rule}{known}{APPLY}"), 0, "KNOWN");
    says(
        &multislice(),
        &format!("{rule}{}{APPLY}", edit(known, "few-", "fwe-")),
        2,
        "did you mean `few-pods`?",
    );
}

#[test]
fn a_step_that_does_not_fit_the_fleet_is_refused_before_the_run() {
    for (step, words) in [
        ("resize: {pool: v6e, nodes: 6}", "has 4 nodes, and comes whole"),
        ("resize: {pool: v6f, slices: 1}", "did you mean `v6e`?"),
        ("fault: {kind: preemption, host: v6e-0-0}", "not in a pool with `spot: true`"),
        ("fault: {kind: device-missing, host: v6e-0-4}", "no host is named `v6e-0-4`"),
        ("fault: {kind: node-not-ready, host: system}", "stands for the rest of the cluster"),
        ("fault: {kind: slow-start}", "slow-start needs `by`"),
        ("fault: {kind: plugin-restart, host: v6e-0-0, for: 1m}", "`for` has no meaning"),
        ("expect: {pool: v6, nodes: 1}", "did you mean `v6e`?"),
    ] {
        says(&multislice(), &format!("{V6E}{APPLY}  - {step}\n"), 2, words);
    }
}

#[test]
fn recovery_is_demanded_once_faults_stop() {
    let steps = "steps:
  - apply: cluster.yaml
  - fault: {kind: operator-paused}
  - scale: {minReplicas: 1}
  - settle: {}
";
    let fixed = edit(&cluster("v4-16"), "Autoscaling: true", "Autoscaling: false");
    let outcome = Sandbox::new(&fixed, steps).simulate(0);
    assert_eq!(outcome["verdict"], "passed");
    assert_eq!(outcome["groups"][0]["readyPods"], 2);
}

#[test]
fn workers_rejoin_a_head_that_was_replaced() {
    let steps = format!(
        "{APPLY}  - scale: {{minReplicas: 1}}\n  - createActors: {{name: a, resources: {{TPU: 4}}, maxRestarts: -1}}\n  \
         - expect: {{aliveActors: 1, readyPods: 2}}\n  - deletePods: {{name: demo-head-*}}\n  - settle: {{}}\n  \
         - expect: {{readyPods: 2, aliveActors: 0, pendingActors: 0, within: 0s}}\n"
    );
    says(&cluster("v4-16"), &steps, 0, "PASS");
}

/// Returns the seconds from a fault of the first pod's node to that pod's deletion.
fn evicted_after(pool: &str, tolerations: &str, fault: &str) -> Option<f64> {
    let job = job_with(&format!("tolerations: [{tolerations}]"));
    let fleet = format!("fleet: {{pools: [{{name: l4, machineType: g2-standard-4, {pool}}}]}}");
    let steps =
        format!("{fleet}\n{APPLY}  - expect: {{chipsInUse: 1}}\n  - {fault}\n  - wait: 9m\n");
    let timeline = Sandbox::new(&job, &steps).timeline(0);
    let fault = timeline
        .iter()
        .find(|entry| matches!(&entry.event, Event::StepBegan(step) if step.number == 3));
    let deletion = timeline
        .iter()
        .find(|entry| matches!(entry.event, Event::Pod(_, PodEvent::Terminating)))?;
    Some((deletion.at - fault.unwrap().at).as_secs_f64().round())
}

#[test]
fn a_pod_is_evicted_when_its_toleration_runs_out() {
    let lost = |duration| format!("fault: {{kind: node-not-ready, pod: train-*, for: {duration}}}");
    let unreachable = "key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute";
    for (toleration, duration, seconds) in [
        (String::new(), "6m", Some(300.0)),
        (String::new(), "4m", None),
        (format!("{{{unreachable}, tolerationSeconds: 20}}"), "4m", Some(20.0)),
        (format!("{{{unreachable}, tolerationSeconds: 420}}"), "6m", None),
        (format!("{{{unreachable}}}"), "8m", None),
        ("{operator: Exists}".into(), "8m", None),
    ] {
        assert_eq!(
            evicted_after("nodes: 1", &toleration, &lost(duration)),
            seconds,
            "{toleration}"
        );
    }
    let taint = "taints: [{key: a, effect: NoExecute}]";
    let toleration = "{key: a, effect: NoExecute, tolerationSeconds: 90}";
    assert_eq!(evicted_after(taint, toleration, "wait: 1s"), Some(90.0));
}

#[test]
fn a_pod_is_not_ready_before_its_first_probe() {
    let probed = edit(
        JOB,
        "image: train",
        "image: train, readinessProbe: {exec: {command: [a]}, initialDelaySeconds: 120}",
    );
    let steps =
        |within| format!("{APPLY}  - expect: {{kind: Pod, condition: Ready, within: {within}}}\n");
    assert_step_fails(&probed, &steps("110s"), 2);
    says(&probed, &steps("130s"), 0, "PASS");
}

#[test]
fn a_busy_worker_drains_for_no_longer_than_its_grace_period() {
    let steps = format!(
        "{APPLY}  - createActors: {{name: a, resources: {{GPU: 1}}}}\n  - expect: {{aliveActors: 1}}\n  \
         - deletePods: {{group: gpu}}\n  - hold: {{aliveActors: 1, for: 20s}}\n"
    );
    says(&cluster("gpu"), &steps, 0, "PASS");
    let hasty = "\n          terminationGracePeriodSeconds: 5\n          containers:";
    assert_step_fails(&edit(&cluster("gpu"), "\n          containers:", hasty), &steps, 5);
}

#[test]
fn a_slice_is_free_for_a_job_once_its_ray_cluster_is_deleted() {
    // The worker on the lost host stays terminating, so no pod leaves the slice after the deletion.
    let steps = "fleet: {pools: [{name: v6e, tpu: v6e, topology: 4x4, slices: 1}]}
steps:
  - apply: cluster.yaml
  - scale: {replicas: 1}
  - expect: {readyPods: 4}
  - apply: jobs.yaml
  - fault: {kind: node-not-ready, host: v6e-0-0}
  - scale: {replicas: 0}
  - deletePods: {group: tpu}
  - wait: 1m
  - expect: {chipsInUse: 4, within: 0s}
  - delete: {kind: RayCluster, name: demo}
  - expect: {chipsInUse: 16, within: 2m}";
    let sandbox = Sandbox::new(&cluster("v6e-16"), steps);
    sandbox.write("jobs.yaml", multislice());
    sandbox.chipless("run scenario.yaml").exits(0);
}
