//! These tests run the plugin against a mock kubelet, over real sockets. `tests/kind.rs` runs it
//! against a real one.

use std::{fs, path::Path, time::Duration};

use chipless_core::{
    fleet::{Host, NodeDisruptions},
    input,
};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UnixListener},
    sync::mpsc,
    task::JoinSet,
};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, transport::Server};

use super::{
    api::{device_plugin_client::DevicePluginClient, registration_server::*, *},
    *,
};

fn host() -> Host {
    let text = "pools: [{name: v4, tpu: v4, topology: 2x2x2, labels: {team: red}}]";
    Fleet::read(&input::parse(Path::new("test"), text.into()).unwrap()[0])
        .unwrap()
        .host("v4-0-1")
        .unwrap()
}

struct Kubelet(mpsc::UnboundedSender<RegisterRequest>);

#[tonic::async_trait]
impl Registration for Kubelet {
    async fn register(
        &self,
        request: Request<RegisterRequest>,
    ) -> Result<Response<Empty>, tonic::Status> {
        self.0.send(request.into_inner()).unwrap();
        Ok(Empty {}.into())
    }
}

/// What a kubelet does to the plugins' sockets when it starts.
#[derive(Clone, Copy, PartialEq)]
enum OldSockets {
    Removed,
    Kept,
}

struct TestPlugin {
    folder: tempfile::TempDir,
    health: Arc<Health>,
    disruptions: watch::Sender<NodeDisruptions>,
    tasks: JoinSet<()>,
}

impl TestPlugin {
    fn new() -> Self {
        let mut fixture = Self {
            folder: tempfile::tempdir().unwrap(),
            health: Arc::new(Health::new(DcgmGauges::new("node"))),
            disruptions: watch::Sender::default(),
            tasks: JoinSet::new(),
        };
        let set = host().devices().remove(0);
        let folder = fixture.folder.path().to_owned();
        let health = fixture.health.clone();
        health.add(&set);
        let disruptions = fixture.disruptions.subscribe();
        let service =
            Service { set, health, disruptions, driver_files: DriverFiles("/unused".into()) };
        fixture
            .tasks
            .spawn(async move { registration::advertise(service, &folder).await.unwrap() });
        fixture
    }

    /// Starts a kubelet as a real one starts, and waits for the plugin to register with it.
    async fn start_kubelet(
        &mut self,
        old_sockets: OldSockets,
    ) -> (RegisterRequest, DevicePluginClient<Channel>) {
        let socket = self.folder.path().join("kubelet.sock");
        let files = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
        for file in files {
            if old_sockets == OldSockets::Removed || file == socket {
                fs::remove_file(file).unwrap();
            }
        }

        let (sender, mut requests) = mpsc::unbounded_channel();
        let connections = UnixListenerStream::new(UnixListener::bind(socket).unwrap());
        let server = Server::builder()
            .serve_with_incoming(RegistrationServer::new(Kubelet(sender)), connections);
        self.tasks.spawn(async { server.await.unwrap() });
        let request =
            tokio::time::timeout(Duration::from_secs(30), requests.recv()).await.unwrap().unwrap();
        let mut plugin = DevicePluginClient::new(
            connect(&self.folder.path().join(&request.endpoint)).await.unwrap(),
        );
        assert!(
            plugin
                .get_device_plugin_options(Empty {})
                .await
                .unwrap()
                .get_ref()
                .get_preferred_allocation_available
        );
        (request, plugin)
    }

    async fn get(&mut self, path: &str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut connection = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let health = self.health.clone();
        self.tasks.spawn(async { health.serve(listener).await.unwrap() });
        connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut response = String::new();
        connection.read_to_string(&mut response).await.unwrap();
        response
    }
}

async fn device_ids(plugin: &mut DevicePluginClient<Channel>) -> Vec<String> {
    let list = plugin
        .list_and_watch(Empty {})
        .await
        .unwrap()
        .into_inner()
        .message()
        .await
        .unwrap()
        .unwrap();
    assert!(list.devices.iter().all(|device| device.health == "Healthy"));
    list.devices.into_iter().map(|device| device.id).collect()
}

