//! These benchmarks run hollow for long times, and at the size of the largest cluster that
//! Kubernetes supports.

use std::{
    fmt::Debug,
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, future, stream};
use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    core::v1::{Node, Pod},
};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    config::Kubeconfig,
    runtime::{WatchStreamExt, watcher},
};
use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{
    common::{Sandbox, cluster},
    median_time, peak_megabytes, time,
};

const NODES: usize = 5000;
/// The benchmark has as many writes in flight as chipless itself has.
const CONCURRENT_WRITES: usize = 16;

/// A cluster made by `chipless up`. Dropping it deletes the cluster.
pub struct Cluster {
    pub sandbox: Sandbox,
    start_up: Duration,
    client: Client,
    pub runtime: Runtime,
}

impl Cluster {
    pub fn up(nodes: usize) -> Self {
        let sandbox = fleet_of(nodes);
        let runtime = Runtime::new().unwrap();
        let start_up = median_time(1, &mut sandbox.command("up fleet.yaml -b hollow --name bench"));
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig(&sandbox)).unwrap();
            Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap().try_into()
        });
        Self { sandbox, start_up, client: client.unwrap(), runtime }
    }

    /// Returns a cluster without chipless's webhook, and with its `chipless serve` process stopped.
    fn control_plane_only() -> Self {
        let cluster = Self::up(0);
        let webhooks = Api::<MutatingWebhookConfiguration>::all(cluster.client.clone());
        cluster.runtime.block_on(webhooks.delete("chipless", &Default::default())).unwrap();
        cluster.signal(Signal::STOP);
        cluster
    }

    /// Returns the process id of `chipless serve`.
    fn server(&self) -> u32 {
        let state = self.sandbox.path("state").display().to_string();
        let ids = fs::read_dir("/proc").unwrap();
        let mut ids = ids.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let has = |id: &u32, file, text: &str| {
            fs::read_to_string(format!("/proc/{id}/{file}")).is_ok_and(|it| it.contains(text))
        };
        ids.find(|id| has(id, "cmdline", "\0serve\0") && has(id, "environ", &state)).unwrap()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.server() as i32).unwrap(), signal).unwrap();
    }

    fn create<K>(&self, api: &Api<K>, objects: &[K])
    where
        K: Clone + Debug + DeserializeOwned + serde::Serialize,
    {
        let create = async |object| api.create(&Default::default(), object).await.map(drop);
        let all = stream::iter(objects).map(Ok).try_for_each_concurrent(CONCURRENT_WRITES, create);
        self.runtime.block_on(all).unwrap();
    }

    fn wait_until_ready<K>(&self, api: Api<K>, count: usize)
    where
        K: Resource + Clone + Debug + DeserializeOwned + serde::Serialize + Send + 'static,
    {
        let mut seen = std::collections::HashSet::new();
        let objects = watcher(api, Default::default()).applied_objects().map(Result::unwrap);
        let ready = objects
            .filter(|object| future::ready(is_ready(object) && seen.insert(object.name_any())));
        self.runtime.block_on(ready.take(count).count());
    }

    /// Times one pod for each node, from the first that is created until all are Ready.
    fn time_pods(&self) -> Duration {
        let limits = json!({"nvidia.com/gpu": "8"});
        let container = json!({"name": "main", "image": "none", "resources": {"limits": limits}});
        let tolerations = json!([{"key": "nvidia.com/gpu", "operator": "Exists"}]);
        let spec = json!({"containers": [container], "tolerations": tolerations});
        let pod = json!({"metadata": {"generateName": "pod-"}, "spec": spec});
        let pods = Api::<Pod>::default_namespaced(self.client.clone());
        time(|| {
            self.create(&pods, &vec![serde_json::from_value(pod).unwrap(); NODES]);
            self.wait_until_ready(pods, NODES);
        })
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.signal(Signal::CONT);
        self.sandbox.chipless("down --all");
    }
}

pub fn kubeconfig(sandbox: &Sandbox) -> PathBuf {
    sandbox.path("state/chipless/clusters/bench/kubeconfig")
}

pub fn one_small_slice() -> String {
    from_a_cold_start("scenarios/tpu/slice-up-and-down.yaml")
}

pub fn kuberay_scenarios() -> String {
    let folder = fs::canonicalize("scenarios/kuberay").unwrap();
    format!("{:.0?}", median_time(1, Sandbox::empty().command("run -b hollow").arg(folder)))
}

pub fn one_tpu_vm() -> String {
    from_a_cold_start("scenarios/tpu-vms/v2-8-up-and-down.yaml")
}

