//! A first scenario for someone's manifests, for them to go on from.

use std::{path::Path, time::Duration};

use chipless_core::{
    fleet,
    fleet::API_VERSION,
    input::InputError,
    manifest::Manifest,
    ray::{RayCluster, WorkerGroup},
    units::HumanDuration,
};
use serde_json::{Value, json};

pub fn starter(path: &Path, manifests: &[Manifest]) -> Result<Value, InputError> {
    let (fleet, _) = fleet::derive(manifests)?;
    let clusters: Vec<_> = manifests.iter().filter_map(|it| it.ray_cluster.as_deref()).collect();
    let mut steps = vec![json!({"apply": path.to_string_lossy()})];
    for (cluster, group) in
        clusters.iter().flat_map(|&it| it.groups.iter().map(move |group| (it, group)))
    {
        steps.extend(steps_for(cluster, group, clusters.len() > 1));
    }
    if steps.len() == 1 {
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
    Ok(
        json!({"apiVersion": API_VERSION, "kind": "Scenario", "fleet": fleet.to_inline_value(), "steps": steps}),
    )
}

/// One that can grow does so by a replica, and goes back.
fn steps_for(cluster: &RayCluster, group: &WorkerGroup, names_the_cluster: bool) -> Vec<Value> {
    let step = |verb: &str, mut body: Value| {
        json_patch::merge(
            &mut body,
            &json!({"cluster": names_the_cluster.then_some(&cluster.name)}),
        );
        json!({verb: body})
    };
    if cluster.autoscaling.is_none() || group.min == group.max {
        return vec![step(
            "expect",
            json!({"group": group.name, "readyPods": cluster.desired_pods(group)}),
        )];
    }
    let (name, hosts) = (format!("{}-{}", cluster.name, group.name), group.pods_for(group.min + 1));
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
