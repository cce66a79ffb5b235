//! One spell of attention to a cluster: merges the watches and the agents into one ordered stream.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    action::Action,
    driver::{Attempt, Error},
    fleet::Fleet,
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
    agent::{Agent, AgentMessage},
    block_on_with_timeout, check_it_answers,
    namespace::Namespace,
    watches,
    watches::{Message, Outbox},
    writes,
    writes::Written,
};
use crate::runtime;

/// What a session follows.
#[derive(Default)]
pub struct WatchConfig {
    /// Whether to follow the cluster-wide faults, which chipless's ConfigMap holds for real nodes.
    pub follows_stored_faults: bool,
    pub fleet: Fleet,
    /// Which nodes, if not all.
    pub node_selector: Option<String>,
    /// Whose objects are reported whole.
    pub kinds: BTreeSet<Kind>,
    /// How far behind the agents may fall, if it puts one into each head.
    pub agents: Option<Duration>,
    /// For a command that someone waits on: how long the first lists may take.
    pub list_timeout: Option<Duration>,
}

pub struct Session {
    pub client: Client,
    pub scope: Scope,
    watch_config: WatchConfig,
    began: Instant,
    inbox: mpsc::UnboundedReceiver<(Instant, Message)>,
    outbox: Outbox,
    backlog: VecDeque<Observation>,
    synced: usize,
    /// Each with its latest generation.
    clusters: BTreeMap<Name, (i64, Arc<RayCluster>)>,
    /// The latest resource version of each object that is reported whole.
    versions: BTreeMap<(Kind, Name), u64>,
    own_writes: BTreeSet<(Name, i64)>,
    /// By head pod.
    agents: BTreeMap<Name, Agent>,
    watches: JoinSet<()>,
    // Last, so that nothing is still watching when it is deleted.
    _namespace: Option<Namespace>,
}

impl Session {
    /// Without a namespace of its own, it follows all of them.
    pub fn start(
        client: &Client,
        watch_config: WatchConfig,
        namespace: Option<Namespace>,
    ) -> Result<Self, Error> {
        let (sender, inbox) = mpsc::unbounded_channel();
        let mut session = Self {
            client: client.clone(),
            scope: namespace.as_ref().map_or_else(Scope::wide, |own| Scope::only(&own.name)),
            watch_config,
            began: Instant::now(),
            inbox,
            outbox: Outbox(sender),
            backlog: VecDeque::new(),
            synced: 0,
            clusters: BTreeMap::new(),
            versions: BTreeMap::new(),
            own_writes: BTreeSet::new(),
            agents: BTreeMap::new(),
            watches: JoinSet::new(),
            _namespace: namespace,
        };
        let list_timeout = session.watch_config.list_timeout.unwrap_or(API_TIMEOUT);
        runtime::block_on(runtime::within(list_timeout, "start watching", async {
            session.watches =
                watches::start(client, &session.watch_config, &session.scope, &session.outbox)
                    .await?;
            session.receive_until(|session| session.synced >= session.watches.len()).await
        }))?;
        let has_heard_all =
            |session: &Self| session.agents.values().all(|agent| agent.has_told_all);
        block_on_with_timeout("hear from Ray", session.receive_until(has_heard_all))?;
        Ok(session)
    }

    pub fn now(&self) -> Time {
        self.began.elapsed()
    }

