//! Each test makes the calls that Ray's node provider makes.

use std::path::Path;

use chipless_core::{
    fleet::{Fault, FaultKind},
    input,
    ray::launcher::LauncherFile,
};
use serde_json::{Value, json};

use super::{api::ApiCall, *};

const FILE: &str = include_str!("../../../../scenarios/clusters/launcher-v6e-16.yaml");
const NODES: &str = "tpu.googleapis.com/v2alpha1/projects/p/locations/z/nodes";
const INSTANCES: &str = "compute.googleapis.com/compute/v1/projects/p/zones/z/instances";

impl FakeProject {
    fn with(mut fleet: Fleet) -> Self {
        let document = input::parse(Path::new("test"), FILE.into()).unwrap().remove(0);
        let cluster = LauncherFile::read(&document).unwrap().cluster().unwrap();
        fleet.add_node_types(cluster.launcher.as_ref().unwrap());
        let mut project = Self::new(&fleet, 0);
        project.set_cluster(cluster, Author::Step);
        project
    }

    /// Starts with the slice `a`, which is ready.
    fn with_a_slice() -> Self {
        let mut project = Self::with(Fleet::default());
        project.create_slice("a");
        project.wait(130);
        project
    }

    fn try_call(&mut self, method: &str, url: &str, body: Value) -> Result<api::ApiReply, Error> {
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let (host, path) = url.split_at(url.find('/').unwrap());
        let query = query.split_once('=').map(|(key, value)| (key.into(), value.into()));
        let query = query.into_iter().collect();
        self.answer(&ApiCall {
            method: method.into(),
            host: host.into(),
            path: path.into(),
            query,
            body,
        })
    }

    fn call(&mut self, method: &str, url: &str, body: Value) -> Value {
        self.try_call(method, url, body).unwrap().body
    }

    fn get(&mut self, url: &str) -> Value {
        self.call("GET", url, Value::Null)
    }

    fn create_slice(&mut self, name: &str) -> Value {
        let body = json!({"runtimeVersion": "any", "labels": {"ray-user-node-type": "tpu"}});
        self.call("POST", &format!("{NODES}?nodeId={name}"), body)
    }

    fn poll(&mut self, operation: &Value) -> Value {
        self.get(&format!("tpu.googleapis.com/v2alpha1/{}", operation["name"].as_str().unwrap()))
    }

    fn wait(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(due) = self.next_due().filter(|due| *due <= end) {
            self.now = due.max(self.now);
            self.advance().unwrap();
        }
        self.now = end;
    }

    fn inject(&mut self, kind: FaultKind, host: Option<&str>) {
        let fault = Fault { kind, by: None, pool: host.is_none().then(|| "tpu".into()) };
        let node = host.map(Name::from);
        self.act(&Action::Intervene(Intervention::InjectFault { node, fault, duration: None }))
            .unwrap();
    }
}

#[test]
fn a_slice_takes_time_to_create_and_to_delete() {
    let mut project = FakeProject::with(Fleet::default());
    let a = format!("{NODES}/a");
    let creation = project.create_slice("a");
    project.wait(60);
    assert_eq!(project.poll(&creation)["done"], false);
    assert_eq!(project.get(&a)["state"], "CREATING");
    project.wait(70);
    assert_eq!(project.poll(&creation)["done"], true);
    assert_eq!(project.get(&a)["networkEndpoints"].as_array().unwrap().len(), 4);

    let deletion = project.call("DELETE", &a, Value::Null);
    project.wait(19);
    assert_eq!(project.poll(&deletion)["done"], false);
    assert_eq!(project.get(&a)["state"], "DELETING");
    project.wait(22);
    assert_eq!(project.poll(&deletion)["done"], true);
    assert_eq!(project.get(&a)["error"]["code"], 404);
    assert_eq!(project.get(NODES), json!({}));
}

