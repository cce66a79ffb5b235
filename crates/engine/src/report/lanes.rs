//! Turns the observations of a run into the lanes of a chart. A lane is usually a host, and is
//! filled with stretches of time in which a node or a pod looks the same.

use std::collections::BTreeMap;

use chipless_core::{
    fleet::Node,
    observation::{Change, Observation, Phase, Pod, World},
    units::{Name, Time, short_list},
};
use itertools::Itertools;

/// Lanes sort in the order in which they are drawn.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChartLane {
    /// This shows the cluster-wide faults.
    Cluster,
    /// This shows the pods that have no node.
    Waiting,
    Host {
        is_in_the_fleet: bool,
        unit: Name,
        name: Name,
    },
}

pub struct Stretch {
    /// This is absent for a stretch of the host itself.
    pub pod: Option<Name>,
    pub appearance: Appearance,
    pub from: Time,
    pub to: Time,
}

#[derive(Clone, PartialEq)]
pub struct Appearance {
    pub state: DrawnState,
    pub caption: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DrawnState {
    Node,
    Fault,
    Starting,
    Up,
    Busy,
    Ending,
    Failed,
}

impl DrawnState {
    pub fn css_class(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Fault => "fault",
            Self::Starting => "starting",
            Self::Up => "up",
            Self::Busy => "busy",
            Self::Ending => "ending",
            Self::Failed => "failed",
        }
    }
}

/// Something that is drawn in a lane.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Cluster,
    Node(Name),
    Pod(Name),
}

/// Replays the observations. A new stretch starts whenever a subject's lane or appearance changes.
pub fn of(history: &[Observation], end: Time) -> BTreeMap<ChartLane, Vec<Stretch>> {
    let mut world = World::default();
    let mut lanes = BTreeMap::<ChartLane, Vec<Stretch>>::new();
    let mut open = BTreeMap::<Subject, ((ChartLane, Appearance), Time)>::new();
    let mut close = |subject, (lane, appearance), from, to: Time| {
        let pod = match subject {
            Subject::Pod(name) => Some(name),
            Subject::Cluster | Subject::Node(_) => None,
        };
        // Every pod waits for a moment, which is not worth showing.
        if lane != ChartLane::Waiting || to.saturating_sub(from) >= Time::from_secs(1) {
            lanes.entry(lane).or_default().push(Stretch { pod, appearance, from, to });
        }
    };
    for Observation { at, change } in history {
        let subjects = touched_by(&world, change);
        world.apply(change);
        for subject in subjects {
            let now = lane_and_appearance(&world, &subject);
            if open.get(&subject).map(|(before, _)| before) == now.as_ref() {
                continue;
            }
            if let Some((before, from)) = open.remove(&subject) {
                close(subject.clone(), before, from, *at);
            }
            if let Some(now) = now {
                open.insert(subject, (now, *at));
            }
        }
    }
    for (subject, (last, from)) in open {
        close(subject, last, from, end);
    }
    lanes
}

fn touched_by(before: &World, change: &Change) -> Vec<Subject> {
    match change {
        Change::ClusterFaults(_) => vec![Subject::Cluster],
        Change::Node(node) => vec![Subject::Node(node.name.clone())],
        Change::NodeGone(name) => vec![Subject::Node(name.clone())],
        Change::Pod(pod) => vec![Subject::Pod(pod.name.clone())],
        Change::PodGone(name) => vec![Subject::Pod(name.clone())],
        Change::RayNode(node) => vec![Subject::Pod(node.pod.clone())],
        Change::RayAllocation(new) => {
            let old_and_new = before.ray.allocation(&new.name).into_iter().chain([&**new]);
            old_and_new
                .filter_map(|allocation| allocation.pod().cloned())
                .map(Subject::Pod)
                .collect()
        }
        _ => Vec::new(),
    }
}

fn lane_and_appearance(world: &World, subject: &Subject) -> Option<(ChartLane, Appearance)> {
    match subject {
        Subject::Cluster if world.cluster_faults.is_empty() => None,
        Subject::Cluster => Some((
            ChartLane::Cluster,
            Appearance {
                state: DrawnState::Fault,
                caption: world.cluster_faults.iter().join(", "),
            },
        )),
        Subject::Node(name) => Some(node_appearance(world.nodes.get(name)?)),
        Subject::Pod(name) => {
            Some(pod_appearance(world, world.pods.get(name).filter(|pod| pod.is_workload())?))
        }
    }
}

fn lane_of(node: &Node) -> ChartLane {
    let host = &node.host;
    ChartLane::Host {
        is_in_the_fleet: !host.pool.is_system(),
        unit: host.unit.clone(),
        name: host.name.clone(),
    }
}

fn node_appearance(node: &Node) -> (ChartLane, Appearance) {
    let troubles = node
        .disruptions
        .faults
        .iter()
        .map(ToString::to_string)
        .chain(node.disruptions.drain_reason.map(|why| format!("drained for {why}")));
    let appearance = match troubles.collect_vec().as_slice() {
        [] => Appearance { state: DrawnState::Node, caption: node.host.pool.hardware.to_string() },
        troubles => Appearance { state: DrawnState::Fault, caption: troubles.join(", ") },
    };
    (lane_of(node), appearance)
}

fn pod_appearance(world: &World, pod: &Pod) -> (ChartLane, Appearance) {
    let allocations =
        short_list(world.ray.allocations_on(&pod.name).map(|allocation| &allocation.name));
    let state = if pod.phase == Phase::Failed {
        DrawnState::Failed
    } else if !allocations.is_empty() {
        DrawnState::Busy
    } else if !pod.is_live() || world.ray.has_left(&pod.name) {
        DrawnState::Ending
    } else if pod.ready || world.ray.is_alive_on(&pod.name) {
        DrawnState::Up
    } else {
        DrawnState::Starting
    };
    let caption = if allocations.is_empty() {
        pod.name.to_string()
    } else {
        format!("{allocations} on {}", pod.name)
    };
    (
        world.node_of(pod).map_or(ChartLane::Waiting, |node| lane_of(node)),
        Appearance { state, caption },
    )
}
