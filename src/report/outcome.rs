use std::{collections::BTreeMap, fmt, path::Path};

use serde::{Serialize, Serializer};

use crate::{
    backend::{self, Parts},
    invariants::Invariant,
    observation::{Observation, World},
    scenario::Scenario,
    units::{Name, Time, shell_word},
};

/// What came of one scenario. It prints as `chipless run` prints it, and serializes as in the
/// JSON report.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub(crate) name: String,
    pub(crate) file: String,
    pub(crate) backend: &'static str,
    pub(crate) seed: u64,
    pub(crate) verdict: Verdict,
    /// Why the scenario was not played to a verdict of its own.
    pub(crate) reason: Option<String>,
    /// The scenario's own `backends` say that it is skipped here.
    #[serde(rename = "declaredSkip")]
    pub(crate) is_a_declared_skip: bool,
    pub(crate) failure: Option<Failure>,
    pub(crate) known_failures: Vec<Known>,
    pub(crate) invariants: BTreeMap<Invariant, Standing>,
    pub(crate) groups: Vec<GroupCounts>,
    #[serde(flatten)]
    pub(crate) parts: Parts,
    pub(crate) notes: Vec<String>,
    #[serde(rename = "scenarioSeconds", serialize_with = "seconds")]
    pub(crate) elapsed: Time,
    pub(crate) replay: String,
    pub(crate) timeline: Vec<Event>,
    #[serde(skip)]
    pub(crate) history: Vec<Observation>,
    /// Files that help to debug a failure on a real cluster, by name.
    #[serde(skip)]
    pub(crate) evidence: Vec<(String, String)>,
    /// By number.
    #[serde(skip)]
    pub(crate) steps_taken: Vec<usize>,
}

/// How a scenario ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Every step and every invariant held.
    Passed,
    /// It passed, but for the failures that it lists as known.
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
pub enum Standing {
    Held,
    Broken,
    NotJudged,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// Absent when it is the step itself that failed.
    pub invariant: Option<Invariant>,
    /// Absent in a watch.
    pub step: Option<StepRef>,
    #[serde(serialize_with = "seconds")]
    pub at: Time,
    pub expected: String,
    pub seen: String,
    pub objects: Vec<Name>,
    pub hints: Vec<String>,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StepRef {
    pub number: usize,
    pub line: usize,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Known {
    pub reason: String,
    #[serde(flatten)]
    pub failure: Failure,
}

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    #[serde(serialize_with = "seconds")]
    pub at: Time,
    pub text: String,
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
    /// As in its spec.
    pub replicas: u32,
    /// As in its spec.
    pub num_of_hosts: u32,
    /// Terminating ones included.
    pub pods: usize,
    /// Those of them that are Ready.
    pub ready_pods: usize,
    /// The actors that run on them.
    pub alive_actors: usize,
}

impl Outcome {
    /// How the scenario ended.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    pub(crate) fn new(scenario: &Scenario, backend: &'static str, seed: u64) -> Self {
        Self {
            name: scenario.name.clone(),
            notes: scenario.notes(),
            ..Self::unplayed(&scenario.path, backend, seed)
        }
    }

    /// For a cluster that others drive.
    pub(crate) fn of_watch(cluster: &str, backend: &'static str) -> Self {
        Self {
            name: cluster.into(),
            replay: String::new(),
            ..Self::unplayed(Path::new(""), backend, 0)
        }
    }

    /// For a file that is no valid scenario.
    pub(crate) fn invalid(path: &Path, backend: &'static str, seed: u64, reason: String) -> Self {
        Self {
            verdict: Verdict::Invalid,
            reason: Some(reason),
            ..Self::unplayed(path, backend, seed)
        }
    }

    pub(crate) fn interrupted(mut self) -> Self {
        self.end_with(&backend::Error::Interrupted);
        self
    }

    pub(crate) fn end_with(&mut self, error: &backend::Error) {
        self.reason = Some(error.to_string());
        self.is_a_declared_skip = matches!(error, backend::Error::NotListed(_));
        self.verdict = match error {
            backend::Error::NotListed(_) | backend::Error::Unsupported(_) => Verdict::Skipped,
            backend::Error::Refused(_) => Verdict::Invalid,
            backend::Error::Environment(_) | backend::Error::Interrupted => Verdict::Error,
        };
    }

    pub(crate) fn is_an_undeclared_skip(&self) -> bool {
        self.verdict == Verdict::Skipped && !self.is_a_declared_skip
    }

    pub(crate) fn exit_status(&self) -> u8 {
        match self.verdict {
            Verdict::Passed | Verdict::Known => 0,
            Verdict::Skipped => u8::from(!self.is_a_declared_skip),
            Verdict::Failed => 1,
            Verdict::Invalid => 2,
            Verdict::Error => 3,
        }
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
            invariants: Invariant::BUILT_IN
                .into_iter()
                .map(|invariant| (invariant, Standing::NotJudged))
                .collect(),
            groups: Vec::new(),
            parts: Parts::default(),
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
    pub(crate) const ALL: [Self; 6] =
        [Self::Passed, Self::Known, Self::Failed, Self::Skipped, Self::Invalid, Self::Error];
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl GroupCounts {
    pub(crate) fn all_in(world: &World) -> Vec<Self> {
        let groups = world
            .clusters()
            .flat_map(|cluster| cluster.groups.iter().map(|group| (cluster.id_of(group), group)));
        let counts = groups.map(|(id, group)| Self {
            replicas: group.replicas,
            num_of_hosts: group.hosts,
            pods: world.pods_in(&id).len(),
            ready_pods: world.pods_in(&id).filter(|pod| pod.ready).count(),
            alive_actors: world
                .pods_in(&id)
                .flat_map(|pod| world.claims_on(&pod.name))
                .filter(|claim| claim.is_actor())
                .count(),
            cluster: id.cluster.to_string(),
            group: id.group.to_string(),
        });
        counts.collect()
    }
}

fn seconds<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_millis() as f64 / 1000.0)
}
