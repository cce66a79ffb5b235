//! Collects which invariants were judged, and how any of them broke.

use std::{collections::BTreeSet, sync::Arc};

use chipless_core::{
    observation::{GroupId, Pod},
    units::{Name, Time},
};

use super::Invariant;

/// Describes how an invariant is broken, in the words of a report.
#[derive(Clone, Debug)]
pub struct Breach {
    /// The names of the nodes, pods and other things that are involved.
    pub objects: Vec<Name>,
    /// Completes "expected ...", as in "each device to be held by one pod".
    pub expected: String,
    pub seen: String,
}

/// A breach, with the invariant that it breaks and its time.
#[derive(Clone, Debug)]
pub struct Violation {
    pub invariant: Invariant,
    pub at: Time,
    pub breach: Breach,
}

#[derive(Debug, Default)]
pub struct Judgements {
    /// The invariants that have applied to something. The rest are reported as not judged.
    pub judged: BTreeSet<Invariant>,
    pub violations: Vec<Violation>,
    /// The invariant whose check is running.
    current: Option<Invariant>,
    now: Time,
    is_this_change_blamed: bool,
    blamed_groups: BTreeSet<GroupId>,
}

impl Judgements {
    /// Records that the invariant applied, and that it held unless there is a `breach`.
    pub(super) fn judge(&mut self, breach: Option<Breach>) {
        self.judge_at(self.now, breach);
    }

    /// Records a judgement of something that happened at an earlier time.
    pub(super) fn judge_at(&mut self, at: Time, breach: Option<Breach>) {
        let invariant = self.current.clone().expect("the checker names the invariant first");
        if let Some(breach) = breach {
            self.is_this_change_blamed = true;
            self.violations.push(Violation { invariant: invariant.clone(), at, breach });
        }
        self.judged.insert(invariant);
    }

    /// Records a judgement of a scaling group. Later invariants skip a group once it is blamed.
    pub(super) fn judge_group(&mut self, group: &GroupId, breach: Option<Breach>) {
        if breach.is_some() {
            self.blamed_groups.insert(group.clone());
        }
        self.judge(breach);
    }

    /// Makes later invariants skip a group whose state is not the software's doing.
    pub(super) fn excuse(&mut self, group: &GroupId) {
        self.blamed_groups.insert(group.clone());
    }

    pub(super) fn is_blamed(&self, group: &GroupId) -> bool {
        self.blamed_groups.contains(group)
    }

    /// Returns whether an earlier invariant has already found a breach in the present change.
    pub(super) fn is_this_change_blamed(&self) -> bool {
        self.is_this_change_blamed
    }

    pub(super) fn begin_change(&mut self, now: Time) {
        self.now = now;
        self.is_this_change_blamed = false;
    }

    pub(super) fn for_invariant(&mut self, invariant: &Invariant) -> &mut Self {
        self.current = Some(invariant.clone());
        self
    }
}

/// Lists a scaling group and some of its pods, as the `objects` of a breach.
pub fn group_and_pods<'a>(group: &GroupId, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<Name> {
    std::iter::once(group.to_string().into()).chain(pods.map(|pod| pod.name.clone())).collect()
}
