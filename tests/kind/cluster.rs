//! A kind cluster for a test to look at with kubectl.

use std::{env, process::Command, time::Duration};

use serde_json::{Value, json};

use crate::common::{HEADER, Ran, Sandbox, eventually, run};

pub const TIMEOUT: Duration = Duration::from_mins(10);

/// A cluster made by `chipless up`. Dropping it deletes the cluster.
pub struct Cluster(pub Sandbox);

impl Cluster {
    pub const NAME: &str = "chipless-test";

    pub fn up(fleet: &str) -> Self {
        let cluster = Self(Sandbox::empty());
        cluster.0.write("fleet.yaml", fleet);
        let swap = "--image images.invalid/tools=rayproject/ray:2.61.0";
        cluster.0.chipless(&format!("up fleet.yaml --name {} {swap}", Self::NAME)).exits(0);
        cluster
    }

    pub fn kubeconfig(&self) -> String {
        self.0
            .path(&format!("state/chipless/clusters/{}/kubeconfig", Self::NAME))
            .display()
            .to_string()
    }

    pub fn try_kubectl(&self, arguments: &str) -> Ran {
        let mut kubectl = Command::new("kubectl");
        run(kubectl
            .env("KUBECONFIG", self.kubeconfig())
            .env("HOME", self.0.path(""))
            .args(shlex::split(arguments).unwrap()))
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        let ran = self.try_kubectl(arguments);
        assert_eq!(ran.status, 0, "kubectl {arguments}: {}", ran.stderr);
        ran.stdout
    }

    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get -o json {what}"))).unwrap()
    }

    pub fn node(&self, host: &str) -> Value {
        self.get(&format!("nodes -l chipless.test/host={host}"))["items"][0].clone()
    }

    pub fn node_name(&self, host: &str) -> String {
        self.node(host)["metadata"]["name"].as_str().unwrap().into()
    }

    pub fn plugin_on(&self, node: &str) -> Value {
        let selector = format!(
            "-l app.kubernetes.io/name=chipless-plugin --field-selector spec.nodeName={node}"
        );
        self.get(&format!("pods -n chipless-system {selector}"))["items"][0].clone()
    }

    pub fn on_node(&self, node: &str, command: &str) -> String {
        let engine = env::var("CHIPLESS_ENGINE").unwrap_or("docker".into());
        run(Command::new(engine).args(["exec", node, "sh", "-c", command])).exits(0)
    }

    pub fn start_pod(&self, name: &str, selector: Value, limits: Value) {
        self.try_pod(json!({"name": name}), selector, json!({"limits": limits})).exits(0);
    }

    pub fn try_pod(&self, metadata: Value, selector: Value, resources: Value) -> Ran {
        let container = json!({
            "name": "main",
            "image": "images.invalid/tools:1",
            "command": ["sleep", "3600"],
            "resources": resources,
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
    pub fn apply(&self, manifests: &str) {
        self.0.write("applied.yaml", manifests);
        self.kubectl(&format!("apply -f '{}'", self.0.path("applied.yaml").display()));
    }

    /// Plays a scenario, given without its header, in which `cluster.yaml` holds `manifests`.
    pub fn play(&self, manifests: &str, scenario: &str) -> Ran {
        self.0.write("cluster.yaml", manifests);
        self.0.write("scenario.yaml", format!("{HEADER}{scenario}"));
        self.0.chipless(&format!("run scenario.yaml --kubeconfig '{}'", self.kubeconfig()))
    }

    /// Checks that no pod has looked up a metadata server. Only the offline cluster logs that.
    pub fn assert_no_metadata_query(&self) {
        if env::var_os("CHIPLESS_OFFLINE").is_some() {
            let queries = self.kubectl("-n kube-system logs -l k8s-app=kube-dns --tail=-1");
            assert!(queries.contains("-head-svc."), "the DNS server logs no queries");
            assert!(
                !queries.contains("metadata.google") && !queries.contains("ray.io"),
                "{queries}"
            );
        }
    }

    #[track_caller]
    pub fn wait_for_pod_status(&self, name: &str, words: &str) {
        eventually(TIMEOUT, &format!("pod {name} to say {words}"), || {
            self.get(&format!("pod {name}"))["status"].to_string().contains(words)
        });
    }

    /// Returns each pod's identity and restarts, which change if it is disturbed in any way.
    pub fn pod_fingerprints(&self) -> String {
        self.kubectl("get pods -o 'jsonpath={range .items[*]}{.metadata.uid} {.status.phase} {.status.containerStatuses[*].containerID} {end}'")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.0.chipless("down --all");
    }
}
