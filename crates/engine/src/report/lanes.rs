//! A run as stretches of time on each host.

use std::collections::BTreeMap;

use chipless_core::{
    fleet::Node,
    observation::{Change, Observation, Phase, Pod, World},
    units::{Name, Time, short_list},
};
use itertools::Itertools;

/// In the order in which they are drawn.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// This shows the cluster-wide faults.
    Cluster,
    /// For the pods that have no node.
    Waiting,
    Host {
        is_of_a_pool: bool,
        unit: Name,
        name: Name,
    },
}

pub struct Stretch {
    /// Absent for the host itself.
    pub pod: Option<Name>,
    pub look: Look,
    pub from: Time,
    pub to: Time,
}

#[derive(Clone, PartialEq)]
pub struct Look {
    pub state: &'static str,
    pub caption: String,
}

/// Something that is drawn in a lane.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Cluster,
    Node(Name),
    Pod(Name),
}

/// Replays a run's observations, and starts a new stretch whenever a subject's lane or look changes.
pub fn of(history: &[Observation], end: Time) -> BTreeMap<Lane, Vec<Stretch>> {
    let mut world = World::default();
    let mut lanes = BTreeMap::<Lane, Vec<Stretch>>::new();
    let mut open = BTreeMap::<Subject, ((Lane, Look), Time)>::new();
    let mut close = |subject, (lane, look), from, to: Time| {
        let pod = match subject {
            Subject::Pod(name) => Some(name),
            Subject::Cluster | Subject::Node(_) => None,
        };
        // Every pod waits for a moment, which is not worth showing.
        if lane != Lane::Waiting || to.saturating_sub(from) >= Time::from_secs(1) {
            lanes.entry(lane).or_default().push(Stretch { pod, look, from, to });
        }
    };
    for Observation { at, change } in history {
        let subjects = touched_by(&world, change);
        world.apply(change);
        for subject in subjects {
            let now = appearance(&world, &subject);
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
            let old_and_new = before.ray.allocation(&new.name).into_iter().chain([new]);
            old_and_new
                .filter_map(|allocation| allocation.pod().cloned())
                .map(Subject::Pod)
                .collect()
        }
        _ => Vec::new(),
    }
}

fn appearance(world: &World, subject: &Subject) -> Option<(Lane, Look)> {
    match subject {
        Subject::Cluster if world.cluster_faults.is_empty() => None,
        Subject::Cluster => Some((
            Lane::Cluster,
            Look { state: "fault", caption: world.cluster_faults.iter().join(", ") },
        )),
        Subject::Node(name) => Some(of_node(world.nodes.get(name)?)),
        Subject::Pod(name) => {
            Some(of_pod(world, world.pods.get(name).filter(|pod| pod.is_workload())?))
        }
    }
}

fn lane_of(node: &Node) -> Lane {
    let host = &node.host;
    Lane::Host {
        is_of_a_pool: !host.pool.is_system(),
        unit: host.unit.clone(),
        name: host.name.clone(),
    }
}

fn of_node(node: &Node) -> (Lane, Look) {
    let troubles = node
        .disruptions
        .faults
        .iter()
        .map(ToString::to_string)
        .chain(node.disruptions.drain_reason.map(|why| format!("drained for {why}")));
    let look = match troubles.collect_vec().as_slice() {
        [] => Look { state: "node", caption: node.host.pool.hardware.to_string() },
        troubles => Look { state: "fault", caption: troubles.join(", ") },
    };
    (lane_of(node), look)
}

fn of_pod(world: &World, pod: &Pod) -> (Lane, Look) {
    let allocations =
        short_list(world.ray.allocations_on(&pod.name).map(|allocation| &allocation.name));
    let has_left_ray = world.ray.node(&pod.name).is_some() && !world.ray.is_alive_on(&pod.name);
    let state = match () {
        () if pod.phase == Phase::Failed => "failed",
        () if !allocations.is_empty() => "busy",
        () if !pod.is_live() || has_left_ray => "ending",
        () if pod.ready || world.ray.is_alive_on(&pod.name) => "up",
        () => "starting",
    };
    let caption = if allocations.is_empty() {
        pod.name.to_string()
    } else {
        format!("{allocations} on {}", pod.name)
    };
    (world.node_of(pod).map_or(Lane::Waiting, |node| lane_of(node)), Look { state, caption })
}
