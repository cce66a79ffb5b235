use std::collections::BTreeSet;

use itertools::Itertools;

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

    /// How GKE's Ray add-on numbers a pod that KubeRay has not: it completes a replica before it
    /// begins another.
    pub fn among<'a>(group: impl IntoIterator<Item = &'a Pod>, hosts: u32) -> Self {
        let live = group.into_iter().filter(|pod| pod.is_live());
        Self::first_free(live.filter_map(|pod| Self::of(pod.worker()?)), hosts)
    }

    pub(super) fn first_free(taken: impl IntoIterator<Item = Self>, hosts: u32) -> Self {
        let in_range = taken.into_iter().filter(|slot| slot.host < hosts);
        let replicas = in_range.map(|slot| (slot.replica, slot.host)).into_group_map();
        let next = |(&replica, taken): (&u32, &Vec<u32>)| Self {
            replica,
            host: lowest_free(taken.iter().copied()),
        };
        let gap = replicas.iter().map(next).filter(|slot| slot.host < hosts).min();
        gap.unwrap_or_else(|| Self { replica: lowest_free(replicas.into_keys()), host: 0 })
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

#[test]
fn a_replica_is_completed_before_a_lower_number_is_used_again() {
    let next = |taken: &[(u32, u32)]| {
        Slot::first_free(taken.iter().map(|&(replica, host)| Slot { replica, host }), 2)
    };
    assert_eq!(next(&[(1, 1)]), Slot { replica: 1, host: 0 });
    assert_eq!(next(&[(1, 0), (1, 1)]), Slot { replica: 0, host: 0 });
}
