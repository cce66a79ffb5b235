//! Runs `agent.py` in a head pod, and keeps track of what it has told.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Context;
use chipless_core::{
    observation::Change,
    ray::{
        AllocationSet, AllocationState, Bundles, PlacementGroup, RayAction, RayAllocation, RayNode,
        RayNodeState,
    },
    units::{Name, Resources, Time},
};
use chipless_incluster::api::Scope;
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
    API_TIMEOUT,
    watches::{Message, Outbox},
};

const LINES_OF_STDERR: usize = 12;

type Amounts = BTreeMap<Name, f64>;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    CreateActors {
        names: Vec<Name>,
        resources: Amounts,
        max_restarts: i32,
        lifetime: Option<f64>,
        autoscaling: bool,
    },
    CreateGroup {
        names: Vec<Name>,
        bundles: Vec<Amounts>,
        placement_group: PlacementGroup,
    },
    End {
        names: Vec<Name>,
    },
    Request {
        bundles: Vec<Amounts>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentMessage {
    Node {
        name: Name,
        state: RayNodeState,
        resources: Resources,
    },
    Allocation {
        name: Name,
        state: Life,
        pod: Option<Name>,
        resources: Resources,
        placement_group: Option<PlacementGroup>,
    },
    RequestedResources {
        bundles: Bundles,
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
    /// It has told of all that was there when it began.
    pub has_told_all: bool,
    scope: Scope,
    commands: mpsc::UnboundedSender<Command>,
    nodes: BTreeMap<Name, RayNode>,
    allocations: BTreeMap<Name, RayAllocation>,
    _task: JoinSet<()>,
}

impl Agent {
    /// In a wide scope, it reports on the work of others, and does none.
    pub fn start(
        pods: Api<core::Pod>,
        scope: &Scope,
        head: Name,
        cluster: Name,
        outbox: Outbox,
    ) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let (mut task, pod) = (JoinSet::new(), scope.split(&head).1.to_owned());
        let mode = if scope.single().is_some() { "drive" } else { "survey" };
        task.spawn(async move {
            let tell = |event| outbox.send(Message::Agent(head.clone(), event));
            let last_words = converse(&pods, &pod, mode, inbox, &tell)
                .await
                .unwrap_or_else(|error| format!("{error:#}"));
            tell(AgentMessage::Ended(last_words));
        });
        Self {
            cluster,
            scope: scope.clone(),
            is_leaving: false,
            unfinished_commands: 0,
            heard: None,
            has_told_all: false,
            commands,
            nodes: BTreeMap::new(),
            allocations: BTreeMap::new(),
            _task: task,
        }
    }

    pub fn command(&mut self, action: &RayAction, autoscaling: bool) {
        let amounts = |resources: &Resources| {
            resources.iter().map(|(name, amount)| (name.clone(), amount.as_f64())).collect()
        };
        let command = match action {
            RayAction::Create(AllocationSet { allocations, max_restarts, lifetime }) => {
                let names = allocations.iter().map(|allocation| allocation.name.clone()).collect();
                let mut bundles =
                    allocations.iter().map(|allocation| amounts(&allocation.resources));
                match allocations.first().and_then(|allocation| allocation.placement_group.clone())
                {
                    Some(placement_group) => {
                        Command::CreateGroup { names, bundles: bundles.collect(), placement_group }
                    }
                    None => Command::CreateActors {
                        names,
                        resources: bundles.next().unwrap_or_default(),
                        max_restarts: *max_restarts,
                        lifetime: lifetime.map(|lifetime| lifetime.as_secs_f64()),
                        autoscaling,
                    },
                }
            }
            RayAction::End(names) => Command::End {
                names: names
                    .iter()
                    .filter(|name| self.allocations.contains_key(*name))
                    .cloned()
                    .collect(),
            },
            RayAction::RequestResources { bundles, .. } => {
                Command::Request { bundles: bundles.iter().map(|bundle| amounts(bundle)).collect() }
            }
        };
        self.unfinished_commands += 1;
        // If the agent has ended, a message that says so is on its way.
        _ = self.commands.send(command);
    }

    pub fn interpret(&mut self, at: Time, event: AgentMessage) -> Option<Change> {
        self.heard = Some(at);
        let (cluster, namespace) = (self.cluster.clone(), self.scope.split(&self.cluster).0);
        match event {
            AgentMessage::Node { name, state, resources } => {
                let pod = self.scope.name(namespace, &name);
                // Ray forgets what a dead node had.
                let known = self.nodes.get(&pod).filter(|_| state != RayNodeState::Alive);
                let resources =
                    known.map_or_else(|| resources.into(), |node| node.resources.clone());
                let node = RayNode { pod: pod.clone(), state, resources };
                self.nodes.insert(pod, node.clone());
                Some(Change::RayNode(node))
            }
            AgentMessage::Allocation { name, state, pod, resources, placement_group } => {
                let state = match (state, pod) {
                    (Life::Alive, Some(pod)) => {
                        AllocationState::Alive(self.scope.name(namespace, &pod))
                    }
                    (Life::Alive | Life::Pending, _) => AllocationState::Pending,
                    (Life::Dead, _) => AllocationState::Dead,
                };
                // A survey's names are the same in every cluster.
                let name = self
                    .scope
                    .single()
                    .map_or_else(|| format!("{cluster}/{name}").into(), |_| name.clone());
                let allocation = RayAllocation {
                    name: name.clone(),
                    cluster,
                    resources: resources.into(),
                    placement_group,
                    state,
                };
                self.allocations.insert(name, allocation.clone());
                Some(Change::RayAllocation(allocation))
            }
            AgentMessage::RequestedResources { bundles } => {
                Some(Change::RequestedResources { cluster, bundles })
            }
            AgentMessage::Round => Some(Change::AutoscalerRound(cluster)),
            AgentMessage::Done => {
                self.unfinished_commands -= 1;
                None
            }
            AgentMessage::Tick | AgentMessage::Ended(_) => {
                self.has_told_all = true;
                None
            }
        }
    }

    /// What a head takes with it.
    pub fn into_losses(self) -> impl Iterator<Item = Change> {
        let alive = self.nodes.into_values().filter(|node| node.state == RayNodeState::Alive);
        let nodes =
            alive.map(|node| Change::RayNode(RayNode { state: RayNodeState::Lost, ..node }));
        let allocations = self.allocations.into_values().map(|allocation| {
            Change::RayAllocation(RayAllocation { state: AllocationState::Dead, ..allocation })
        });
        nodes
            .chain(allocations)
            .chain([Change::RequestedResources { cluster: self.cluster, bundles: Vec::new() }])
    }
}

/// Returns the end of what the agent wrote to standard error.
async fn converse(
    pods: &Api<core::Pod>,
    head: &str,
    mode: &str,
    mut commands: mpsc::UnboundedReceiver<Command>,
    tell: &impl Fn(AgentMessage),
) -> anyhow::Result<String> {
    let container = pods
        .get(head)
        .await?
        .spec
        .and_then(|spec| spec.containers.into_iter().next())
        .unwrap_or_default()
        .name;
    let params = AttachParams::default().container(container).stdin(true);
    let mut process =
        pods.exec(head, ["python", "-c", include_str!("agent.py"), mode], &params).await?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (process.stdin(), process.stdout(), process.stderr())
    else {
        anyhow::bail!("the connection to the head has no streams");
    };
    let write = async {
        while let Some(command) = commands.recv().await {
            stdin.write_all(format!("{}\n", serde_json::to_string(&command)?).as_bytes()).await?;
        }
        anyhow::Ok("the session has ended".to_owned())
    };
    let events = async {
        let mut lines = BufReader::new(stdout).lines();
        while let Some(line) =
            timeout(API_TIMEOUT, lines.next_line()).await.context("it has gone silent")??
        {
            match serde_json::from_str(&line) {
                Ok(event) => tell(event),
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
        last.extend(last.is_empty().then(|| "the script there ended, and gave no reason".into()));
        anyhow::Ok(last.iter().join("\n"))
    };
    tokio::select! {
        ended = write => ended,
        ended = async { tokio::try_join!(events, complaints) } => Ok(ended?.1),
    }
}
