//! ResourceQuotas and LimitRanges see the true size of pods, although admission shrinks them.

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, TIMEOUT},
    common::{Ran, eventually},
};

const QUOTA: &str = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: team},
  spec: {hard: {cpu: 100, limits.memory: 1Ti}}}";
const LIMIT_RANGE: &str = "{apiVersion: v1, kind: LimitRange, metadata: {name: team},
  spec: {limits: [{type: Container, min: {cpu: 4}, max: {cpu: 16, memory: 64Gi},
    defaultRequest: {cpu: 8}, default: {memory: 32Gi}, maxLimitRequestRatio: {cpu: 2}}]}}";
const SIZED_AS_A_WHOLE: &str = "{apiVersion: v1, kind: Pod, metadata: {name: whole},
  spec: {resources: {requests: {cpu: 99}, limits: {memory: 1Ti}}, terminationGracePeriodSeconds: 1,
    containers: [{name: main, image: images.invalid/tools, command: [sleep, '3600']}]}}";

fn create(cluster: &Cluster, name: &str, resources: Value) -> Ran {
    cluster.try_pod(json!({"name": name}), json!({}), resources)
}

#[track_caller]
fn wait_for_use(cluster: &Cluster, cpu: &str, memory: &str) {
    eventually(TIMEOUT, &format!("{cpu} and {memory} to be used"), || {
        let used = &cluster.get("quota team")["status"]["used"];
        used["cpu"] == cpu && used["limits.memory"] == memory
    });
}

#[test]
#[ignore = "needs kind, kubectl, and docker or podman"]
fn quotas_and_limit_ranges_judge_pods_by_their_true_size() {
    let cluster = &Cluster::up("{apiVersion: chipless.test/v1, kind: Fleet, pools: []}");
    let sized = |cpu, memory| json!({"requests": {"cpu": cpu}, "limits": {"memory": memory}});
    create(cluster, "early", sized("60500m", "600Gi")).exits(0);
    cluster.apply(QUOTA);
    wait_for_use(cluster, "60500m", "600Gi");
    for (resources, words) in [
        (json!({}), "must specify cpu for: main; limits.memory for: main"),
        (
            sized("39501m", "1Gi"),
            "exceeded quota: team, requested: requests.chipless.test/millicpu",
        ),
        (sized("1", "425Gi"), "exceeded quota: team, requested: requests.chipless.test/memory-"),
    ] {
        let refusal = create(cluster, "refused", resources).exits(1);
        assert!(refusal.contains(words), "{refusal}");
    }
    create(cluster, "last", sized("39500m", "424Gi")).exits(0);
    cluster.wait_for_pod_status("last", r#""phase":"Running""#);
    cluster.kubectl("delete pod early last");
    wait_for_use(cluster, "0", "0");

    cluster.apply(SIZED_AS_A_WHOLE);
    cluster.wait_for_pod_status("whole", r#""phase":"Running""#);
    wait_for_use(cluster, "99", "1Ti");
    cluster.kubectl("delete pod whole");
    wait_for_use(cluster, "0", "0");

    cluster.apply(LIMIT_RANGE);
    // This fault gives each pod one more container.
    cluster.0.chipless(&format!("fault slow-start --by 1s --name {}", Cluster::NAME)).exits(0);
    create(cluster, "defaults", json!({})).exits(0);
    cluster.wait_for_pod_status("defaults", r#""phase":"Running""#);
    wait_for_use(cluster, "8", "32Gi");
    for (resources, words) in [
        (json!({"limits": {"cpu": 3}}), "per Container is 4, but request is 3"),
        (json!({"limits": {"memory": "65Gi"}}), "per Container is 64Gi, but limit is 65Gi"),
        (json!({"requests": {"cpu": 4}}), "per Container is 2, but provided ratio is 4"),
    ] {
        let refusal = create(cluster, "refused", resources).exits(1);
        assert!(refusal.contains(words), "{refusal}");
    }

    // A bound that is taken out of the quota no longer holds.
    cluster.apply(&QUOTA.replace("cpu: 100, ", ""));
    let hard = cluster.get("quota team")["spec"]["hard"].to_string();
    assert!(!hard.contains("cpu") && hard.contains("memory-limit"), "{hard}");
}
