//! Writes the RayJobs and the RayServices of generated cases.

use chipless_core::{
    manifest::{EXIT_CODE, RUN_FOR},
    ray,
    ray::{SubmissionMode, WorkerGroup, kuberay},
};
use serde_json::{Value, json};

use super::{Fixture, moves::JobParams};

impl Fixture {
    /// Returns the cluster as a RayService, each of whose replicas takes a host of the first group.
    /// Each `release` has other pods.
    pub(super) fn service(&self, release: usize, replicas: u32) -> Value {
        let (name, amount) = self.cluster.groups[0].template.scarcest_resource();
        let options = match name {
            ray::CPU => json!({"num_cpus": amount}),
            ray::GPU => json!({"num_gpus": amount}),
            _ => json!({"resources": {name: amount}}),
        };
        let deployment =
            json!({"name": "Model", "num_replicas": replicas, "ray_actor_options": options});
        let application =
            json!({"name": "model", "import_path": "model:app", "deployments": [deployment]});
        let mut cluster = self.object["spec"].clone();
        cluster["headGroupSpec"]["template"]["metadata"]["labels"]["release"] =
            format!("r{release}").into();
        let config = json!({"applications": [application]}).to_string();
        ray_object(
            "RayService",
            &self.cluster.name,
            &json!({"serveConfigV2": config, "rayClusterConfig": cluster}),
        )
    }

    /// Returns whether a job gets a copy of the cluster. A sidecar needs one, and no job can select
    /// the cluster of a RayService, whose name is made up.
    pub(super) fn is_copied_for(&self, job: JobParams) -> bool {
        job.has_its_own_cluster || job.mode == SubmissionMode::Sidecar || self.is_in_a_service
    }

    /// Returns a RayJob, whose entrypoint takes a host of `group`.
    pub(super) fn ray_job(&self, name: &str, job: JobParams, group: Option<&WorkerGroup>) -> Value {
        let mut spec = json!({"submissionMode": job.mode, "entrypoint": "python job.py"});
        match group.map(|group| group.template.scarcest_resource()) {
            Some((ray::CPU, amount)) => spec["entrypointNumCpus"] = amount.into(),
            Some((ray::GPU, amount)) => spec["entrypointNumGpus"] = amount.into(),
            Some((name, amount)) => {
                spec["entrypointResources"] = json!({name: amount}).to_string().into()
            }
            None => {}
        }
        if self.is_copied_for(job) {
            spec["shutdownAfterJobFinishes"] = true.into();
            spec["rayClusterSpec"] = self.object["spec"].clone();
        } else {
            spec["clusterSelector"] = json!({kuberay::CLUSTER: self.cluster.name});
        }
        let mut object = ray_object("RayJob", name, &spec);
        object["metadata"]["annotations"] = json!({
            RUN_FOR: format!("{}s", job.seconds),
            EXIT_CODE: u8::from(job.fails).to_string(),
        });
        object
    }
}

fn ray_object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}
