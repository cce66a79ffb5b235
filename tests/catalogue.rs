//! These tests cover `chipless hardware`, `nodes` and `manifests`, and derived fleets.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use common::{Sandbox, cluster, edit};
use insta::assert_snapshot;
use serde_json::{Value, json};

const FLEET: &str = "apiVersion: chipless.test/v1
kind: Fleet
pools:
  - {name: v4, tpu: v4, topology: 2x2x2, slices: 2, spot: true}
  - {name: a3, machineType: a3-highgpu-8g, nodes: 1}
  - {name: p5, machineType: p5.48xlarge, nodes: 1}
";

fn sandbox_with(file: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("file.yaml", file);
    sandbox
}

#[test]
fn hardware_lists_slices_and_machines() {
    let list = |filter| Sandbox::empty().chipless(&format!("hardware {filter}"));
    assert_snapshot!(list("v6e").exits(0) + &list("h200").exits(0));
    assert!(list("p5.48xlarg3").exits(2).contains("did you mean `p5.48xlarge`?"));
}

#[test]
fn nodes_look_as_their_providers_make_them() {
    let ran = sandbox_with(FLEET).chipless("nodes file.yaml -o json");
    let list: Value = serde_json::from_str(&ran.exits(0)).unwrap();
    let nodes = list["items"].as_array().unwrap();
    let pools =
        nodes.iter().map(|node| &node["metadata"]["labels"]["cloud.google.com/gke-nodepool"]);
    assert_eq!(
        json!(pools.collect::<Vec<_>>()),
        json!(["v4-0", "v4-0", "v4-1", "v4-1", "a3", null])
    );
    assert_snapshot!(serde_saphyr::to_string(&[&nodes[3], &nodes[4], &nodes[5]]).unwrap());
}

#[test]
fn the_yaml_and_the_json_are_the_same_nodes() {
    let sandbox = sandbox_with(FLEET);
    let yaml: Value =
        serde_saphyr::from_str(&sandbox.chipless("nodes file.yaml").exits(0)).unwrap();
    assert_eq!(
        yaml,
        serde_json::from_str::<Value>(&sandbox.chipless("nodes file.yaml -o json").exits(0))
            .unwrap()
    );
}

#[test]
fn a_derived_fleet_is_the_smallest_that_fits() {
    let selector = "cloud.google.com/gke-accelerator: nvidia-h100-80gb";
    let eight_chips = edit(&edit(&cluster("v5e-4"), "2x2", "2x4"), r#"tpu: "4""#, r#"tpu: "8""#);
    for (manifest, assumed) in [
        (cluster("v6e-16"), "2 slices of v6e 4x4 on ct6e-standard-4t (8 hosts)"),
        (
            edit(&cluster("v6e-16"), "      maxReplicas: 2\n", ""),
            "8 slices of v6e 4x4 on ct6e-standard-4t (32 hosts), capped at 8 replicas",
        ),
        (
            edit(
                &cluster("v4-16"),
                "2x2x2",
                "2x2x2\n            cloud.google.com/gke-spot: \"true\"",
            ),
            "2 slices of v4 2x2x2 on ct4p-hightpu-4t (4 hosts), spot",
        ),
        (eight_chips, "2 slices of v5e 2x4 on ct5lp-hightpu-8t"),
        (cluster("h100"), "2 nodes of a3-highgpu-4g with 4 x H100"),
        (
            edit(&cluster("h100"), selector, "team: red"),
            "2 nodes of a3-highgpu-4g with 4 x H100, labelled team=red",
        ),
        (cluster("p5"), "2 nodes of p5.48xlarge with 8 x H100"),
    ] {
        let ran = sandbox_with(&manifest).chipless("nodes file.yaml");
        assert!(ran.stderr.ends_with(&format!(": {assumed}\n")), "{}", ran.stderr);
    }
}

#[test]
fn manifests_are_filled_in_and_carry_their_fleet() {
    let output = sandbox_with(FLEET)
        .chipless("manifests file.yaml --plugin-image 'corp/chipless:1'")
        .exits(0);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&output).unwrap();
    let find = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    for workload in ["DaemonSet", "Deployment"] {
        assert_eq!(
            find(workload)["spec"]["template"]["spec"]["containers"][0]["image"],
            "corp/chipless:1"
        );
    }
    let carried = sandbox_with(find("ConfigMap")["data"]["fleet.json"].as_str().unwrap());
    assert_eq!(
        carried.chipless("nodes file.yaml").exits(0),
        sandbox_with(FLEET).chipless("nodes file.yaml").exits(0)
    );
}
