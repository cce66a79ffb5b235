//! The [`TimeSkipPolicy`] says how long to wait in real time for the real controllers, before the
//! virtual clock may jump.
//!
//! The model only predicts whether there is something to wait for. Verdicts come from what the real
//! controllers then do.

use std::time::Duration;

use chipless_core::{
    driver::WaitFor,
    manifest::{Kind, Taint},
    observation::{Object, Phase, PodGroup, World},
    stack::Stack,
};
use chipless_engine::scenario::Scenario;
use serde_json::Value;

/// The wait for a controller that is expected to act.
const WAIT_FOR_EXPECTED_WORK: Duration = Duration::from_secs(15);
/// The wait for controllers that have no model. The Job controller batches its work for 1 s.
const WAIT_FOR_UNMODELLED_WORK: Duration = Duration::from_millis(1200);
/// The wait before an expectation fails, since controllers back off on the real clock.
const WAIT_BEFORE_FAILING: Duration = Duration::from_secs(45);
/// A jump this short needs no wait, because it only makes the controllers seem a little slow.
const SHORT_JUMP: Duration = Duration::from_secs(3);

/// Predicts whether the operator or the scheduler is about to do something.
pub type HasWork = fn(&World, &Stack) -> bool;

#[derive(Default)]
pub struct TimeSkipPolicy {
    /// This is absent on the real clock, which waits for nothing.
    has_work: Option<HasWork>,
    stack: Stack,
    /// Whether the scenario has a query, or applies a kind whose controller has no model.
    may_depend_on_unmodelled_controllers: bool,
    pub wait_for: WaitFor,
    /// The real time since the last change.
    pub silence: Duration,
}

impl TimeSkipPolicy {
    pub fn of(scenario: &Scenario, has_work: HasWork) -> Self {
        let is_passive = |kind: &Kind| {
            ["RayCluster", "ConfigMap", "Secret", "Service", "Pod"].iter().any(|name| kind.is(name))
        };
        let may_depend_on_unmodelled_controllers =
            scenario.manifests().any(|manifest| !is_passive(&manifest.kind))
                || scenario.queries().next().is_some();
        Self {
            has_work: Some(has_work),
            stack: scenario.stack.clone(),
            may_depend_on_unmodelled_controllers,
            ..Self::default()
        }
    }

    /// Returns the kind that must be watched for this policy to work.
    pub fn watched_kind(&self) -> Option<Kind> {
        self.may_depend_on_unmodelled_controllers.then(|| Kind::named("Job"))
    }

    /// Returns how much longer nothing must change before the clock may jump by `jump`.
    pub fn wait_before(&self, jump: Duration, is_deadline: bool, world: &World) -> Duration {
        self.silence_needed(jump, is_deadline, world).saturating_sub(self.silence)
    }

    fn silence_needed(&self, jump: Duration, is_deadline: bool, world: &World) -> Duration {
        let would_fail_the_run =
            self.wait_for == WaitFor::Condition && is_deadline && !jump.is_zero();
        if self.may_depend_on_unmodelled_controllers && would_fail_the_run {
            return WAIT_BEFORE_FAILING;
        }
        if self.has_work.is_some_and(|has_work| has_work(world, &self.stack))
            || has_stale_taints(world)
        {
            return WAIT_FOR_EXPECTED_WORK;
        }
        if !self.may_depend_on_unmodelled_controllers || jump <= SHORT_JUMP {
            return Duration::ZERO;
        }
        let job = Kind::named("Job");
        if world.objects.of_kind(&job).any(|job| job_is_unsettled(world, job)) {
            WAIT_FOR_EXPECTED_WORK
        } else {
            WAIT_FOR_UNMODELLED_WORK
        }
    }
}

/// Returns whether a node that is back in service still has taints for Kubernetes to remove.
fn has_stale_taints(world: &World) -> bool {
    world
        .nodes
        .iter()
        .any(|node| node.is_in_service() && node.taints.iter().any(Taint::follows_a_condition))
}

/// Returns whether a Job's status lags behind its pods, or the Job still needs more pods.
fn job_is_unsettled(world: &World, job: &Object) -> bool {
    let spec = &job.json["spec"];
    let status = &job.json["status"];
    let number = |value: &Value| value.as_u64().unwrap_or(0) as usize;
    let pods = || world.pods.in_pod_group(&PodGroup::job(&job.name));
    let live = || pods().filter(|pod| pod.is_live());
    let has = |kinds: [&str; 2]| job.conditions().any(|kind| kinds.contains(&kind));
    let left = spec["completions"]
        .as_u64()
        .map(|all| (all as usize).saturating_sub(number(&status["succeeded"])));
    let wanted = if spec["suspend"] == true || has(["FailureTarget", "SuccessCriteriaMet"]) {
        0
    } else if let Some(left) = left {
        left.min(number(&spec["parallelism"]))
    } else if number(&status["succeeded"]) > 0 {
        live().count()
    } else {
        number(&spec["parallelism"])
    };
    // A pod that waits for a node, or one that is terminating, may hold the others back.
    let is_held_back = pods().any(|pod| pod.terminating || pod.phase == Phase::Unschedulable);
    let is_due_to_finish = wanted == 0 && spec["suspend"] != true && !is_held_back;
    !has(["Complete", "Failed"])
        && (number(&status["active"]) != live().count()
            || number(&status["ready"]) != live().filter(|pod| pod.ready).count()
            || (live().count() != wanted && !is_held_back)
            || is_due_to_finish)
}
