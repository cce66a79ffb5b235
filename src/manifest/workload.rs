//! The objects that make pods, other than Ray's.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;

use super::{RestartPolicy, Template, annotation};
use crate::{
    input::{Document, InputError, Place},
    units::Name,
};

/// JobSet's request that each Job have one domain of this label to itself.
pub const EXCLUSIVE_TOPOLOGY: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";

#[derive(Clone, Debug)]
pub enum Workload {
    Pod(Arc<Template>),
    Deployment(Deployment),
    Job(Job),
    JobSet(JobSet),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    pub replicas: u32,
    pub template: Arc<Template>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub parallelism: u32,
    /// Without it, the Job is done once any pod succeeds.
    pub completions: Option<u32>,
    pub is_indexed: bool,
    pub backoff_limit: u32,
    pub deadline: Option<Duration>,
    pub suspended: bool,
    /// The label of [`EXCLUSIVE_TOPOLOGY`].
    pub exclusive: Option<Name>,
    pub template: Arc<Template>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobSet {
    pub members: Vec<ReplicatedJob>,
    pub max_restarts: u32,
    pub suspended: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReplicatedJob {
    pub name: Name,
    pub replicas: u32,
    pub job: Job,
}

/// Alike pods that run at the same time, in teams.
pub struct PodSet {
    pub name: Name,
    pub template: Arc<Template>,
    pub teams: u32,
    pub size: u32,
    pub is_exclusive: bool,
    pub place: Place,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    name: Name,
    replicas: Option<u32>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    completion_mode: Option<CompletionMode>,
    backoff_limit: Option<u32>,
    active_deadline_seconds: Option<u32>,
    suspend: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum CompletionMode {
    Indexed,
    NonIndexed,
}

impl Workload {
    /// `None` for a kind that makes no pods, or none that chipless knows of.
    pub fn read(
        api_version: &str,
        kind: &str,
        object: &Document,
    ) -> Result<Option<Self>, InputError> {
        Ok(Some(match (api_version, kind) {
            ("v1", "Pod") => Self::Pod(Template::read(object)?.into()),
            ("apps/v1", "Deployment") => Self::Deployment(Deployment::read(object)?),
            ("batch/v1", "Job") => Self::Job(Job::read(object, None)?),
            ("jobset.x-k8s.io/v1alpha2", "JobSet") => Self::JobSet(JobSet::read(object)?),
            _ => return Ok(None),
        }))
    }

    pub fn pod_sets(&self, name: &Name, object: &Document) -> Vec<PodSet> {
        let alone = |template: &Arc<Template>, teams| PodSet {
            name: name.clone(),
            template: template.clone(),
            teams,
            size: 1,
            is_exclusive: false,
            place: object.near("spec").place().clone(),
        };
        let of_job = |job: &Job, teams| PodSet {
            size: job.at_once(),
            is_exclusive: job.exclusive.is_some(),
            ..alone(&job.template, teams)
        };
        match self {
            Self::Pod(template) => vec![alone(template, 1)],
            Self::Deployment(Deployment { replicas, template }) => vec![alone(template, *replicas)],
            Self::Job(job) => vec![of_job(job, 1)],
            Self::JobSet(set) => {
                let members = set.members.iter().zip(object.list("spec.replicatedJobs"));
                let sets = members.map(|(member, document)| PodSet {
                    name: format!("{name}-{}", member.name).into(),
                    place: document.place().clone(),
                    ..of_job(&member.job, member.replicas)
                });
                sets.collect()
            }
        }
    }
}

impl PodSet {
    pub fn pods(&self) -> u64 {
        u64::from(self.teams) * u64::from(self.size)
    }
}

impl Deployment {
    fn read(object: &Document) -> Result<Self, InputError> {
        let pod = field(object, "spec.template")?;
        let template = Template::read(pod)?;
        if template.program.restart != RestartPolicy::Always {
            let message = "a Deployment's pods have `restartPolicy: Always`";
            return Err(pod.near("spec.restartPolicy").error(message));
        }
        let label = |key: &str| pod.get("metadata.labels")?.child(key)?.as_str();
        let mut selected = field(object, "spec.selector")?.fields("matchLabels").iter();
        if let Some((_, at)) = selected.find(|(key, value)| label(key) != value.as_str()) {
            return Err(at.error("the template's labels do not match this selector"));
        }
        let replicas = field(object, "spec")?.parse::<Counts>()?.replicas.unwrap_or(1);
        Ok(Self { replicas, template: template.into() })
    }
}

impl Job {
    /// A JobSet gives its Jobs other defaults than Kubernetes does.
    fn read(object: &Document, set: Option<&Document>) -> Result<Self, InputError> {
        let counts: Counts = field(object, "spec")?.parse()?;
        let pod = field(object, "spec.template")?;
        let mut template = Template::read(pod)?;
        if set.is_some() && pod.get("spec.restartPolicy").is_none() {
            template.program.restart = RestartPolicy::OnFailure;
        }
        if template.program.restart == RestartPolicy::Always {
            let message = "a Job's pods need `restartPolicy: Never` or `OnFailure`";
            return Err(pod.near("spec.restartPolicy").error(message));
        }
        let is_indexed =
            counts.completion_mode.map_or(set.is_some(), |mode| mode == CompletionMode::Indexed);
        let completions = counts.completions.or(counts.parallelism.is_none().then_some(1));
        if is_indexed && completions.is_none() {
            return Err(object
                .near("spec.parallelism")
                .error("an Indexed Job needs `completions`"));
        }
        let exclusive = |object| annotation(object, EXCLUSIVE_TOPOLOGY).map(Name::from);
        Ok(Self {
            parallelism: counts.parallelism.unwrap_or(1),
            completions,
            is_indexed,
            backoff_limit: counts.backoff_limit.unwrap_or(6),
            deadline: counts.active_deadline_seconds.map(|it| Duration::from_secs(it.into())),
            suspended: counts.suspend,
            exclusive: set.and_then(|set| exclusive(object).or_else(|| exclusive(set))),
            template: template.into(),
        })
    }

    /// The most pods that it runs at a time.
    pub fn at_once(&self) -> u32 {
        self.parallelism.min(self.completions.unwrap_or(u32::MAX))
    }
}

impl JobSet {
    fn read(object: &Document) -> Result<Self, InputError> {
        let member = |document: &Document| {
            field(document, "name")?;
            let Counts { name, replicas, .. } = document.parse()?;
            let job = Job::read(field(document, "template")?, Some(object))?;
            Ok(ReplicatedJob { name, replicas: replicas.unwrap_or(1), job })
        };
        let members = object.list("spec.replicatedJobs").iter().map(member);
        Ok(Self {
            members: members.collect::<Result<_, InputError>>()?,
            max_restarts: object.optional("spec.failurePolicy.maxRestarts")?.unwrap_or(0),
            suspended: object.optional("spec.suspend")?.unwrap_or(false),
        })
    }
}

fn field<'a>(object: &'a Document, path: &str) -> Result<&'a Document, InputError> {
    object.get(path).ok_or_else(|| object.near(path).error(format!("`{path}` is missing")))
}
