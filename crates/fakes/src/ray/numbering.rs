//! Numbers a TPU worker as GKE's Ray add-on does, where KubeRay has not numbered it.

use std::collections::BTreeSet;

use chipless_core::{observation::Pod, ray::ReplicaHostIndex};

/// Gives out the indices for new pods of a group. An incomplete replica is filled before a new one
/// is begun.
pub struct FreeIndices {
    hosts: u32,
    taken: BTreeSet<ReplicaHostIndex>,
    /// The replicas that have hosts already, and that are yet to be searched for gaps.
    begun: BTreeSet<u32>,
    /// The next index to try in the present replica.
    next: ReplicaHostIndex,
    /// Every replica below this has been begun.
    lowest_new: u32,
}

impl FreeIndices {
    /// `hosts` is the number of hosts in each replica of the group.
    pub fn in_group<'a>(pods: impl IntoIterator<Item = &'a Pod>, hosts: u32) -> Self {
        let live = pods.into_iter().filter(|pod| pod.is_live());
        Self::beside(live.filter_map(|pod| ReplicaHostIndex::of(pod.worker()?)), hosts)
    }

    fn beside(taken: impl Iterator<Item = ReplicaHostIndex>, hosts: u32) -> Self {
        let taken: BTreeSet<_> = taken.filter(|index| index.host < hosts).collect();
        let begun = taken.iter().map(|index| index.replica).collect();
        Self {
            hosts,
            taken,
            begun,
            next: ReplicaHostIndex { replica: 0, host: hosts },
            lowest_new: 0,
        }
    }

    pub fn take(&mut self) -> ReplicaHostIndex {
        loop {
            if self.next.host >= self.hosts {
                let replica = self.begun.pop_first().unwrap_or_else(|| {
                    self.lowest_new += 1;
                    self.lowest_new - 1
                });
                self.next = ReplicaHostIndex { replica, host: 0 };
            }
            let index = self.next;
            self.next.host += 1;
            if self.taken.insert(index) {
                return index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(taken: &[(u32, u32)]) -> ReplicaHostIndex {
        let taken = taken.iter().map(|&(replica, host)| ReplicaHostIndex { replica, host });
        FreeIndices::beside(taken, 2).take()
    }

    #[test]
    fn a_pod_without_numbers_fills_the_first_gap() {
        assert_eq!(
            next(&[(0, 0), (0, 1), (1, 1), (2, 0)]),
            ReplicaHostIndex { replica: 1, host: 0 }
        );
    }

    #[test]
    fn a_replica_is_completed_before_a_lower_number_is_used_again() {
        assert_eq!(next(&[(1, 1)]), ReplicaHostIndex { replica: 1, host: 0 });
        assert_eq!(next(&[(1, 0), (1, 1)]), ReplicaHostIndex { replica: 0, host: 0 });
    }
}
