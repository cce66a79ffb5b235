//! Models the Kubernetes Job controller.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    manifest::{RestartPolicy, workload::Job},
    observation::{JobPod, Object, Phase, Pod, PodGroup, PodGroupKind, Role, World},
    units::{Name, Time},
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::ReconcileContext;
use crate::model::fields::{condition, object, unless_zero};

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
    /// Whether the ending is decided and all pods have ended.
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

    /// Returns whether the JobSet controller counts this Job as ready.
    pub(super) fn is_ready(&self, world: &World) -> bool {
        !self.is_finished
            && self.succeeded as usize + self.ready(world) >= self.spec.at_once() as usize
    }

    pub(super) fn reconcile(&mut self, context: &mut ReconcileContext<'_>) {
        self.count_ended(context);
        self.has_been_suspended |= self.spec.suspended;
        self.started = (!self.spec.suspended).then(|| self.started.unwrap_or(context.now));
        self.ending = self.ending.or_else(|| self.decide_ending(context));

        let wanted = match self.spec.completions {
            _ if self.ending.is_some() || self.spec.suspended => 0,
            Some(completions) => self.spec.parallelism.min(completions - self.succeeded) as usize,
            None if self.succeeded > 0 => self.active.len(),
            None => self.spec.parallelism as usize,
        };
        let surplus = self.active.keys().skip(wanted).cloned().collect_vec();
        for pod in &surplus {
            self.active.remove(pod);
        }
        if matches!(self.ending, Some(Ending::Failed { .. })) {
            self.failed += surplus.len() as u32;
        }
        context.decisions.delete.extend(surplus);
        let missing = wanted - self.active.len();
        if missing > 0 {
            if context.now < self.back_off_until {
                context.requeue_at(self.back_off_until);
            } else {
                self.create_pods(context, missing);
            }
        }
        self.is_finished =
            self.ending.is_some() && self.pods(context.world).all(|pod| pod.has_ended());
    }

    pub(super) fn object(&self, world: &World) -> Object {
        let mut status = unless_zero([
            ("active", self.active.len()),
            ("succeeded", self.succeeded as usize),
            ("failed", self.failed as usize),
        ]);
        status["ready"] = self.ready(world).into();
        let conditions = self.conditions();
        if !conditions.is_empty() {
            status["conditions"] = conditions.into();
        }
        let mut spec =
            json!({"parallelism": self.spec.parallelism, "suspend": self.spec.suspended});
        if let Some(completions) = self.spec.completions {
            spec["completions"] = completions.into();
        }
        object("Job", &self.name, spec, status)
    }

    fn conditions(&self) -> Vec<Value> {
        let with_reason = |mut condition: Value, reason: &str| {
            condition["reason"] = reason.into();
            condition
        };
        let mut conditions = Vec::new();
        if self.has_been_suspended {
            let reason = if self.spec.suspended { "JobSuspended" } else { "JobResumed" };
            conditions.push(with_reason(condition("Suspended", self.spec.suspended), reason));
        }
        let (decided, finished, reason) = match self.ending {
            None => return conditions,
            Some(Ending::Complete) => ("SuccessCriteriaMet", "Complete", "CompletionsReached"),
            Some(Ending::Failed { reason }) => ("FailureTarget", "Failed", reason),
        };
        conditions.push(with_reason(condition(decided, true), reason));
        if self.is_finished {
            conditions.push(with_reason(condition(finished, true), reason));
        }
        conditions
    }

    /// Counts the pods that have ended. A pod that someone else deletes counts as failed.
    fn count_ended(&mut self, context: &ReconcileContext<'_>) {
        let has_ended =
            |name: &Name, _: &mut _| context.world.pods.get(name).is_none_or(|pod| !pod.is_live());
        for (name, index) in self.active.extract_if(.., has_ended) {
            if context.world.pods.get(&name).is_some_and(|pod| pod.phase == Phase::Succeeded) {
                self.done_indices.extend(index);
                self.succeeded += 1;
                self.failures_in_a_row = 0;
            } else {
                let back_off =
                    FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(self.failures_in_a_row));
                self.back_off_until = context.now + back_off.min(LONGEST_BACK_OFF);
                self.failed += 1;
                self.failures_in_a_row += 1;
            }
        }
    }

    fn decide_ending(&self, context: &mut ReconcileContext<'_>) -> Option<Ending> {
        let restarts: u32 = self
            .active
            .keys()
            .filter_map(|pod| context.world.pods.get(pod))
            .map(|pod| pod.restarts)
            .sum();
        let restarts_too_much = self.spec.template.behaviour.restart == RestartPolicy::OnFailure
            && restarts >= self.spec.backoff_limit.max(1);
        if self.failed > self.spec.backoff_limit || restarts_too_much {
            return Some(Ending::Failed { reason: "BackoffLimitExceeded" });
        }
        if let Some((started, limit)) = self.started.zip(self.spec.deadline) {
            let deadline = started + limit;
            if context.now >= deadline {
                return Some(Ending::Failed { reason: "DeadlineExceeded" });
            }
            context.requeue_at(deadline);
        }
        let is_done = self
            .spec
            .completions
            .map_or(self.succeeded > 0 && !self.is_active(), |all| self.succeeded >= all);
        is_done.then_some(Ending::Complete)
    }

    fn create_pods(&mut self, context: &mut ReconcileContext<'_>, count: usize) {
        let taken: BTreeSet<_> = self.active.values().flatten().copied().collect();
        let free =
            (0..).filter(|index| !taken.contains(index) && !self.done_indices.contains(index));
        let indices =
            free.map(|index| self.spec.is_indexed.then_some(index)).take(count).collect_vec();
        // Under exclusive placement, JobSet admits the other pods only once the first has a node.
        let exclusive = self.spec.exclusive.is_some();
        let has_leader =
            self.pods(context.world).any(|pod| pod.rank() == Some(0) && pod.node.is_some());
        for index in
            indices.into_iter().filter(|index| !exclusive || has_leader || *index == Some(0))
        {
            let prefix = index
                .map_or_else(|| self.name.to_string(), |index| format!("{}-{index}", self.name));
            let role = Role::JobPod(JobPod {
                job: self.name.clone(),
                index,
                exclusive,
                kind: PodGroupKind::Job,
            });
            if let Some(pod) = context.create(&prefix, role, &self.spec.template) {
                self.active.insert(pod, index);
            }
        }
    }

    fn ready(&self, world: &World) -> usize {
        self.active.keys().filter(|pod| world.pods.get(pod).is_some_and(|pod| pod.ready)).count()
    }
}
