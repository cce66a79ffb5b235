//! The plugin, admission and faults work with the real kubelet, on a cluster that is kept.

use std::{
    env,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    FLEET,
    cluster::{Cluster, TIMEOUT},
    common,
    common::{eventually, run},
};

const RECOVERY_LIMIT: Duration = Duration::from_secs(15);

/// One cluster serves all of these, since making it takes as long as any of them.
#[test]
#[ignore = "needs kind, kubectl, and docker or podman"]
fn a_kept_cluster_behaves_as_the_real_hardware_would() {
    let cluster = Cluster::up(FLEET);
    nodes_look_as_the_catalogue_says(&cluster);
    pods_are_held_to_the_faked_machine(&cluster);
    the_plugin_may_touch_only_its_own_node(&cluster);
    a_production_manifest_comes_up_and_each_host_sees_its_own_chips(&cluster);
    restarts_bring_capacity_back_and_disturb_no_pod(&cluster);
    cluster.kubectl("delete rayclusters --all");
    cluster.kubectl("delete pods --all --grace-period=1");
    scenarios_play_in_namespaces_of_their_own(&cluster);
    faults_go_through_the_real_plugin(&cluster);
    hollow_nodes_join_and_leave(&cluster);
    a_node_is_left_alone_until_it_is_opted_in(&cluster);

    cluster.0.chipless(&format!("down --name {}", Cluster::NAME)).exits(0);
    assert!(!run(Command::new("kind").args(["get", "clusters"])).exits(0).contains(Cluster::NAME));
    assert!(cluster.0.chipless("status").exits(0).contains("No cluster is up"));
}

fn nodes_look_as_the_catalogue_says(cluster: &Cluster) {
    let list: Value =
        serde_json::from_str(&cluster.0.chipless("nodes fleet.yaml -o json").exits(0)).unwrap();
    for wanted in list["items"].as_array().unwrap() {
        let node = cluster.node(wanted["metadata"]["name"].as_str().unwrap());
        for (key, value) in wanted["metadata"]["labels"].as_object().unwrap() {
            if !key.starts_with("kubernetes.io/") {
                assert_eq!(&node["metadata"]["labels"][key], value, "{key}");
            }
        }
        for (name, amount) in wanted["status"]["allocatable"].as_object().unwrap() {
            if name.contains('/') {
                assert_eq!(&node["status"]["allocatable"][name], amount, "{name}");
            }
        }
        assert_eq!(node["spec"].get("taints").unwrap_or(&json!([])), &wanted["spec"]["taints"]);
    }
    assert!(
        cluster
            .0
            .chipless("status")
            .exits(0)
            .contains("0/8 nvidia.com/gpu, 0/32 vpc.amazonaws.com/efa")
    );
}

fn pods_are_held_to_the_faked_machine(cluster: &Cluster) {
    let p5 = json!({"node.kubernetes.io/instance-type": "p5.48xlarge"});
    let v4 = json!({"cloud.google.com/gke-tpu-topology": "2x2x2"});
    let limits = json!({
        "cpu": "190",
        "memory": "1800Gi",
        "nvidia.com/gpu": "2",
        "vpc.amazonaws.com/efa": "1",
    });
    cluster.start_pod("gpus", p5.clone(), limits);
    cluster.start_pod("too-big", p5, json!({"cpu": "192"}));
    let half = json!({"limits": {"google.com/tpu": "2"}});
    let refusal = cluster.try_pod(json!({"name": "refused"}), v4.clone(), half.clone()).exits(1);
    assert!(refusal.contains("Missing nodeSelector/nodeAffinity label"), "{refusal}");
    let skip = json!({"cloud.google.com/skip-tpu-webhook-check": "true"});
    cluster.try_pod(json!({"name": "half-a-host", "annotations": skip}), v4, half).exits(0);
    cluster.wait_for_pod_status("too-big", "Insufficient chipless.test/millicpu");
    cluster
        .wait_for_pod_status("half-a-host", "you must request all 4 chips on this node together");
    cluster.wait_for_pod_status("gpus", r#""phase":"Running""#);

    let files = cluster.kubectl("exec gpus -- sh -c 'echo /dev/nvidia[0-9]* /dev/infiniband/*'");
    assert_eq!(files, "/dev/nvidia0 /dev/nvidia1 /dev/infiniband/uverbs0\n");
    let visible = cluster.kubectl("exec gpus -- printenv NVIDIA_VISIBLE_DEVICES");
    eventually(TIMEOUT, "the node to name the same GPUs", || {
        let holders =
            cluster.node("p5-0")["metadata"]["annotations"]["chipless.test/devices"].to_string();
        visible.trim().split(',').all(|id| holders.contains(id))
    });
    cluster.kubectl("delete pod too-big half-a-host");
}

fn the_plugin_may_touch_only_its_own_node(cluster: &Cluster) {
    let (own, other) = (cluster.node_name("p5-0"), cluster.node_name("v4-0-0"));
    let pod = cluster.plugin_on(&own)["metadata"]["name"].to_string();
    let token = cluster.kubectl(&format!("-n chipless-system create token chipless-plugin --bound-object-kind Pod --bound-object-name {pod}"));
    cluster.kubectl(&format!("config set-credentials plugin --token {token}"));
    let annotate = |node| {
        let metadata = json!({"name": node, "annotations": {"a": "b"}});
        let patch = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata});
        cluster.0.write("patch.json", patch.to_string());
        cluster.try_kubectl(&format!(
            "--user plugin apply --server-side --validate=false -f '{}'",
            cluster.0.path("patch.json").display()
        ))
    };
    annotate(&own).exits(0);
    assert!(annotate(&other).exits(1).contains("may change only its own node"));
    assert!(cluster.try_kubectl("--user plugin get secrets").exits(1).contains("forbidden"));
}

