//! `bounded-churn`: no pod is replaced again and again while nothing else changes.

use std::{fmt, time::Duration};

use chipless_core::{
    observation::{Author, Change, GroupId, Platform, Pod, Role},
    units::{Name, Time, short_list},
};
use foldhash::HashMap;

use super::{Breach, BuiltIn, Check, Context, Judgements};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "bounded-churn", new: || Box::new(BoundedChurn::default()) };

/// This many replacements in a row break the invariant.
const REPLACEMENTS: usize = 3;
/// It is not churn to replace a pod that has found no node for this long.
const LONG_WAIT: Duration = Duration::from_mins(5);

/// A pod that is created after another pod of its group has left counts as its replacement.
#[derive(Default)]
struct BoundedChurn {
    /// Each replacement maps to the chain of pods before it, oldest first.
    predecessors: HashMap<Name, Vec<Name>>,
    /// Each group maps to the chains whose last pod has left and has not been replaced yet.
    vacancies: HashMap<Group, Vec<Vec<Name>>>,
    /// Each pod that has no node maps to the time of its creation.
    waiting: HashMap<Name, Time>,
}

/// The pods of one group replace each other.
#[derive(PartialEq, Eq, Hash)]
enum Group {
    HeadOf(Name),
    Workers(GroupId),
}

impl Check for BoundedChurn {
    fn observe(&mut self, context: &Context<'_>, change: &Change, judgements: &mut Judgements) {
        let before = context.world;
        // A VM exists only if the cloud has one to give, so its wait is never for want of room.
        let gave_up_waiting =
            before.platform() == Platform::Kubernetes && self.note_waiting(change, context.now);
        if gave_up_waiting || before.nodes.faults().next().is_some() {
            self.reset();
            return;
        }
        match change {
            // A VM comes and goes with its node, so that is no change to the hardware.
            Change::Node(_) | Change::NodeGone(_) if before.platform() == Platform::Vms => {}
            Change::RayCluster(_, Author::Step)
            | Change::RayClusterGone(_)
            | Change::RequestedResources { .. }
            | Change::Node(_)
            | Change::NodeGone(_)
            | Change::ClusterFaults(_) => self.reset(),
            // An actor that restarts is the same demand as before.
            Change::RayAllocation(allocation) => {
                let was_wanted =
                    before.ray.allocation(&allocation.name).is_some_and(|old| !old.has_ended());
                let is_wanted = !allocation.has_ended();
                if was_wanted != is_wanted {
                    self.reset();
                }
            }
            Change::Pod(pod) => match before.pods.get(&pod.name) {
                None => self.judge_arrival(pod, before.platform(), judgements),
                Some(old) if old.is_live() && !pod.is_live() => self.note_departure(pod),
                Some(_) => {}
            },
            Change::PodGone(name) => {
                if let Some(pod) = before.pods.get(name).filter(|pod| pod.is_live()) {
                    self.note_departure(pod);
                }
            }
            _ => {}
        }
    }

    fn pods_deleted_on_purpose(&mut self) {
        self.reset();
    }
}

impl BoundedChurn {
    fn reset(&mut self) {
        // To clear a map takes as long as the most that it ever held.
        self.predecessors = HashMap::default();
        self.vacancies = HashMap::default();
    }

    /// Tracks the pods that have no node, and returns whether one is deleted after a long wait.
    fn note_waiting(&mut self, change: &Change, now: Time) -> bool {
        match change {
            Change::Pod(pod) if pod.node.is_some() => {
                self.waiting.remove(&pod.name);
            }
            Change::Pod(pod) => {
                self.waiting.entry(pod.name.clone()).or_insert(now);
            }
            Change::PodGone(name) => {
                return self.waiting.remove(name).is_some_and(|since| since + LONG_WAIT <= now);
            }
            _ => {}
        }
        false
    }

    fn note_departure(&mut self, pod: &Pod) {
        let Some(group) = group_of(pod) else { return };
        let mut chain = self.predecessors.remove(&pod.name).unwrap_or_default();
        chain.reserve_exact(1);
        chain.push(pod.name.clone());
        self.vacancies.entry(group).or_default().push(chain);
    }

    fn judge_arrival(&mut self, pod: &Pod, platform: Platform, judgements: &mut Judgements) {
        let Some(group) = group_of(pod) else { return };
        let chain = self.vacancies.get_mut(&group).and_then(Vec::pop).unwrap_or_default();
        let breach = (chain.len() >= REPLACEMENTS).then(|| Breach {
            objects: chain.iter().cloned().chain([pod.name.clone()]).collect(),
            expected: format!(
                "no {} of {group} to be replaced {REPLACEMENTS} times while nothing else changes",
                platform.pod()
            ),
            seen: format!("{} follows {}", pod.name, short_list(&chain)),
        });
        let has_held = breach.is_none();
        judgements.judge(breach);
        if !has_held {
            self.reset();
        } else if !chain.is_empty() {
            self.predecessors.insert(pod.name.clone(), chain);
        }
    }
}

fn group_of(pod: &Pod) -> Option<Group> {
    match &pod.role {
        Role::Head { cluster } => Some(Group::HeadOf(cluster.clone())),
        Role::Worker(worker) => Some(Group::Workers(worker.group.clone())),
        _ => None,
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HeadOf(cluster) => write!(f, "the head of {cluster}"),
            Self::Workers(id) => id.fmt(f),
        }
    }
}
