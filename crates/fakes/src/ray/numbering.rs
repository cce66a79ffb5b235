//! Numbers a TPU worker as GKE's Ray add-on does, where KubeRay has not numbered it.

use chipless_core::{observation::Pod, ray::ReplicaHostIndex, units::lowest_free};
use itertools::Itertools;

/// Returns the index for a new pod of a group that has `hosts` hosts in each replica. An incomplete
/// replica is filled before a new one is begun.
pub fn next_index<'a>(group: impl IntoIterator<Item = &'a Pod>, hosts: u32) -> ReplicaHostIndex {
    let live = group.into_iter().filter(|pod| pod.is_live());
    first_free(live.filter_map(|pod| ReplicaHostIndex::of(pod.worker()?)), hosts)
}

fn first_free(taken: impl IntoIterator<Item = ReplicaHostIndex>, hosts: u32) -> ReplicaHostIndex {
    let in_range = taken.into_iter().filter(|host_index| host_index.host < hosts);
    let replicas =
        in_range.map(|host_index| (host_index.replica, host_index.host)).into_group_map();
    let next = |(&replica, taken): (&u32, &Vec<u32>)| ReplicaHostIndex {
        replica,
        host: lowest_free(taken.iter().copied()),
    };
    let gap = replicas.iter().map(next).filter(|host_index| host_index.host < hosts).min();
    gap.unwrap_or_else(|| ReplicaHostIndex { replica: lowest_free(replicas.into_keys()), host: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(taken: &[(u32, u32)]) -> ReplicaHostIndex {
        first_free(taken.iter().map(|&(replica, host)| ReplicaHostIndex { replica, host }), 2)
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
