//! An outcome holds everything that is known about one run. Its serialized form is the JSON report.

use std::{collections::BTreeMap, fmt, path::Path};

use chipless_core::{
    driver::{Error, RealAndFakeParts, explain},
    observation::{Observation, ScalingGroup, World},
    ray::AllocationKind,
    units::{Name, Time, shell_word},
};
use itertools::Itertools;
use serde::{Serialize, Serializer};

use crate::{invariants::Invariant, scenario::Scenario, timeline::TimelineEntry};

/// The result of one scenario. It prints as `chipless run` prints it, and serializes as in the JSON
/// report.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub name: String,
    pub file: String,
    pub backend: &'static str,
    pub seed: u64,
    pub verdict: Verdict,
    /// This says why the scenario was skipped, invalid or stopped by an error.
    pub reason: Option<String>,
    /// The scenario's own `backends` say that it is skipped here.
    #[serde(rename = "declaredSkip")]
    pub is_a_declared_skip: bool,
    pub failure: Option<Failure>,
    pub known_failures: Vec<SeenKnownFailure>,
    pub invariants: BTreeMap<Invariant, InvariantStatus>,
    pub groups: Vec<GroupCounts>,
    #[serde(flatten)]
    pub parts: RealAndFakeParts,
    pub notes: Vec<String>,
    #[serde(rename = "scenarioSeconds", serialize_with = "seconds")]
    pub elapsed: Time,
    pub replay: String,
    pub timeline: Vec<TimelineEntry>,
    #[serde(skip)]
    pub history: Vec<Observation>,
    /// These files help to debug a failure on a real cluster. Each is a name and its contents.
    #[serde(skip)]
    pub evidence: Vec<(String, String)>,
    /// These are the numbers of the steps that were taken.
    #[serde(skip)]
    pub steps_taken: Vec<usize>,
}

/// How a scenario ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Every step and every invariant held.
    Passed,
    /// The scenario passed, except for the failures that it lists as known.
    Known,
    /// A step failed, an invariant broke, a known failure did not appear, or nothing was judged.
    Failed,
    /// It is meant for other backends, or needs what this one lacks.
    Skipped,
    /// A file is wrong, or the cluster refused one.
    Invalid,
    /// The environment failed, so nothing was judged.
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum InvariantStatus {
    Held,
    Broken,
    NotJudged,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// This is absent when the step itself failed.
    pub invariant: Option<Invariant>,
    /// This is absent in a watch, which has no steps.
    pub step: Option<StepRef>,
    #[serde(serialize_with = "seconds")]
    pub at: Time,
    pub expected: String,
    pub seen: String,
    pub objects: Vec<Name>,
    pub hints: Vec<String>,
    pub events: Vec<TimelineEntry>,
}

/// Identifies a step in a report.
#[derive(Clone, Debug, Serialize)]
pub struct StepRef {
    pub number: usize,
    pub line: usize,
    pub text: String,
}

/// A failure that the scenario lists as known, and that did appear.
#[derive(Clone, Debug, Serialize)]
pub struct SeenKnownFailure {
    pub reason: String,
    #[serde(flatten)]
    pub failure: Failure,
}

/// The state of a worker group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupCounts {
    /// The name of its RayCluster.
    pub cluster: String,
    /// Its `groupName`.
    pub group: String,
    /// The `replicas` in its spec.
    pub replicas: u32,
    /// The `numOfHosts` in its spec.
    pub num_of_hosts: u32,
    /// The number of its pods, including those that are terminating.
    pub pods: usize,
    /// The number of its pods that are Ready.
    pub ready_pods: usize,
    /// The number of actors that run on its pods.
    pub alive_actors: usize,
}

impl Outcome {
    pub fn new(scenario: &Scenario, backend: &'static str, seed: u64) -> Self {
        Self {
            name: scenario.name.clone(),
            notes: scenario.notes(),
            ..Self::unplayed(&scenario.path, backend, seed)
        }
    }