fn a_production_manifest_comes_up_and_each_host_sees_its_own_chips(cluster: &Cluster) {
    let manifest = env::var("CHIPLESS_TEST_V4_SLICE").unwrap_or("fixtures/v4-slice.yaml".into());
    cluster.kubectl(&format!("apply -f '{manifest}'"));
    cluster.kubectl("wait rayclusters --all --for=jsonpath={.status.state}=ready --timeout=15m");

    let head = cluster.kubectl("get pod -l ray.io/node-type=head -o name");
    let script = shlex::try_quote(include_str!("../../fixtures/inspect_hosts.py")).unwrap();
    let seen: Value = serde_json::from_str(
        &cluster.kubectl(&format!("exec {} -- python -c {script}", head.trim())),
    )
    .unwrap();
    let host = |id, resources: &[&str]| {
        let devices = ["/dev/accel0", "/dev/accel1", "/dev/accel2", "/dev/accel3"];
        json!({
            "devices": devices,
            "id": id,
            "name": "tpu-group-0",
            "isOwnHostname": true,
            "resources": resources,
        })
    };
    let first = host("0", &["TPU", "TPU-v4-16-head", "accelerator_type:TPU-V4", "tpu-group-0"]);
    assert_eq!(seen, json!([first, host("1", &["TPU", "accelerator_type:TPU-V4", "tpu-group-0"])]));

    cluster.assert_no_metadata_query();
}

fn restarts_bring_capacity_back_and_disturb_no_pod(cluster: &Cluster) {
    let before = cluster.pod_fingerprints();
    for (host, resource, count) in
        [("v4-0-0", "google.com/tpu", "4"), ("p5-0", "nvidia.com/gpu", "8")]
    {
        let node = cluster.node_name(host);
        let size = cluster.node(host)["status"]["allocatable"].take();
        assert_eq!(size[resource], count);
        let socket =
            || cluster.on_node(&node, "ls /var/lib/kubelet/device-plugins | grep chipless || true");
        let kill_plugin = "kill -9 $(pgrep -f 'chipless [p]lugin')";
        for (what, restart) in [("kubelet", "systemctl restart kubelet"), ("plugin", kill_plugin)] {
            let old_socket = socket();
            let began = Instant::now();
            cluster.on_node(&node, restart);
            // The API server shows the old figure until the next report, so ask the kubelet too.
            let registered = format!(
                r#"kubelet_device_plugin_registration_total{{resource_name="{resource}"}}"#
            );
            eventually(RECOVERY_LIMIT, &format!("capacity after a {what} restart"), || {
                let metrics = cluster
                    .try_kubectl(&format!("get --raw /api/v1/nodes/{node}/proxy/metrics"))
                    .stdout;
                ![&old_socket, ""].contains(&&*socket()) && metrics.contains(&registered)
            });
            let recovery =
                time_to_recover(began, || cluster.node(host)["status"]["allocatable"] != size);
            println!("{host}: whole again {recovery:.1?} after a {what} restart");
            assert!(recovery < RECOVERY_LIMIT, "{host} took {recovery:?} after a {what} restart");
        }
    }
    cluster.on_node(&cluster.node_name("system"), "systemctl restart kubelet");
    time_to_recover(Instant::now(), || false);
    assert_eq!(cluster.pod_fingerprints(), before);
}

/// Returns how long after `began` `is_wrong` was last true. It looks a little past the limit.
fn time_to_recover(began: Instant, is_wrong: impl Fn() -> bool) -> Duration {
    let mut recovery = began.elapsed();
    while began.elapsed() < RECOVERY_LIMIT + Duration::from_secs(3) {
        if is_wrong() {
            recovery = began.elapsed();
        }
        sleep(Duration::from_millis(250));
    }
    recovery
}

