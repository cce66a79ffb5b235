use std::collections::BTreeSet;

use crate::observation::{Pod, Worker};

/// A pod's place in its group: which replica, and which host of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub replica: u32,
    pub host: u32,
}

impl Slot {
    pub fn of(worker: &Worker) -> Option<Self> {
        Some(Self { replica: worker.replica_index?, host: worker.worker_id? })
    }

    /// How GKE's Ray add-on numbers a pod that KubeRay has not: it fills the first gap in its group.
    pub fn among<'a>(group: impl IntoIterator<Item = &'a Pod>, hosts: u32) -> Self {
        let live = group.into_iter().filter(|pod| pod.is_live());
        Self::first_free(live.filter_map(|pod| Self::of(pod.worker()?)), hosts)
    }

    pub(super) fn first_free(taken: impl IntoIterator<Item = Self>, hosts: u32) -> Self {
        let in_range = taken.into_iter().filter(|slot| slot.host < hosts);
        let position = lowest_free(
            in_range.map(|slot| slot.replica.saturating_mul(hosts).saturating_add(slot.host)),
        );
        Self { replica: position / hosts, host: position % hosts }
    }

    /// The value of `TPU_NAME`.
    pub fn tpu_name(self, group: &str) -> String {
        format!("{group}-{}", self.replica)
    }
}

pub fn lowest_free(taken: impl IntoIterator<Item = u32>) -> u32 {
    let taken: BTreeSet<u32> = taken.into_iter().collect();
    (0..).zip(&taken).find(|(n, taken)| n != *taken).map_or(taken.len() as u32, |(n, _)| n)
}