    /// The next observation, or `None` once there are no more before `deadline`.
    pub fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        let limit = self.began + deadline;
        runtime::block_on(async {
            timeout_at(limit, self.receive_until(|session| !session.backlog.is_empty()))
                .await
                .unwrap_or(Ok(()))?;
            // An agent that has stalled is waited for, unless the API server has stalled with it.
            let is_done =
                |session: &Self| !session.backlog.is_empty() || session.has_heard_up_to(deadline);
            loop {
                if let Ok(done) = timeout(ANSWER_TIMEOUT, self.receive_until(is_done)).await {
                    return done;
                }
                if self.watch_config.list_timeout.is_some() {
                    check_it_answers(&self.client).await?;
                }
            }
        })?;
        Ok(self.backlog.pop_front_if(|next| next.at <= deadline))
    }

    /// Waits until the watch has caught up with a RayCluster's spec as it is now.
    pub async fn catch_up_with(&mut self, cluster: &Name) -> Result<(), Error> {
        let (namespace, name) = self.scope.split(cluster);
        let live =
            objects::ray_clusters(&self.client, Some(namespace)).get_metadata_opt(name).await;
        let generation =
            live.trying_to("read a RayCluster")?.and_then(|live| live.metadata.generation);
        self.receive_until(|session| {
            session.clusters.get(cluster).is_none_or(|(seen, _)| Some(*seen) >= generation)
        })
        .await
    }

    /// Carries out an action on objects.
    pub async fn write(&mut self, action: &Action) -> Result<(), Error> {
        let (client, namespace) = (&self.client.clone(), &self.scope.home().to_owned());
        match action {
            Action::Apply(manifests) => {
                for manifest in manifests {
                    self.see(
                        &manifest.kind,
                        &manifest.name,
                        writes::apply(client, namespace, manifest),
                    )
                    .await?;
                }
                Ok(())
            }
            Action::Patch { kind, name, patch, .. } => {
                self.see(kind, name, writes::patch(client, namespace, kind, name, patch)).await
            }
            Action::Delete { kind, name } => {
                self.see(kind, name, writes::delete(client, namespace, kind, name)).await
            }
            Action::Scale(id, scale) => {
                self.see(
                    &Kind::named("RayCluster"),
                    &id.cluster,
                    writes::scale(client, namespace, id, *scale),
                )
                .await
            }
            Action::Script(..) | Action::Ray(_) | Action::Intervene(_) => Ok(()),
        }
    }

    /// Has the agents carry out an action, and waits for its effects.
    pub async fn command(&mut self, action: &RayAction) -> Result<(), Error> {
        for agent in self.agents.values_mut().filter(|agent| action.concerns(&agent.cluster)) {
            let cluster = self.clusters.get(&agent.cluster);
            agent
                .command(action, cluster.is_some_and(|(_, cluster)| cluster.autoscaling.is_some()));
        }
        self.receive_until(|session| {
            session.agents.values().all(|agent| agent.unfinished_commands == 0)
        })
        .await
    }

    /// Makes a write, and sees that it is observed ahead of the pods that it causes.
    async fn see(
        &mut self,
        kind: &Kind,
        name: &Name,
        write: impl Future<Output = Result<Written, Error>>,
    ) -> Result<(), Error> {
        while let Ok((at, message)) = self.inbox.try_recv() {
            self.take_in(at, message)?;
        }
        let (earlier, written) = (self.backlog.len(), write.await?);
        if kind.is("RayCluster") {
            self.own_writes
                .extend(written.new_generation.map(|generation| (name.clone(), generation)));
            self.receive_until(|session| match session.clusters.get(name) {
                Some((seen, _)) => !written.is_deletion && Some(*seen) >= written.new_generation,
                None => written.is_deletion,
            })
            .await?;
        }
        if self.watch_config.kinds.contains(kind) {
            let key = (kind.clone(), name.clone());
            let is_seen = |session: &Self| {
                session
                    .versions
                    .get(&key)
                    .map_or(written.is_deletion, |seen| *seen >= written.version)
            };
            self.receive_until(is_seen).await?;
        }
        // Only pods give way: every other kind of change keeps its order.
        let is_pod = |observation: &Observation| {
            matches!(observation.change, Change::Pod(_) | Change::PodGone(_))
        };
        self.backlog.make_contiguous()[earlier..].sort_by_key(is_pod);
        Ok(())
    }

    async fn receive_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<(), Error> {
        while !is_done(self)
            && let Some((at, message)) = self.inbox.recv().await
        {
            self.take_in(at, message)?;
        }
        Ok(())
    }

    fn take_in(&mut self, at: Instant, message: Message) -> Result<(), Error> {
        let at = at.saturating_duration_since(self.began);
        let changes = match message {
            Message::Fault(error) => return Err(error),
            Message::Synced => {
                self.synced += 1;
                Vec::new()
            }
            Message::Spec { cluster, generation, has_groups_from_ray } => {
                let old = self.clusters.insert(cluster.name.clone(), (generation, cluster.clone()));
                let is_by_autoscaler =
                    !self.own_writes.contains(&(cluster.name.clone(), generation))
                        && old.is_some_and(|(_, old)| cluster.with_counts_of(&old) == *old)
                        && (has_groups_from_ray || self.scope.single().is_some());
                vec![Change::RayCluster(
                    cluster,
                    if is_by_autoscaler { Author::Autoscaler } else { Author::Step },
                )]
            }
            Message::Change(change) => {
                let mut changes = self.follow(&change);
                changes.push(change);
                changes
            }
            Message::Agent(head, event) => match (self.agents.get_mut(&head), event) {
                (Some(agent), AgentMessage::Ended(last_words)) if !agent.is_leaving => {
                    return Err(Error::Environment(format!(
                        "lost sight of Ray in pod {head}:\n{last_words}"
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

    /// Whether silence means that nothing has happened, and not that an agent has stalled.
    fn has_heard_up_to(&self, time: Time) -> bool {
        let listening = self.agents.values().filter(|agent| !agent.is_leaving);
        listening
            .filter_map(|agent| agent.heard.zip(self.watch_config.agents))
            .all(|(heard, lag)| heard + lag >= time)
    }

    /// Keeps track of versions, and an agent in each head that is up. Returns what was lost with
    /// a head that has gone.
    fn follow(&mut self, change: &Change) -> Vec<Change> {
        match change {
            Change::Pod(pod) => match (self.agents.get_mut(&pod.name), &pod.role) {
                (Some(agent), _) => agent.is_leaving = !pod.is_live(),
                (None, Role::Head { cluster })
                    if self.watch_config.agents.is_some() && pod.ready && pod.is_live() =>
                {
                    let pods = Api::namespaced(self.client.clone(), self.scope.split(&pod.name).0);
                    let agent = Agent::start(
                        pods,
                        &self.scope,
                        pod.name.clone(),
                        cluster.clone(),
                        self.outbox.clone(),
                    );
                    self.agents.insert(pod.name.clone(), agent);
                }
                (None, _) => {}
            },
            Change::PodGone(name) => {
                return self.agents.remove(name).into_iter().flat_map(Agent::into_losses).collect();
            }
            Change::RayClusterGone(name) => {
                self.clusters.remove(name);
                self.own_writes.retain(|(cluster, _)| cluster != name);
            }
            Change::Object(object) => {
                let version = writes::version(object.json["metadata"]["resourceVersion"].as_str());
                self.versions.insert((object.kind.clone(), object.name.clone()), version);
            }
            Change::ObjectGone(kind, name) => {
                _ = self.versions.remove(&(kind.clone(), name.clone()))
            }
            _ => {}
        }
        Vec::new()
    }
}
