use crate::observation::Worker;

/// A pod's place in its group: which replica, and which host of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReplicaHostIndex {
    pub replica: u32,
    pub host: u32,
}

impl ReplicaHostIndex {
    pub fn of(worker: &Worker) -> Option<Self> {
        Some(Self { replica: worker.replica_index?, host: worker.worker_id? })
    }

    /// The value of `TPU_NAME`.
    pub fn tpu_name(self, group: &str) -> String {
        format!("{group}-{}", self.replica)
    }
}
