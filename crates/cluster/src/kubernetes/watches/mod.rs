//! This module watches nodes, pods, RayClusters and the kinds that a scenario queries. All the
//! watches send their messages to one channel.

#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, fmt::Debug, pin::pin, sync::Arc, time::Duration};

use chipless_core::{
    driver::{Attempt, Error},
    fleet::Fleet,
    manifest::{DeviceClaims, Kind},
    observation::{Change, Object},
    ray::{RayCluster, WorkerCounts},
    units::Name,
};
use chipless_fakes::Machines;
use chipless_incluster::{
    Installation,
    api::{Scope, objects, objects::PodObject},
    plugin::{HOLDERS_ANNOTATION, Holders},
};
use futures::TryStreamExt;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1 as core};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
    runtime::{
        wait::{await_condition, conditions::is_crd_established},
        watcher,
        watcher::Event,
    },
};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{sync::mpsc, task::JoinSet, time::Instant};

use super::{agent, writes};

/// The API server records Ray's autoscaler as this field manager.
const AUTOSCALER_FIELD_MANAGER: &str = "python-requests";

/// What a connection watches.
#[derive(Default)]
pub struct WatchConfig {
    /// Whether to follow the cluster-wide faults, which chipless's ConfigMap holds for real nodes.
    pub follows_stored_faults: bool,
    pub fleet: Fleet,
    pub machines: Machines,
    /// The client to watch with, if it is not that of the connection.
    pub client: Option<Client>,
    /// A label selector, if only some nodes are watched.
    pub node_selector: Option<String>,
    /// The kinds whose objects are reported with all their fields.
    pub kinds: BTreeSet<Kind>,
    /// The claims that pods may refer to. Their devices count as requests of those pods.
    pub claims: DeviceClaims,
    /// If this is set, each head pod gets an agent, whose reports may be this late.
    pub agent_lag: Option<Duration>,
    /// How long the first lists may take. This is set when a person waits for them.
    pub list_timeout: Option<Duration>,
}

impl WatchConfig {
    pub fn of_hollow(fleet: &Fleet) -> Self {
        Self { fleet: fleet.clone(), machines: Machines::Fake, ..Self::default() }
    }
}

pub enum Message {
    Change(Change),
    /// A RayCluster's spec. Only the connection knows who wrote that generation of it.
    Spec {
        cluster: Arc<RayCluster>,
        generation: i64,
        /// Whether Ray's autoscaler is a field manager of the worker groups.
        has_groups_from_ray: bool,
    },
    /// A watch has delivered all that was there when it began.
    Synced,
    /// A message from the agent in this head pod.
    Agent(Name, agent::AgentMessage),
    Failed(Error),
}

/// Whether an object still exists after a watch event.
#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Exists,
    Deleted,
}

/// Adds the time to each message as it is sent, since the engine may read it much later.
#[derive(Clone)]
pub struct MessageSender(pub mpsc::UnboundedSender<(Instant, Message)>);

impl MessageSender {
    pub fn send(&self, message: Message) {
        // Sending fails only after the connection has ended, when nobody needs the message.
        _ = self.0.send((Instant::now(), message));
    }
}

