//! The specs of the workloads whose controllers sim models: Pod, Deployment, Job and JobSet.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;

use super::{RestartPolicy, Template, annotation};
use crate::{
    input::{Document, InputError},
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

pub(super) fn read_pod(object: &Document) -> Result<Workload, InputError> {
    Ok(Workload::Pod(Template::read(object)?.into()))
}

pub(super) fn read_deployment(object: &Document) -> Result<Workload, InputError> {
    Deployment::read(object).map(Workload::Deployment)
}

pub(super) fn read_job(object: &Document) -> Result<Workload, InputError> {
    Job::read(object, None).map(Workload::Job)
}

pub(super) fn read_job_set(object: &Document) -> Result<Workload, InputError> {
    JobSet::read(object).map(Workload::JobSet)
}

impl Deployment {
    fn read(object: &Document) -> Result<Self, InputError> {
        let pod = field(object, "spec.template")?;
        let template = Template::read(pod)?;
        if template.behaviour.restart != RestartPolicy::Always {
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
            template.behaviour.restart = RestartPolicy::OnFailure;
        }
        if template.behaviour.restart == RestartPolicy::Always {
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
