//! `bounded-churn`: no pod is replaced again and again while nothing else changes.

use std::time::Duration;

use chipless_core::{
    observation::{Author, Change, Pod, Role},
    ray::AllocationState,
    units::{Name, Time, short_list},
};
use foldhash::HashMap;

use super::{Breach, BuiltIn, Check, Context, Findings};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "bounded-churn", new: || Box::new(BoundedChurn::default()) };

const REPLACEMENTS: usize = 3;
/// To give up on a pod that has found no node for this long, and try again, is no churn.
const LONG_WAIT: Duration = Duration::from_mins(5);

/// A pod that is created after one of its group has left is taken for that one's replacement.
#[derive(Default)]
struct BoundedChurn {
    /// For each replacement, the pods before it, oldest first.
    predecessors: HashMap<Name, Vec<Name>>,
    /// For each group, the lines of pods that have ended and not been continued.
    vacancies: HashMap<String, Vec<Vec<Name>>>,
    /// When each pod that has no node was created.
    waiting: HashMap<Name, Time>,
}

impl Check for BoundedChurn {
    fn observe(&mut self, context: &Context<'_>, change: &Change, findings: &mut Findings) {
        let before = context.world;
        let has_waited_long = self.note_waiting(change, context.now);
        match change {
            _ if has_waited_long => self.forget(),
            _ if before.nodes.faults().next().is_some() => self.forget(),
            Change::RayCluster(_, Author::Step)
            | Change::RayClusterGone(_)
            | Change::RequestedResources { .. }
            | Change::Node(_)
            | Change::NodeGone(_)
            | Change::ClusterFaults(_) => self.forget(),
            // An actor that restarts is the same demand as before.
            Change::RayAllocation(allocation) => {
                let was_wanted = before
                    .ray
                    .allocation(&allocation.name)
                    .is_some_and(|old| old.state != AllocationState::Dead);
                if was_wanted == (allocation.state == AllocationState::Dead) {
                    self.forget();
                }
            }
            Change::Pod(pod) => match before.pods.get(&pod.name) {
                None => self.arrive(pod, findings),
                Some(old) if old.is_live() && !pod.is_live() => self.leave(pod),
                Some(_) => {}
            },
            Change::PodGone(name) => before
                .pods
                .get(name)
                .filter(|pod| pod.is_live())
                .into_iter()
                .for_each(|pod| self.leave(pod)),
            _ => {}
        }
    }

    fn pods_deleted_on_purpose(&mut self) {
        self.forget();
    }
}

impl BoundedChurn {
    fn forget(&mut self) {
        self.predecessors.clear();
        self.vacancies.clear();
    }

    /// Returns whether a pod is given up after a long wait.
    fn note_waiting(&mut self, change: &Change, now: Time) -> bool {
        match change {
            Change::Pod(pod) if pod.node.is_some() => _ = self.waiting.remove(&pod.name),
            Change::Pod(pod) => _ = self.waiting.entry(pod.name.clone()).or_insert(now),
            Change::PodGone(name) => {
                return self.waiting.remove(name).is_some_and(|since| since + LONG_WAIT <= now);
            }
            _ => {}
        }
        false
    }

    fn leave(&mut self, pod: &Pod) {
        let Some(group) = group_of(pod) else { return };
        let mut line = self.predecessors.remove(&pod.name).unwrap_or_default();
        line.push(pod.name.clone());
        self.vacancies.entry(group).or_default().push(line);
    }

    fn arrive(&mut self, pod: &Pod, findings: &mut Findings) {
        let Some(group) = group_of(pod) else { return };
        let line = self.vacancies.get_mut(&group).and_then(Vec::pop).unwrap_or_default();
        let breach = (line.len() >= REPLACEMENTS).then(|| Breach {
            objects: line.iter().cloned().chain([pod.name.clone()]).collect(),
            expected: format!(
                "no pod of {group} to be replaced {REPLACEMENTS} times while nothing else changes"
            ),
            seen: format!("{} follows {}", pod.name, short_list(&line)),
        });
        let has_held = breach.is_none();
        findings.judge(breach);
        if has_held {
            self.predecessors.insert(pod.name.clone(), line);
        } else {
            self.forget();
        }
    }
}

fn group_of(pod: &Pod) -> Option<String> {
    match &pod.role {
        Role::Head { cluster } => Some(format!("the head of {cluster}")),
        Role::Worker(worker) => Some(worker.group.to_string()),
        _ => None,
    }
}
