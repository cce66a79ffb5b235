//! This module watches nodes, pods, RayClusters and the kinds that a scenario queries. All the
//! watches send their messages to one channel.

#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, fmt::Debug, pin::pin, sync::Arc, time::Duration};

use chipless_core::{
    driver::{Attempt, Error},
    fleet::Fleet,
    manifest::Kind,
    observation::Change,
    ray::{RayCluster, WorkerCounts},
    units::Name,
};
use chipless_incluster::{
    Installation,
    api::{Scope, objects, objects::PodObject},
    plugin::{HOLDERS_ANNOTATION, Holders},
};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DynamicObject, ListParams},
    runtime::{watcher, watcher::Event},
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
    /// A label selector, if only some nodes are watched.
    pub node_selector: Option<String>,
    /// The kinds whose objects are reported with all their fields.
    pub kinds: BTreeSet<Kind>,
    /// If this is set, each head pod gets an agent, whose reports may be this late.
    pub agent_lag: Option<Duration>,
    /// How long the first lists may take. This is set when a person waits for them.
    pub list_timeout: Option<Duration>,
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
    let mut tasks = JoinSet::new();
    let all = watcher::Config::default();

    let nodes = Api::all(client.clone());
    let selected = match &watch_config.node_selector {
        Some(labels) => all.clone().labels(labels),
        None => all.clone(),
    };
    let fleet = watch_config.fleet.clone();
    let node_scope = scope.clone();
    let read = move |node: &_, presence| Ok(node_changes(node, presence, &fleet, &node_scope));
    tasks.spawn(watch("nodes".into(), nodes, selected, outbox.clone(), read));

    let pods = objects::pods(client, None);
    let pod_scope = scope.clone();
    let read = move |pod: &_, presence| pod_changes(pod, presence, &pod_scope);
    tasks.spawn(watch("pods".into(), pods, all.clone(), outbox.clone(), read));

    tasks.spawn(watch_ray_clusters(
        objects::ray_clusters(client, scope.single()),
        scope.clone(),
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
    for kind in &watch_config.kinds {
        let (api, _) = writes::api_for(client, scope.home(), kind).await?;
        let kind = kind.clone();
        let what = format!("{kind}s");
        tasks.spawn(watch(what, api, all.clone(), outbox.clone(), move |object, presence| {
            Ok(vec![Message::Change(object_change(&kind, object, presence))])
        }));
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

/// Watches RayClusters once their CRD exists. A user may install KubeRay later.
async fn watch_ray_clusters(api: Api<DynamicObject>, scope: Scope, outbox: MessageSender) {
    let is_missing = async || {
        let list = api.list(&ListParams::default().limit(1)).await;
        matches!(list, Err(kube::Error::Api(status)) if status.is_not_found())
    };
    if is_missing().await {
        outbox.send(Message::Synced);
        while is_missing().await {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
    let read = |cluster: &_, presence| cluster_changes(cluster, presence, &scope);
    watch("RayClusters".into(), api, watcher::Config::default(), outbox, read).await;
}

fn node_changes(
    object: &core::Node,
    presence: Presence,
    fleet: &Fleet,
    scope: &Scope,
) -> Vec<Message> {
    let Some(node) = objects::node(object, fleet).filter(|_| presence == Presence::Exists) else {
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
    scope: &Scope,
) -> Result<Vec<Message>, Error> {
    let Some(pod) = objects::pod(object, scope)? else { return Ok(Vec::new()) };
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
) -> Result<Vec<Message>, Error> {
    let namespace =
        object.namespace().ok_or("it has no namespace").trying_to("read a RayCluster")?;
    let name = scope.name(&namespace, &object.name_any());
    let gone = Ok(vec![Message::Change(Change::RayClusterGone(name.clone()))]);
    if presence == Presence::Deleted || object.metadata.deletion_timestamp.is_some() {
        return gone;
    }
    let mut cluster = match objects::ray_cluster(object) {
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
    let mut messages =
        vec![Message::Spec { cluster: cluster.into(), generation, has_groups_from_ray }];
    if let Some(counts) = counts {
        messages.push(Message::Change(Change::RayClusterStatus { cluster: name, counts }));
    }
    Ok(messages)
}

fn object_change(kind: &Kind, object: &DynamicObject, presence: Presence) -> Change {
    let object = objects::any_object(kind, object);
    match presence {
        Presence::Exists => Change::Object(object.into()),
        Presence::Deleted => Change::ObjectGone(object.kind, object.name),
    }
}
