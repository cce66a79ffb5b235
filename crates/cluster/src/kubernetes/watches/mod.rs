//! Watches on nodes, pods, RayClusters and whatever else is asked about, all feeding one inbox.

#[cfg(test)]
mod tests;

use std::{fmt::Debug, pin::pin, sync::Arc, time::Duration};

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
    api::{Scope, objects},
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

use super::{agent, session::WatchConfig, writes};

/// The field manager that the API server takes Ray's autoscaler for.
const AUTOSCALER: &str = "python-requests";

pub enum Message {
    Change(Change),
    /// A RayCluster's spec. Only the session knows who wrote that generation of it.
    Spec {
        cluster: Arc<RayCluster>,
        generation: i64,
        has_groups_from_ray: bool,
    },
    /// A watch has delivered all that was there when it began.
    Synced,
    /// From the agent in this head pod.
    Agent(Name, agent::AgentMessage),
    Fault(Error),
}

/// Stamps messages as they arrive, since the engine may be busy for a while.
#[derive(Clone)]
pub struct Outbox(pub mpsc::UnboundedSender<(Instant, Message)>);

impl Outbox {
    pub fn send(&self, message: Message) {
        // Once the session has ended, nobody needs to know.
        _ = self.0.send((Instant::now(), message));
    }
}

/// Each of the tasks sends [`Message::Synced`] once.
pub async fn start(
    client: &Client,
    watch_config: &WatchConfig,
    scope: &Scope,
    outbox: &Outbox,
) -> Result<JoinSet<()>, Error> {
    let (mut tasks, all) = (JoinSet::new(), watcher::Config::default());
    let (fleet, own) = (watch_config.fleet.clone(), scope.clone());
    let ours = watch_config
        .node_selector
        .as_ref()
        .map_or(all.clone(), |labels| all.clone().labels(labels));
    tasks.spawn(follow(
        "nodes".into(),
        Api::all(client.clone()),
        ours,
        outbox.clone(),
        move |node, is_gone| Ok(node_changes(node, is_gone, &fleet, &own)),
    ));

    let own = scope.clone();
    tasks.spawn(follow(
        "pods".into(),
        objects::pods(client, None),
        all.clone(),
        outbox.clone(),
        move |pod, is_gone| {
            // One that only a finalizer keeps has left its node.
            let is_gone = is_gone || pod.metadata.deletion_grace_period_seconds == Some(0);
            let change = objects::pod(pod, &own).map(|pod| {
                if is_gone { Change::PodGone(pod.name) } else { Change::Pod(pod.into()) }
            });
            Ok(change.map(Message::Change).into_iter().collect())
        },
    ));

    tasks.spawn(follow_clusters(
        objects::ray_clusters(client, scope.single()),
        scope.clone(),
        outbox.clone(),
    ));

    if watch_config.follows_stored_faults {
        let only_ours = all.clone().fields(&format!("metadata.name={}", Installation::CONFIG_MAP));
        let read = |settings: &_, _| {
            Ok(vec![Message::Change(Change::ClusterFaults(objects::cluster_faults(settings)))])
        };
        tasks.spawn(follow(
            "faults".into(),
            objects::settings(client),
            only_ours,
            outbox.clone(),
            read,
        ));
    }
    for kind in &watch_config.kinds {
        let (api, _) = writes::api_for(client, scope.home(), kind).await?;
        let (kind, what) = (kind.clone(), format!("{kind}s"));
        tasks.spawn(follow(what, api, all.clone(), outbox.clone(), move |object, is_gone| {
            Ok(vec![Message::Change(object_change(&kind, object, is_gone))])
        }));
    }
    Ok(tasks)
}

/// A watch that merely ends is resumed where it left off. Any error may hide a change, so it is a fault.
async fn follow<K>(
    what: String,
    api: Api<K>,
    config: watcher::Config,
    outbox: Outbox,
    read: impl Fn(&K, bool) -> Result<Vec<Message>, Error>,
) where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let forward = async {
        let mut events = pin!(watcher(api, config));
        while let Some(event) =
            events.try_next().await.trying_to(format!("watch {what} without a gap"))?
        {
            let messages = match &event {
                Event::Apply(object) | Event::InitApply(object) => read(object, false)?,
                Event::Delete(object) => read(object, true)?,
                Event::Init => Vec::new(),
                Event::InitDone => vec![Message::Synced],
            };
            messages.into_iter().for_each(|message| outbox.send(message));
        }
        Ok(())
    };
    let fault = forward
        .await
        .err()
        .unwrap_or_else(|| Error::Environment(format!("the watch on {what} ended")));
    outbox.send(Message::Fault(fault));
}

/// Those who install KubeRay themselves may not have done so yet.
async fn follow_clusters(api: Api<DynamicObject>, scope: Scope, outbox: Outbox) {
    let is_missing = async || matches!(api.list(&ListParams::default().limit(1)).await, Err(kube::Error::Api(it)) if it.is_not_found());
    if is_missing().await {
        outbox.send(Message::Synced);
        while is_missing().await {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
    let read = |cluster: &_, is_gone| cluster_changes(cluster, is_gone, &scope);
    follow("RayClusters".into(), api, watcher::Config::default(), outbox, read).await;
}

fn node_changes(object: &core::Node, is_gone: bool, fleet: &Fleet, scope: &Scope) -> Vec<Message> {
    let Some(node) = objects::node(object, fleet).filter(|_| !is_gone) else {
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

fn cluster_changes(
    object: &DynamicObject,
    is_gone: bool,
    scope: &Scope,
) -> Result<Vec<Message>, Error> {
    let namespace = object.namespace().unwrap_or_default();
    let name = scope.name(&namespace, &object.name_any());
    let gone = Ok(vec![Message::Change(Change::RayClusterGone(name.clone()))]);
    let mut cluster = match objects::ray_cluster(object) {
        _ if is_gone || object.metadata.deletion_timestamp.is_some() => return gone,
        Ok(cluster) => RayCluster { name: name.clone(), ..cluster },
        // A test suite may apply one that KubeRay is meant to refuse.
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
        entry.manager.as_deref() == Some(AUTOSCALER)
            && entry
                .fields_v1
                .as_ref()
                .is_some_and(|it| it.0["f:spec"].get("f:workerGroupSpecs").is_some())
    });
    let generation = object.metadata.generation.unwrap_or(0);
    let counts = Option::<WorkerCounts>::deserialize(&object.data["status"])
        .trying_to("read a RayCluster's status")?;
    let status =
        counts.map(|counts| Message::Change(Change::RayClusterStatus { cluster: name, counts }));
    Ok(std::iter::once(Message::Spec { cluster: cluster.into(), generation, has_groups_from_ray })
        .chain(status)
        .collect())
}

fn object_change(kind: &Kind, object: &DynamicObject, is_gone: bool) -> Change {
    match objects::whole(kind, object) {
        object if is_gone => Change::ObjectGone(object.kind, object.name),
        object => Change::Object(object.into()),
    }
}