#[test]
fn a_slice_on_a_page_that_was_not_fetched_is_unlisted() {
    let mut project = FakeProject::with(Fleet::default());
    for number in 0..101 {
        project.create_slice(&format!("slice-{number}"));
    }
    let unlisted_after_a_round = |project: &mut FakeProject| {
        project.end_round(Duration::from_secs(5), true, false);
        project.world.vms.values().filter(|vm| vm.is_unlisted).count()
    };
    let first = project.get(NODES);
    assert_eq!(first["nodes"].as_array().unwrap().len(), 100);
    assert_eq!(unlisted_after_a_round(&mut project), 1);

    let token = first["nextPageToken"].as_str().unwrap();
    let second = project.get(&format!("{NODES}?pageToken={token}"));
    assert_eq!(second["nodes"][0]["name"], "projects/p/locations/z/nodes/slice-100");
    assert!(second["nextPageToken"].is_null());
    assert_eq!(unlisted_after_a_round(&mut project), 0);
}

#[test]
fn a_stock_out_or_a_quota_fails_the_operation() {
    let quota = input::parse(Path::new("test"), "quota: {google.com/tpu: 15}".into()).unwrap();
    let over_quota = FakeProject::with(Fleet::read(&quota[0]).unwrap());
    let mut out_of_stock = FakeProject::with(Fleet::default());
    out_of_stock.inject(FaultKind::StockOut, None);
    for (mut project, cause) in [(over_quota, "quota"), (out_of_stock, "stock")] {
        let creation = project.create_slice("a");
        assert_eq!(creation["done"], false);
        project.wait(2);
        let error = project.poll(&creation)["error"].to_string();
        assert!(error.contains(cause), "{error}");
        assert!(project.world.vms.is_empty());
    }
}

#[test]
fn a_preempted_slice_exists_until_it_is_deleted() {
    let mut project = FakeProject::with_a_slice();
    project.inject(FaultKind::Preemption, Some("tpu-0-2"));
    project.wait(3600);
    assert_eq!(project.get(NODES)["nodes"][0]["state"], "PREEMPTED");
    assert_eq!(project.cluster().unwrap().replicas(), 0);
    project.call("DELETE", &format!("{NODES}/a"), Value::Null);
    project.wait(41);
    assert_eq!(project.get(NODES), json!({}));
}

#[test]
fn ssh_fails_only_for_the_host_that_is_down() {
    let mut project = FakeProject::with_a_slice();
    project.inject(FaultKind::NodeNotReady, Some("tpu-0-1"));
    let slice = project.get(&format!("{NODES}/a"));
    assert_eq!(slice["state"], "READY");
    let statuses = [0, 1, 2, 3].map(|host| {
        let address = slice["networkEndpoints"][host]["ipAddress"].as_str().unwrap();
        project.ssh(address.parse().unwrap(), "uptime").unwrap().status
    });
    assert_eq!(statuses, [0, 255, 0, 0]);
}

#[test]
fn labels_are_set_only_with_their_current_fingerprint() {
    let mut project = FakeProject::with(Fleet::default());
    let labels = json!({"ray-user-node-type": "head", "ray-node-type": "head"});
    project.call("POST", INSTANCES, json!({"name": "a", "labels": labels}));
    let fingerprint = project.get(&format!("{INSTANCES}/a"))["labelFingerprint"].take();
    let body = json!({"labels": {"new": "label"}, "labelFingerprint": fingerprint});
    let url = format!("{INSTANCES}/a/setLabels");
    let statuses = [(); 2].map(|()| project.try_call("POST", &url, body.clone()).unwrap().status);
    assert_eq!(statuses, [200, 412]);
}

#[test]
fn a_call_that_is_not_faked_gets_no_answer() {
    let reply = FakeProject::with_a_slice().try_call("POST", &format!("{NODES}/a:stop"), json!({}));
    assert!(matches!(reply, Err(Error::Unsupported(_))));
}
