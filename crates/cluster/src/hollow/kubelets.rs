//! The API side of hollow nodes: what their kubelets would write.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    time::Duration,
};

use chipless_core::{
    catalogue::keys,
    driver::{Attempt, Error},
    fleet::{Fleet, Node},
    observation::Pod,
    units::Name,
};
use chipless_fakes::PodStatusUpdate;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde::Deserialize;
use serde_json::json;
use tokio::{sync::watch, task::JoinSet};

use super::statuses;
use crate::kubernetes::{writes, writes::unless_gone};

/// A kubelet's, which a cluster of someone else's expects.
const GUEST_HEARTBEAT: Duration = Duration::from_secs(10);
/// At a kubelet's pace, the leases of 5,000 nodes would keep the API server busy.
const OWN_HEARTBEAT: Duration = Duration::from_secs(30);
const NOT_READY: &str = "node.kubernetes.io/not-ready";
const CONCURRENT_WRITES: usize = 16;
const FIRST_POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 1);

pub struct Kubelets {
    client: Client,
    /// On a cluster of someone else's, the name that marks these nodes as ours.
    guest: Option<String>,
    /// Each node, with its UID.
    nodes: watch::Sender<BTreeMap<Name, String>>,
    addresses: BTreeMap<Name, Ipv4Addr>,
    _heartbeat: JoinSet<()>,
}

impl Kubelets {
    /// Replaces the nodes of a control plane of chipless's own with those of `fleet`.
    pub async fn replace_all(client: &Client, fleet: &Fleet) -> Result<Self, Error> {
        remove_nodes(client, &ListParams::default()).await?;
        Self::register(client, None, fleet.hosts().map(|host| host.node())).await
    }

    /// Adds the pools of `fleet` to a cluster that has its own room for CPU pods.
    pub async fn join(client: &Client, name: &str, fleet: &Fleet) -> Result<Self, Error> {
        let nodes =
            Api::<core::Node>::all(client.clone()).list_metadata(&ListParams::default()).await;
        let taken: BTreeSet<_> = nodes
            .trying_to("list the nodes")?
            .iter()
            .flat_map(|node| [Some(node.name_any()), node.labels().get(keys::HOST).cloned()])
            .flatten()
            .collect();
        if let Some(host) =
            taken.iter().filter_map(|name| fleet.host(name)).find(|host| !host.pool.is_system())
        {
            return Err(Error::Refused(format!(
                "the cluster has a host {} already: rename its pool",
                host.name
            )));
        }
        let hosts = fleet.hosts().filter(|host| !host.pool.is_system());
        Self::register(client, Some(name.into()), hosts.map(|host| host.node())).await
    }

    /// Takes away the nodes that joined under `name`. Their leases and pods are collected after them.
    pub async fn leave(client: &Client, name: &str) -> Result<(), Error> {
        remove_nodes(client, &ListParams::default().labels(&selector(name))).await
    }

    async fn register(
        client: &Client,
        guest: Option<String>,
        nodes: impl Iterator<Item = Node>,
    ) -> Result<Self, Error> {
        let (sender, beating) = watch::channel(BTreeMap::new());
        let mut kubelets = Self {
            client: client.clone(),
            guest,
            nodes: sender,
            addresses: BTreeMap::new(),
            _heartbeat: JoinSet::new(),
        };
        let period = if kubelets.guest.is_some() { GUEST_HEARTBEAT } else { OWN_HEARTBEAT };
        kubelets._heartbeat.spawn(renew_leases(client.clone(), beating, period));
        let create = async |node| kubelets.create(&node).await;
        stream::iter(nodes).map(Ok).try_for_each_concurrent(CONCURRENT_WRITES, create).await?;
        Ok(kubelets)
    }

    pub fn names(&self) -> Vec<Name> {
        self.nodes.borrow().keys().cloned().collect()
    }

    pub fn selector(&self) -> Option<String> {
        self.guest.as_deref().map(selector)
    }

    /// No two pods ever have the same, since autoscaler v1 tells Ray nodes apart by it.
    pub fn address_of(&mut self, pod: &Name) -> Ipv4Addr {
        let next = Ipv4Addr::from_bits(FIRST_POD_ADDRESS.to_bits() + self.addresses.len() as u32);
        *self.addresses.entry(pod.clone()).or_insert(next)
    }

