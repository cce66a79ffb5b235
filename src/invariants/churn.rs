//! `bounded-churn`.

use std::time::Duration;

use foldhash::HashMap;

use super::{Findings, Invariant, findings::Breach};
use crate::{
    observation::{Author, Change, ClaimState, Pod, Role, World},
    units::{Name, Time, some_of},
};

const REPLACEMENTS: usize = 3;
/// To give up on a pod that has found no node for this long, and try again, is no churn.
const LONG_WAIT: Duration = Duration::from_mins(5);

/// A pod that is created after one of its group has left is taken for that one's replacement.
#[derive(Default)]
pub struct Churn {
    /// For each replacement, the pods before it, oldest first.
    forebears: HashMap<Name, Vec<Name>>,
    /// For each group, the lines of pods that have ended and not been continued.
    vacancies: HashMap<String, Vec<Vec<Name>>>,
    /// When each pod that has no node was created.
    waiting: HashMap<Name, Time>,
}

impl Churn {
    pub fn observe(&mut self, before: &World, change: &Change, findings: &mut Findings) {
        let has_waited_long = self.note_waiting(change, findings.now);
        match change {
            _ if has_waited_long => self.forget(),
            _ if before.faults().any(|(fault, _)| !fault.kind.is_of_the_cluster()) => self.forget(),
            Change::Cluster(_, Author::Step)
            | Change::ClusterGone(_)
            | Change::Floor { .. }
            | Change::Node(_)
            | Change::NodeGone(_) => self.forget(),
            // An actor that restarts is the same demand as before.
            Change::Claim(claim) => {
                let was_wanted =
                    before.claim(&claim.name).is_some_and(|old| old.state != ClaimState::Dead);
                if was_wanted == (claim.state == ClaimState::Dead) {
                    self.forget();
                }
            }
            Change::Pod(pod) => match before.pod(&pod.name) {
                None => self.arrive(pod, findings),
                Some(old) if old.is_live() && !pod.is_live() => self.leave(pod),
                Some(_) => {}
            },
            Change::PodGone(name) => before
                .pod(name)
                .filter(|pod| pod.is_live())
                .into_iter()
                .for_each(|pod| self.leave(pod)),
            _ => {}
        }
    }

    pub fn forget(&mut self) {
        self.forebears.clear();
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
        let mut line = self.forebears.remove(&pod.name).unwrap_or_default();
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
            seen: format!("{} follows {}", pod.name, some_of(&line)),
        });
        if findings.judge(Invariant::BoundedChurn, breach) {
            self.forebears.insert(pod.name.clone(), line);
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
