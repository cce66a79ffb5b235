//! These tests need real kind clusters. `docs/development/testing.md` says how to run them.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{
    env,
    path::PathBuf,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use chipless_core::driver::BackendName;
use common::{HEADER, Ran, Sandbox, edit, eventually, load_scenario, run};
use serde_json::{Value, json};

const FLEET: &str = "apiVersion: chipless.test/v1
kind: Fleet
pools:
  - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
  - {name: p5, machineType: p5.48xlarge, nodes: 1}
";

const RECOVERY_LIMIT: Duration = Duration::from_secs(15);
const TIMEOUT: Duration = Duration::from_mins(10);

/// A cluster made by `chipless up`. Dropping it deletes the cluster.
struct Cluster(Sandbox);

impl Cluster {
    const NAME: &str = "chipless-test";

    fn up() -> Self {
        let cluster = Self(Sandbox::empty());
        cluster.0.write("fleet.yaml", FLEET);
        let swap = "--image images.invalid/tools=rayproject/ray:2.61.0";
        cluster.0.chipless(&format!("up fleet.yaml --name {} {swap}", Self::NAME)).exits(0);
        cluster
    }

    fn kubeconfig(&self) -> String {
        self.0
            .path(&format!("state/chipless/clusters/{}/kubeconfig", Self::NAME))
            .display()
            .to_string()
    }

    fn try_kubectl(&self, arguments: &str) -> Ran {
        let mut kubectl = Command::new("kubectl");
        run(kubectl
            .env("KUBECONFIG", self.kubeconfig())
            .env("HOME", self.0.path(""))
            .args(shlex::split(arguments).unwrap()))
    }

    #[track_caller]
    fn kubectl(&self, arguments: &str) -> String {
        let ran = self.try_kubectl(arguments);
        assert_eq!(ran.status, 0, "kubectl {arguments}: {}", ran.stderr);
        ran.stdout
    }

    fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get -o json {what}"))).unwrap()
    }

    fn node(&self, host: &str) -> Value {
        self.get(&format!("nodes -l chipless.test/host={host}"))["items"][0].clone()
    }

    fn node_name(&self, host: &str) -> String {
        self.node(host)["metadata"]["name"].as_str().unwrap().into()
    }

    fn plugin_on(&self, node: &str) -> Value {
        let selector = format!(
            "-l app.kubernetes.io/name=chipless-plugin --field-selector spec.nodeName={node}"
        );
        self.get(&format!("pods -n chipless-system {selector}"))["items"][0].clone()
    }

    fn on_node(&self, node: &str, command: &str) -> String {
        let engine = env::var("CHIPLESS_ENGINE").unwrap_or("docker".into());
        run(Command::new(engine).args(["exec", node, "sh", "-c", command])).exits(0)
    }

    fn start_pod(&self, name: &str, selector: Value, limits: Value) {
        self.try_pod(json!({"name": name}), selector, limits).exits(0);
    }

    fn try_pod(&self, metadata: Value, selector: Value, limits: Value) -> Ran {
        let container = json!({
            "name": "main",
            "image": "images.invalid/tools:1",
            "command": ["sleep", "3600"],
            "resources": {"limits": limits},
        });
        let spec = json!({
            "nodeSelector": selector,
            "terminationGracePeriodSeconds": 1,
            "containers": [container],
        });
        self.0.write(
            "pod.json",
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
                .to_string(),
        );
        self.try_kubectl(&format!("create -f '{}'", self.0.path("pod.json").display()))
    }

    #[track_caller]
    fn wait_for_pod_status(&self, name: &str, words: &str) {
        eventually(TIMEOUT, &format!("pod {name} to say {words}"), || {
            self.get(&format!("pod {name}"))["status"].to_string().contains(words)
        });
    }

    /// Returns each pod's identity and restarts, which change if it is disturbed in any way.
    fn pod_fingerprints(&self) -> String {
        self.kubectl("get pods -o 'jsonpath={range .items[*]}{.metadata.uid} {.status.phase} {.status.containerStatuses[*].containerID} {end}'")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.0.chipless("down --all");
    }
}

/// One cluster serves all of these, since making it takes as long as any of them.
#[test]
#[ignore = "needs kind, kubectl, and docker or podman"]
fn a_kept_cluster_behaves_as_the_real_hardware_would() {
    let cluster = Cluster::up();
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
    let half = json!({"google.com/tpu": "2"});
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
    assert!(cluster.try_kubectl("--user plugin get pods").exits(1).contains("forbidden"));
}

