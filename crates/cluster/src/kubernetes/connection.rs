//! A [`ClusterConnection`] merges a cluster's watches and agents into one ordered stream of
//! observations. It also makes writes, and waits until the stream shows them.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use chipless_core::{
    action::Action,
    driver::{Attempt, Error},
    manifest::Kind,
    observation::{Author, Change, Observation, Role},
    ray::{RayAction, RayCluster},
    units::{Name, Time},
};
use chipless_incluster::api::{Scope, objects};
use kube::{Api, Client};
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};

use super::{
    ANSWER_TIMEOUT, API_TIMEOUT,
    agent::{Agent, AgentMessage, AgentMode, RayMemory},
    block_on_with_timeout, check_responds,
    namespace::ScenarioNamespace,
    watches,
    watches::{Message, MessageSender, WatchConfig},
    writes,
    writes::WriteResult,
};
use crate::runtime;

/// The latest spec of a RayCluster that the watch has delivered.
struct SeenCluster {
    generation: i64,
    spec: Arc<RayCluster>,
}

pub struct ClusterConnection {
    pub client: Client,
    pub scope: Scope,
    watch_config: WatchConfig,
    started_at: Instant,
    inbox: mpsc::UnboundedReceiver<(Instant, Message)>,
    outbox: MessageSender,
    backlog: VecDeque<Observation>,
    /// How many watches have delivered their first list.
    synced: usize,
    clusters: BTreeMap<Name, SeenCluster>,
    /// The latest resource version of each object that is reported whole.
    versions: BTreeMap<(Kind, Name), u64>,
    /// The generations of RayClusters that steps have written.
    own_writes: BTreeSet<(Name, i64)>,
    /// The agent in each head pod.
    agents: BTreeMap<Name, Agent>,
    /// What has survived in each fault-tolerant cluster that has no head.
    survivors: BTreeMap<Name, RayMemory>,
    watches: JoinSet<()>,
    // This field is last, so that the watches stop before the namespace is deleted.
    _namespace: Option<ScenarioNamespace>,
}

impl ClusterConnection {
    /// Starts the watches on `namespace`, or on all namespaces, and waits for their first lists.
    pub fn start(
        client: &Client,
        watch_config: WatchConfig,
        namespace: Option<ScenarioNamespace>,
    ) -> Result<Self, Error> {
        let (sender, inbox) = mpsc::unbounded_channel();
        let mut connection = Self {
            client: client.clone(),
            scope: namespace
                .as_ref()
                .map_or_else(Scope::all_namespaces, |own| Scope::only(&own.name)),
            watch_config,
            started_at: Instant::now(),
            inbox,
            outbox: MessageSender(sender),
            backlog: VecDeque::new(),
            synced: 0,
            clusters: BTreeMap::new(),
            versions: BTreeMap::new(),
            own_writes: BTreeSet::new(),
            agents: BTreeMap::new(),
            survivors: BTreeMap::new(),
            watches: JoinSet::new(),
            _namespace: namespace,
        };
        let list_timeout = connection.watch_config.list_timeout.unwrap_or(API_TIMEOUT);
        runtime::block_on(runtime::within(list_timeout, "start watching", async {
            connection.watches = watches::start(
                client,
                &connection.watch_config,
                &connection.scope,
                &connection.outbox,
            )
            .await?;
            connection
                .receive_until(|connection| connection.synced >= connection.watches.len())
                .await
        }))?;
        let agents_are_synced =
            |connection: &Self| connection.agents.values().all(|agent| agent.is_synced);
        block_on_with_timeout("hear from Ray", connection.receive_until(agents_are_synced))?;
        Ok(connection)
    }

    pub fn now(&self) -> Time {
        self.started_at.elapsed()
    }

    /// Returns a way to add messages to the stream.
    pub fn sender(&self) -> MessageSender {
        self.outbox.clone()
    }