fn from_a_cold_start(scenario: &str) -> String {
    let file = fs::canonicalize(scenario).unwrap();
    format!("{:.1?}", median_time(3, Sandbox::empty().command("run -b hollow").arg(file)))
}

pub fn half_an_hour() -> String {
    let steps = "steps:
  - apply: cluster.yaml
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}}
  - expect: {readyPods: 4, aliveActors: 4}
  - hold: {aliveActors: 4, for: 29m30s}";
    with_and_without_ray(steps, "30m")
}

pub fn idle_day() -> String {
    with_and_without_ray("steps: [apply: cluster.yaml, hold: {replicas: 0, for: 24h}]", "24h")
}

/// Times some steps on a RayCluster, and a Job that runs for the same `duration`.
fn with_and_without_ray(steps: &str, duration: &str) -> String {
    let with_ray = Sandbox::new(&cluster("v6e-16"), steps);
    let steps = format!(
        "steps:
  - apply: cluster.yaml
  - expect: {{chipsInUse: 1}}
  - hold: {{chipsInUse: 1, for: {duration}}}"
    );
    let [with_ray, without] = [with_ray, Sandbox::new(crate::common::JOB, &steps)].map(|sandbox| {
        let mut times = [(); 3].map(|()| time_once_up(&sandbox));
        times.sort();
        times[1]
    });
    format!("{with_ray:.1?} with Ray, and {without:.1?} for a Job")
}

/// Times a scenario from when its control plane is up until chipless exits.
fn time_once_up(sandbox: &Sandbox) -> Duration {
    let mut command = sandbox.command("run scenario.yaml -b hollow");
    let mut chipless = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(chipless.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().starts_with("playing")));
    let began = Instant::now();
    assert!(chipless.wait().unwrap().success());
    began.elapsed()
}

pub fn nodes_ready() -> String {
    let (control_plane, bare_loop) = {
        let cluster = Cluster::control_plane_only();
        let nodes = node_objects();
        (cluster.start_up, time(|| cluster.create(&cluster.nodes(), &nodes)))
    };
    let own = Cluster::up(NODES).start_up - control_plane;
    format!(
        "{own:.1?} after {control_plane:.1?} for the control plane, which is {:.2} times the {bare_loop:.1?} of a bare loop",
        own.div_duration_f64(bare_loop)
    )
}

/// Measures kwok, which must be on the `PATH`. It renews leases as often as chipless does.
pub fn kwok() -> String {
    let cluster = Cluster::control_plane_only();
    let mut nodes = node_objects();
    for node in &mut nodes {
        node.labels_mut().insert("kwok".into(), "true".into());
        node.status.as_mut().unwrap().conditions = None;
    }
    let mut kwok = Command::new("kwok")
        .args(["--manage-nodes-with-label-selector=kwok=true", "--node-lease-duration-seconds=120"])
        .arg("--kubeconfig")
        .arg(kubeconfig(&cluster.sandbox))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let for_nodes = time(|| {
        cluster.create(&cluster.nodes(), &nodes);
        cluster.wait_until_ready(cluster.nodes(), NODES + 1);
    });
    let for_pods = cluster.time_pods();
    kwok.kill().and_then(|()| kwok.wait()).unwrap();
    format!("{for_nodes:.1?} until the same nodes are Ready, and {for_pods:.1?} for the same pods")
}

pub fn pods_ready() -> String {
    format!("{:.1?}", Cluster::up(NODES).time_pods())
}

pub fn full_cluster() -> String {
    let cluster = Cluster::up(NODES);
    cluster.time_pods();
    sleep(Duration::from_mins(10));
    let nodes = cluster.runtime.block_on(cluster.nodes().list(&Default::default())).unwrap();
    format!(
        "after 10 minutes, {} of {} nodes Ready, and {} MB at most",
        nodes.iter().filter(is_ready).count(),
        nodes.items.len(),
        peak_megabytes(cluster.server()).unwrap()
    )
}

fn fleet_of(nodes: usize) -> Sandbox {
    let sandbox = Sandbox::empty();
    let pool = format!("{{name: a3, machineType: a3-highgpu-8g, nodes: {nodes}}}");
    sandbox
        .write("fleet.yaml", format!("apiVersion: chipless.test/v1\nkind: Fleet\npools: [{pool}]"));
    sandbox
}

fn node_objects() -> Vec<Node> {
    let list = fleet_of(NODES).chipless("nodes fleet.yaml -o json").exits(0);
    serde_json::from_value(serde_json::from_str::<Value>(&list).unwrap()["items"].take()).unwrap()
}

fn is_ready(object: &impl serde::Serialize) -> bool {
    let conditions = json!(object)["status"]["conditions"].take();
    conditions
        .as_array()
        .into_iter()
        .flatten()
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
