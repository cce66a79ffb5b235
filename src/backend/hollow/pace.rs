//! How long the clock must wait, in real time, for the real controllers before it jumps.
//!
//! The model is asked only what to wait for. What is judged is what the real ones then do.

use std::time::Duration;

use serde_json::Value;

use crate::{
    fleet::FaultKind,
    manifest::{Kind, RayCluster, Taint},
    model::{Defects, operator, scheduler::Sweep},
    observation::{Object, Phase, Pod, Team, World},
    scenario::Scenario,
};

/// For a controller to do what it is expected to.
const GRACE: Duration = Duration::from_secs(15);
/// Of silence, for the controllers that there is no model of. The Job controller batches for 1 s.
const CALM: Duration = Duration::from_millis(1200);
/// Of silence, before an expectation is given up. Those controllers have back-offs and deadlines.
const LAST_CHANCE: Duration = Duration::from_secs(45);
/// A jump no longer than this only makes those controllers seem a little slow.
const HOP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Pace {
    indexing: bool,
    /// Whether the scenario has objects for other controllers than KubeRay.
    has_strangers: bool,
    pub is_hopeful: bool,
    /// How long there has been no change.
    pub silence: Duration,
}

impl Pace {
    pub fn of(scenario: &Scenario) -> Self {
        let is_passive = |kind: &Kind| {
            ["RayCluster", "ConfigMap", "Secret", "Service", "Pod"].iter().any(|name| kind.is(name))
        };
        let has_strangers = scenario.manifests().any(|manifest| !is_passive(&manifest.kind))
            || scenario.queries().next().is_some();
        Self { indexing: scenario.stack.multi_host_indexing(), has_strangers, ..Self::default() }
    }

    /// The kind that must be watched for this to work.
    pub fn needs(&self) -> Option<Kind> {
        self.has_strangers.then(|| Kind::named("Job"))
    }

    /// How much more silence it takes. The jump `is_last` if it goes to the engine's deadline.
    pub fn wait_before(&self, jump: Duration, is_last: bool, world: &World) -> Duration {
        let needed = match () {
            () if self.has_strangers && self.is_hopeful && is_last && !jump.is_zero() => {
                LAST_CHANCE
            }
            () if self.operator_is_busy(world) || scheduler_is_busy(world) || taints_lag(world) => {
                GRACE
            }
            () if !self.has_strangers || jump <= HOP => Duration::ZERO,
            () if world.objects(&Kind::named("Job")).any(|job| job_is_unsettled(world, job)) => {
                GRACE
            }
            () => CALM,
        };
        needed.saturating_sub(self.silence)
    }

    fn operator_is_busy(&self, world: &World) -> bool {
        let is_owed = |cluster: &RayCluster| {
            !operator::reconcile(world, cluster, self.indexing, Defects::ALL).is_empty()
                || world.status(&cluster.name) != Some(operator::status(world, cluster))
        };
        let is_orphan = |pod: &Pod| {
            pod.is_live() && pod.cluster().is_some_and(|it| world.cluster(it).is_none())
        };
        world.pods().any(|pod| is_orphan(pod))
            || (!world.suffers(FaultKind::OperatorPaused)
                && world.clusters().any(|cluster| is_owed(cluster)))
    }
}

fn scheduler_is_busy(world: &World) -> bool {
    let mut unbound = world
        .pods()
        .filter(|pod| pod.node.is_none() && pod.is_live() && pod.is_workload())
        .peekable();
    if unbound.peek().is_none() {
        return false;
    }
    let mut sweep = Sweep::new(world);
    unbound.any(|pod| pod.phase != Phase::Unschedulable || sweep.choose(world, pod).is_some())
}

/// Kubernetes takes a node's taints off a moment after it is back in service.
fn taints_lag(world: &World) -> bool {
    world
        .nodes()
        .any(|node| node.is_in_service() && node.taints.iter().any(Taint::follows_a_condition))
}

/// Whether a Job's status lags behind its pods, or it is owed more of them.
fn job_is_unsettled(world: &World, job: &Object) -> bool {
    let (spec, status) = (&job.json["spec"], &job.json["status"]);
    let number = |value: &Value| value.as_u64().unwrap_or(0) as usize;
    let pods = || world.team(&Team::job(&job.name));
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
