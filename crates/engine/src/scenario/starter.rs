//! `chipless init` writes a first scenario for a user's manifests, which the user can then extend.

use std::{path::Path, time::Duration};

use chipless_core::{
    driver::BackendName,
    fleet,
    fleet::API_VERSION,
    input::InputError,
    manifest::Manifest,
    ray::{RayCluster, WorkerGroup},
    units::{HumanDuration, Name},
};
use serde_json::{Value, json};

/// Returns a scenario that applies the manifests at `path`, and checks that their pods run.
pub fn starter(path: &Path, manifests: &[Manifest]) -> Result<Value, InputError> {
    let mut scenario = json!({"apiVersion": API_VERSION, "kind": "Scenario"});
    if manifests.iter().any(|manifest| manifest.launcher().is_some()) {
        scenario["backends"] = json!([BackendName::Hollow]);
    } else {
        scenario["fleet"] = fleet::derive(manifests)?.0.to_inline_value();
    }
    let clusters: Vec<_> = manifests.iter().filter_map(|it| it.ray_cluster.as_deref()).collect();
    let mut steps = vec![json!({"apply": path.to_string_lossy()})];
    for cluster in &clusters {
        let cluster_field = (clusters.len() > 1).then_some(&cluster.name);
        for group in &cluster.groups {
            steps.extend(steps_for(cluster, group, cluster_field));
        }
    }
    if clusters.iter().all(|cluster| cluster.groups.is_empty()) {
        if clusters.is_empty() && manifests.iter().all(|it| it.workload.is_none()) {
            return Err(InputError::new(format!(
                "{} holds no workload that sim can play",
                path.display()
            )));
        }
        steps.extend([
            json!({"settle": {}}),
            json!({"expect": {"kind": "Pod", "condition": "Ready"}}),
        ]);
    }
    scenario["steps"] = steps.into();
    Ok(scenario)
}

/// Returns the steps that test one group. A group that autoscales grows by one replica, and then
/// shrinks again.
fn steps_for(
    cluster: &RayCluster,
    group: &WorkerGroup,
    cluster_field: Option<&Name>,
) -> Vec<Value> {
    let step = |verb: &str, mut body: Value| {
        if let Some(name) = cluster_field {
            body["cluster"] = json!(name);
        }
        json!({verb: body})
    };
    if cluster.autoscaling.is_none() || group.min == group.max {
        return vec![step(
            "expect",
            json!({"group": group.name, "readyPods": cluster.desired_pods(group)}),
        )];
    }
    let name = format!("{}-{}", cluster.name, group.name);
    let hosts = group.pods_for(group.min + 1);
    let (resource, amount) = group.template.scarcest_resource();
    let within = HumanDuration(group.idle_timeout + Duration::from_mins(2));
    vec![
        step(
            "createActors",
            json!({"name": name, "count": hosts, "resources": {resource: amount}}),
        ),
        step("expect", json!({"actors": name, "aliveActors": hosts})),
        json!({"killActors": name}),
        step(
            "expect",
            json!({"group": group.name, "pods": group.pods_for(group.min), "within": within}),
        ),
    ]
}
