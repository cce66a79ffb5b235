//! How long the clock must wait, in real time, for the real controllers before it jumps.
//!
//! The model is asked only what to wait for. What is judged is what the real ones then do.

use std::time::Duration;

use chipless_core::{
    driver::WaitFor,
    manifest::{Kind, Taint},
    observation::{Object, Phase, PodGroup, World},
    stack::Stack,
};
use chipless_engine::scenario::Scenario;
use serde_json::Value;

/// For a controller to do what it is expected to.
const GRACE: Duration = Duration::from_secs(15);
/// Of silence, for the controllers that there is no model of. The Job controller batches for 1 s.
const CALM: Duration = Duration::from_millis(1200);
/// Of silence, before an expectation is given up. Those controllers have back-offs and deadlines.
const LAST_CHANCE: Duration = Duration::from_secs(45);
/// A jump no longer than this only makes those controllers seem a little slow.
const HOP: Duration = Duration::from_secs(3);

/// Predicts whether the operator or the scheduler is about to do something.
pub type HasWork = fn(&World, &Stack) -> bool;

#[derive(Default)]
pub struct Pace {
    /// This is absent on the real clock, which waits for nothing.
    has_work: Option<HasWork>,
    stack: Stack,
    /// Whether the scenario has objects for other controllers than KubeRay.
    has_other_controllers: bool,
    pub wait_for: WaitFor,
    /// How long there has been no change.
    pub silence: Duration,
}

impl Pace {
    pub fn of(scenario: &Scenario, has_work: HasWork) -> Self {
        let is_passive = |kind: &Kind| {
            ["RayCluster", "ConfigMap", "Secret", "Service", "Pod"].iter().any(|name| kind.is(name))
        };
        let has_other_controllers =
            scenario.manifests().any(|manifest| !is_passive(&manifest.kind))
                || scenario.queries().next().is_some();
        Self {
            has_work: Some(has_work),
            stack: scenario.stack.clone(),
            has_other_controllers,
            ..Self::default()
        }
    }

    /// The kind that must be watched for this to work.
    pub fn watched_kind(&self) -> Option<Kind> {
        self.has_other_controllers.then(|| Kind::named("Job"))
    }

    /// How much more silence it takes. The jump `is_last` if it goes to the engine's deadline.
    pub fn wait_before(&self, jump: Duration, is_last: bool, world: &World) -> Duration {
        let needed = match () {
            () if self.has_other_controllers
                && self.wait_for == WaitFor::Condition
                && is_last
                && !jump.is_zero() =>
            {
                LAST_CHANCE
            }
            () if self.has_work.is_some_and(|has_work| has_work(world, &self.stack))
                || taints_lag(world) =>
            {
                GRACE
            }
            () if !self.has_other_controllers || jump <= HOP => Duration::ZERO,
            () if world
                .objects
                .of_kind(&Kind::named("Job"))
                .any(|job| job_is_unsettled(world, job)) =>
            {
                GRACE
            }
            () => CALM,
        };
        needed.saturating_sub(self.silence)
    }
}

/// Kubernetes takes a node's taints off a moment after it is back in service.
fn taints_lag(world: &World) -> bool {
    world
        .nodes
        .iter()
        .any(|node| node.is_in_service() && node.taints.iter().any(Taint::follows_a_condition))
}

/// Whether a Job's status lags behind its pods, or it is owed more of them.
fn job_is_unsettled(world: &World, job: &Object) -> bool {
    let (spec, status) = (&job.json["spec"], &job.json["status"]);
    let number = |value: &Value| value.as_u64().unwrap_or(0) as usize;
    let pods = || world.pods.in_pod_group(&PodGroup::job(&job.name));
    let live = || pods().filter(|pod| pod.is_live());
    let has = |kinds: [&str; 2]| job.conditions().any(|kind| kinds.contains(&kind));
    let left = spec["completions"]
        .as_u64()
        .map(|all| (all as usize).saturating_sub(number(&status["succeeded"])));
    let wanted = match left {
        _ if spec["suspend"] == true || has(["FailureTarget", "SuccessCriteriaMet"]) => 0,
        Some(left) => left.min(number(&spec["parallelism"])),
        None if number(&status["succeeded"]) > 0 => live().count(),
        None => number(&spec["parallelism"]),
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