    /// Returns the next observation, or `None` if there is none before `deadline`.
    pub fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        let limit = self.started_at + deadline;
        runtime::block_on(async {
            timeout_at(limit, self.receive_until(|connection| !connection.backlog.is_empty()))
                .await
                .unwrap_or(Ok(()))?;
            // An agent that has stalled is waited for, unless the API server has stalled with it.
            let is_done = |connection: &Self| {
                !connection.backlog.is_empty() || connection.agents_are_current_at(deadline)
            };
            loop {
                if let Ok(done) = timeout(ANSWER_TIMEOUT, self.receive_until(is_done)).await {
                    return done;
                }
                if self.watch_config.list_timeout.is_some() {
                    check_responds(&self.client).await?;
                }
            }
        })?;
        Ok(self.backlog.pop_front_if(|next| next.at <= deadline))
    }

    /// Returns the observations that have arrived, without waiting.
    pub fn take_arrived(&mut self) -> Result<VecDeque<Observation>, Error> {
        self.handle_arrived()?;
        Ok(std::mem::take(&mut self.backlog))
    }

    /// Waits until the watch has caught up with a RayCluster's spec as it is now.
    pub async fn catch_up_with(&mut self, cluster: &Name) -> Result<(), Error> {
        let (namespace, name) = self.scope.split(cluster);
        let live =
            objects::ray_clusters(&self.client, Some(namespace)).get_metadata_opt(name).await;
        let generation =
            live.trying_to("read a RayCluster")?.and_then(|live| live.metadata.generation);
        self.receive_until(|connection| {
            connection.clusters.get(cluster).is_none_or(|seen| Some(seen.generation) >= generation)
        })
        .await
    }

    /// Carries out an action on objects.
    pub async fn write(&mut self, action: &Action) -> Result<(), Error> {
        let client = &self.client.clone();
        let namespace = &self.scope.home().to_owned();
        match action {
            Action::Apply(manifests) => {
                for manifest in writes::in_order_of_applying(manifests) {
                    let write = writes::apply(client, namespace, manifest);
                    self.write_and_observe(&manifest.kind, &manifest.name, write).await?;
                }
                Ok(())
            }
            Action::Patch { kind, name, patch, .. } => {
                self.write_and_observe(
                    kind,
                    name,
                    writes::patch(client, namespace, kind, name, patch),
                )
                .await
            }
            Action::Delete { kind, name } => {
                self.write_and_observe(kind, name, writes::delete(client, namespace, kind, name))
                    .await
            }
            Action::Scale(id, scale) => {
                let write = writes::scale(client, namespace, id, *scale);
                self.write_and_observe(&Kind::named("RayCluster"), &id.cluster, write).await
            }
            Action::Script(..) | Action::Ray(_) | Action::Intervene(_) => Ok(()),
        }
    }

    /// Has the agents carry out an action, and waits for its effects.
    pub async fn command(&mut self, action: &RayAction) -> Result<(), Error> {
        for agent in self.agents.values_mut().filter(|agent| action.concerns(&agent.cluster)) {
            let cluster = self.clusters.get(&agent.cluster);
            agent.command(action, cluster.is_some_and(|seen| seen.spec.autoscaling.is_some()));
        }
        self.receive_until(|connection| {
            connection.agents.values().all(|agent| agent.unfinished_commands == 0)
        })
        .await
    }

    /// Makes a write, and ensures that it is observed before the pods that it causes.
    async fn write_and_observe(
        &mut self,
        kind: &Kind,
        name: &Name,
        write: impl Future<Output = Result<WriteResult, Error>>,
    ) -> Result<(), Error> {
        self.handle_arrived()?;
        let earlier = self.backlog.len();
        let written = write.await?;
        if writes::is_a_quota(kind) && !written.is_deletion {
            writes::wait_for_quota(&self.client, self.scope.home(), name).await?;
        }
        if kind.is("RayCluster") {
            if let Some(generation) = written.new_generation {
                self.own_writes.insert((name.clone(), generation));
            }
            self.receive_until(|connection| match connection.clusters.get(name) {
                Some(seen) => {
                    !written.is_deletion && Some(seen.generation) >= written.new_generation
                }
                None => written.is_deletion,
            })
            .await?;
        }
        if self.watch_config.kinds.contains(kind) {
            let key = (kind.clone(), name.clone());
            let is_seen = |connection: &Self| {
                connection
                    .versions
                    .get(&key)
                    .map_or(written.is_deletion, |seen| *seen >= written.version)
            };
            self.receive_until(is_seen).await?;
        }
        // Changes to pods move to the end. The sort is stable, so all others keep their order.
        let is_pod = |observation: &Observation| {
            matches!(observation.change, Change::Pod(_) | Change::PodGone(_))
        };
        self.backlog.make_contiguous()[earlier..].sort_by_key(is_pod);
        Ok(())
    }

    fn handle_arrived(&mut self) -> Result<(), Error> {
        while let Ok((at, message)) = self.inbox.try_recv() {
            self.handle_message(at, message)?;
        }
        Ok(())
    }

    async fn receive_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<(), Error> {
        while !is_done(self)
            && let Some((at, message)) = self.inbox.recv().await
        {
            self.handle_message(at, message)?;
        }
        Ok(())
    }

    fn handle_message(&mut self, at: Instant, message: Message) -> Result<(), Error> {
        let at = at.saturating_duration_since(self.started_at);
        let changes = match message {
            Message::Failed(error) => return Err(error),
            Message::Synced => {
                self.synced += 1;
                Vec::new()
            }
            Message::Spec { cluster, generation, has_groups_from_ray } => {
                let seen = SeenCluster { generation, spec: cluster.clone() };
                let old = self.clusters.insert(cluster.name.clone(), seen);
                let is_by_autoscaler =
                    !self.own_writes.contains(&(cluster.name.clone(), generation))
                        && old.is_some_and(|old| cluster.with_counts_of(&old.spec) == *old.spec)
                        && (has_groups_from_ray || self.scope.single().is_some());
                let author = if is_by_autoscaler { Author::Autoscaler } else { Author::Step };
                vec![Change::RayCluster(cluster, author)]
            }
            Message::Change(change) => {
                let mut changes = self.track(&change);
                changes.push(change);
                changes
            }
            Message::Agent(head, event) => match (self.agents.get_mut(&head), event) {
                (Some(agent), AgentMessage::Ended(reason)) if !agent.is_leaving => {
                    return Err(Error::Environment(format!(
                        "lost sight of Ray in pod {head}:\n{reason}"
                    )));
                }
                (agent, event) => {
                    agent.and_then(|agent| agent.interpret(at, event)).into_iter().collect()
                }
            },
        };
        self.backlog.extend(changes.into_iter().map(|change| Observation { at, change }));
        Ok(())
    }

    /// Returns whether every agent has reported recently enough to know what happened by `time`.
    fn agents_are_current_at(&self, time: Time) -> bool {
        let listening = self.agents.values().filter(|agent| !agent.is_leaving);
        listening
            .filter_map(|agent| agent.last_heard.zip(self.watch_config.agent_lag))
            .all(|(last_heard, lag)| last_heard + lag >= time)
    }

    /// Tracks resource versions, and keeps an agent in each ready head pod. Returns what was lost
    /// if a head pod is gone.
    fn track(&mut self, change: &Change) -> Vec<Change> {
        match change {
            Change::Pod(pod) => match (self.agents.get_mut(&pod.name), &pod.role) {
                (Some(agent), _) => agent.is_leaving = !pod.is_live(),
                (None, Role::Head { cluster })
                    if self.watch_config.agent_lag.is_some()
                        && pod.has_started()
                        && pod.is_live() =>
                {
                    self.start_agent(&pod.name, cluster)
                }
                (None, _) => {}
            },
            Change::PodGone(name) => return self.lose_agent(name),
            Change::RayClusterGone(name) => {
                self.clusters.remove(name);
                self.own_writes.retain(|(cluster, _)| cluster != name);
                return self.survivors.remove(name).map(RayMemory::lose_all).unwrap_or_default();
            }
            Change::Object(object) => {
                let version = writes::version(object.json["metadata"]["resourceVersion"].as_str());
                self.versions.insert((object.kind.clone(), object.name.clone()), version);
            }
            Change::ObjectGone(kind, name) => {
                self.versions.remove(&(kind.clone(), name.clone()));
            }
            _ => {}
        }
        Vec::new()
    }

    fn start_agent(&mut self, head: &Name, cluster: &Name) {
        let mode = match self.scope.single() {
            None => AgentMode::Survey,
            Some(_) if self.watch_config.kinds.contains(&Kind::named("RayJob")) => {
                AgentMode::Shared
            }
            Some(_) => AgentMode::Own,
        };
        let pods = Api::namespaced(self.client.clone(), self.scope.split(head).0);
        let memory = self.survivors.remove(cluster).unwrap_or_default();
        let names = (head.clone(), cluster.clone());
        let agent = Agent::start(pods, &self.scope, names, mode, memory, self.sender());
        self.agents.insert(head.clone(), agent);
    }

    /// Returns what was lost with a pod, if that was a head.
    fn lose_agent(&mut self, pod: &Name) -> Vec<Change> {
        let Some(Agent { cluster, mut memory, .. }) = self.agents.remove(pod) else {
            return Vec::new();
        };
        let mut losses = memory.lose_head(pod);
        if self.clusters.get(&cluster).is_some_and(|seen| seen.spec.is_fault_tolerant) {
            self.survivors.insert(cluster.clone(), memory);
        } else {
            losses.extend(memory.lose_all());
            // Each node's death is reported before the deaths that it causes.
            losses.sort_by_key(|change| !matches!(change, Change::RayNode(_)));
        }
        losses.push(Change::RequestedResources { cluster, bundles: Vec::new() });
        losses
    }
}
