//! Builds the Kubernetes objects that queries see on sim.
//!
//! `coverage/sim/queries.rs` in the engine lists the fields that they have.

use chipless_core::{
    fleet::Node,
    manifest::Kind,
    observation::{Object, Phase, Pod},
    ray::{RayCluster, WorkerCounts},
    units::Name,
};
use itertools::Itertools;
use serde_json::{Value, json};

pub fn of_pod(pod: &Pod) -> Object {
    let phase = if pod.phase == Phase::Unschedulable { Phase::Pending } else { pod.phase };
    let conditions = [condition("PodScheduled", pod.node.is_some()), condition("Ready", pod.ready)];
    let mut spec = pod.node.as_ref().map_or(json!({}), |node| json!({"nodeName": node}));
    let images = pod.images.iter().flat_map(|images| images.iter());
    spec["containers"] = images.map(|image| json!({"image": image})).collect();
    object("Pod", &pod.name, spec, json!({"phase": phase, "conditions": conditions}))
}

pub fn of_node(node: &Node) -> Object {
    let status =
        json!({"allocatable": node.allocatable, "conditions": [condition("Ready", node.ready)]});
    let mut object = object("Node", &node.name, json!({}), status);
    object.json["metadata"]["labels"] = json!(node.labels);
    object
}

pub fn of_cluster(cluster: &RayCluster, counts: WorkerCounts) -> Object {
    let groups = cluster.groups.iter().map(|group| {
        json!({
            "groupName": group.name,
            "replicas": group.replicas,
            "minReplicas": group.min,
            "maxReplicas": group.max,
            "numOfHosts": group.hosts,
        })
    });
    let status = unless_zero([
        ("desiredWorkerReplicas", counts.desired),
        ("minWorkerReplicas", counts.min),
        ("maxWorkerReplicas", counts.max),
        ("availableWorkerReplicas", counts.available),
        ("readyWorkerReplicas", counts.ready),
    ]);
    object("RayCluster", &cluster.name, json!({"workerGroupSpecs": groups.collect_vec()}), status)
}

pub fn object(kind: &str, name: &Name, spec: Value, status: Value) -> Object {
    let json =
        Value::from_iter([("metadata", json!({"name": name})), ("spec", spec), ("status", status)]);
    Object { kind: Kind::named(kind), name: name.clone(), json }
}

pub fn condition(kind: &str, is_true: bool) -> Value {
    json!({"type": kind, "status": if is_true { "True" } else { "False" }})
}

/// Builds a status from counts. Kubernetes leaves out most counts that are zero.
pub fn unless_zero<const N: usize>(counts: [(&str, usize); N]) -> Value {
    counts.into_iter().filter(|(_, count)| *count > 0).collect()
}
