//! The position of a worker in a multi-host worker group.

use crate::observation::Worker;

/// The index of a pod's replica in its group, and of the pod in that replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReplicaHostIndex {
    pub replica: u32,
    pub host: u32,
}

impl ReplicaHostIndex {
    pub fn of(worker: &Worker) -> Option<Self> {
        Some(Self { replica: worker.replica_index?, host: worker.worker_id? })
    }

    /// Returns the value of `TPU_NAME`.
    pub fn tpu_name(self, group: &str) -> String {
        format!("{group}-{}", self.replica)
    }
}