/// Starts one task for each watch. Each task sends [`Message::Synced`] after its first list.
pub async fn start(
    client: &Client,
    watch_config: &WatchConfig,
    scope: &Scope,
    outbox: &MessageSender,
) -> Result<JoinSet<()>, Error> {
    let client = watch_config.client.as_ref().unwrap_or(client);
    let mut tasks = JoinSet::new();
    let all = watcher::Config::default();

    let nodes = Api::all(client.clone());
    let selected = match &watch_config.node_selector {
        Some(labels) => all.clone().labels(labels),
        None => all.clone(),
    };
    let fleet = watch_config.fleet.clone();
    let machines = watch_config.machines;
    let node_scope = scope.clone();
    let read =
        move |node: &_, presence| Ok(node_changes(node, presence, &fleet, machines, &node_scope));
    tasks.spawn(watch("nodes".into(), nodes, selected, outbox.clone(), read));

    let pods = objects::pods(client, None);
    let pod_scope = scope.clone();
    let claims = watch_config.claims.clone();
    let read = move |pod: &_, presence| pod_changes(pod, presence, machines, &pod_scope, &claims);
    tasks.spawn(watch("pods".into(), pods, all.clone(), outbox.clone(), read));

    tasks.spawn(watch_ray_clusters(
        objects::ray_clusters(client, scope.single()),
        scope.clone(),
        watch_config.claims.clone(),
        outbox.clone(),
    ));

    if watch_config.follows_stored_faults {
        let only_ours = all.clone().fields(&format!("metadata.name={}", Installation::CONFIG_MAP));
        let read = |settings: &_, _| {
            Ok(vec![Message::Change(Change::ClusterFaults(objects::cluster_faults(settings)))])
        };
        tasks.spawn(watch(
            "faults".into(),
            objects::settings(client),
            only_ours,
            outbox.clone(),
            read,
        ));
    }
    // The fake cloud leaves room on a new node for the DaemonSets that will run there.
    let daemon_set = Kind::named("DaemonSet");
    if machines == Machines::Fake
        && watch_config.fleet.pools.iter().any(|pool| pool.spec.autoscale.is_some())
        && !watch_config.kinds.contains(&daemon_set)
    {
        let resource = ApiResource::erase::<DaemonSet>(&());
        let api = objects::in_scope(client, scope.single(), &resource);
        tasks.spawn(watch_objects(daemon_set, api, scope.clone(), outbox.clone()));
    }
    for kind in &watch_config.kinds {
        let (api, _) = writes::api_for(client, scope.single(), kind).await?;
        tasks.spawn(watch_objects(kind.clone(), api, scope.clone(), outbox.clone()));
    }
    Ok(tasks)
}

/// Sends what `read` makes of each event. A watch that ends is resumed where it left off, but an
/// error may hide a change, so it fails the run.
async fn watch<K>(
    what: String,
    api: Api<K>,
    config: watcher::Config,
    outbox: MessageSender,
    read: impl Fn(&K, Presence) -> Result<Vec<Message>, Error>,
) where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    wait_for_watch_cache(&api).await;
    let forward = async {
        let mut events = pin!(watcher(api, config));
        while let Some(event) =
            events.try_next().await.trying_to(format!("watch {what} without a gap"))?
        {
            let messages = match &event {
                Event::Apply(object) | Event::InitApply(object) => read(object, Presence::Exists)?,
                Event::Delete(object) => read(object, Presence::Deleted)?,
                Event::Init => Vec::new(),
                Event::InitDone => vec![Message::Synced],
            };
            for message in messages {
                outbox.send(message);
            }
        }
        Ok(())
    };
    let error = match forward.await {
        Ok(()) => Error::Environment(format!("the watch on {what} ended")),
        Err(error) => error,
    };
    outbox.send(Message::Failed(error));
}

