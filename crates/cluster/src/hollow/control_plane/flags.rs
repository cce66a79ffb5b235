//! These are the flags and settings of the control plane's components. Each path is relative to the
//! control plane's private folder, in which they all run.

use serde_json::{Value, json};

use crate::hollow::{process::Component, supervisor::Purpose};

/// Go collects garbage every two minutes of the clock unless `GOGC` is off, and that would take
/// most of the time of a long jump. With these settings it collects only at a limit.
pub fn rare_garbage_collection(component: &Component) -> [(&'static str, &'static str); 2] {
    let limit = if *component == Component::API_SERVER { "1GiB" } else { "384MiB" };
    [("GOGC", "off"), ("GOMEMLIMIT", limit)]
}

/// etcd listens on sockets in the private folder. Only the API server listens on a port.
pub const ETCD: &[&str] = &[
    "--data-dir=etcd",
    "--listen-client-urls=unix://clients:0",
    "--advertise-client-urls=unix://clients:0",
    "--listen-peer-urls=unix://peers:0",
    "--initial-advertise-peer-urls=unix://peers:0",
    "--initial-cluster=default=unix://peers:0",
    "--heartbeat-interval=100",
    "--election-timeout=500",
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
    "--controllers=*,-ttl-controller",
];

/// Returns the controller manager's flag for how long a node may go without renewing its lease. In
/// a scenario no node renews it, because every node would have to at every long jump.
pub fn node_grace_period(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Scenarios => "--node-monitor-grace-period=1000000h",
        Purpose::Kept => "--node-monitor-grace-period=2m",
    }
}

/// In a scenario, Events never expire, because a failure quotes them. The API server's own
/// housekeeping is off, because it would run at every long jump of the clock.
pub fn api_server_for(purpose: Purpose) -> &'static [&'static str] {
    match purpose {
        Purpose::Scenarios => &[
            "--event-ttl=0",
            "--enable-priority-and-fairness=false",
            "--etcd-count-metric-poll-period=0",
            "--etcd-db-metric-poll-interval=0",
        ],
        Purpose::Kept => &[],
    }
}

/// This turns more of that housekeeping off. Other releases may not know these gates.
pub const PINNED_API_SERVER_GATES: &str = "--feature-gates=APIServerIdentity=false,\
    DetectCacheInconsistency=false,SizeBasedListCostEstimate=false";

/// Returns the content of `scheduler.json`. By default the scheduler binds 50 pods a second at most,
/// and scores 500 of a large cluster's nodes. Here it scores its minimum, which is 100.
pub fn scheduler_config() -> Value {
    json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "kubeconfig", "qps": 500, "burst": 1000},
        "percentageOfNodesToScore": 1,
        "leaderElection": {"leaderElect": false},
    })
}