fn a_production_manifest_comes_up_and_each_host_sees_its_own_chips(cluster: &Cluster) {
    let manifest = env::var("CHIPLESS_TEST_V4_SLICE").unwrap_or("fixtures/v4-slice.yaml".into());
    cluster.kubectl(&format!("apply -f '{manifest}'"));
    cluster.kubectl("wait rayclusters --all --for=jsonpath={.status.state}=ready --timeout=15m");

    let head = cluster.kubectl("get pod -l ray.io/node-type=head -o name");
    let script = shlex::try_quote(include_str!("../fixtures/inspect_hosts.py")).unwrap();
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

    // Only the offline cluster's DNS logs its queries.
    if env::var_os("CHIPLESS_OFFLINE").is_some() {
        let queries = cluster.kubectl("-n kube-system logs -l k8s-app=kube-dns --tail=-1");
        assert!(!queries.contains("metadata.google") && !queries.contains("ray.io"), "{queries}");
    }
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
    let play = |manifest: &str, rest: &str| {
        cluster.0.write("cluster.yaml", manifest);
        cluster
            .0
            .write("scenario.yaml", format!("{HEADER}steps:\n  - apply: cluster.yaml\n{rest}"));
        cluster.0.chipless(&format!("run scenario.yaml --kubeconfig '{}'", cluster.kubeconfig()))
    };
    let slice = include_str!("../fixtures/v4-slice.yaml");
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

// The next three tests can run side by side, since a scenario on kind mostly waits.

#[test]
#[ignore = "needs kind, and docker or podman, and takes about an hour"]
fn every_bundled_scenario_on_v4_slices_agrees_on_sim_and_kind() {
    common::assert_agree_with_sim("kind", &fitting_on_kind(ScenarioSet::V4));
}

#[test]
#[ignore = "needs kind, docker or podman, and `chipless setup --add-on trainer`, and takes about an hour"]
fn every_bundled_scenario_on_other_accelerators_agrees_on_sim_and_kind() {
    common::assert_agree_with_sim("kind", &fitting_on_kind(ScenarioSet::OtherAccelerators));
}

#[test]
#[ignore = "needs kind, and docker or podman, and takes about an hour"]
fn every_bundled_scenario_without_accelerators_agrees_on_sim_and_kind() {
    common::assert_agree_with_sim("kind", &fitting_on_kind(ScenarioSet::NoAccelerators));
}

#[derive(PartialEq)]
enum ScenarioSet {
    V4,
    OtherAccelerators,
    NoAccelerators,
}

impl ScenarioSet {
    fn of(nodes: &str) -> Self {
        if nodes.contains("tpu-v4") {
            Self::V4
        } else if nodes.contains("google.com/tpu") || nodes.contains("nvidia.com/gpu") {
            Self::OtherAccelerators
        } else {
            Self::NoAccelerators
        }
    }
}

/// Returns the bundled scenarios of this set that are meant for kind and have four hosts at most.
/// They are sorted by fleet, so that neighbours share a cluster.
fn fitting_on_kind(set: ScenarioSet) -> Vec<PathBuf> {
    let sandbox = Sandbox::empty();
    let mut fleets: Vec<_> = common::bundled()
        .into_iter()
        .filter(|file| load_scenario(file).backends.contains(&BackendName::Kind))
        .map(|file| (run(sandbox.command("nodes").arg(&file)).stdout, file))
        .filter(|(nodes, _)| nodes.matches("kind: Node").count() <= 4)
        .filter(|(nodes, _)| ScenarioSet::of(nodes) == set)
        .collect();
    fleets.sort();
    fleets.into_iter().map(|(_, file)| file).collect()
}

#[test]
#[ignore = "needs kind, kubectl, docker or podman, and `chipless setup --add-on trainer,mpi,kueue`"]
fn a_suite_of_someone_elses_is_watched_beside_the_add_ons() {
    let sandbox = Sandbox::empty();
    sandbox.write("fleet.yaml", FLEET.split("  - {name: p5").next().unwrap());
    for file in ["upstream-suite.sh", "v4-job-set.yaml"] {
        sandbox.write(file, std::fs::read(format!("fixtures/{file}")).unwrap());
    }
    sandbox.write("cluster.yaml", common::cluster("v4-16"));
    let own = "--operator-image quay.io/kuberay/operator:v1.8.0 --add-on trainer,mpi,kueue";
    let output = sandbox
        .chipless(&format!(
            "up fleet.yaml {own} --watch --known busy-hosts-kept -- sh upstream-suite.sh"
        ))
        .exits(0);
    assert!(output.contains("KNOWN") && output.contains("KubeRay (quay.io"), "{output}");
    assert!(sandbox.chipless("status").exits(0).contains("No cluster is up"));
}

#[test]
#[ignore = "needs kind, docker or podman, and go"]
fn a_controller_of_ones_own_runs_with_its_crd_and_its_webhook() {
    let sandbox = common::reaper();
    let scenario = edit(&sandbox.read("time-out.yaml"), "[hollow]", "[kind]");
    for minutes in [1, 9000] {
        let notebook = format!("notebook-{minutes}.yaml");
        let reserved = format!("minutes: {minutes}");
        sandbox.write(&notebook, edit(&sandbox.read("notebook.yaml"), "minutes: 10", &reserved));
        let steps = edit(&edit(&scenario, "9m55s", "30s"), "within: 10s", "within: 2m");
        sandbox.write(&format!("{minutes}.yaml"), edit(&steps, "notebook.yaml", &notebook));
    }
    sandbox.chipless("run 1.yaml 9000.yaml --backend kind --json report.json").exits(2);
    let [reaped, refused] = &sandbox.outcomes("report.json")[..] else { panic!("two were played") };
    common::assert_passed(reaped);
    assert!(refused["reason"].to_string().contains("for a day at most"), "{refused:#}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_needs_libraries_is_refused_before_a_cluster_is_made() {
    let program = env!("CARGO_BIN_EXE_chipless");
    let stack = format!("stack: {{controllers: [{{name: own, program: {program:?}}}]}}");
    let sandbox = Sandbox::new(common::JOB, &format!("{stack}\nsteps: [apply: cluster.yaml]"));
    let output = sandbox.chipless("run scenario.yaml --backend kind").exits(3);
    assert!(output.contains("is not linked statically"), "{output}");
}