/// Waits until the API server has filled its cache of a kind, as it must for a new CRD. Before
/// that, it serves a plain list but no watch from there. Only the cache serves a list by label.
async fn wait_for_watch_cache<K: Clone + DeserializeOwned + Debug>(api: &Api<K>) {
    let nothing = ListParams::default().labels("chipless.test/nothing").match_any();
    // The watch reports any other error.
    while matches!(api.list(&nothing).await, Err(kube::Error::Api(status)) if status.code == 429) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Watches RayClusters once their CRD exists. A user may install KubeRay later.
async fn watch_ray_clusters(
    api: Api<DynamicObject>,
    scope: Scope,
    claims: DeviceClaims,
    outbox: MessageSender,
) {
    let list = api.list(&ListParams::default().limit(1)).await;
    if matches!(list, Err(kube::Error::Api(status)) if status.is_not_found()) {
        outbox.send(Message::Synced);
        let crds = Api::all(api.clone().into_client());
        let installed = await_condition(crds, "rayclusters.ray.io", is_crd_established()).await;
        if let Err(error) = installed.trying_to("watch for KubeRay's CRD") {
            return outbox.send(Message::Failed(error));
        }
    }
    let read = |cluster: &_, presence| cluster_changes(cluster, presence, &scope, &claims);
    watch("RayClusters".into(), api, watcher::Config::default(), outbox, read).await;
}

fn node_changes(
    object: &core::Node,
    presence: Presence,
    fleet: &Fleet,
    machines: Machines,
    scope: &Scope,
) -> Vec<Message> {
    let Some(node) =
        objects::node(object, fleet, machines).filter(|_| presence == Presence::Exists)
    else {
        return vec![Message::Change(Change::NodeGone(object.name_any().into()))];
    };
    let holders = object
        .annotations()
        .get(HOLDERS_ANNOTATION)
        .and_then(|text| serde_json::from_str::<Holders>(text).ok());
    let devices = holders.into_iter().flatten().map(|(pod, ids)| {
        let (namespace, name) = scope.split(&pod);
        Change::Devices { pod: scope.name(namespace, name), ids }
    });
    std::iter::once(Change::Node(node.into())).chain(devices).map(Message::Change).collect()
}

fn pod_changes(
    object: &PodObject,
    presence: Presence,
    machines: Machines,
    scope: &Scope,
    claims: &DeviceClaims,
) -> Result<Vec<Message>, Error> {
    let Some(mut pod) = objects::pod(object, scope, machines)? else { return Ok(Vec::new()) };
    let requirements = Arc::make_mut(&mut pod.requirements);
    requirements.requests += &claims.of_pod(&object.spec);
    requirements.claims_all_devices = claims.are_all_claimed_by(&object.spec);
    // A pod that only a finalizer keeps has left its node.
    let has_left =
        presence == Presence::Deleted || object.metadata.deletion_grace_period_seconds == Some(0);
    let change = if has_left { Change::PodGone(pod.name) } else { Change::Pod(pod.into()) };
    Ok(vec![Message::Change(change)])
}

fn cluster_changes(
    object: &DynamicObject,
    presence: Presence,
    scope: &Scope,
    claims: &DeviceClaims,
) -> Result<Vec<Message>, Error> {
    let namespace =
        object.namespace().ok_or("it has no namespace").trying_to("read a RayCluster")?;
    let name = scope.name(&namespace, &object.name_any());
    let gone = Ok(vec![Message::Change(Change::RayClusterGone(name.clone()))]);
    if presence == Presence::Deleted || object.metadata.deletion_timestamp.is_some() {
        return gone;
    }
    let mut cluster = match objects::ray_cluster(object, claims) {
        Ok(cluster) => RayCluster { name: name.clone(), ..cluster },
        // A test suite may apply an invalid RayCluster, to see KubeRay refuse it.
        Err(error) if scope.single().is_none() => {
            tracing::warn!("RayCluster {name} is not followed: {}", error.message());
            return gone;
        }
        Err(error) => return Err(error).trying_to("read a RayCluster"),
    };
    for group in &mut cluster.groups {
        let named = group.workers_to_delete.iter();
        group.workers_to_delete = named.map(|pod| scope.name(&namespace, pod)).collect();
    }
    let has_groups_from_ray = object.managed_fields().iter().any(|entry| {
        entry.manager.as_deref() == Some(AUTOSCALER_FIELD_MANAGER)
            && entry
                .fields_v1
                .as_ref()
                .is_some_and(|fields| fields.0["f:spec"].get("f:workerGroupSpecs").is_some())
    });
    let generation = object.metadata.generation.unwrap_or(0);
    let counts = Option::<WorkerCounts>::deserialize(&object.data["status"])
        .trying_to("read a RayCluster's status")?;
    let mut messages = vec![
        Message::Spec { cluster: cluster.into(), generation, has_groups_from_ray },
        Message::Change(Change::QuotaRefusal {
            cluster: name.clone(),
            message: quota_refusal(object),
        }),
    ];
    if let Some(counts) = counts {
        messages.push(Message::Change(Change::RayClusterStatus { cluster: name, counts }));
    }
    Ok(messages)
}

/// KubeRay quotes the API server in a condition, for as long as it cannot create a pod. Only that
/// message tells a quota's refusal from the refusal of a pod that KubeRay got wrong.
fn quota_refusal(cluster: &DynamicObject) -> Option<Name> {
    let mut conditions = cluster.data["status"]["conditions"].as_array()?.iter();
    let failure = conditions.find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True")?;
    let (_, why) = failure["message"].as_str()?.split_once("is forbidden: ")?;
    ["exceeded quota", "failed quota"]
        .iter()
        .any(|words| why.starts_with(words))
        .then(|| why.into())
}

/// Reports objects with all their fields.
async fn watch_objects(kind: Kind, api: Api<DynamicObject>, scope: Scope, outbox: MessageSender) {
    let read = |object: &DynamicObject, presence| {
        let name = scope.name(&object.namespace().unwrap_or_default(), &object.name_any());
        let change = match presence {
            Presence::Exists => {
                Change::Object(Object { name, ..objects::any_object(&kind, object) }.into())
            }
            Presence::Deleted => Change::ObjectGone(kind.clone(), name),
        };
        Ok(vec![Message::Change(change)])
    };
    watch(format!("{kind}s"), api, watcher::Config::default(), outbox, read).await;
}
