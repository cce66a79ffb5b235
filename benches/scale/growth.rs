//! This benchmark plays ordinary workloads on sim at one size, and at ten times that size.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{common::Sandbox, median_time};

/// Makes a scenario of some size.
type Workload = fn(usize) -> Value;

/// At these sizes, the start of the process is a small part of a run.
const WORKLOADS: [(&str, usize, Workload); 9] = [
    ("placement-groups", 1000, placement_groups),
    ("queued-jobs", 500, |size| jobs(size, 8)),
    ("parallel-jobs", 1000, |size| jobs(size, size)),
    ("deployment", 2000, |size| json!({"fleet": l4s(size), "steps": deployed(size)})),
    ("autoscaled-pool", 2000, autoscaled_pool),
    ("query", 500, query),
    ("own-invariant", 500, own_invariant),
    ("lost-nodes", 2000, lost_nodes),
    ("preemptions", 500, preemptions),
];

pub fn ten_times_the_work() -> String {
    let lines = WORKLOADS.map(|(name, size, workload)| {
        let [small, large] = [size, 10 * size].map(|size| {
            let mut scenario = json!({"apiVersion": "chipless.test/v1", "kind": "Scenario"});
            json_patch::merge(&mut scenario, &workload(size));
            let sandbox = Sandbox::empty();
            sandbox.write("scenario.yaml", format!("{scenario:#}"));
            median_time(3, &mut sandbox.command("run --no-skip scenario.yaml"))
        });
        let ratio = large.div_duration_f64(small);
        format!("\n  {name:<17} {size} in {small:.0?}, and ten times that in {large:.2?}: {ratio:.1} times")
    });
    lines.iter().join("")
}

fn placement_groups(size: usize) -> Value {
    let create = |index| json!({"createPlacementGroup": {"name": format!("g{index}"), "count": 1, "resources": {"CPU": 1}}});
    let mut steps = vec![ray_cluster(&template(json!({"cpu": 1})), 0, size, 1)];
    steps.extend((0..size).map(create));
    steps.push(json!({"expect": {"placedBundles": size, "within": "10h"}}));
    json!({"steps": steps})
}

fn jobs(count: usize, nodes: usize) -> Value {
    let mut template = gpu_template();
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"template": template});
    let mut steps = vec![json!({"script": {"pods": "j*", "runFor": "5m"}})];
    steps.extend((0..count).map(|index| apply("batch/v1", "Job", &format!("j{index}"), &spec)));
    steps.push(json!({"expect": {"kind": "Job", "count": count, "condition": "Complete", "within": "300d"}}));
    json!({"fleet": l4s(nodes), "steps": steps})
}

fn autoscaled_pool(size: usize) -> Value {
    let mut fleet = l4s(0);
    fleet["pools"][0]["autoscale"] = json!({"min": 0, "max": size});
    json!({"fleet": fleet, "steps": deployed(size)})
}

fn query(size: usize) -> Value {
    let running = json!({"kind": "Pod", "where": "self.status.phase == 'Running'", "count": size});
    json!({"fleet": l4s(size), "steps": [deployed(size)[0], {"expect": running}]})
}

fn own_invariant(size: usize) -> Value {
    let always = json!({"kind": "Pod", "each": "self.status.phase != 'Failed'"});
    let invariants = json!([{"name": "none-fails", "always": always}]);
    json!({"fleet": l4s(size), "steps": deployed(size), "invariants": invariants})
}

fn lost_nodes(size: usize) -> Value {
    let mut steps = deployed(size);
    steps.extend((0..size / 2).map(|index| fault("node-not-ready", format!("l4-{index}"))));
    steps.push(json!({"wait": "20m"}));
    json!({"fleet": l4s(size), "steps": steps})
}

fn preemptions(slices: usize) -> Value {
    let mut worker = template(json!({"cpu": 24, "google.com/tpu": 4}));
    worker["spec"]["nodeSelector"] = json!({
        "cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice",
        "cloud.google.com/gke-tpu-topology": "4x4",
    });
    let mut steps =
        vec![ray_cluster(&worker, slices, slices, 4), json!({"expect": {"readyPods": 4 * slices}})];
    steps.extend((0..slices / 2).map(|index| fault("preemption", format!("v-{index}-0"))));
    steps.push(json!({"wait": "20m"}));
    let pool =
        json!({"name": "v", "tpu": "v6e", "topology": "4x4", "slices": slices, "spot": true});
    json!({"fleet": {"pools": [pool]}, "steps": steps})
}

fn l4s(nodes: usize) -> Value {
    json!({"pools": [{"name": "l4", "machineType": "g2-standard-4", "nodes": nodes}]})
}

fn deployed(replicas: usize) -> Vec<Value> {
    let selector = json!({"matchLabels": {"app": "a"}});
    let spec = json!({"replicas": replicas, "selector": selector, "template": gpu_template()});
    vec![apply("apps/v1", "Deployment", "d", &spec), json!({"expect": {"chipsInUse": replicas}})]
}

fn ray_cluster(worker: &Value, min: usize, max: usize, hosts: usize) -> Value {
    let launches = json!({"name": "AUTOSCALER_MAX_CONCURRENT_LAUNCHES", "value": "100000"});
    let spec = json!({
        "enableInTreeAutoscaling": true,
        "autoscalerOptions": {"version": "v2", "env": [launches]},
        "headGroupSpec": {"rayStartParams": {"num-cpus": "0"}, "template": template(json!({"cpu": 1}))},
        "workerGroupSpecs": [{
            "groupName": "g",
            "replicas": min,
            "minReplicas": min,
            "maxReplicas": max,
            "numOfHosts": hosts,
            "rayStartParams": {},
            "template": worker,
        }],
    });
    apply("ray.io/v1", "RayCluster", "c", &spec)
}

fn apply(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apply": {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}})
}

fn fault(kind: &str, host: String) -> Value {
    json!({"fault": {"kind": kind, "host": host}})
}

fn gpu_template() -> Value {
    template(json!({"nvidia.com/gpu": 1}))
}

fn template(limits: Value) -> Value {
    let container = json!({"name": "main", "image": "main", "resources": {"limits": limits}});
    json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}})
}