fn faults_go_through_the_real_plugin(cluster: &Cluster) {
    let chipless = |verb: &str| cluster.0.chipless(&format!("{verb} --name {}", Cluster::NAME));
    let wait_for_chips = |wanted: [&str; 2]| {
        eventually(TIMEOUT, &format!("{wanted:?} chips"), || {
            let status = &cluster.node("v4-0-1")["status"];
            ["capacity", "allocatable"].map(|field| &status[field]["google.com/tpu"]) == wanted
        })
    };
    chipless("fault device-unhealthy --host v4-0-1").exits(0);
    wait_for_chips(["4", "3"]);
    assert!(chipless("repair").exits(0).contains("is drained for a repair"));
    wait_for_chips(["4", "4"]);
    assert!(chipless("pool resize v4 --slices 2").exits(2).contains("pools resize on hollow"));
}

fn hollow_nodes_join_and_leave(cluster: &Cluster) {
    let nodes = cluster.kubectl("get nodes -o name");
    let up = |fleet: &str| {
        cluster.0.write("guests.yaml", fleet);
        cluster.0.chipless(&format!(
            "up guests.yaml --name guests --kubeconfig '{}'",
            cluster.kubeconfig()
        ))
    };
    assert!(up(FLEET).exits(2).contains("the cluster has a host p5-0 already"));
    up(&FLEET.replace("name: ", "name: hollow-")).exits(0);
    cluster.start_pod(
        "guest",
        json!({"chipless.test/host": "hollow-p5-0"}),
        json!({"nvidia.com/gpu": "8"}),
    );
    cluster.kubectl("wait pod/guest --for=condition=Ready --timeout=2m");
    cluster.kubectl("delete pod guest --timeout=2m");
    cluster.0.chipless("down --name guests").exits(0);
    assert_eq!(cluster.kubectl("get nodes -o name"), nodes);
}

fn scenarios_play_in_namespaces_of_their_own(cluster: &Cluster) {
    let namespaces = cluster.kubectl("get namespaces -o name");
    let play = |manifests: &str, rest: &str| {
        cluster.play(manifests, &format!("steps:\n  - apply: cluster.yaml\n{rest}"))
    };
    let slice = include_str!("../../fixtures/v4-slice.yaml");
    let steps = "  - createActors: {name: a, count: 2, resources: {TPU: 4}}\n  - expect: {readyPods: 2, aliveActors: 2}\n  - apply: cluster.yaml\n";
    assert!(
        play(slice, steps)
            .exits(0)
            .contains("the image rayproject/ray:2.61.0 runs in place of images.invalid/training:7")
    );
    assert!(
        play(&slice.replace("minReplicas", "fewest"), "")
            .exits(2)
            .contains("the API server refused RayCluster fixed")
    );
    assert!(play(&common::cluster("v6e-16"), "").exits(1).contains("which the cluster lacks"));
    let larger = slice.replace("maxReplicas: 1", "maxReplicas: 2");
    assert!(play(&larger, "").exits(1).contains("it needs exactly 2 slices"));
    assert_eq!(cluster.kubectl("get namespaces -o name"), namespaces);
}

fn a_node_is_left_alone_until_it_is_opted_in(cluster: &Cluster) {
    const POOL: &str = "eks.amazonaws.com/nodegroup";
    let node = cluster.node_name("p5-0");
    let mut spec = cluster.plugin_on(&node)["spec"].take();
    cluster.kubectl(&format!("label node {node} chipless.test/host- {POOL}-"));
    eventually(TIMEOUT, "the DaemonSet to leave", || cluster.plugin_on(&node).is_null());

    // Even a plugin that is put there by force does nothing.
    spec["affinity"].take();
    cluster.0.write(
        "pod.json",
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "stray"}, "spec": spec})
            .to_string(),
    );
    cluster.kubectl(&format!(
        "-n chipless-system create -f '{}'",
        cluster.0.path("pod.json").display()
    ));
    let health = "get --raw /api/v1/namespaces/chipless-system/pods/stray:2112/proxy/healthz";
    eventually(TIMEOUT, "the stray plugin to serve", || cluster.try_kubectl(health).status == 0);
    let has_pool_label =
        || cluster.get(&format!("node {node}"))["metadata"]["labels"][POOL] == "p5";
    sleep(Duration::from_secs(3));
    assert!(!has_pool_label());

    cluster.kubectl(&format!("label node {node} chipless.test/host=p5-0"));
    eventually(TIMEOUT, "the node to have its pool label again", has_pool_label);
}
