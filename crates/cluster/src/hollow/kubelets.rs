//! [`Kubelets`] writes to the API server what the kubelets of hollow nodes would write.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    rc::Rc,
    time::Duration,
};

use chipless_core::{
    catalogue::keys,
    driver::{Attempt, Error},
    fleet::{Fleet, Node},
    observation::Pod,
    units::Name,
};
use chipless_fakes::{PodStatusUpdate, stand_ins};
use chipless_incluster::api::Scope;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use k8s_openapi::{api::core::v1 as core, jiff::Timestamp};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet};

use super::{
    control_plane::ControlPlane,
    dra, leases, statuses,
    supervisor::{Purpose, Supervisor},
};
use crate::kubernetes::{writes, writes::unless_gone};

/// A cluster that is joined expects leases to be renewed as often as a real kubelet renews them.
const JOINED_HEARTBEAT: Duration = Duration::from_secs(10);
/// At a real kubelet's rate, the leases of 5,000 nodes would keep the API server busy.
const KEPT_HEARTBEAT: Duration = Duration::from_secs(30);
const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const CONCURRENT_WRITES: usize = 16;
const FIRST_POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 1);

pub struct Kubelets {
    client: Client,
    cluster: Cluster,
    /// Each node, with its UID.
    nodes: watch::Sender<BTreeMap<Name, String>>,
    addresses: BTreeMap<Name, Ipv4Addr>,
    _heartbeat: JoinSet<()>,
}

/// The cluster that the nodes are in.
enum Cluster {
    Own {
        supervisor: Rc<Supervisor>,
        kubelet_port: u16,
    },
    /// The nodes joined someone else's cluster, and this label value marks them as ours.
    Joined(String),
}

impl Cluster {
    fn joined_as(&self) -> Option<&str> {
        match self {
            Self::Own { .. } => None,
            Self::Joined(name) => Some(name),
        }
    }

    fn heartbeat(&self) -> Option<Duration> {
        match self {
            Self::Own { supervisor, .. } => {
                (supervisor.purpose == Purpose::Kept).then_some(KEPT_HEARTBEAT)
            }
            Self::Joined(_) => Some(JOINED_HEARTBEAT),
        }
    }

    fn now(&self) -> Timestamp {
        match self {
            Self::Own { supervisor, .. } => Timestamp::UNIX_EPOCH + supervisor.wall_time(),
            Self::Joined(_) => Timestamp::now(),
        }
    }
}

impl Kubelets {
    /// Replaces all the nodes of chipless's own control plane with those of `fleet`.
    pub async fn replace_all(plane: &ControlPlane, fleet: &Fleet) -> Result<Self, Error> {
        let client = &plane.api.client;
        remove_nodes(client, &ListParams::default()).await?;
        if fleet.uses_dra() {
            dra::publish_classes(client).await?;
        }
        Self::register(
            client,
            Cluster::Own { supervisor: plane.supervisor.clone(), kubelet_port: plane.kubelet_port },
            fleet.nodes(),
        )
        .await
    }

    /// Adds the pools of `fleet` to a cluster that has its own nodes for CPU pods.
    pub async fn join(client: &Client, name: &str, fleet: &Fleet) -> Result<Self, Error> {
        if fleet.uses_dra() {
            return Err(Error::Unsupported(
                "a pool with DRA needs a cluster that chipless made".into(),
            ));
        }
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
        let nodes = fleet.nodes().filter(|node| !node.host.pool.is_system());
        Self::register(client, Cluster::Joined(name.into()), nodes).await
    }

    /// Deletes the nodes that joined under `name`. Kubernetes then collects their leases and pods.
    pub async fn leave(client: &Client, name: &str) -> Result<(), Error> {
        remove_nodes(client, &ListParams::default().labels(&selector(name))).await
    }

    async fn register(
        client: &Client,
        cluster: Cluster,
        nodes: impl Iterator<Item = Node>,
    ) -> Result<Self, Error> {
        let (sender, receiver) = watch::channel(BTreeMap::new());
        let mut kubelets = Self {
            client: client.clone(),
            cluster,
            nodes: sender,
            addresses: BTreeMap::new(),
            _heartbeat: JoinSet::new(),
        };
        if let Some(period) = kubelets.cluster.heartbeat() {
            kubelets._heartbeat.spawn(leases::renew(client.clone(), receiver, period));
        }
        let create = async |node| kubelets.create(&node).await;
        stream::iter(nodes).map(Ok).try_for_each_concurrent(CONCURRENT_WRITES, create).await?;
        Ok(kubelets)
    }

    pub fn names(&self) -> Vec<Name> {
        self.nodes.borrow().keys().cloned().collect()
    }

    pub fn selector(&self) -> Option<String> {
        self.cluster.joined_as().map(selector)
    }

    /// Returns a pod's address. None is ever reused, since autoscaler v1 identifies nodes by it.
    pub fn address_of(&mut self, pod: &Name) -> Ipv4Addr {
        let next = Ipv4Addr::from_bits(FIRST_POD_ADDRESS.to_bits() + self.addresses.len() as u32);
        *self.addresses.entry(pod.clone()).or_insert(next)
    }

