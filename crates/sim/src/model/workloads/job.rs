//! Kubernetes' Job controller.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    manifest::{RestartPolicy, workload::Job},
    observation::{JobPod, Object, Phase, Pod, PodGroup, Role, World},
    units::{Name, Time},
};
use itertools::Itertools;
use serde_json::json;

use super::{Pass, condition, object, unless_zero};

/// The wait before a failed pod is replaced, which doubles with each failure in a row.
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_mins(10);

pub struct JobRun {
    pub spec: Job,
    name: Name,
    started: Option<Time>,
    has_been_suspended: bool,
    /// The pods whose end is yet to be counted, with their indices.
    active: BTreeMap<Name, Option<u32>>,
    succeeded: u32,
    done_indices: BTreeSet<u32>,
    failed: u32,
    failures_in_a_row: u32,
    back_off_until: Time,
    ending: Option<Ending>,
    /// Its ending is decided, and its pods have gone.
    is_finished: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Complete,
    Failed { reason: &'static str },
}

impl JobRun {
    pub(super) fn new(name: Name, spec: Job) -> Self {
        Self {
            spec,
            name,
            started: None,
            has_been_suspended: false,
            active: BTreeMap::new(),
            succeeded: 0,
            done_indices: BTreeSet::new(),
            failed: 0,
            failures_in_a_row: 0,
            back_off_until: Time::ZERO,
            ending: None,
            is_finished: false,
        }
    }

