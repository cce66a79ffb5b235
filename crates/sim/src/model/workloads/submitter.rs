//! Models the container that KubeRay adds, to submit a RayJob's job.

use std::sync::Arc;

use chipless_core::{
    input::{Document, InputError},
    manifest::{PodTemplate, RestartPolicy, workload::Job},
    ray::{RayJobSpec, SubmissionMode, kuberay},
};
use serde_json::json;

const DEFAULT_BACKOFF_LIMIT: u32 = 2;

pub enum Submitter {
    Job(Job),
    /// The template has only the container that the head gets.
    Sidecar(PodTemplate),
    None,
}

impl Submitter {
    pub fn of(ray_job: &Document, spec: &RayJobSpec) -> Result<Self, InputError> {
        let resources = json!({"requests": {"cpu": "500m", "memory": "200Mi"}});
        let container = json!({"name": kuberay::SUBMITTER, "resources": resources});
        let usual = json!({"spec": {"containers": [container], "restartPolicy": "Never"}});
        let usual = Document::unplaced("KubeRay's submitter", &usual);
        let template =
            PodTemplate::read(ray_job.get("spec.submitterPodTemplate").unwrap_or(&usual))?;
        Ok(match spec.submission_mode {
            SubmissionMode::K8sJob => Self::Job(Job {
                parallelism: 1,
                completions: Some(1),
                is_indexed: false,
                backoff_limit: spec.submitter_config.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT),
                deadline: None,
                suspended: false,
                exclusive: None,
                template: template.into(),
            }),
            SubmissionMode::Sidecar => Self::Sidecar(template),
            SubmissionMode::Http | SubmissionMode::Interactive => Self::None,
        })
    }

    /// Returns the head's template, with the sidecar if there is one.
    pub fn head_for(&self, head: &Arc<PodTemplate>) -> Arc<PodTemplate> {
        let Self::Sidecar(sidecar) = self else { return head.clone() };
        let mut head = PodTemplate::clone(head);
        head.requests += &sidecar.requests;
        Arc::make_mut(&mut head.requirements).requests += &sidecar.requests;
        head.behaviour.restart = RestartPolicy::Never;
        head.into()
    }
}
