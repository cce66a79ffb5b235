//! Runs `agent.py` in a head pod, and keeps track of what it has told.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Context;
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::{Api, api::AttachParams};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::mpsc,
    task::JoinSet,
    time::timeout,
};

use super::{
    API_PATIENCE,
    watches::{Message, Outbox},
};
use crate::{
    observation::{Actor, ActorState, Change, RayNode, RayNodeState},
    scenario::ActorSet,
    units::{Name, Resources, Time},
};

const LINES_OF_STDERR: usize = 12;

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Command {
    Create {
        names: Vec<Name>,
        resources: BTreeMap<Name, f64>,
        max_restarts: i32,
        autoscaling: bool,
    },
    Kill {
        names: Vec<Name>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Node {
        name: Name,
        state: RayNodeState,
        resources: Resources,
    },
    Actor {
        name: Name,
        state: Life,
        pod: Option<Name>,
    },
    Round,
    /// All that it saw in one poll has been told.
    Tick,
    /// A command has been carried out, and its effects told.
    Done,
    #[serde(skip)]
    Ended(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Life {
    Pending,
    Alive,
    Dead,
}

pub struct Agent {
    pub cluster: Name,
    /// Its pod is being deleted, so its end is expected.
    pub is_leaving: bool,
    pub unfinished_commands: usize,
    /// When it last spoke.
    pub heard: Option<Time>,
    commands: mpsc::UnboundedSender<Command>,
    nodes: BTreeMap<Name, RayNode>,
    actors: BTreeMap<Name, Actor>,
    _task: JoinSet<()>,
}

impl Agent {
    pub fn start(pods: Api<core::Pod>, head: Name, cluster: Name, outbox: Outbox) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let last_words = converse(&pods, &head, inbox, &outbox)
                .await
                .unwrap_or_else(|error| format!("{error:#}"));
            outbox.send(Message::Agent(head, Event::Ended(last_words)));
        });
        Self {
            cluster,
            is_leaving: false,
            unfinished_commands: 0,
            heard: None,
            commands,
            nodes: BTreeMap::new(),
            actors: BTreeMap::new(),
            _task: task,
        }
    }

    pub fn create(&mut self, set: &ActorSet, autoscaling: bool) {
        for name in &set.names {
            let actor = Actor {
                name: name.clone(),
                cluster: self.cluster.clone(),
                resources: set.resources.clone(),
                state: ActorState::Pending,
            };
            self.actors.insert(name.clone(), actor);
        }
        let resources =
            set.resources.iter().map(|(name, amount)| (name.clone(), amount.as_f64())).collect();
        self.send(Command::Create {
            names: set.names.clone(),
            resources,
            max_restarts: set.max_restarts,
            autoscaling,
        });
    }

    /// Names that are not this cluster's are passed over.
    pub fn kill(&mut self, names: &[Name]) {
        self.send(Command::Kill {
            names: names.iter().filter(|name| self.actors.contains_key(*name)).cloned().collect(),
        });
    }

    pub fn interpret(&mut self, at: Time, event: Event) -> Option<Change> {
        self.heard = Some(at);
        match event {
            Event::Node { name, state, resources } => {
                // Ray forgets what a dead node had.
                let known = self
                    .nodes
                    .get(&name)
                    .filter(|_| state != RayNodeState::Alive)
                    .map(|node| node.resources.clone());
                let node = RayNode {
                    pod: name.clone(),
                    state,
                    resources: known.unwrap_or_else(|| resources.into()),
                };
                self.nodes.insert(name, node.clone());
                Some(Change::RayNode(node))
            }
            Event::Actor { name, state, pod } => {
                let actor = self.actors.get_mut(&name)?;
                actor.state = match (state, pod) {
                    (Life::Alive, Some(pod)) => ActorState::Alive(pod),
                    (Life::Alive | Life::Pending, _) => ActorState::Pending,
                    (Life::Dead, _) => ActorState::Dead,
                };
                Some(Change::Actor(actor.clone()))
            }
            Event::Round => Some(Change::Round(self.cluster.clone())),
            Event::Done => {
                self.unfinished_commands -= 1;
                None
            }
            Event::Tick | Event::Ended(_) => None,
        }
    }

    /// What a head takes with it.
    pub fn into_losses(self) -> impl Iterator<Item = Change> {
        let alive = self.nodes.into_values().filter(|node| node.state == RayNodeState::Alive);
        let nodes =
            alive.map(|node| Change::RayNode(RayNode { state: RayNodeState::Lost, ..node }));
        nodes.chain(
            self.actors
                .into_values()
                .map(|actor| Change::Actor(Actor { state: ActorState::Dead, ..actor })),
        )
    }

    fn send(&mut self, command: Command) {
        self.unfinished_commands += 1;
        // If the agent has ended, a message that says so is on its way.
        _ = self.commands.send(command);
    }
}

/// Returns the end of what the agent wrote to standard error.
async fn converse(
    pods: &Api<core::Pod>,
    head: &Name,
    mut commands: mpsc::UnboundedReceiver<Command>,
    outbox: &Outbox,
) -> anyhow::Result<String> {
    let container = pods
        .get(head)
        .await?
        .spec
        .and_then(|spec| spec.containers.into_iter().next())
        .unwrap_or_default()
        .name;
    let params = AttachParams::default().container(container).stdin(true);
    let mut process = pods.exec(head, ["python", "-c", include_str!("agent.py")], &params).await?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (process.stdin(), process.stdout(), process.stderr())
    else {
        anyhow::bail!("the connection to the head has no streams");
    };
    let write = async {
        while let Some(command) = commands.recv().await {
            stdin.write_all(format!("{}\n", serde_json::to_string(&command)?).as_bytes()).await?;
        }
        anyhow::Ok(String::new())
    };
    let events = async {
        let mut lines = BufReader::new(stdout).lines();
        while let Some(line) =
            timeout(API_PATIENCE, lines.next_line()).await.context("it has gone silent")??
        {
            match serde_json::from_str(&line) {
                Ok(event) => outbox.send(Message::Agent(head.clone(), event)),
                Err(error) => anyhow::bail!("it wrote `{line}`: {error}"),
            }
        }
        Ok(())
    };
    let complaints = async {
        let (mut lines, mut last) = (BufReader::new(stderr).split(b'\n'), VecDeque::new());
        while let Some(line) = lines.next_segment().await? {
            last.push_back(String::from_utf8_lossy(&line).into_owned());
            last.drain(..last.len().saturating_sub(LINES_OF_STDERR));
        }
        anyhow::Ok(last.iter().join("\n"))
    };
    tokio::select! {
        ended = write => ended,
        ended = async { tokio::try_join!(events, complaints) } => Ok(ended?.1),
    }
}