    pub(super) fn pods<'a>(
        &self,
        world: &'a World,
    ) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        world.pods.in_pod_group(&PodGroup::job(&self.name))
    }

    pub(super) fn is_complete(&self) -> bool {
        self.is_finished && self.ending == Some(Ending::Complete)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.is_finished && !self.is_complete()
    }

    pub(super) fn is_active(&self) -> bool {
        !self.active.is_empty()
    }

    /// As JobSet counts it.
    pub(super) fn is_ready(&self, world: &World) -> bool {
        !self.is_finished
            && self.succeeded as usize + self.ready(world) >= self.spec.at_once() as usize
    }

    pub(super) fn reconcile(&mut self, pass: &mut Pass<'_>) {
        self.count_ended(pass);
        self.has_been_suspended |= self.spec.suspended;
        self.started = (!self.spec.suspended).then(|| self.started.unwrap_or(pass.now));
        self.ending = self.ending.or_else(|| self.decide(pass));

        let wanted = match self.spec.completions {
            _ if self.ending.is_some() || self.spec.suspended => 0,
            Some(completions) => self.spec.parallelism.min(completions - self.succeeded) as usize,
            None if self.succeeded > 0 => self.active.len(),
            None => self.spec.parallelism as usize,
        };
        let surplus = self.active.keys().skip(wanted).cloned().collect_vec();
        surplus.iter().for_each(|pod| _ = self.active.remove(pod));
        if matches!(self.ending, Some(Ending::Failed { .. })) {
            self.failed += surplus.len() as u32;
        }
        pass.orders.delete.extend(surplus);
        match wanted - self.active.len() {
            0 => {}
            _ if pass.now < self.back_off_until => pass.wake_at(self.back_off_until),
            missing => self.create(pass, missing),
        }
        self.is_finished =
            self.ending.is_some() && self.pods(pass.world).all(|pod| pod.has_ended());
    }

    pub(super) fn object(&self, world: &World) -> Object {
        let because = |kind, reason: &str| {
            let mut condition = condition(kind, kind != "Suspended" || self.spec.suspended);
            condition["reason"] = reason.into();
            condition
        };
        let suspension = if self.spec.suspended { "JobSuspended" } else { "JobResumed" };
        let ending = self.ending.map(|ending| match ending {
            Ending::Complete => {
                ["SuccessCriteriaMet", "Complete"].map(|kind| because(kind, "CompletionsReached"))
            }
            Ending::Failed { reason } => {
                ["FailureTarget", "Failed"].map(|kind| because(kind, reason))
            }
        });
        let ending = ending.into_iter().flatten().take(1 + usize::from(self.is_finished));
        let conditions = self
            .has_been_suspended
            .then(|| because("Suspended", suspension))
            .into_iter()
            .chain(ending)
            .collect_vec();
        let mut status = unless_zero([
            ("active", self.active.len()),
            ("succeeded", self.succeeded as usize),
            ("failed", self.failed as usize),
        ]);
        let conditions = Some(conditions).filter(|conditions| !conditions.is_empty());
        json_patch::merge(
            &mut status,
            &json!({"ready": self.ready(world), "conditions": conditions}),
        );
        let mut spec =
            json!({"parallelism": self.spec.parallelism, "suspend": self.spec.suspended});
        json_patch::merge(&mut spec, &json!({"completions": self.spec.completions}));
        object("Job", &self.name, spec, status)
    }

    /// A pod that someone else deletes counts as failed.
    fn count_ended(&mut self, pass: &Pass<'_>) {
        let has_ended =
            |name: &Name, _: &mut _| pass.world.pods.get(name).is_none_or(|pod| !pod.is_live());
        for (name, index) in self.active.extract_if(.., has_ended) {
            if pass.world.pods.get(&name).is_some_and(|pod| pod.phase == Phase::Succeeded) {
                self.done_indices.extend(index);
                (self.succeeded, self.failures_in_a_row) = (self.succeeded + 1, 0);
            } else {
                let back_off =
                    FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(self.failures_in_a_row));
                self.back_off_until = pass.now + back_off.min(LONGEST_BACK_OFF);
                (self.failed, self.failures_in_a_row) =
                    (self.failed + 1, self.failures_in_a_row + 1);
            }
        }
    }

    fn decide(&self, pass: &mut Pass<'_>) -> Option<Ending> {
        let restarts: u32 = self
            .active
            .keys()
            .filter_map(|pod| pass.world.pods.get(pod))
            .map(|pod| pod.restarts)
            .sum();
        let restarts_too_much = self.spec.template.behaviour.restart == RestartPolicy::OnFailure
            && restarts >= self.spec.backoff_limit.max(1);
        if self.failed > self.spec.backoff_limit || restarts_too_much {
            return Some(Ending::Failed { reason: "BackoffLimitExceeded" });
        }
        match self.started.zip(self.spec.deadline).map(|(started, limit)| started + limit) {
            Some(deadline) if pass.now >= deadline => {
                return Some(Ending::Failed { reason: "DeadlineExceeded" });
            }
            Some(deadline) => pass.wake_at(deadline),
            None => {}
        }
        let is_done = self
            .spec
            .completions
            .map_or(self.succeeded > 0 && !self.is_active(), |all| self.succeeded >= all);
        is_done.then_some(Ending::Complete)
    }

    fn create(&mut self, pass: &mut Pass<'_>, count: usize) {
        let taken: BTreeSet<_> = self.active.values().flatten().copied().collect();
        let free =
            (0..).filter(|index| !taken.contains(index) && !self.done_indices.contains(index));
        let indices =
            free.map(|index| self.spec.is_indexed.then_some(index)).take(count).collect_vec();
        // Under exclusive placement, JobSet admits the other pods only once the first has a node.
        let exclusive = self.spec.exclusive.is_some();
        let has_leader =
            self.pods(pass.world).any(|pod| pod.rank() == Some(0) && pod.node.is_some());
        for index in
            indices.into_iter().filter(|index| !exclusive || has_leader || *index == Some(0))
        {
            let prefix = index
                .map_or_else(|| self.name.to_string(), |index| format!("{}-{index}", self.name));
            let role = Role::JobPod(JobPod { job: self.name.clone(), index, exclusive });
            self.active
                .extend(pass.create(&prefix, role, &self.spec.template).map(|pod| (pod, index)));
        }
    }

    fn ready(&self, world: &World) -> usize {
        self.active.keys().filter(|pod| world.pods.get(pod).is_some_and(|pod| pod.ready)).count()
    }
}
