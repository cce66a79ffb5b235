//! An [`Agent`] runs `agent.py` in a head pod, sends it commands, and turns its reports into
//! changes. Both directions carry one JSON value on each line.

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
    watches::{Message, MessageSender},
};

const LINES_OF_STDERR: usize = 12;

type Amounts = BTreeMap<Name, f64>;

/// Each variant calls the method of the same name in `agent.py`, with its fields as arguments.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum AgentCommand {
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
        state: ReportedState,
        pod: Option<Name>,
        resources: Resources,
        placement_group: Option<PlacementGroup>,
    },
    RequestedResources {
        bundles: Bundles,
    },
    /// The autoscaler has finished a round.
    Round,
    /// The agent has reported all that it saw in one poll.
    Tick,
    /// The agent has carried out a command, and has reported its effects.
    Done,
    /// The script has ended, for this reason. This message does not come from the script.
    #[serde(skip)]
    Ended(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReportedState {
    Pending,
    Alive,
    Dead,
}

pub struct Agent {
    pub cluster: Name,
    /// Whether the head pod is being deleted, in which case the agent is expected to end.
    pub is_leaving: bool,
    pub unfinished_commands: usize,
    /// When the last message arrived.
    pub last_heard: Option<Time>,
    /// Whether the agent has reported all that existed when it started.
    pub is_synced: bool,
    scope: Scope,
    commands: mpsc::UnboundedSender<AgentCommand>,
    nodes: BTreeMap<Name, RayNode>,
    allocations: BTreeMap<Name, RayAllocation>,
    _task: JoinSet<()>,
}

impl Agent {
    /// Starts the agent. When all namespaces are watched, it only reports on others' work, and
    /// takes no commands.
    pub fn start(
        pods: Api<core::Pod>,
        scope: &Scope,
        head: Name,
        cluster: Name,
        outbox: MessageSender,
    ) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let mut task = JoinSet::new();
        let pod = scope.split(&head).1.to_owned();
        let mode = if scope.single().is_some() { "drive" } else { "survey" };
        task.spawn(async move {
            let report = |message| outbox.send(Message::Agent(head.clone(), message));
            let reason = run_script(&pods, &pod, mode, inbox, &report)
                .await
                .unwrap_or_else(|error| format!("{error:#}"));
            report(AgentMessage::Ended(reason));
        });
        Self {
            cluster,
            scope: scope.clone(),
            is_leaving: false,
            unfinished_commands: 0,
            last_heard: None,
            is_synced: false,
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
                    Some(placement_group) => AgentCommand::CreateGroup {
                        names,
                        bundles: bundles.collect(),
                        placement_group,
                    },
                    None => AgentCommand::CreateActors {
                        names,
                        // The actors of a set are alike, and an empty set needs nothing.
                        resources: bundles.next().unwrap_or_default(),
                        max_restarts: *max_restarts,
                        lifetime: lifetime.map(|lifetime| lifetime.as_secs_f64()),
                        autoscaling,
                    },
                }
            }
            RayAction::End(names) => AgentCommand::End {
                names: names
                    .iter()
                    .filter(|name| self.allocations.contains_key(*name))
                    .cloned()
                    .collect(),
            },
            RayAction::RequestResources { bundles, .. } => AgentCommand::Request {
                bundles: bundles.iter().map(|bundle| amounts(bundle)).collect(),
            },
        };
        self.unfinished_commands += 1;
        // If the agent has ended, a message that says so is on its way.
        _ = self.commands.send(command);
    }

    pub fn interpret(&mut self, at: Time, message: AgentMessage) -> Option<Change> {
        self.last_heard = Some(at);
        let cluster = self.cluster.clone();
        let (namespace, _) = self.scope.split(&self.cluster);
        match message {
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
                    (ReportedState::Alive, Some(pod)) => {
                        AllocationState::Alive(self.scope.name(namespace, &pod))
                    }
                    (ReportedState::Alive | ReportedState::Pending, _) => AllocationState::Pending,
                    (ReportedState::Dead, _) => AllocationState::Dead,
                };
                // With all namespaces watched, the agents of two clusters make up the same names.
                let name = match self.scope.single() {
                    Some(_) => name,
                    None => format!("{cluster}/{name}").into(),
                };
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
                self.is_synced = true;
                None
            }
        }
    }

    /// Returns the changes that follow when the head pod is gone.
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

/// Runs the script until it ends, and returns the last lines of its standard error.
async fn run_script(
    pods: &Api<core::Pod>,
    head: &str,
    mode: &str,
    mut commands: mpsc::UnboundedReceiver<AgentCommand>,
    report: &impl Fn(AgentMessage),
) -> anyhow::Result<String> {
    let spec = pods.get(head).await?.spec;
    let container = spec
        .and_then(|spec| spec.containers.into_iter().next())
        .context("the head pod has no container")?;
    let params = AttachParams::default().container(container.name).stdin(true);
    let mut process =
        pods.exec(head, ["python", "-c", include_str!("agent.py"), mode], &params).await?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (process.stdin(), process.stdout(), process.stderr())
    else {
        anyhow::bail!("the connection to the head has no streams");
    };
    let write_commands = async {
        while let Some(command) = commands.recv().await {
            stdin.write_all(format!("{}\n", serde_json::to_string(&command)?).as_bytes()).await?;
        }
        anyhow::Ok("the session has ended".to_owned())
    };
    let read_reports = async {
        let mut lines = BufReader::new(stdout).lines();
        while let Some(line) =
            timeout(API_TIMEOUT, lines.next_line()).await.context("it has gone silent")??
        {
            match serde_json::from_str(&line) {
                Ok(message) => report(message),
                Err(error) => anyhow::bail!("it wrote `{line}`: {error}"),
            }
        }
        Ok(())
    };
    let read_stderr = async {
        let mut lines = BufReader::new(stderr).split(b'\n');
        let mut last = VecDeque::new();
        while let Some(line) = lines.next_segment().await? {
            last.push_back(String::from_utf8_lossy(&line).into_owned());
            if last.len() > LINES_OF_STDERR {
                last.pop_front();
            }
        }
        if last.is_empty() {
            last.push_back("the script there ended, and gave no reason".into());
        }
        anyhow::Ok(last.iter().join("\n"))
    };
    tokio::select! {
        ended = write_commands => ended,
        ended = async { tokio::try_join!(read_reports, read_stderr) } => Ok(ended?.1),
    }
}
