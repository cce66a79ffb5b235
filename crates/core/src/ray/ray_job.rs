//! The parts of a RayJob that say which job it submits, how, and what happens afterwards.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CPU, GPU, JobSubmission, is_whole_or_a_share, kuberay};
use crate::{
    input::{Document, InputError},
    manifest::{Annotations, ScriptedExit},
    observation::Object,
    units::{Name, Quantity, Resources},
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RayJob {
    metadata: Metadata,
    pub spec: RayJobSpec,
    status: RayJobStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: Annotations,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RayJobSpec {
    entrypoint: Name,
    entrypoint_num_cpus: Quantity,
    entrypoint_num_gpus: Quantity,
    /// This is JSON in a string.
    entrypoint_resources: String,
    pub job_id: Name,
    pub submission_mode: SubmissionMode,
    pub submitter_config: SubmitterConfig,
    cluster_selector: BTreeMap<Name, Name>,
    pub suspend: bool,
    pub backoff_limit: u32,
    pub active_deadline_seconds: Option<u32>,
    pub pre_running_deadline_seconds: Option<u32>,
    pub shutdown_after_job_finishes: bool,
    pub ttl_seconds_after_finished: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubmitterConfig {
    pub backoff_limit: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RayJobStatus {
    job_id: Name,
}

/// Who submits a RayJob's job to its cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum SubmissionMode {
    /// The pod of a Kubernetes Job that has the RayJob's name.
    #[default]
    #[serde(rename = "K8sJobMode")]
    K8sJob,
    /// The operator.
    #[serde(rename = "HTTPMode")]
    Http,
    /// A container in the head pod.
    #[serde(rename = "SidecarMode")]
    Sidecar,
    /// A user, who then sets `spec.jobId`.
    #[serde(rename = "InteractiveMode")]
    Interactive,
}

impl RayJob {
    pub fn read(object: &Document) -> Result<Self, InputError> {
        let job: Self = object.parse()?;
        ScriptedExit::from_annotations(&job.metadata.annotations)
            .map_err(|why| object.get_or_ancestor("metadata.annotations").error(why))?;
        if job.spec.custom_resources().is_none_or(|custom| custom.has(CPU) || custom.has(GPU)) {
            let usage =
                r#"`entrypointResources` takes JSON without CPU and GPU, as in '{"Custom": 1}'"#;
            return Err(object.get_or_ancestor("spec.entrypointResources").error(usage));
        }
        if !is_whole_or_a_share(job.spec.entrypoint_num_gpus) {
            let message = "Ray gives an entrypoint whole GPUs, or a share of one";
            return Err(object.get_or_ancestor("spec.entrypointNumGpus").error(message));
        }
        Ok(job)
    }

    /// Reads a live RayJob. A test suite may apply one that is invalid, which submits nothing.
    pub fn of(object: &Object) -> Option<Self> {
        Self::deserialize(&object.json).ok().filter(|_| object.kind.is("RayJob"))
    }

    /// Returns how the entrypoint ends, if the RayJob's annotations say.
    pub fn scripted_exit(&self) -> Option<ScriptedExit> {
        ScriptedExit::from_annotations(&self.metadata.annotations).ok()?
    }

    /// Returns whether an annotation, a deadline or a wait for resources could end it.
    pub fn can_end_by_itself(&self) -> bool {
        let spec = &self.spec;
        self.scripted_exit().is_some()
            || spec.active_deadline_seconds.or(spec.pre_running_deadline_seconds).is_some()
            || spec.submission(&spec.job_id).is_some_and(|job| !job.request.resources.is_empty())
    }

    /// Returns the job of the present attempt, once KubeRay has given it an ID.
    pub fn submission(&self) -> Option<JobSubmission> {
        self.spec.submission(&self.status.job_id).filter(|job| !job.id.is_empty())
    }
}

impl RayJobSpec {
    pub fn submission(&self, id: &Name) -> Option<JobSubmission> {
        let mut resources = self.custom_resources()?;
        resources.set(CPU, self.entrypoint_num_cpus);
        resources.set(GPU, self.entrypoint_num_gpus);
        let entrypoint = self.entrypoint.trim().into();
        Some(JobSubmission { id: id.clone(), entrypoint, request: resources.into() })
    }

    /// Returns the existing RayCluster that the job runs on, if it has none of its own.
    pub fn selected_cluster(&self) -> Option<&Name> {
        self.cluster_selector.get(kuberay::CLUSTER)
    }

    fn custom_resources(&self) -> Option<Resources> {
        match self.entrypoint_resources.as_str() {
            "" => Some(Resources::default()),
            json => serde_json::from_str(json).ok(),
        }
    }
}
