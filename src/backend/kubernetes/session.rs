//! One scenario's time on a cluster: merges the watches and the agents into one ordered stream.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use kube::{Api, Client};
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, timeout_at},
};

use super::{
    Containers,
    agent::{Agent, Event},
    namespace::Namespace,
    objects, patiently,
    watches::{self, Message, Outbox},
    writes::{self, Written},
};
use crate::{
    backend::{Attempt, Driver, Error, Traits, runtime},
    fleet::Fleet,
    observation::{Author, Change, Observation, Role},
    scenario::Action,
    units::{Name, Time},
};

pub struct Session {
    traits: Traits,
    client: Client,
    began: Instant,
    inbox: mpsc::UnboundedReceiver<(Instant, Message)>,
    outbox: Outbox,
    backlog: VecDeque<Observation>,
    handed_over: Time,
    synced: usize,
    /// Each RayCluster's latest generation, and whether it has an autoscaler.
    clusters: BTreeMap<Name, (i64, bool)>,
    own_writes: BTreeSet<(Name, i64)>,
    /// By head pod.
    agents: BTreeMap<Name, Agent>,
    watches: JoinSet<()>,
    // Last, so that nothing is still watching when it is deleted.
    namespace: Namespace,
}

impl Session {
    pub fn start(
        client: &Client,
        fleet: &Fleet,
        scenario: &str,
        traits: Traits,
        containers: Containers,
    ) -> Result<Self, Error> {
        let (sender, inbox) = mpsc::unbounded_channel();
        let mut session = Self {
            namespace: Namespace::create(client, scenario, containers)?,
            traits,
            client: client.clone(),
            began: Instant::now(),
            inbox,
            outbox: Outbox(sender),
            backlog: VecDeque::new(),
            handed_over: Time::ZERO,
            synced: 0,
            clusters: BTreeMap::new(),
            own_writes: BTreeSet::new(),
            agents: BTreeMap::new(),
            watches: JoinSet::new(),
        };
        tracing::info!("playing {scenario} in the namespace {}", session.namespace.name);
        patiently("start watching", async {
            watches::start(
                client,
                fleet,
                &session.namespace.name,
                &session.outbox,
                &mut session.watches,
            );
            session.receive_until(|session| session.synced == watches::WATCHES).await
        })?;
        Ok(session)
    }

    pub fn namespace(&self) -> &str {
        &self.namespace.name
    }

    /// Waits until the watch has caught up with a RayCluster's spec as it is now.
    pub async fn catch_up_with(&mut self, cluster: &Name) -> Result<(), Error> {
        let live = objects::ray_clusters(&self.client, self.namespace())
            .get_metadata(cluster)
            .await
            .trying_to("read a RayCluster")?;
        self.receive_generation(cluster, live.metadata.generation.unwrap_or(0)).await
    }

    async fn receive_generation(&mut self, cluster: &Name, generation: i64) -> Result<(), Error> {
        self.receive_until(|session| {
            session.clusters.get(cluster).is_some_and(|(seen, _)| *seen >= generation)
        })
        .await
    }

    async fn carry_out(&mut self, action: &Action) -> Result<(), Error> {
        let (client, namespace) = (self.client.clone(), self.namespace.name.clone());
        match action {
            Action::Apply(manifests) => {
                for manifest in manifests {
                    self.write(&manifest.name, writes::apply(&client, &namespace, manifest))
                        .await?;
                }
            }
            Action::Scale(id, scale) => {
                self.write(&id.cluster, writes::scale(&client, &namespace, id, *scale)).await?
            }
            Action::CreateActors(set) => {
                let autoscaling =
                    self.clusters.get(&set.cluster).is_some_and(|(_, autoscaling)| *autoscaling);
                self.agents
                    .values_mut()
                    .filter(|agent| agent.cluster == set.cluster)
                    .for_each(|agent| agent.create(set, autoscaling));
            }
            Action::KillActors(names) => {
                self.agents.values_mut().for_each(|agent| agent.kill(names))
            }
        }
        self.receive_until(|session| {
            session.agents.values().all(|agent| agent.unfinished_commands == 0)
        })
        .await
    }

    /// Makes a write, and sees that it is observed ahead of the pods that it causes.
    async fn write(
        &mut self,
        name: &Name,
        write: impl Future<Output = Result<Written, Error>>,
    ) -> Result<(), Error> {
        while let Ok((at, message)) = self.inbox.try_recv() {
            self.take_in(at, message)?;
        }
        let earlier = self.backlog.len();
        let Some(generation) = write.await? else { return Ok(()) };
        self.own_writes.insert((name.clone(), generation));
        self.receive_generation(name, generation).await?;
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
            Message::Spec(cluster, generation) => {
                self.clusters
                    .insert(cluster.name.clone(), (generation, cluster.autoscaling.is_some()));
                let is_own = self.own_writes.contains(&(cluster.name.clone(), generation));
                vec![Change::Cluster(
                    cluster,
                    if is_own { Author::Step } else { Author::Autoscaler },
                )]
            }
            Message::Change(change) => {
                let mut changes = self.follow_heads(&change);
                changes.push(change);
                changes
            }
            Message::Agent(head, event) => match (self.agents.get_mut(&head), event) {
                (Some(agent), Event::Ended(last_words)) if !agent.is_leaving => {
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
        listening.filter_map(|agent| agent.heard).all(|heard| heard + self.traits.lag >= time)
    }

    /// Keeps an agent in each head that is up. Returns what was lost with one that has gone.
    fn follow_heads(&mut self, change: &Change) -> Vec<Change> {
        match change {
            Change::Pod(pod) => match (self.agents.get_mut(&pod.name), &pod.role) {
                (Some(agent), _) => agent.is_leaving = !pod.is_live(),
                (None, Role::Head { cluster })
                    if self.namespace.containers == Containers::Real
                        && pod.ready
                        && pod.is_live() =>
                {
                    let pods = Api::namespaced(self.client.clone(), &self.namespace.name);
                    self.agents.insert(
                        pod.name.clone(),
                        Agent::start(pods, pod.name.clone(), cluster.clone(), self.outbox.clone()),
                    );
                }
                (None, _) => {}
            },
            Change::PodGone(name) => {
                return self.agents.remove(name).into_iter().flat_map(Agent::into_losses).collect();
            }
            _ => {}
        }
        Vec::new()
    }
}

impl Driver for Session {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn now(&self) -> Time {
        self.began.elapsed()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        patiently("carry out the step", self.carry_out(action))
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        let limit = self.began + deadline;
        runtime::interruptibly(async {
            timeout_at(limit, self.receive_until(|session| !session.backlog.is_empty()))
                .await
                .unwrap_or(Ok(()))?;
            self.receive_until(|session| {
                !session.backlog.is_empty() || session.has_heard_up_to(deadline)
            })
            .await
        })?;
        let due = self.backlog.pop_front_if(|next| next.at <= deadline);
        Ok(due.map(|next| {
            self.handed_over = self.handed_over.max(next.at);
            Observation { at: self.handed_over, ..next }
        }))
    }
}
