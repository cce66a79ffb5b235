//! A run as stretches of time on each host.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    fleet::Node,
    observation::{Author, Change, ClaimState, Observation, Phase, Pod, World, narrate},
    units::{Name, Time, some_of},
};

#[derive(Default)]
pub struct Lanes {
    pub lanes: BTreeMap<Lane, Vec<Stretch>>,
    pub decisions: Vec<(Time, String)>,
}

/// In the order in which they are drawn.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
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

type Subject = (bool, Name);

impl Lanes {
    pub fn of(history: &[Observation], end: Time) -> Self {
        let (mut all, mut world) = (Self::default(), World::default());
        let mut open = BTreeMap::<Subject, (Lane, Look, Time)>::new();
        for Observation { at, change } in history {
            if matches!(change, Change::Cluster(_, Author::Autoscaler)) {
                all.decisions.extend(narrate(&world, change).map(|story| (*at, story)));
            }
            let subjects = touched_by(&world, change);
            world.apply(change);
            for subject in subjects {
                let now = match &subject {
                    (true, name) => world
                        .pod(name)
                        .filter(|pod| pod.is_workload())
                        .map(|pod| of_pod(&world, pod)),
                    (false, name) => world.node(name).map(|node| of_node(node)),
                };
                if open.get(&subject).map(|(lane, look, _)| (lane, look))
                    != now.as_ref().map(|(lane, look)| (lane, look))
                {
                    open.remove_entry(&subject).into_iter().for_each(|old| all.close(old, *at));
                    open.extend(now.map(|(lane, look)| (subject, (lane, look, *at))));
                }
            }
        }
        open.into_iter().for_each(|old| all.close(old, end));
        // Every pod waits for a moment.
        if let Some(waits) = all.lanes.get_mut(&Lane::Waiting) {
            waits.retain(|wait| wait.to.saturating_sub(wait.from) >= Time::from_secs(1));
        }
        all.lanes.retain(|_, stretches| !stretches.is_empty());
        all
    }

    fn close(
        &mut self,
        ((is_a_pod, name), (lane, look, from)): (Subject, (Lane, Look, Time)),
        to: Time,
    ) {
        self.lanes.entry(lane).or_default().push(Stretch {
            pod: is_a_pod.then_some(name),
            look,
            from,
            to,
        });
    }
}

fn touched_by(before: &World, change: &Change) -> Vec<Subject> {
    match change {
        Change::Node(node) => vec![(false, node.name.clone())],
        Change::NodeGone(name) => vec![(false, name.clone())],
        Change::Pod(pod) => vec![(true, pod.name.clone())],
        Change::PodGone(name) => vec![(true, name.clone())],
        Change::RayNode(node) => vec![(true, node.pod.clone())],
        Change::Claim(claim) => {
            let states = before.claim(&claim.name).into_iter().chain([claim]).map(|it| &it.state);
            states
                .filter_map(|state| {
                    if let ClaimState::Alive(pod) = state {
                        Some((true, pod.clone()))
                    } else {
                        None
                    }
                })
                .collect()
        }
        _ => Vec::new(),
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
        .plight
        .faults
        .iter()
        .map(ToString::to_string)
        .chain(node.plight.leaving.map(|why| format!("drained for {why}")));
    let look = match troubles.collect_vec().as_slice() {
        [] => Look { state: "node", caption: node.host.pool.hardware.to_string() },
        troubles => Look { state: "fault", caption: troubles.join(", ") },
    };
    (lane_of(node), look)
}

fn of_pod(world: &World, pod: &Pod) -> (Lane, Look) {
    let claims = some_of(world.claims_on(&pod.name).map(|claim| &claim.name));
    let has_left_ray = world.ray_node(&pod.name).is_some() && !world.runs_ray(&pod.name);
    let state = match () {
        () if pod.phase == Phase::Failed => "failed",
        () if !claims.is_empty() => "busy",
        () if !pod.is_live() || has_left_ray => "ending",
        () if pod.ready || world.runs_ray(&pod.name) => "up",
        () => "starting",
    };
    let caption =
        if claims.is_empty() { pod.name.to_string() } else { format!("{claims} on {}", pod.name) };
    (world.node_of(pod).map_or(Lane::Waiting, |node| lane_of(node)), Look { state, caption })
}
