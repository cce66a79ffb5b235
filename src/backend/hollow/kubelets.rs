//! The API side of hollow nodes: what their kubelets would write.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::{MicroTime, Time},
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    backend::{Attempt, Error},
    fake::{nodes::Status, stand_ins},
    fleet::{Fleet, Host},
    units::Name,
};

const HEARTBEAT: Duration = Duration::from_secs(10);
const CONCURRENT_WRITES: usize = 16;
const FIRST_POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 1);

pub struct Kubelets {
    client: Client,
    addresses: BTreeMap<Name, Ipv4Addr>,
    _heartbeat: JoinSet<()>,
}

impl Kubelets {
    /// Replaces the control plane's nodes with those of `fleet`.
    pub async fn register(client: &Client, fleet: &Fleet) -> Result<Self, Error> {
        let nodes = Api::<core::Node>::all(client.clone());
        nodes
            .delete_collection(&DeleteParams::default(), &ListParams::default())
            .await
            .trying_to("delete the last scenario's nodes")?;
        let create = async |host: Host| {
            let node = core::Node::deserialize(node_object(&host)).trying_to("describe a node")?;
            nodes
                .create(&PostParams::default(), &node)
                .await
                .map(drop)
                .trying_to(format!("create node {}", host.name))
        };
        stream::iter(fleet.hosts())
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_WRITES, create)
            .await?;

        let mut heartbeat = JoinSet::new();
        heartbeat.spawn(renew_leases(
            Api::namespaced(client.clone(), "kube-node-lease"),
            fleet.hosts().map(|host| host.name).collect(),
        ));
        Ok(Self { client: client.clone(), addresses: BTreeMap::new(), _heartbeat: heartbeat })
    }

    /// No two pods ever have the same, since autoscaler v1 tells Ray nodes apart by it.
    pub fn address_of(&mut self, pod: &Name) -> Ipv4Addr {
        let next = Ipv4Addr::from_bits(FIRST_POD_ADDRESS.to_bits() + self.addresses.len() as u32);
        *self.addresses.entry(pod.clone()).or_insert(next)
    }

    pub async fn report(
        &mut self,
        namespace: &str,
        name: &Name,
        status: &Status,
    ) -> Result<(), Error> {
        let pods = Api::<core::Pod>::namespaced(self.client.clone(), namespace);
        let write = async {
            let status = match status {
                Status::Refused(message) => {
                    json!({"phase": "Failed", "reason": Status::REFUSED, "message": message})
                }
                _ => {
                    running(&pods.get(name).await?, self.address_of(name), *status == Status::Ready)
                }
            };
            pods.patch_status(
                name,
                &PatchParams::default(),
                &Patch::Strategic(json!({"status": status})),
            )
            .await
            .map(drop)
        };
        unless_gone(write.await).trying_to(format!("report on pod {name}"))
    }

    pub async fn remove(&self, namespace: &str, name: &Name) -> Result<(), Error> {
        let pods = Api::<core::Pod>::namespaced(self.client.clone(), namespace);
        unless_gone(pods.delete(name, &DeleteParams::default().grace_period(0)).await.map(drop))
            .trying_to(format!("remove pod {name}"))
    }
}

fn unless_gone(written: kube::Result<()>) -> kube::Result<()> {
    match written {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other,
    }
}

fn node_object(host: &Host) -> Value {
    let (mut node, size) =
        (host.node_object(), stand_ins::of(&host.pool.hardware.machine.allocatable()));
    let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady", "lastHeartbeatTime": Time(Timestamp::now())});
    json_patch::merge(
        &mut node["status"],
        &json!({"capacity": size, "allocatable": size, "conditions": [ready]}),
    );
    node
}

fn running(pod: &core::Pod, address: Ipv4Addr, is_ready: bool) -> Value {
    let (spec, now) = (pod.spec.clone().unwrap_or_default(), Time(Timestamp::now()));
    let state = |container: &core::Container, state: Value| json!({"name": container.name, "image": container.image, "imageID": "", "ready": is_ready, "restartCount": 0, "state": state});
    let runs = |container| state(container, json!({"running": {"startedAt": now}}));
    let init = |container| match container {
        &core::Container { restart_policy: Some(_), .. } => runs(container),
        _ => state(container, json!({"terminated": {"exitCode": 0, "reason": "Completed"}})),
    };
    let condition =
        |(kind, is_true)| json!({"type": kind, "status": if is_true { "True" } else { "False" }});
    json!({
        "phase": "Running",
        "podIP": address,
        "conditions": ([("Initialized", true), ("ContainersReady", is_ready), ("Ready", is_ready)].map(condition)),
        "initContainerStatuses": spec.init_containers.iter().flatten().map(init).collect::<Vec<_>>(),
        "containerStatuses": spec.containers.iter().map(runs).collect::<Vec<_>>(),
    })
}

/// If this fails for long, the nodes are tainted, and that is observed.
async fn renew_leases(leases: Api<Lease>, nodes: Vec<Name>) {
    let renew = |node: Name| {
        let leases = leases.clone();
        async move {
            let spec = json!({"holderIdentity": node, "leaseDurationSeconds": 40, "renewTime": MicroTime(Timestamp::now())});
            let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": node}, "spec": spec});
            if let Err(error) = leases
                .patch(&node, &PatchParams::apply("chipless").force(), &Patch::Apply(lease))
                .await
            {
                tracing::warn!("could not renew the lease of node {node}: {error}");
            }
        }
    };
    let mut beats = tokio::time::interval(HEARTBEAT);
    loop {
        beats.tick().await;
        stream::iter(nodes.clone()).for_each_concurrent(CONCURRENT_WRITES, renew).await;
    }
}
