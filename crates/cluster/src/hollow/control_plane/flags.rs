//! These are the flags and settings of the control plane's components. Each path is relative to the
//! control plane's private folder, in which they all run.

use serde_json::{Value, json};

/// etcd listens on sockets in the private folder. Only the API server listens on a port.
pub const ETCD: &[&str] = &[
    "--data-dir=etcd",
    "--listen-client-urls=unix://clients:0",
    "--advertise-client-urls=unix://clients:0",
    "--listen-peer-urls=unix://peers:0",
    "--initial-advertise-peer-urls=unix://peers:0",
    "--initial-cluster=default=unix://peers:0",
    "--heartbeat-interval=10",
    "--election-timeout=100",
    "--unsafe-no-fsync",
];

/// TaintNodesByCondition is off because hollow nodes are created with the right taints, which saves
/// a write for each.
pub const API_SERVER: &[&str] = &[
    "--etcd-servers=unix://clients:0",
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--permit-port-sharing",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--tls-cert-file=ca.crt",
    "--tls-private-key-file=tls.key",
    "--token-auth-file=tokens",
    "--authorization-mode=RBAC",
    "--allow-privileged",
    "--disable-admission-plugins=TaintNodesByCondition",
    "--service-account-issuer=chipless",
    "--service-account-key-file=accounts.pub",
    "--service-account-signing-key-file=accounts.key",
];

pub const SCHEDULER: &[&str] = &["--config=scheduler.json", "--secure-port=0"];

/// The TTL controller is off because it would annotate every node, for kubelets that do not exist.
pub const CONTROLLER_MANAGER: &[&str] = &[
    "--kubeconfig=kubeconfig",
    "--secure-port=0",
    "--leader-elect=false",
    "--root-ca-file=ca.crt",
    "--kube-api-qps=500",
    "--kube-api-burst=1000",
    "--node-monitor-period=1s",
    "--node-monitor-grace-period=2m",
    "--controllers=*,-ttl-controller",
];

/// Returns the content of `scheduler.json`.
pub fn scheduler_config() -> Value {
    json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "kubeconfig"},
        "leaderElection": {"leaderElect": false},
        // The scheduler's back-off runs on the real clock.
        "podMaxBackoffSeconds": 1,
    })
}
