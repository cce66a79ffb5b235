//! Gives a pod of an Indexed Job its identity in a TPU slice, as GKE does.

use chipless_core::{catalogue::keys, manifest::PodRequirements};
use itertools::Itertools;

use super::IncomingPod;

impl IncomingPod {
    /// Does nothing unless the Job has a subdomain and spans a slice of several hosts.
    pub(super) fn add_job_tpu_identity(&mut self) {
        let Some(job) = self.labels.get(keys::JOB_NAME) else { return };
        let Some(index) = self.labels.get(keys::JOB_INDEX) else { return };
        let Some(subdomain) = &self.spec.subdomain else { return };
        let Some(hosts @ 2..) = PodRequirements::of(&self.spec).slice_hosts() else { return };
        let names = (0..hosts).map(|host| format!("{job}-{host}.{subdomain}")).join(",");
        let env = [("TPU_WORKER_ID", index.to_string()), ("TPU_WORKER_HOSTNAMES", names)];
        for container in self.tpu_containers() {
            self.add_missing_env(container, env.clone());
        }
    }
}
