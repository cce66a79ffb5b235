//! Ray's pods work on kind in the less usual ways that people write them.

use crate::{
    cluster::Cluster,
    common,
    common::{edit, wrapped},
};

const FLEET: &str = "apiVersion: chipless.test/v1
kind: Fleet
pools: [{name: v4, tpu: v4, topology: 2x2x2, slices: 1, providerTaints: false}]
";

#[test]
#[ignore = "needs kind, kubectl, and docker or podman"]
fn unusual_ray_pods_run() {
    let cluster = Cluster::up(FLEET);
    tpus_that_only_ray_is_told_of(&cluster);
    a_ray_job_with_a_private_image(&cluster);
    a_watch_names_the_defect_that_starves_an_actor(&cluster);
}

/// The actor is made as someone else's suite would make it, so the watch has to read Ray's demand.
fn a_watch_names_the_defect_that_starves_an_actor(cluster: &Cluster) {
    cluster.apply(&common::cluster("v4-16"));
    cluster.kubectl("wait raycluster/demo --for=jsonpath={.status.state}=ready --timeout=5m");
    let script = "import ray
actor = ray.remote(resources={'TPU': 4}, lifetime='detached')(type('Actor', (), {}))
actor.options(name='alone').remote()";
    cluster.kubectl(&format!("exec service/demo-head-svc -- python -c \"{script}\""));
    let output = cluster.0.chipless(&format!("watch --name {} --for 5m", Cluster::NAME)).exits(1);
    assert!(output.contains("demand-served broke") && output.contains("rounds-down"), "{output}");
}

/// The workers are those of KubeRay's fake-TPU test. The head has a user of its own.
fn tpus_that_only_ray_is_told_of(cluster: &Cluster) {
    let manifest = edit(&common::cluster("v4-16"), ", google.com/tpu: \"4\"", "");
    let manifest = edit(&manifest, "Params: {}", r#"Params: {resources: "'{\"TPU\":4}'"}"#);
    let user = "name: ray-head\n            securityContext: {runAsUser: 1234, runAsGroup: 100}";
    let scenario = "fleet: fleet.yaml
steps:
  - apply: cluster.yaml
  - createActors: {name: a, count: 2, resources: {TPU: 4}}
  - expect: {readyPods: 2, aliveActors: 2, chipsInUse: 0}";
    cluster.play(&edit(&manifest, "name: ray-head", user), scenario).exits(0);
    cluster.assert_no_metadata_query();
}

fn a_ray_job_with_a_private_image(cluster: &Cluster) {
    let private = edit(&common::cluster("cpu"), "rayproject/ray:2.61.0", "images.invalid/ray:1");
    let job = edit(&wrapped(&private, "RayJob"), "\nspec:\n", "\nspec:\n  entrypoint: python -V\n");
    let scenario = "fleet: fleet.yaml
steps:
  - apply: cluster.yaml
  - expect: {kind: Job, condition: Complete, within: 6m}";
    cluster.play(&job, scenario).exits(0);
}
