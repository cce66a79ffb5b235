//! Watches on nodes, pods and RayClusters, all feeding one inbox.

use std::{fmt::Debug, pin::pin, sync::Arc};

use futures::TryStreamExt;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::DynamicObject,
    runtime::watcher::{self, Event, watcher},
};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{sync::mpsc, task::JoinSet, time::Instant};

use super::{agent, objects};
use crate::{
    backend::{Attempt, Error},
    fleet::Fleet,
    incluster::plugin::{HOLDERS_ANNOTATION, Holders},
    manifest::RayCluster,
    observation::{Change, WorkerCounts},
    units::Name,
};

pub const WATCHES: usize = 3;

pub enum Message {
    Change(Change),
    /// A RayCluster's spec. Only the session knows who wrote that generation of it.
    Spec(Arc<RayCluster>, i64),
    /// A watch has delivered all that was there when it began.
    Synced,
    /// From the agent in this head pod.
    Agent(Name, agent::Event),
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

pub fn start(
    client: &Client,
    fleet: &Fleet,
    namespace: &str,
    outbox: &Outbox,
    tasks: &mut JoinSet<()>,
) {
    let (fleet, own) = (fleet.clone(), namespace.to_owned());
    tasks.spawn(follow("nodes", Api::all(client.clone()), outbox.clone(), move |node, is_gone| {
        Ok(node_changes(node, is_gone, &fleet, &own))
    }));

    let own = namespace.to_owned();
    tasks.spawn(follow(
        "pods",
        objects::pods(client, None),
        outbox.clone(),
        move |pod, is_gone| {
            let change = objects::pod(pod, &own).map(|pod| {
                if is_gone { Change::PodGone(pod.name) } else { Change::Pod(pod.into()) }
            });
            Ok(change.map(Message::Change).into_iter().collect())
        },
    ));
    tasks.spawn(follow(
        "RayClusters",
        objects::ray_clusters(client, namespace),
        outbox.clone(),
        cluster_changes,
    ));
}

/// A watch that merely ends is resumed where it left off. Any error may hide a change, so it is a fault.
async fn follow<K>(
    what: &str,
    api: Api<K>,
    outbox: Outbox,
    read: impl Fn(&K, bool) -> Result<Vec<Message>, Error>,
) where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let forward = async {
        let mut events = pin!(watcher(api, watcher::Config::default()));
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

fn node_changes(
    object: &core::Node,
    is_gone: bool,
    fleet: &Fleet,
    namespace: &str,
) -> Vec<Message> {
    let Some(node) = objects::node(object, fleet).filter(|_| !is_gone) else {
        return vec![Message::Change(Change::NodeGone(object.name_any().into()))];
    };
    let holders = object
        .annotations()
        .get(HOLDERS_ANNOTATION)
        .and_then(|text| serde_json::from_str::<Holders>(text).ok());
    let devices = holders
        .into_iter()
        .flatten()
        .map(|(pod, ids)| Change::Devices { pod: objects::pod_name(&pod, namespace), ids });
    std::iter::once(Change::Node(node.into())).chain(devices).map(Message::Change).collect()
}

fn cluster_changes(object: &DynamicObject, is_gone: bool) -> Result<Vec<Message>, Error> {
    if is_gone {
        return Err(Error::Environment(format!(
            "something other than the scenario deleted RayCluster {}",
            object.name_any()
        )));
    }
    let cluster = Arc::new(objects::ray_cluster(object).trying_to("read a RayCluster")?);
    let counts = Option::<WorkerCounts>::deserialize(&object.data["status"])
        .trying_to("read a RayCluster's status")?;
    let status = counts
        .map(|counts| Message::Change(Change::Status { cluster: cluster.name.clone(), counts }));
    Ok(std::iter::once(Message::Spec(cluster, object.metadata.generation.unwrap_or(0)))
        .chain(status)
        .collect())
}