    pub async fn set(&self, node: &Node) -> Result<(), Error> {
        if !self.nodes.borrow().contains_key(&node.name) {
            return self.create(node).await;
        }
        // The cause comes before its effect, so that no observer takes that for the software's doing.
        writes::set_disruptions(&self.client, &node.name, &node.disruptions).await?;
        let status = Patch::Merge(json!({"status": statuses::of_node(node)}));
        let nodes = Api::<core::Node>::all(self.client.clone());
        nodes
            .patch_status(&node.name, &PatchParams::default(), &status)
            .await
            .map(drop)
            .trying_to(format!("report on node {}", node.name))
    }

    pub async fn remove(&self, node: &Name) -> Result<(), Error> {
        self.nodes.send_modify(|nodes| _ = nodes.remove(node));
        let nodes = Api::<core::Node>::all(self.client.clone());
        unless_gone(nodes.delete(node, &DeleteParams::default()).await)
            .trying_to(format!("remove node {node}"))
    }

    /// `pod` is as `status` leaves it.
    pub async fn report(
        &mut self,
        (namespace, name): (&str, &str),
        pod: &Pod,
        status: &PodStatusUpdate,
    ) -> Result<(), Error> {
        let (pods, address) = (
            Api::<core::Pod>::namespaced(self.client.clone(), namespace),
            self.address_of(&pod.name),
        );
        let write = async {
            let status = statuses::of_pod(&pods.get(name).await?, pod, status, address);
            pods.patch_status(
                name,
                &PatchParams::default(),
                &Patch::Strategic(json!({"status": status})),
            )
            .await
        };
        unless_gone(write.await).trying_to(format!("report on pod {name}"))
    }

    async fn create(&self, node: &Node) -> Result<(), Error> {
        let mut object = node.host.node_object();
        json_patch::merge(&mut object["status"], &statuses::of_node(node));
        let labels = &mut object["metadata"]["labels"];
        // A kubelet sets these too, and Kubernetes would patch them in.
        for key in ["kubernetes.io/arch", "kubernetes.io/os"] {
            labels[format!("beta.{key}")] = labels[key].clone();
        }
        self.guest.iter().for_each(|name| labels[keys::HOLLOW] = name.as_str().into());
        // Only the pods that opt in may land where nothing really runs.
        let taints =
            [self.guest.as_ref().map(|_| keys::HOLLOW), (!node.ready).then_some(NOT_READY)];
        let taints =
            taints.into_iter().flatten().map(|key| json!({"key": key, "effect": "NoSchedule"}));
        object["spec"]["taints"] =
            node.host.taints().iter().map(|it| json!(it)).chain(taints).collect();
        let object = core::Node::deserialize(object).trying_to("describe a node")?;
        let made = Api::<core::Node>::all(self.client.clone())
            .create(&PostParams::default(), &object)
            .await;
        let uid = made.trying_to(format!("create node {}", node.name))?.uid().unwrap_or_default();
        self.nodes.send_modify(|nodes| _ = nodes.insert(node.name.clone(), uid));
        Ok(())
    }
}

fn selector(guest: &str) -> String {
    format!("{}={guest}", keys::HOLLOW)
}

async fn remove_nodes(client: &Client, which: &ListParams) -> Result<(), Error> {
    let nodes = Api::<core::Node>::all(client.clone());
    nodes
        .delete_collection(&DeleteParams::default(), which)
        .await
        .map(drop)
        .trying_to("delete the hollow nodes")
}

/// If this fails for long, the nodes are tainted, and that is observed.
async fn renew_leases(
    client: Client,
    nodes: watch::Receiver<BTreeMap<Name, String>>,
    period: Duration,
) {
    let leases = Api::<Lease>::namespaced(client, "kube-node-lease");
    let renew = |(node, uid): (Name, String)| {
        let leases = leases.clone();
        async move {
            let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid});
            let lease = json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": node, "ownerReferences": [owner]},
                "spec": {"holderIdentity": node, "leaseDurationSeconds": 4 * period.as_secs(), "renewTime": MicroTime(Timestamp::now())},
            });
            if let Err(error) = leases
                .patch(&node, &PatchParams::apply("chipless").force(), &Patch::Apply(lease))
                .await
            {
                tracing::warn!("could not renew the lease of node {node}: {error}");
            }
        }
    };
    loop {
        tokio::time::sleep(period).await;
        let nodes = nodes.borrow().clone();
        stream::iter(nodes).for_each_concurrent(CONCURRENT_WRITES, renew).await;
    }
}