    /// Makes the outcome for a cluster that something else drives.
    pub fn of_watch(cluster: &str, backend: &'static str) -> Self {
        Self {
            name: cluster.into(),
            replay: String::new(),
            ..Self::unplayed(Path::new(""), backend, 0)
        }
    }

    /// Makes the outcome for a file that is not a valid scenario.
    pub fn invalid(path: &Path, backend: &'static str, seed: u64, reason: String) -> Self {
        Self {
            verdict: Verdict::Invalid,
            reason: Some(reason),
            ..Self::unplayed(path, backend, seed)
        }
    }

    pub fn interrupted(mut self) -> Self {
        self.end_with(&Error::Interrupted);
        self
    }

    pub(crate) fn end_with(&mut self, error: &Error) {
        self.reason = Some(explain(error));
        self.is_a_declared_skip = matches!(error, Error::NotListed(_));
        self.verdict = match error {
            Error::NotListed(_) | Error::Unsupported(_) => Verdict::Skipped,
            Error::Input(_) | Error::Refused(_) => Verdict::Invalid,
            Error::Crashed(_)
            | Error::Environment(_)
            | Error::Failed { .. }
            | Error::Interrupted => Verdict::Error,
        };
    }

    pub(crate) fn is_an_undeclared_skip(&self) -> bool {
        self.verdict == Verdict::Skipped && !self.is_a_declared_skip
    }

    pub fn exit_status(&self) -> u8 {
        match self.verdict {
            Verdict::Passed | Verdict::Known => 0,
            Verdict::Skipped => u8::from(!self.is_a_declared_skip),
            Verdict::Failed => 1,
            Verdict::Invalid => 2,
            Verdict::Error => 3,
        }
    }

    /// Returns the failure that ended the run, if any, and then the known failures.
    pub(super) fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.failure.iter().chain(self.known_failures.iter().map(|known| &known.failure))
    }

    fn unplayed(path: &Path, backend: &'static str, seed: u64) -> Self {
        let file = path.display().to_string();
        Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            replay: format!("chipless run {} --seed {seed}", shell_word(&file)),
            file,
            backend,
            seed,
            verdict: Verdict::Error,
            reason: None,
            is_a_declared_skip: false,
            failure: None,
            known_failures: Vec::new(),
            invariants: Invariant::built_in()
                .map(|invariant| (invariant, InvariantStatus::NotJudged))
                .collect(),
            groups: Vec::new(),
            parts: RealAndFakeParts::default(),
            notes: Vec::new(),
            elapsed: Time::ZERO,
            timeline: Vec::new(),
            history: Vec::new(),
            evidence: Vec::new(),
            steps_taken: Vec::new(),
        }
    }
}

impl Verdict {
    pub const ALL: [Self; 6] =
        [Self::Passed, Self::Known, Self::Failed, Self::Skipped, Self::Invalid, Self::Error];
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn seconds<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_millis() as f64 / 1000.0)
}

/// Counts the replicas, pods and actors of every scaling group.
pub fn count_groups(world: &World) -> Vec<GroupCounts> {
    let count = |group: ScalingGroup<'_>| {
        let pods = || world.pods.in_group(&group.id);
        let allocations = pods().flat_map(|pod| world.ray.allocations_on(&pod.name));
        GroupCounts {
            cluster: world.scenario_name_of(&group.id.cluster).into(),
            group: group.id.group.to_string(),
            replicas: group.replicas,
            num_of_hosts: group.hosts,
            pods: pods().len(),
            ready_pods: pods().filter(|pod| pod.ready).count(),
            alive_actors: allocations.filter(|it| it.kind == AllocationKind::Actor).count(),
        }
    };
    // Of a RayService's clusters, the one that serves comes first.
    let order = |group: &ScalingGroup<'_>| {
        let name = Name::from(world.scenario_name_of(&group.id.cluster));
        let is_spare = world.ray_cluster_named(&name) != group.id.cluster;
        (name, is_spare)
    };
    world.scaling_groups().sorted_by_cached_key(order).map(count).collect()
}
