//! An [`Agent`] runs `driver.py` in a head pod, sends it commands, and turns its reports into
//! changes. Both directions carry one JSON value on each line.

mod memory;
mod protocol;

use std::collections::VecDeque;

use anyhow::Context;
use chipless_core::{
    observation::Change,
    ray::{AllocationKind, AllocationState, RayAction, RayAllocation, RayNode, RayNodeState},
    units::{Name, Time},
};
use chipless_incluster::api::Scope;
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::{Api, api::AttachParams};
pub use memory::RayMemory;
pub use protocol::AgentMessage;
use protocol::{AgentCommand, ReportedState};
use serde_json::json;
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

/// Each module comes after those that it imports.
const MODULES: [(&str, &str); 4] = [
    ("observer", include_str!("observer.py")),
    ("survey", include_str!("survey.py")),
    ("slices", include_str!("slices.py")),
    ("__main__", include_str!("driver.py")),
];

/// Whose work an agent reports.
#[derive(Clone, Copy)]
pub enum AgentMode {
    /// It reports only the steps' work.
    Own,
    /// It reports the steps' work, and that of jobs and Serve applications.
    Shared,
    /// It reports everyone's work, and takes no commands.
    Survey,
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
    pub memory: RayMemory,
    _task: JoinSet<()>,
}

impl Agent {
    /// Starts the agent. `memory` has what has survived the cluster's last head.
    pub fn start(
        pods: Api<core::Pod>,
        scope: &Scope,
        (head, cluster): (Name, Name),
        mode: AgentMode,
        memory: RayMemory,
        outbox: MessageSender,
    ) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let mut task = JoinSet::new();
        let pod = scope.split(&head).1.to_owned();
        task.spawn(async move {
            let report = |message| outbox.send(Message::Agent(head.clone(), message));
            let reason = run_script(&pods, &pod, mode, inbox, &report)
                .await
                .unwrap_or_else(|error| format!("{error:#}"));
            report(AgentMessage::Ended(reason));
        });
        let mut agent = Self {
            cluster,
            scope: scope.clone(),
            is_leaving: false,
            unfinished_commands: 0,
            last_heard: None,
            is_synced: false,
            commands,
            memory,
            _task: task,
        };
        if let Some(adoption) = agent.memory.adoption() {
            agent.send(adoption);
        }
        agent
    }

    pub fn command(&mut self, action: &RayAction, autoscaling: bool) {
        if let RayAction::Create(set) = action {
            self.memory.add(set);
        }
        self.send(AgentCommand::of(action, autoscaling));
    }

    fn send(&mut self, command: AgentCommand) {
        self.unfinished_commands += 1;
        // If the agent has ended, a message that says so is on its way.
        _ = self.commands.send(command);
    }

    pub fn interpret(&mut self, at: Time, message: AgentMessage) -> Option<Change> {
        self.last_heard = Some(at);
        let cluster = self.cluster.clone();
        let (namespace, _) = self.scope.split(&self.cluster);
        match message {
            AgentMessage::Node { name, state, offer } => {
                let pod = self.scope.name(namespace, &name);
                // Ray forgets what a dead node had.
                let known = self.memory.nodes.get(&pod).filter(|_| state != RayNodeState::Alive);
                let node = RayNode {
                    pod: pod.clone(),
                    state,
                    offer: known.map_or(offer, |it| it.offer.clone()),
                };
                self.memory.nodes.insert(pod, node.clone());
                Some(Change::RayNode(node))
            }
            AgentMessage::Allocation { name, state, pod, request, placement_group } => {
                let state = match (state, pod) {
                    (ReportedState::Alive, Some(pod)) => {
                        AllocationState::Alive(self.scope.name(namespace, &pod))
                    }
                    (ReportedState::Alive | ReportedState::Pending, _) => AllocationState::Pending,
                    (ReportedState::Finished, _) => AllocationState::Finished,
                    (ReportedState::Dead, _) => AllocationState::Dead,
                };
                let allocation = match (request, placement_group) {
                    (None, _) => self.memory.allocations.get(&name)?.clone(),
                    (Some(request), Some(group)) => RayAllocation {
                        placement_group: Some(group),
                        ..RayAllocation::new(name, &cluster, AllocationKind::Bundle, request)
                    },
                    // The agents of two clusters make up the same names.
                    (Some(request), None) => {
                        let name = format!("{cluster}/{name}").into();
                        RayAllocation::new(name, &cluster, AllocationKind::Other, request)
                    }
                };
                let allocation = RayAllocation { state, ..allocation };
                self.memory.allocations.insert(allocation.name.clone(), allocation.clone());
                Some(Change::RayAllocation(allocation.into()))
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
}

/// Runs the script until it ends, and returns the last lines of its standard error.
async fn run_script(
    pods: &Api<core::Pod>,
    head: &str,
    mode: AgentMode,
    mut commands: mpsc::UnboundedReceiver<AgentCommand>,
    report: &impl Fn(AgentMessage),
) -> anyhow::Result<String> {
    let spec = pods.get(head).await?.spec;
    let container = spec
        .and_then(|spec| spec.containers.into_iter().next())
        .context("the head pod has no container")?;
    let params = AttachParams::default().container(container.name).stdin(true);
    let mode = match mode {
        AgentMode::Own => "own",
        AgentMode::Shared => "shared",
        AgentMode::Survey => "survey",
    };
    let command = ["python", "-c", include_str!("load.py"), &json!(MODULES).to_string(), mode];
    let mut process = pods.exec(head, command, &params).await?;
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
