//! On hollow, what holds work back on a real cluster holds it back too, and a failure names it.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use common::{JOB, Sandbox, assert_failed_saying, assert_passed, cluster, edit, job_with};

const FLEET: &str = "fleet: {pools: [{name: l4, machineType: g2-standard-4, nodes: 2}]}\n";

fn job_of_cpus(cpus: u32) -> String {
    edit(JOB, "{nvidia.com/gpu: 1}", &format!("{{nvidia.com/gpu: 1, cpu: {cpus}}}"))
}

fn quota(hard: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: team}}, spec: {{hard: {{{hard}}}}}}}\n"
    )
}

/// Returns a scenario that applies a file, and expects one chip to be used.
fn starts(file: &str) -> String {
    format!("{FLEET}steps: [apply: {file}, expect: {{chipsInUse: 1, within: 30s}}]")
}

#[test]
#[ignore = "needs `chipless setup`"]
fn quotas_and_limit_ranges_hold_even_if_they_follow_their_workload() {
    let sandbox = Sandbox::empty();
    sandbox.write("over.yaml", job_of_cpus(2) + &quota("limits.cpu: 1"));
    sandbox.write("within.yaml", job_of_cpus(2) + &quota("limits.cpu: 2"));
    let range = "{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, default: {cpu: 100}}]}}";
    sandbox.write("range.yaml", format!("{JOB}---\n{range}"));
    let keeps_its_limit =
        "expect: {kind: Pod, each: \"self.spec.containers[0].resources.limits.cpu == '2'\"}";
    let within =
        format!("{FLEET}steps: [apply: within.yaml, expect: {{chipsInUse: 1}}, {keeps_its_limit}]");
    let over = starts("over.yaml");
    let [within, range, overs @ ..] =
        sandbox.play_on_hollow([&within, &starts("range.yaml"), &over, &over, &over, &over]);
    assert_passed(&within);
    assert_failed_saying(&range, "Insufficient cpu");
    for over in &overs {
        assert_failed_saying(over, "exceeded quota: team, requested: limits.cpu=2");
    }
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_stale_resource_version_does_not_hold_back_a_patch() {
    let sandbox = Sandbox::new(JOB, "");
    let [outcome] = sandbox.play_on_hollow(["steps:
  - apply: cluster.yaml
  - patch: {kind: Job, name: train, merge: {metadata: {resourceVersion: '1', labels: {a: b}}}}
  - expect: {kind: Job, each: self.metadata.labels.a == 'b'}"]);
    assert_passed(&outcome);
}

#[test]
#[ignore = "needs `chipless setup`"]
fn pods_that_a_quota_refuses_are_not_blamed_on_the_operator() {
    let sandbox = Sandbox::empty();
    let two_workers = edit(&cluster("cpu"), "minReplicas: 0", "minReplicas: 2");
    let two_workers =
        edit(&two_workers, "enableInTreeAutoscaling: true", "enableInTreeAutoscaling: false");
    sandbox.write("cluster.yaml", two_workers + &quota("pods: 2"));
    let [outcome] =
        sandbox.play_on_hollow(["steps: [apply: cluster.yaml, wait: 2m, expect: {pods: 1}]"]);
    assert_passed(&outcome);
    assert_eq!(outcome["invariants"]["pods-match-replicas"], "not-judged");
    assert!(outcome["notes"].to_string().contains("exceeded quota: team"), "{outcome:#}");
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_failure_says_what_blocks_the_work() {
    let sandbox = Sandbox::empty();
    sandbox.write("account.yaml", job_with("serviceAccountName: trainer"));
    sandbox.write("gate.yaml", job_with("schedulingGates: [{name: example.com/approval}]"));
    let objects = "---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: nic}
spec: {devices: {requests: [{name: nic, exactly: {deviceClassName: rdma}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: nics}
spec: {driver: example.com, allNodes: true, pool: {name: a, generation: 1, resourceSliceCount: 1}}";
    sandbox.write(
        "class.yaml",
        job_with("resourceClaims: [{name: nic, resourceClaimName: nic}]") + objects,
    );
    let [account, gate, class] = sandbox.play_on_hollow([
        &starts("account.yaml"),
        &starts("gate.yaml"),
        &starts("class.yaml"),
    ]);
    assert_failed_saying(&account, "error looking up service account");
    assert_failed_saying(&gate, "example.com/approval");
    assert!(!gate["failure"].to_string().contains("no node fits"), "{gate:#}");
    assert_failed_saying(&class, "device class rdma does not exist");
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_pool_does_not_grow_for_a_pod_that_its_daemons_leave_no_room_for() {
    let sandbox = Sandbox::empty();
    sandbox.write("job.yaml", job_of_cpus(3));
    sandbox.write(
        "daemon.yaml",
        "apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: a, image: a, resources: {requests: {cpu: 2}}}]",
    );
    let pool = |name, machine| {
        format!("{{name: {name}, machineType: {machine}, autoscale: {{min: 0, max: 3}}}}")
    };
    let fleet = format!(
        "fleet: {{pools: [{}, {}]}}\n",
        pool("small", "g2-standard-4"),
        pool("large", "g2-standard-8")
    );
    let grows = |steps: &str, pool: &str| {
        format!(
            "{fleet}steps: [{steps}, expect: {{chipsInUse: 1}}, expect: {{nodes: 1, within: 0s}}, expect: {{kind: Node, name: {pool}-*, count: 1, within: 0s}}]"
        )
    };
    let outcomes = sandbox.play_on_hollow([
        &grows("apply: job.yaml", "small"),
        &grows("apply: daemon.yaml, apply: job.yaml", "large"),
    ]);
    outcomes.iter().for_each(assert_passed);
}

#[test]
#[ignore = "needs `chipless setup --add-on kueue`"]
fn each_version_of_kueue_admits_a_job_or_says_why_not() {
    let sandbox = Sandbox::empty();
    let queues = edit(&cluster("v6e-queue"), "google.com/tpu", "nvidia.com/gpu");
    let queues = edit(
        &queues,
        "nodeLabels: {cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice}",
        "nodeLabels: {}",
    );
    let queued = |job: &str| {
        edit(job, "{name: train}", "{name: train, labels: {kueue.x-k8s.io/queue-name: training}}")
    };
    sandbox
        .write("old.yaml", format!("{}---\n{}", edit(&queues, "v1beta2", "v1beta1"), queued(JOB)));
    sandbox.write("uncovered.yaml", format!("{queues}---\n{}", queued(&job_of_cpus(1))));
    let with_memory = edit(&job_of_cpus(1), "cpu: 1", "cpu: 1, memory: 1Gi");
    sandbox.write("both.yaml", format!("{queues}---\n{}", queued(&with_memory)));
    let [old, uncovered, both] = sandbox.play_on_hollow([
        &starts("old.yaml"),
        &starts("uncovered.yaml"),
        &starts("both.yaml"),
    ]);
    assert_passed(&old);
    assert_failed_saying(&uncovered, "resource cpu unavailable in ClusterQueue");
    for words in ["unavailable in ClusterQueue", "leaves cpu unavailable", "leaves memory"] {
        assert_failed_saying(&both, words);
    }
    assert!(!both["failure"].to_string().contains("leaves nvidia.com/gpu"), "{both:#}");
}

#[test]
#[ignore = "needs `chipless setup --add-on lws`"]
fn each_group_of_a_leader_worker_set_is_held_to_one_slice() {
    let sandbox = Sandbox::empty();
    let set = cluster("leader-worker-set");
    sandbox.write("whole.yaml", &set);
    // Without exclusive placement, nothing keeps a group together.
    sandbox.write(
        "loose.yaml",
        edit(&set, "leaderworkerset.sigs.k8s.io/exclusive-topology", "example.com/nothing"),
    );
    let scenario = |file| {
        format!(
            "fleet: {{pools: [{{name: v6e, tpu: v6e, topology: 4x4, slices: 4}}]}}\nsteps: [apply: {file}, expect: {{chipsInUse: 32}}]"
        )
    };
    let [whole, loose] = sandbox.play_on_hollow([&scenario("whole.yaml"), &scenario("loose.yaml")]);
    assert_passed(&whole);
    for invariant in ["one-replica-one-slice", "whole-replicas"] {
        assert_eq!(whole["invariants"][invariant], "held", "{whole:#}");
    }
    assert_eq!(loose["failure"]["invariant"], "one-replica-one-slice", "{loose:#}");
    assert_failed_saying(&loose, "group serve-");
}
