//! Models the Kubernetes Job controller.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use chipless_core::{
    manifest::{Kind, RestartPolicy, workload::Job},
    observation::{JobPod, Object, Phase, Pod, PodGroup, PodGroupKind, Role, World},
    units::{Name, Time},
};
use chipless_fakes::delays;
use serde_json::{Value, json};

use super::{ReconcileContext, active_pods::ActivePods, context::Published};
use crate::model::fields::{condition, object, unless_zero};

/// The wait before a failed pod is replaced doubles with each failure in a row, up to this.
const LONGEST_BACK_OFF: Duration = Duration::from_mins(10);

pub struct JobRun {
    pub spec: Job,
    name: Name,
    started: Option<Time>,
    has_been_suspended: bool,
    active: ActivePods,
    succeeded: u32,
    /// The indices below `next_index` that need a pod again.
    failed_indices: BTreeSet<u32>,
    next_index: u32,
    failed: u32,
    failures_in_a_row: u32,
    back_off_until: Time,
    ending: Option<Ending>,
    /// Whether the ending is decided and all pods have ended.
    is_finished: bool,
    published: Published<PublishedJob>,
}

/// All that a Job's object shows.
#[derive(PartialEq)]
struct PublishedJob {
    parallelism: u32,
    completions: Option<u32>,
    suspended: bool,
    has_been_suspended: bool,
    active: usize,
    ready: usize,
    succeeded: u32,
    failed: u32,
    ending: Option<Ending>,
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
            active: ActivePods::default(),
            succeeded: 0,
            failed_indices: BTreeSet::new(),
            next_index: 0,
            failed: 0,
            failures_in_a_row: 0,
            back_off_until: Time::ZERO,
            ending: None,
            is_finished: false,
            published: Published(None),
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
        self.active.count() > 0
    }

    /// Returns whether the JobSet controller counts this Job as ready.
    pub(super) fn is_ready(&self) -> bool {
        !self.is_finished
            && self.succeeded as usize + self.active.ready >= self.spec.at_once() as usize
    }

    pub(super) fn observe_pod(&mut self, pod: &Pod, is_gone: bool) {
        self.active.observe(pod, is_gone);
    }

    /// Deletes the Job's object and its pods.
    pub(super) fn delete(&self, context: &mut ReconcileContext<'_>) {
        context.decisions.delete.extend(self.pods(context.world).map(|pod| pod.name.clone()));
        context.decisions.gone.push((Kind::named("Job"), self.name.clone()));
    }

    pub(super) fn reconcile(&mut self, context: &mut ReconcileContext<'_>) {
        self.count_ended(context);
        self.has_been_suspended |= self.spec.suspended;
        self.started = (!self.spec.suspended).then(|| self.started.unwrap_or(context.now));
        self.ending = self.ending.or_else(|| self.decide_ending(context));

        let wanted = match self.spec.completions {
            _ if self.ending.is_some() || self.spec.suspended => 0,
            Some(completions) => self.spec.parallelism.min(completions - self.succeeded) as usize,
            None if self.succeeded > 0 => self.active.count(),
            None => self.spec.parallelism as usize,
        };
        let surplus = self.active.keep_first(wanted);
        if matches!(self.ending, Some(Ending::Failed { .. })) {
            self.failed += surplus.len() as u32;
        }
        for (pod, index) in surplus {
            context.decisions.delete.push(pod);
            self.failed_indices.extend(index);
        }
        let missing = wanted - self.active.count();
        if missing > 0 {
            if context.now < self.back_off_until {
                context.requeue_at(self.back_off_until);
            } else {
                self.create_pods(context, missing);
            }
        }
        self.is_finished = self.is_finished
            || (self.ending.is_some() && self.pods(context.world).all(|pod| pod.has_ended()));
    }

    pub(super) fn changed_object(&mut self) -> Option<Object> {
        let status = PublishedJob {
            parallelism: self.spec.parallelism,
            completions: self.spec.completions,
            suspended: self.spec.suspended,
            has_been_suspended: self.has_been_suspended,
            active: self.active.count(),
            ready: self.active.ready,
            succeeded: self.succeeded,
            failed: self.failed,
            ending: self.ending,
            is_finished: self.is_finished,
        };
        Some(self.published.if_changed(status)?.object(&self.name))
    }

    /// Counts the pods that have ended. A pod that someone else deletes counts as failed.
    fn count_ended(&mut self, context: &ReconcileContext<'_>) {
        for (name, index) in self.active.take_ended() {
            if context.world.pods.get(&name).is_some_and(|pod| pod.phase == Phase::Succeeded) {
                self.succeeded += 1;
                self.failures_in_a_row = 0;
            } else {
                self.back_off_until =
                    context.now + delays::back_off(self.failures_in_a_row, LONGEST_BACK_OFF);
                self.failed_indices.extend(index);
                self.failed += 1;
                self.failures_in_a_row += 1;
            }
        }
    }

    fn decide_ending(&self, context: &mut ReconcileContext<'_>) -> Option<Ending> {
        let restarts_too_much = self.spec.template.behaviour.restart == RestartPolicy::OnFailure
            && self.active.restarts >= self.spec.backoff_limit.max(1);
        if self.failed > self.spec.backoff_limit || restarts_too_much {
            return Some(Ending::Failed { reason: "BackoffLimitExceeded" });
        }
        if self.spec.deadline.is_some_and(|limit| context.has_waited(self.started, limit)) {
            return Some(Ending::Failed { reason: "DeadlineExceeded" });
        }
        let is_done = self
            .spec
            .completions
            .map_or(self.succeeded > 0 && !self.is_active(), |all| self.succeeded >= all);
        is_done.then_some(Ending::Complete)
    }

    fn create_pods(&mut self, context: &mut ReconcileContext<'_>, count: usize) {
        // Under exclusive placement, JobSet admits the other pods only once the first has a node.
        let exclusive = self.spec.exclusive.is_some();
        let mut leaders = context.world.pods.with_rank(&PodGroup::job(&self.name), 0);
        let admits_all = !exclusive || leaders.any(|pod| pod.node.is_some());
        for _ in 0..count {
            let lowest_free = self.failed_indices.first().copied().unwrap_or(self.next_index);
            let index = self.spec.is_indexed.then_some(lowest_free);
            if !admits_all && index != Some(0) {
                return;
            }
            let prefix = index
                .map_or_else(|| self.name.to_string(), |index| format!("{}-{index}", self.name));
            let role = Role::JobPod(JobPod {
                job: self.name.clone(),
                index,
                exclusive,
                kind: PodGroupKind::Job,
                clears_redis: false,
            });
            let Some(pod) = context.create(&prefix, role, &self.spec.template) else { return };
            self.active.add(pod, index);
            if self.failed_indices.pop_first().is_none() {
                self.next_index += 1;
            }
        }
    }
}

impl PublishedJob {
    fn object(&self, name: &Name) -> Object {
        let mut status = unless_zero([
            ("active", self.active),
            ("succeeded", self.succeeded as usize),
            ("failed", self.failed as usize),
        ]);
        status["ready"] = self.ready.into();
        let conditions = self.conditions();
        if !conditions.is_empty() {
            status["conditions"] = conditions.into();
        }
        let mut spec = json!({"parallelism": self.parallelism, "suspend": self.suspended});
        if let Some(completions) = self.completions {
            spec["completions"] = completions.into();
        }
        object("Job", name, spec, status)
    }

    fn conditions(&self) -> Vec<Value> {
        let with_reason = |mut condition: Value, reason: &str| {
            condition["reason"] = reason.into();
            condition
        };
        let mut conditions = Vec::new();
        if self.has_been_suspended {
            let reason = if self.suspended { "JobSuspended" } else { "JobResumed" };
            conditions.push(with_reason(condition("Suspended", self.suspended), reason));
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
}