    pub async fn set(&self, node: &Node) -> Result<(), Error> {
        let Some(uid) = self.nodes.borrow().get(&node.name).cloned() else {
            return self.create(node).await;
        };
        // The disruption is written before its effect, so that no observer blames the software.
        writes::set_disruptions(&self.client, &node.name, &node.disruptions).await?;
        dra::publish_slice(&self.client, node, &uid).await?;
        let status = Patch::Merge(json!({"status": self.status_of(node)}));
        let nodes = Api::<core::Node>::all(self.client.clone());
        nodes
            .patch_status(&node.name, &PatchParams::default(), &status)
            .await
            .map(drop)
            .trying_to(format!("report on node {}", node.name))
    }

    pub async fn remove(&self, node: &Name) -> Result<(), Error> {
        self.nodes.send_modify(|nodes| {
            nodes.remove(node);
        });
        let nodes = Api::<core::Node>::all(self.client.clone());
        unless_gone(nodes.delete(node, &DeleteParams::default()).await)
            .trying_to(format!("remove node {node}"))
    }

    /// Writes the statuses of some pods. Each status must have been applied to its pod already.
    pub async fn report(
        &mut self,
        scope: &Scope,
        pods: &[(Pod, PodStatusUpdate)],
    ) -> Result<(), Error> {
        let addresses = pods.iter().map(|(pod, _)| self.address_of(&pod.name)).collect_vec();
        // The cache of a lone API server is at least as fresh as all that its watches have shown.
        let is_joined = self.cluster.joined_as().is_some();
        let freshness = if is_joined { GetParams::default() } else { GetParams::any() };
        let report = async |((pod, status), address): (&(Pod, PodStatusUpdate), _)| {
            let (namespace, name) = scope.split(&pod.name);
            let what = format!("report on pod {name}");
            let api = Api::<core::Pod>::namespaced(self.client.clone(), namespace);
            // A pod on another node, or on none, has only the name of the one that is meant.
            let is_meant = |it: &core::Pod| {
                it.spec.as_ref().and_then(|it| it.node_name.as_deref()) == pod.node.as_deref()
            };
            let object = match api.get_with(name, &freshness).await {
                Ok(object) if is_meant(&object) => object,
                other => return unless_gone(other).trying_to(what),
            };
            let status = statuses::of_pod(&object, pod, status, address, self.cluster.now())
                .trying_to(&what)?;
            let patch = Patch::Strategic(json!({"status": status}));
            unless_gone(api.patch_status(name, &PatchParams::default(), &patch).await)
                .trying_to(what)
        };
        let all = stream::iter(pods.iter().zip(addresses));
        all.map(Ok).try_for_each_concurrent(CONCURRENT_WRITES, report).await
    }

    pub async fn claimed_devices(&self, pod: (&str, &str)) -> Result<Vec<Name>, Error> {
        dra::claimed_devices(&self.client, pod).await
    }

    fn status_of(&self, node: &Node) -> Value {
        let mut status = statuses::of_node(node, self.cluster.now());
        let extra = match self.cluster {
            Cluster::Own { kubelet_port, .. } => json!({
                "addresses": [{"type": "InternalIP", "address": Ipv4Addr::LOCALHOST}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            }),
            // The cluster may have chipless's webhook for real nodes, whose pods ask for stand-ins.
            Cluster::Joined(_) => {
                let stand_ins = stand_ins::offered_for(&node.host.pool.allocatable);
                json!({"capacity": stand_ins, "allocatable": stand_ins})
            }
        };
        json_patch::merge(&mut status, &extra);
        status
    }

    async fn create(&self, node: &Node) -> Result<(), Error> {
        let mut object = node.host.node_object();
        json_patch::merge(&mut object["status"], &self.status_of(node));
        let labels = &mut object["metadata"]["labels"];
        // A kubelet sets these too, and Kubernetes would patch them in.
        for key in ["kubernetes.io/arch", "kubernetes.io/os"] {
            labels[format!("beta.{key}")] = labels[key].clone();
        }
        let no_schedule = |key| json!({"key": key, "effect": "NoSchedule"});
        let mut taints: Vec<_> = node.host.taints().iter().map(|taint| json!(taint)).collect();
        if let Some(name) = self.cluster.joined_as() {
            labels[keys::HOLLOW] = name.into();
            // Only the pods that opt in may land where nothing really runs.
            taints.push(no_schedule(keys::HOLLOW));
        }
        if !node.ready {
            taints.push(no_schedule(NOT_READY));
        }
        object["spec"]["taints"] = taints.into();
        let object = core::Node::deserialize(object).trying_to("describe a node")?;
        let created = Api::<core::Node>::all(self.client.clone())
            .create(&PostParams::default(), &object)
            .await;
        let what = format!("create node {}", node.name);
        let uid = created.trying_to(&what)?.uid().ok_or("it has no UID").trying_to(what)?;
        dra::publish_slice(&self.client, node, &uid).await?;
        self.nodes.send_modify(|nodes| {
            nodes.insert(node.name.clone(), uid);
        });
        Ok(())
    }
}

fn selector(joined_as: &str) -> String {
    format!("{}={joined_as}", keys::HOLLOW)
}

async fn remove_nodes(client: &Client, which: &ListParams) -> Result<(), Error> {
    let nodes = Api::<core::Node>::all(client.clone());
    nodes
        .delete_collection(&DeleteParams::default(), which)
        .await
        .map(drop)
        .trying_to("delete the hollow nodes")
}