#[tokio::test]
async fn it_grants_a_whole_host_and_refuses_part_of_one() {
    let mut fixture = TestPlugin::new();
    let (request, mut plugin) = fixture.start_kubelet(OldSockets::Removed).await;
    assert_eq!((&*request.version, &*request.resource_name), ("v1beta1", "google.com/tpu"));

    let preference = ContainerPreferenceRequest {
        available: device_ids(&mut plugin).await,
        must_include: vec!["accel2".into()],
        size: 4,
    };
    let mut chosen = plugin
        .get_preferred_allocation(PreferenceRequest { containers: vec![preference] })
        .await
        .unwrap()
        .into_inner();
    assert_eq!(chosen.containers[0].ids, ["accel2", "accel0", "accel1", "accel3"]);
    let grant = plugin.allocate(chosen.clone()).await.unwrap().into_inner().containers.remove(0);
    assert_eq!(
        (&*grant.envs["TPU_ACCELERATOR_TYPE"], &*grant.mounts[3].container_path),
        ("v4-16", "/dev/accel3")
    );
    plugin.pre_start_container(chosen.containers[0].clone()).await.unwrap();

    chosen.containers[0].ids.pop();
    assert!(
        plugin
            .allocate(chosen)
            .await
            .unwrap_err()
            .message()
            .contains("you must request all 4 chips")
    );
    let metrics = fixture.get("/metrics").await;
    assert!(
        metrics.contains(
            r#"chipless_allocations_total{resource="google.com/tpu",result="refused"} 1"#
        ),
        "{metrics}"
    );
}

#[tokio::test]
async fn it_registers_again_with_the_same_ids_after_each_of_100_kubelet_restarts() {
    let mut fixture = TestPlugin::new();
    let mut endpoints = Vec::new();
    for old_sockets in
        [OldSockets::Removed, OldSockets::Removed, OldSockets::Kept].into_iter().cycle().take(101)
    {
        let (request, mut plugin) = fixture.start_kubelet(old_sockets).await;
        assert_eq!(device_ids(&mut plugin).await, ["accel0", "accel1", "accel2", "accel3"]);
        assert!(!endpoints.contains(&request.endpoint));
        endpoints.push(request.endpoint);
    }
    assert_eq!(fs::read_dir(&fixture.folder).unwrap().count(), 2, "old sockets are cleared away");
}

#[tokio::test]
async fn without_a_kubelet_it_is_healthy_and_not_ready() {
    let mut fixture = TestPlugin::new();
    assert!(fixture.get("/healthz").await.starts_with("HTTP/1.0 200"));
    assert!(fixture.get("/readyz").await.ends_with("google.com/tpu is not registered\n"));
}

#[test]
fn a_node_is_patched_once_and_keeps_what_it_had() {
    let cordon = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
    let mut object = json!({
        "metadata": {"labels": {"kubernetes.io/hostname": "real"}},
        "spec": {"taints": [cordon]},
    });
    for patch in [node::labels_and_taints_patch, node::size_patch] {
        let change = patch(&Node::deserialize(&object).unwrap(), &host()).unwrap();
        json_patch::merge(&mut object, &change);
        assert_eq!(patch(&Node::deserialize(&object).unwrap(), &host()), None);
    }
    let labels = &object["metadata"]["labels"];
    assert_eq!(
        [&labels[keys::HOSTNAME], &labels[keys::NODE_POOL], &labels["team"]],
        ["real", "v4-0", "red"]
    );
    assert_eq!(
        object["spec"]["taints"],
        json!([cordon, {"key": "google.com/tpu", "value": "present", "effect": "NoSchedule"}])
    );
    assert_eq!(object["status"]["capacity"]["chipless.test/millicpu"], "239330");
}

#[tokio::test]
async fn a_fault_on_its_node_reaches_the_kubelet_at_once() {
    let mut fixture = TestPlugin::new();
    let (_, mut plugin) = fixture.start_kubelet(OldSockets::Removed).await;
    let all =
        DeviceIdsByContainer { containers: vec![DeviceIds { ids: device_ids(&mut plugin).await }] };
    let mut lists = plugin.list_and_watch(Empty {}).await.unwrap().into_inner();
    lists.message().await.unwrap();
    for (kind, healthy, listed) in
        [("device-unhealthy", 3, 4), ("device-missing", 3, 3), ("allocate-fails", 4, 4)]
    {
        fixture.disruptions.send_replace(
            NodeDisruptions::deserialize(json!({"faults": [{"kind": kind}]})).unwrap(),
        );
        let devices = lists.message().await.unwrap().unwrap().devices;
        assert_eq!(
            (devices.iter().filter(|device| device.health == "Healthy").count(), devices.len()),
            (healthy, listed)
        );
        assert_eq!(plugin.allocate(all.clone()).await.is_err(), kind == "allocate-fails");
    }
}
